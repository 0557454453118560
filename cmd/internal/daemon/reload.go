package daemon

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"

	"go.uber.org/zap"

	"github.com/txco/txco/cmd/internal/ingress"
	"github.com/txco/txco/cmd/internal/keyfile"
	"github.com/txco/txco/cmd/internal/reload"
	"github.com/txco/txco/route/egress"
)

// Files say where settings in Options were read from, so that they can be read
// again. Any may be empty.
type Files struct {
	Rules            string // a workspace
	Ingress          string
	IngressOverrides ingress.Routes // which win over that file's
	Egress           string
	AdminToken       string
	SecretKey        string
}

// reloadSteps returns what SIGHUP does.
func (n *Node) reloadSteps(o *Options) []reload.Step {
	steps := []reload.Step{{Flag: "--usage-log", Apply: o.Logs.Reopen}}
	reread := func(flag, file string, apply func(*Options) error) {
		if file == "" {
			return
		}
		step := reload.Step{Flag: flag, Apply: func() error { return apply(o) }}
		if IsStream(file) {
			// This is no failure, or every rotation of the usage log would count as one.
			step.Apply = func() error {
				n.logger.Warn("a pipe cannot be read again; name a file to reload this setting", zap.String("flag", flag))
				return nil
			}
		}
		steps = append(steps, step)
	}
	// Grants come before rules, and rules before routes, so that a first run has what it needs.
	reread("--egress-file", o.Files.Egress, n.reloadEgress)
	reread("--rules", o.Files.Rules, n.reloadRules)
	reread("--ingress-config", o.Files.Ingress, n.reloadIngress)
	reread("--secret-key-file", o.Files.SecretKey, checkSecretKey)
	if n.adminPort != nil {
		reread("--admin-token-file", o.Files.AdminToken, n.reloadAdminToken)
	}
	if p := o.Route.Postgres; p != nil && p.Password != nil {
		// The store reads it for each connection; this tells of a broken file now.
		steps = append(steps, reload.Step{Flag: "--store-password-file", Apply: func() error {
			_, err := p.Password()
			return err
		}})
	}
	if n.certs != nil {
		steps = append(steps, reload.Step{Flag: "--tls-cert or --acme-ca-root-file", Apply: n.certs.Reload})
	}
	return append(steps,
		reload.Step{Flag: "--tcp-listen-addrs", Apply: n.head.ReloadClientCAs},
		reload.Step{Flag: "--ahp-upstreams", Apply: n.upstreamClients.Reload})
}

// reread asks for a reload, as SIGHUP does.
func (n *Node) reread() {
	if n.reloads != nil {
		n.reloads.Ask()
	}
}

// IsStream reports a file that can be read only once, such as a shell's <(...).
func IsStream(file string) bool {
	info, err := os.Stat(file)
	return err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice|fs.ModeSocket) != 0
}

// LoadEgressFile gives policy the entries in file.
func LoadEgressFile(policy *egress.Policy, file string) error {
	text, err := keyfile.Read(file)
	if err != nil {
		return err
	}
	return policy.SetFile(file, string(text))
}

func (n *Node) reloadEgress(o *Options) error {
	err := LoadEgressFile(o.Route.Egress, o.Files.Egress)
	if err == nil {
		n.Control.Redial()
		n.outbound.review()
	}
	return err
}

func (n *Node) reloadIngress(o *Options) error {
	routes, err := ingress.Reload(o.Files.Ingress, o.Files.IngressOverrides, o.Route.Listeners)
	if err != nil || maps.Equal(routes, o.Route.Listeners) {
		return err
	}
	err = n.Control.Listeners.Set(routes)
	if err != nil {
		return err
	}
	o.Route.Listeners = routes
	o.warnOfDeadRoutes()
	return nil
}

func (n *Node) reloadAdminToken(o *Options) error {
	token, err := ReadAdminToken(o.Files.AdminToken)
	if err == nil {
		n.adminToken.Set(token)
		o.Admin.Token = token
	}
	return err
}

// checkSecretKey reports a changed key at a reload, since it would make the next start fail.
func checkSecretKey(o *Options) error {
	key, err := ReadSecretKey(o.Files.SecretKey)
	if err == nil && !bytes.Equal(key, o.Route.SecretKey) {
		return fmt.Errorf("%s holds another key, which cannot be applied: what is stored is encrypted under the old one; put that back before the next start, and change keys with `txco secrets rekey`", o.Files.SecretKey)
	}
	return err
}
