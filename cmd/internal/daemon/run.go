package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/txco/txco/cmd/internal/datadir"
	"github.com/txco/txco/cmd/internal/systemd"
	"github.com/txco/txco/route/control"
)

// Run is the life of a daemon that keeps everything in dataDir, its secret key
// too unless it is given one. It serves until ctx ends and then drains; the end
// of abort cuts the drain short.
func Run(ctx, abort context.Context, dataDir string, o Options) (err error) {
	if err := Check(dataDir, o); err != nil {
		return err
	}
	if err := systemd.CheckAllNamed(o.addrs()); err != nil {
		return err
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
	inFleet, keyAlone := o.Route.Postgres != nil, false
	if !inFleet {
		keyAlone, err = checkStoreBesideKey(dir.Path)
		if err != nil {
			return err
		}
	}
	keyFile, minted := filepath.Join(dir.Path, secretKeyName), false
	if o.Route.SecretKey == nil {
		o.Route.SecretKey, minted, err = ownSecretKey(keyFile)
		if err != nil {
			return err
		}
	}
	var node *Node
	if inFleet {
		node, err = startInFleet(ctx, o)
	} else {
		node, err = startAlone(ctx, o, keyAlone)
	}
	if errors.Is(err, context.Canceled) {
		return nil
	}
	if err != nil {
		if minted && (!inFleet || errors.Is(err, control.ErrWrongKey)) { // It has sealed nothing, and could be taken for a key that was lost.
			err = errors.Join(err, os.Remove(keyFile))
		}
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()
	// The probe takes the lock that every accept does.
	defer systemd.Supervise(ctx, node.logger, func() { node.head.Draining() })()
	return node.Serve(ctx, abort)
}
