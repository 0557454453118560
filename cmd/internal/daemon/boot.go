package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/txco/txco/cmd/internal/systemd"
	"github.com/txco/txco/route/control"
)

const (
	storeName = "txco.db"

	retryStoreEvery = time.Second
	logWaitEvery    = 30 * time.Second
)

// checkStoreBesideKey looks for a store that has been lost from a directory with a
// key. It is for directories that the store has not marked as used, where a key on
// its own may also have been put there for a first start.
func checkStoreBesideKey(dir string) (keyAlone bool, _ error) {
	if _, err := os.Lstat(filepath.Join(dir, secretKeyName)); err != nil {
		return false, nil //nolint:nilerr // with no key there is nothing to go by
	}
	name := filepath.Join(dir, storeName)
	db, err := os.Stat(name)
	if err == nil && db.Size() == 0 {
		return false, fmt.Errorf("%s is empty, but this directory has held a store\n"+
			"restore a backup into a new data directory; or, to begin again with nothing, remove %s* and txco.created", name, storeName)
	}
	return errors.Is(err, fs.ErrNotExist), nil
}

// startAlone starts a node, with no wait for its store.
func startAlone(ctx context.Context, o Options, keyAlone bool) (*Node, error) {
	// A signal during the boot is a request to stop, not a failure to start.
	node, err := Start(context.WithoutCancel(ctx), o)
	if err == nil && keyAlone {
		node.logger.Warn("a new store was begun beside an existing key; if there should have been one, stop txco and restore it, or give --store",
			zap.String("data_dir", o.Route.DataDir))
	}
	return node, err
}

// startInFleet starts a node once PostgreSQL is ready. If ctx ends first, it returns ctx's error.
func startInFleet(ctx context.Context, o Options) (*Node, error) {
	logger := o.Logs.Logger
	reminders := rate.Sometimes{Interval: logWaitEvery}
	for waited := false; ; waited = true {
		node, err := Start(ctx, o)
		if err != nil && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if !errors.Is(err, control.ErrUnavailable) {
			if waited {
				systemd.DoneWaiting(ctx, logger)
			}
			return node, err
		}
		reminders.Do(func() { logger.Warn("waiting for PostgreSQL", zap.Error(err)) })
		systemd.Waiting(ctx, logger, "waiting for PostgreSQL: "+err.Error())
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(retryStoreEvery):
		}
	}
}
