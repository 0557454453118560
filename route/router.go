// Package route is the data path: it chooses a connection's stack, pins the connection to
// it, and admits, runs and bills the connection's events.
//
// It reads an immutable table through one atomic pointer, and reaches the store only
// through a rule's ops. Package control opens a Router, and changes what it serves.
package route

import (
	"errors"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/table"
	"github.com/txco/txco/route/internal/usage"
)

// DefaultTenant always exists.
const DefaultTenant = "default"

// Target names one Tenant's Stack.
type Target = table.Target

// Why a connection or an event was not served.
var (
	ErrUnrouted  = errors.New("no route")
	ErrRerouted  = errors.New("the connection's route no longer stands")
	ErrTimeout   = engine.ErrTimeout
	ErrExhausted = errors.New("the connect run exhausted a budget")
	// ErrConnectFailed is a failure in the connect run that no rule handled.
	ErrConnectFailed = errors.New(`a rule failed in the connect run; if it is meant for messages, add WHEN @tcp.phase == "line", or else handle @error in a later scope`)
)

// Options are what a Router works with. All of it must outlast the Router's Sessions.
type Options struct {
	Table  *table.Live
	Engine *engine.Engine
	Usage  *usage.Log
	Totals *usage.Totals
	Logger *zap.Logger
	Errors *errlog.Log // may be nil
	// MaxStateBytes caps a connection's state, as JSON.
	MaxStateBytes int
}

// Router routes connections and runs their events. It is safe for concurrent use.
type Router struct {
	options Options
	table   *table.Live
	engine  *engine.Engine

	watchers     watchers
	stalls       stalls
	bootWarnings rate.Sometimes
}

// New returns a Router, which needs no closing.
func New(o Options) *Router {
	return &Router{options: o, table: o.Table, engine: o.Engine, bootWarnings: rate.Sometimes{Interval: time.Second}}
}

// Traffic is what a stack's connections have done on this node.
type Traffic = usage.Traffic

// Traffic returns that of each stack that has had a connection, for one tenant or with "" for all.
func (r *Router) Traffic(tenant string) map[Target]*Traffic {
	t, all := r.table.Load(), map[Target]*Traffic{}
	for slug := range t.Tenants.Keys() {
		if tenant != "" && tenant != slug {
			continue
		}
		for stack, traffic := range t.Tenants.Get(slug).Traffic.Stacks() {
			all[Target{Tenant: slug, Stack: stack}] = traffic
		}
	}
	return all
}
