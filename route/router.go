// Package route owns where an event goes: the routing table, the pin that holds
// a connection to its stack, admission, and deploying.
//
// The data path, Router.Connect and Session.Run, reads an immutable table through
// one atomic pointer and never touches the store. Every other method of Router
// is the control path: a change is checked, committed and swapped into the table
// before the method returns. The other Routers of a fleet follow within a second.
package route

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/kv"
	"github.com/txco/txco/route/internal/ops"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/topics"
	"github.com/txco/txco/route/internal/turns"
	"github.com/txco/txco/route/internal/usage"
	"github.com/txco/txco/route/internal/vault"
	"github.com/txco/txco/route/processor"
)

// DefaultTenant always exists.
const DefaultTenant = "default"

// The usual budgets of a run.
const (
	DefaultMaxHops     = 500
	DefaultMaxFuel     = 100000
	DefaultMaxRunBytes = 64 << 20
)

// DefaultMaxStateBytes is the usual limit of a connection's state.
const DefaultMaxStateBytes = 64 << 10

// DefaultMaxQueueBytes is the usual limit of what waits for one connection.
const DefaultMaxQueueBytes = 8 << 20

// The usual limits of ops and tenants.
const (
	DefaultMaxRuleBytes    = 32 << 20
	DefaultMaxPayloadBytes = 4 << 20
	DefaultMaxKVBytes      = 256 << 20
	DefaultMaxHTTPOps      = ops.DefaultMaxInFlight
)

// Options configures a Router.
type Options struct {
	// DataDir is the existing directory that holds the store. If it is empty, the
	// store lives in memory and is lost on Close.
	DataDir string
	// Postgres, if not nil, holds the store instead, and makes this Router one of a fleet.
	Postgres *Postgres
	// Logger may be nil.
	Logger *zap.Logger
	// UsageLog, if not nil, receives the usage lines as JSON, whole lines at a time.
	UsageLog io.Writer
	// UsageLogger, if not nil, takes the usage lines instead. It is far slower.
	UsageLogger *zap.Logger
	// Errors, if not nil, is told of what goes wrong for tenants.
	Errors *errlog.Log
	// OnTenant, if not nil, is called with each tenant's slug as the Router loads it.
	OnTenant func(slug string)

	// Handlers names the protocol handlers, whose verdicts rules may then write.
	Handlers []string
	// Listeners routes, by listener name, the connections that no hostname does.
	Listeners map[string]Target
	// AutoVerifyLocal verifies localhost and its like as the operator adds them.
	AutoVerifyLocal bool
	// Resolver looks up the records that verify hostnames. Nil is the system's.
	Resolver *net.Resolver

	// The budgets of a run. Zero lifts one.
	MaxHops     int
	MaxFuel     int64
	MaxRunBytes int64
	// MaxStateBytes caps a connection's state, as JSON. Zero is DefaultMaxStateBytes.
	MaxStateBytes int
	// MaxQueueBytes caps the messages that wait for a connection. Zero is DefaultMaxQueueBytes.
	MaxQueueBytes int
	// MaxConnsPerTenant caps each tenant that has no cap of its own. Zero is none.
	MaxConnsPerTenant int

	// Memory, if not nil, bounds what connections and their runs hold.
	Memory *held.Pool

	// MaxRuleBytes caps the weight of each tenant's active stacks, and all of its versions
	// at eight times as much. Zero is no cap.
	MaxRuleBytes int64
	// MaxKVBytes caps each tenant's kv. Zero is no cap.
	MaxKVBytes int64
	// MaxPayloadBytes caps the response to an HTTP op. Zero is DefaultMaxPayloadBytes.
	MaxPayloadBytes int64
	// MaxHTTPOps caps the HTTP ops of each tenant that are under way. Zero is DefaultMaxHTTPOps.
	MaxHTTPOps int
	// Egress judges where ops may connect. Nil allows public addresses only.
	Egress *egress.Policy
	// Transport, if not nil, takes the requests of HTTP ops in the network's place,
	// and so without Egress. It is for testing rules.
	Transport http.RoundTripper
	// Clock, if not nil, is the time of timers, kv's ttl and &now. It is for testing rules.
	Clock processor.Clock
	// SecretKey is the 32 bytes that secrets are encrypted under. Without it there
	// can be no secrets, and no message crosses a fleet.
	SecretKey []byte
	// Version follows "txco/" in the User-Agent of HTTP ops.
	Version string
}

// Router routes connections and runs their events. It is safe for concurrent use.
type Router struct {
	options Options
	logger  *zap.Logger
	store   *store.Store
	engine  engine.Engine
	usage   *usage.Log
	totals  *usage.Totals
	ops     *ops.Ops
	fleet   *topics.Fleet // nil on a single node

	scheduler *turns.Scheduler
	own       *shares // for the boot stack
	loaders   loaders

	watchers     watchers
	bootWarnings rate.Sometimes

	listeners atomic.Pointer[map[string]Target]
	table     atomic.Pointer[table]
	refreshMu sync.Mutex                // held while the next table is built
	current   atomic.Pointer[time.Time] // when the table was last known to match the store

	stopFollowing func()
}

// Open opens the store and loads all that is active. The caller must Close the
// Router, after its Sessions.
func Open(ctx context.Context, options Options) (*Router, error) {
	r := &Router{
		options: options,
		logger:  options.Logger,
		engine:  engine.Engine{MaxHops: options.MaxHops, MaxFuel: options.MaxFuel, MaxBytes: int(options.MaxRunBytes)},
	}
	if options.Clock != nil {
		r.engine.Clock = options.Clock.Now
	}
	r.bootWarnings.Interval = time.Second
	if r.logger == nil {
		r.logger = zap.NewNop()
	}
	err := NewReloader(r).SetListeners(options.Listeners)
	if err != nil {
		return nil, err
	}
	r.scheduler, err = turns.NewScheduler()
	if err != nil {
		return nil, err
	}
	r.own = r.newShares("")
	r.store, err = openStore(ctx, options.DataDir, options.Postgres, r.logger)
	if err != nil {
		r.scheduler.Close()
		return nil, err
	}
	r.loaders.start()
	removeStaleBackups(options.DataDir)
	r.table.Store(new(table).fork(store.Position{}))
	r.openFleet()
	err = r.refresh(ctx, nil)
	if err == nil {
		err = r.startOps(ctx)
	}
	if err != nil {
		r.closeFleet()
		r.loaders.stop()
		r.scheduler.Close()
		return nil, errors.Join(err, r.store.Close())
	}
	r.awaitBoot(ctx)
	r.usage = usage.Open(usage.Options{Writer: options.UsageLog, Logger: options.UsageLogger, Errors: r.logger})
	r.totals = usage.OpenTotals(r.store, r.logger)
	r.stopFollowing = r.follow()
	return r, nil
}

func (r *Router) startOps(ctx context.Context) (err error) {
	o := &r.options
	r.ops = &ops.Ops{
		Egress: cmp.Or(o.Egress, new(egress.Policy)), Transport: o.Transport, MaxInFlight: o.MaxHTTPOps,
		MaxPayloadBytes: cmp.Or(o.MaxPayloadBytes, DefaultMaxPayloadBytes), UserAgent: "txco/" + cmp.Or(o.Version, "devel"),
	}
	if o.SecretKey != nil {
		r.ops.Vault, err = vault.Open(ctx, r.store, o.SecretKey)
		if err != nil {
			return err
		}
	}
	now := time.Now
	if o.Clock != nil {
		now = o.Clock.Now
	}
	r.ops.Topics = func(tenant string) *topics.Space { return r.sharesOf(tenant).topics }
	r.ops.KV, r.engine.Ops = kv.Open(r.store, o.MaxKVBytes, now, r.logger), r.ops
	return nil
}

// Close writes the last usage totals and lines, and closes the store.
func (r *Router) Close() error {
	r.stopFollowing()
	r.closeFleet()
	r.loaders.stop()
	r.scheduler.Close()
	r.totals.Close()
	err := r.usage.Close()
	r.ops.Close()
	r.ops.KV.Close()
	return errors.Join(err, r.store.Close())
}
