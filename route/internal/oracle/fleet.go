package route

import (
	"context"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/oracle/internal/certstore"
	"github.com/txco/txco/route/internal/oracle/internal/store"
)

// Postgres names the database that a fleet shares.
type Postgres struct {
	// URL is a postgres:// URL, with the parameters of libpq's that pgx knows. What
	// it leaves out comes from libpq's environment variables and password file.
	URL string
	// Password, if not empty, wins over any other.
	Password string
}

// Validate returns what is wrong with the URL, or nil. It makes no connection.
func (p *Postgres) Validate() error {
	_, err := store.ParsePostgres(p.URL, p.Password)
	return err
}

func openStore(ctx context.Context, dataDir string, p *Postgres, logger *zap.Logger) (*store.Store, error) {
	if p == nil {
		return store.OpenSQLite(ctx, dataDir)
	}
	config, err := store.ParsePostgres(p.URL, p.Password)
	if err != nil {
		return nil, err
	}
	return store.OpenPostgres(ctx, config, logger)
}

// checkEvery is how often a node asks for changes that it may not have heard of.
const checkEvery = 500 * time.Millisecond

// follow keeps the table up with the rest of the fleet, until stop is called.
func (r *Router) follow() (stop func()) {
	if !r.store.Shared() {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var follower sync.WaitGroup
	follower.Go(func() { r.followChanges(ctx) })
	return func() {
		cancel()
		follower.Wait()
	}
}

func (r *Router) followChanges(ctx context.Context) {
	for stale := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-r.store.Announcements():
		case <-time.After(checkEvery):
		}
		behind := r.Staleness()
		err := r.refresh(ctx, nil)
		switch {
		case err != nil && !stale && ctx.Err() == nil:
			r.logger.Warn("store lost", zap.Error(err))
		case err == nil && stale:
			r.logger.Info("store regained", zap.Stringer("stale_for", behind.Round(time.Millisecond)))
		}
		stale = err != nil
	}
}

// Staleness returns the time since the Router was known to have every change of
// its fleet: under a second while PostgreSQL is up. With no fleet it is 0.
func (r *Router) Staleness() time.Duration {
	if !r.store.Shared() {
		return 0
	}
	return time.Since(*r.current.Load())
}

// CertificateStorage returns where a fleet keeps what ACME needs, encrypted under
// Options.SecretKey. With no fleet or no key it is nil.
func (r *Router) CertificateStorage() certmagic.Storage {
	if !r.store.Shared() || r.ops.Vault == nil {
		return nil
	}
	return certstore.New(r.store, r.ops.Vault)
}
