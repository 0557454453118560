// Package ops owns what a rule's EXEC calls.
package ops

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/kv"
	"github.com/txco/txco/route/internal/topics"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/value"
	"github.com/txco/txco/route/internal/vault"
)

// Ops holds what the ops that wait depend on. It is safe for concurrent use.
type Ops struct {
	KV              *kv.KV
	Vault           *vault.Vault // may be nil
	Topics          func(tenant string) *topics.Space
	Egress          *egress.Policy
	Transport       http.RoundTripper // if not nil, takes the network's place
	MaxPayloadBytes int64
	MaxInFlight     int // HTTP ops of one tenant
	UserAgent       string

	pools sync.Map // of *pool, by tenant
}

// Task is the part of an op that waits. It may run on any goroutine, and so may read
// its run's values, until it returns, but not use its Arena.
type Task func(context.Context, *Allowance) (Outcome, error)

// Outcome is what a Task came to.
type Outcome struct {
	// Result gives the result of a Task that succeeded, on the run's goroutine.
	Result func() (value.Value, error)
	// Status is that of the last HTTP response, or 0. A Task that failed may have one.
	Status int
	// Queued says why the Task had to wait for the tenant's others, if it did.
	Queued error
}

// Call is an op that has begun.
type Call struct {
	// Result is an object that holds only what an author may write, or missing.
	Result value.Value
	// Task is nil unless the op must wait for its result.
	Task Task
	// Fuel is what the op costs beyond that of any EXEC.
	Fuel int64
	// Warning tells of an option that the op has ignored.
	Warning error
}

// Start begins the op of a prepared rule.
func (o *Ops) Start(f *txcl.Frame) (Call, error) { return starters[f.Rule.Op.Name](o, f) }

// Allowance is the memory that a scope's Tasks may take between them.
type Allowance struct {
	limit int64
	hold  *held.Hold

	used, granted atomic.Int64
	refused       atomic.Bool // by the Hold
}

// NewAllowance allows limit bytes, as far as hold can grow by them.
func NewAllowance(limit int, hold *held.Hold) *Allowance {
	return &Allowance{limit: int64(limit), hold: hold}
}

// take never waits for the node's memory, since a Task that does holds a place in flight.
func (a *Allowance) take(n int) bool {
	if a.used.Add(int64(n)) > a.limit {
		return false
	}
	if !a.hold.TryGrow(n) {
		a.refused.Store(true)
		return false
	}
	a.granted.Add(int64(n))
	return true
}

// add counts memory that the Task has already, and whose work cannot be undone.
func (a *Allowance) add(n int) {
	a.hold.Add(n)
	a.used.Add(int64(n))
	a.granted.Add(int64(n))
}

// err returns why a take has failed, or nil.
func (a *Allowance) err() error {
	switch {
	case a.used.Load() > a.limit:
		return value.ErrMemory
	case a.refused.Load():
		return held.ErrNoRoom
	}
	return nil
}

// Used returns what has been asked for, which may be over the limit.
func (a *Allowance) Used() int { return int(a.used.Load()) }

// Granted returns what the Hold has grown by.
func (a *Allowance) Granted() int { return int(a.granted.Load()) }

const defaultTimeout = 5 * time.Second

// Timeout returns how long the rule gives its op. Asking for too long is an
// error, whatever the op.
func Timeout(f *txcl.Frame) (time.Duration, error) {
	timeout := defaultTimeout
	switch option := f.Options.Get("timeout"); {
	case option.IsNumber():
		timeout = time.Duration(max(0, min(option.Float()*float64(time.Millisecond), float64(2*resolve.MaxTimeout))))
	case option.Kind() == value.String:
		if d, err := time.ParseDuration(option.Text()); err == nil {
			timeout = d
		}
	}
	switch {
	case timeout > resolve.MaxTimeout:
		return 0, fmt.Errorf("the timeout may be %v at most", resolve.MaxTimeout)
	case timeout <= 0:
		return defaultTimeout, nil
	}
	return timeout, nil
}

func noop(*Ops, *txcl.Frame) (Call, error) { return Call{}, nil }

func jump(_ *Ops, f *txcl.Frame) (Call, error) {
	return Call{Result: place(f, envelope.Goto.Path, value.NewString(f.Rule.Target))}, nil
}

func detectTenant(_ *Ops, f *txcl.Frame) (Call, error) {
	return Call{Result: place(f, envelope.At("route"), f.Env.Proposal)}, nil
}

func route(_ *Ops, f *txcl.Frame) (Call, error) {
	return Call{Result: place(f, envelope.Halt.Path, value.NewBool(true))}, nil
}

var emptyObject = value.NewObject()

// place returns a result with v at path, unless the guard drops the write.
func place(f *txcl.Frame, path value.Path, v value.Value) value.Value {
	if !v.Exists() || !f.Rule.Scope.Stack.Guard.Allows(path) {
		return value.Value{}
	}
	return f.Env.Arena.With(emptyObject, path, v)
}

// pathOption returns the path that an option names, or nil.
func pathOption(f *txcl.Frame, name string) value.Path {
	option := f.Options.Get(name)
	if !f.Env.Arena.TakeItems(option.Size() / 2) {
		return nil
	}
	return envelope.ParsePath(option.Text())
}

func errNotAPath(option string) error {
	return fmt.Errorf(`%s must be a path in quotes, such as "._answer"`, option)
}

func copyValue(_ *Ops, f *txcl.Frame) (Call, error) {
	from, to := pathOption(f, "from"), pathOption(f, "to")
	if from == nil || to == nil {
		return Call{}, errors.New("copy needs the options from and to")
	}
	v := f.Lookup(from)
	if !v.Exists() || v.Is("") {
		v = value.NewString(f.Options.Get("fallback").Text())
	}
	switch f.Options.Get("encode").Text() {
	case "":
	case "base64":
		if a := &f.Env.Arena; !v.IsString() {
			v = a.String(v.AppendJSON(a.Buffer(0)))
		}
		v = v.Base64()
	default:
		return Call{}, errors.New(`copy can only encode as "base64"`)
	}
	return Call{Result: place(f, to, v)}, nil
}
