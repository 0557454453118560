package daemon

import (
	"context"
	"errors"
	"fmt"

	"github.com/txco/txco/cmd/internal/datadir"
)

// Run is the life of a daemon that keeps everything in dataDir. It serves
// until ctx ends and then drains; the end of abort cuts the drain short.
func Run(ctx, abort context.Context, dataDir string, o Options) (err error) {
	for _, spec := range o.Listen.Specs {
		if spec.TLS && !spec.SelfSigned && o.Listen.GetCertificate == nil {
			return fmt.Errorf("listener %q (%s) has ;tls but there is no certificate to serve\nuse ;self-signed for development, or ;proxy= behind an edge that ends TLS", spec.Name, spec.Addr)
		}
	}

	dir, err := datadir.Hold(dataDir)
	if errors.Is(err, datadir.ErrHeld) {
		return fmt.Errorf("%w\nstop it (`txco status` shows its pid), or name another directory with --data-dir", err)
	}
	if err != nil {
		return fmt.Errorf("%w\nname a directory that you can write with --data-dir", err)
	}
	defer dir.Close()

	o.Dir, o.CertDir, o.Route.DataDir = dir, dir.Path, dir.Path
	// A signal during the boot is a request to stop, not a failure to start.
	node, err := Start(context.WithoutCancel(ctx), o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	return node.Serve(ctx, abort)
}
