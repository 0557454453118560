// Package control opens and closes a node, and is how the admin API reads and changes it. It
// owns the store, and everything that a route.Router works with.
//
// A change is checked, committed to the store and swapped into the routing table before its
// method returns. The other nodes of a fleet follow within a second.
package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/certstore"
	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/kv"
	"github.com/txco/txco/route/internal/ops"
	"github.com/txco/txco/route/internal/sink"
	"github.com/txco/txco/route/internal/stream"
	"github.com/txco/txco/route/internal/table"
	"github.com/txco/txco/route/internal/topics"
	"github.com/txco/txco/route/internal/turns"
	"github.com/txco/txco/route/internal/usage"
	"github.com/txco/txco/route/internal/vault"
)

// Node is an open store, and what serves and changes it. Every field is safe for concurrent use.
type Node struct {
	Router *route.Router

	Stacks       Stacks
	Tenants      Tenants
	Tokens       Tokens
	Hostnames    Hostnames
	Listeners    Listeners
	Agents       Agents
	Certificates Certificates
	Secrets      Secrets
	KV           KV
	Streams      Streams
	Sinks        Sinks
	Topics       Topics
	Usage        Usage
	Store        Store

	ops       *ops.Ops
	sinks     *sink.Set      // nil with NoSinks
	stopSinks func()         // closes sinks, once
	closers   []func() error // in the order of opening
}

// Open opens the store and loads all that is active. The caller must Close the Node, after
// its Router's Sessions.
func Open(ctx context.Context, o Options) (*Node, error) {
	o.Logger = cmp.Or(o.Logger, zap.NewNop())
	n := new(Node)
	if err := n.open(ctx, o); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// open opens each part after those that it uses, and leaves them for Close even if it fails.
func (n *Node) open(ctx context.Context, o Options) error {
	db, err := openStore(ctx, o.DataDir, o.Postgres, o.Logger)
	if err != nil {
		return err
	}
	n.closers = append(n.closers, db.Close)
	if o.Faults != nil {
		db.Faults = o.Faults
	}
	removeStaleBackups(o.DataDir)
	if err := db.PurgeKeys(ctx); err != nil {
		o.Logger.Warn("cannot remove the keys of a deleted tenant", zap.Error(err))
	}

	now := time.Now
	runner := &engine.Engine{MaxHops: o.MaxHops, MaxFuel: o.MaxFuel, MaxBytes: int(o.MaxRunBytes)}
	if o.Clock != nil {
		now, runner.Clock = o.Clock.Now, o.Clock.Now
	}
	var live *table.Live // set below, before anything is written
	writes := journal.Open(journal.Options{
		Store: db, Logger: o.Logger, Errors: o.Errors,
		Memory: func(tenant string) *held.Account { return live.Shares(tenant).Memory },
	})
	n.onClose(writes.Close)
	values, err := kv.Open(ctx, kv.Options{
		Store: db, Journal: writes, Logger: o.Logger, Now: now, MaxBytes: o.MaxKVBytes, CacheBytes: o.kvCacheBytes(), Memory: o.Memory.Account(),
	})
	if err != nil {
		return fmt.Errorf("open kv: %w", err)
	}
	n.onClose(values.Close)
	streams, err := stream.Open(ctx, stream.Options{
		Store: db, Journal: writes, Logger: o.Logger, Errors: o.Errors, Now: now,
		Retention: cmp.Or(o.StreamRetention, DefaultStreamRetention), MaxBytes: o.MaxStreamBytes,
	})
	if err != nil {
		return fmt.Errorf("open the streams: %w", err)
	}
	n.onClose(streams.Close)
	n.ops = &ops.Ops{
		KV: values, Streams: streams, OnAppend: o.OnAppend, Receivers: o.Receivers, Now: now, Egress: cmp.Or(o.Egress, new(egress.Policy)), Transport: o.Transport,
		MaxInFlight: o.MaxHTTPOps, MaxPayloadBytes: cmp.Or(o.MaxPayloadBytes, DefaultMaxPayloadBytes), UserAgent: "txco/" + cmp.Or(o.Version, "devel"),
	}
	runner.Ops = n.ops
	n.onClose(n.ops.Close)

	lines := usage.Open(o.UsageLog, o.Logger)
	n.closers = append(n.closers, lines.Close)
	totals := usage.OpenTotals(db, o.Logger)
	n.onClose(totals.Close)

	scheduler, err := turns.NewScheduler()
	if err != nil {
		return err
	}
	n.onClose(scheduler.Close)

	live = table.New(table.Options{
		Store: db, Logger: o.Logger, Handlers: o.Handlers, MaxConns: o.MaxConnsPerTenant, Memory: o.Memory, Scheduler: scheduler,
		Topics:   topics.Options{MaxQueueBytes: cmp.Or(o.MaxQueueBytes, DefaultMaxQueueBytes), Clock: o.Clock},
		OnTenant: o.OnTenant,
		OnCreate: o.Errors.Forget, // what was reported under the name since an earlier tenant's deletion
		OnDelete: func(tenant string) {
			o.Errors.Forget(tenant)
			streams.WakeAll()
			n.ops.Redial()
		},
	})
	n.ops.Topics = func(tenant string) *topics.Space { return live.Shares(tenant).Topics }
	var fleet *topics.Fleet
	if db.Shared() && o.SecretKey != nil {
		fleet = topics.OpenFleet(topics.FleetOptions{Store: db, Logger: o.Logger, Key: o.SecretKey, Space: n.ops.Topics, Lost: reportLost(o.Errors)})
		n.onClose(fleet.Close)
	}
	n.onClose(live.Close)
	if err := live.Start(ctx, fleet); err != nil {
		return err
	}
	if o.SecretKey != nil {
		n.ops.Vault, err = vault.Open(ctx, db, o.SecretKey)
		if err != nil {
			return err
		}
	}

	if !o.NoSinks {
		n.sinks = sink.Start(sink.Options{
			Store: db, Journal: writes, Streams: streams, Table: live, Vault: n.ops.Vault, Egress: n.ops.Egress,
			Usage: lines, Totals: totals, Logger: o.Logger, Errors: o.Errors, Kinds: destinations, UserAgent: n.ops.UserAgent,
		})
		n.stopSinks = sync.OnceFunc(n.sinks.Close)
		n.onClose(n.stopSinks)
	}

	n.Router = route.New(route.Options{
		Table: live, Engine: runner, Usage: lines, Totals: totals, Logger: o.Logger, Errors: o.Errors,
		MaxStateBytes: cmp.Or(o.MaxStateBytes, DefaultMaxStateBytes),
	})
	s := state{store: db, journal: writes, table: live, totals: totals, logger: o.Logger}
	n.Stacks = Stacks{state: s, maxWeight: o.MaxRuleBytes, errors: o.Errors}
	n.Tenants, n.Tokens, n.Agents = Tenants{s}, Tokens{s}, Agents{s}
	n.Hostnames = Hostnames{state: s, autoVerifyLocal: o.AutoVerifyLocal, resolver: cmp.Or(o.Resolver, net.DefaultResolver)}
	n.Listeners = Listeners{live}
	n.Certificates = Certificates{table: live, errors: o.Errors}
	if fleet != nil {
		n.Certificates.Storage = certstore.New(db, n.ops.Vault)
	}
	n.Secrets = Secrets{s, n.ops.Vault}
	n.KV = KV{db, values, now}
	n.Streams, n.Sinks = Streams{s, streams}, Sinks{s}
	n.Topics = Topics{live, fleet}
	n.Usage = Usage{db, lines, totals}
	n.Store = Store{s, o.DataDir}
	return n.Listeners.Set(o.Listeners)
}

func (n *Node) onClose(stop func()) {
	n.closers = append(n.closers, func() error {
		stop()
		return nil
	})
}

// Close closes the Node's parts, the last to be opened first. So it writes the remaining usage
// totals and lines before it closes the store.
func (n *Node) Close() (err error) {
	for _, closePart := range slices.Backward(n.closers) {
		err = errors.Join(err, closePart())
	}
	return err
}

// Settle does the slow part of Close while the Router still serves, to shorten an upgrade's pause.
// Sinks deliver nothing afterwards.
func (n *Node) Settle() {
	if n.sinks != nil {
		n.stopSinks()
	}
	n.ops.KV.Settle()
}

// Redial makes HTTP ops and sinks drop the connections that they keep, so that a change
// to Options.Egress holds for every later request. Requests under way finish.
func (n *Node) Redial() {
	n.ops.Redial()
	if n.sinks != nil {
		n.sinks.Redial()
	}
}
