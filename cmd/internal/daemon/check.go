package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/txco/txco/cmd/internal/endpoint"
	"github.com/txco/txco/cmd/internal/logging"
	"github.com/txco/txco/cmd/internal/systemd"
	"github.com/txco/txco/cmd/internal/upstreamflag"
)

// Check returns what Run would find wrong with the options and the files that
// they name. It binds nothing, writes nothing and takes no lock.
func Check(dataDir string, o Options) error {
	o.warnOfDeadRoutes()
	o.CertDir = dataDir
	if err := o.checkFiles(); err != nil {
		return err
	}
	addrs := o.addrs()
	for i, addr := range addrs {
		if slices.Contains(addrs[:i], addr) && !strings.HasSuffix(addr, ":0") {
			return fmt.Errorf("the address %s is used twice; give each its own port", addr)
		}
	}
	if addr := o.Admin.Addr; addr != "" && !strings.HasPrefix(addr, systemd.Prefix) {
		if err := o.Admin.checkExposure(addr); err != nil {
			return err
		}
	}
	if err := checkRules(o.Files.Rules); err != nil {
		return fmt.Errorf("--rules: %w", err)
	}
	return checkDataDir(dataDir, o.Route.SecretKey == nil)
}

// checkFiles checks the options whose files Start reads again after an upgrade has failed.
func (o *Options) checkFiles() error {
	for _, spec := range o.Listen.Specs {
		if err := spec.Validate(); err != nil {
			return fmt.Errorf("listener %q (%s): %w", spec.Name, spec.Addr, err)
		}
	}
	if err := upstreamflag.Check(o.Upstreams); err != nil {
		return fmt.Errorf("--ahp-upstreams: %w", err)
	}
	return o.checkCertificates()
}

func (o *Options) warnOfDeadRoutes() {
	names := o.listenerNames()
	for _, name := range slices.Sorted(maps.Keys(o.Route.Listeners)) {
		if !slices.Contains(names, name) {
			o.Logs.Logger.Warn("ingress route for a listener that does not exist", zap.String("listener", name), zap.Strings("listeners", names))
		}
	}
}

func checkDataDir(dir string, needsKey bool) error {
	const hint = "name a directory that you can write with --data-dir"
	switch info, err := os.Stat(dir); {
	case dir == "":
		return errors.New("no data directory is set\n" + hint)
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("cannot use the data directory: %w\n%s", err, hint)
	case !info.IsDir():
		return fmt.Errorf("cannot use the data directory: %s is a file\n%s", dir, hint)
	}
	if err := checkWritable(dir); err != nil {
		return fmt.Errorf("cannot use the data directory: %w\n%s", err, hint)
	}
	if needsKey {
		if _, err := ReadSecretKey(filepath.Join(dir, secretKeyName)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// CheckUsageLog returns what would keep usage lines from a file, without making it.
func CheckUsageLog(file string) error {
	if file == "" || strings.EqualFold(file, logging.UsageOff) {
		return nil
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		return f.Close()
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = checkWritable(filepath.Dir(file))
	}
	if err != nil {
		return fmt.Errorf("--usage-log: %w; name a file in a folder that exists and can be written, or %q", err, logging.UsageOff)
	}
	return nil
}

// addrs returns every TCP address, as it was written.
func (o *Options) addrs() (addrs []string) {
	for _, a := range o.addresses() {
		addrs = append(addrs, a.addr)
	}
	return addrs
}

func (a *AdminOptions) checkExposure(addr string) error {
	if a.TLS || a.AllowPlainHTTP || endpoint.IsLoopback(addr) {
		return nil
	}
	return fmt.Errorf("--admin-addr %s would take tokens over plain HTTP from beyond loopback\n"+
		"add ;tls, listen on 127.0.0.1, or give --admin-allow-plain-http if the network or a proxy in front protects it", addr)
}
