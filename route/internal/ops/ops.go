// Package ops owns what a rule's EXEC calls.
package ops

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/kv"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/stream"
	"github.com/txco/txco/route/internal/topics"
	"github.com/txco/txco/route/internal/trace"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/value"
	"github.com/txco/txco/route/internal/vault"
)

// Ops holds what the ops that wait depend on. It is safe for concurrent use.
type Ops struct {
	KV              kv.KV
	Streams         *stream.Streams
	Now             func() time.Time // by which kv's entries expire
	Vault           *vault.Vault     // may be nil
	Topics          func(tenant string) *topics.Space
	Egress          *egress.Policy
	Transport       http.RoundTripper              // if not nil, takes the network's place
	OnAppend        func(stream, record string)    // may be nil
	Receivers       func(to string, count int) int // may be nil
	MaxPayloadBytes int64
	MaxInFlight     int // HTTP ops of one tenant
	UserAgent       string

	pools sync.Map // of *pool, by tenant
}

// Caller is one goroutine's use of the Ops, for any number of runs.
type Caller struct {
	*Ops
	// Wakes has the receivers of the runs' messages, which the Caller's owner must Flush.
	Wakes topics.Wakes
	// Watermark is that of the runs' connection.
	Watermark *journal.Watermark
	// Recorder, if not nil, is told what the ops of the run in hand meet and do.
	Recorder *trace.Recorder

	item [1]store.Item // of the kv op in hand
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
	// Ignored says why a response's body was left out of a result, if it was.
	Ignored error
	// Queued says why the Task had to wait for the tenant's others, if it did.
	Queued error
}

// Call is an op that has begun.
type Call struct {
	// Result is an object that holds only what an author may write, or missing.
	Result value.Value
	// Task is nil unless the op must wait for its result.
	Task Task
	// Brief says that the Task waits only for the node's own disk, which takes less than sending a reply.
	Brief bool
	// Fuel is what the op costs beyond that of any EXEC.
	Fuel int64
}

// Start begins the op of a prepared rule. It fails unless each option is one that the op takes.
func (o *Caller) Start(f *txcl.Frame) (Call, error) {
	if err := f.CheckOptions(); err != nil {
		return Call{}, err
	}
	return startersByIndex[f.Rule.Op.Index](o, f)
}

// StatusPath returns where a prepared rule's op is to put its status, or nil.
func StatusPath(f *txcl.Frame) value.Path { return pathOption(f, "status_into") }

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
	option := f.Option("timeout")
	if !option.Exists() {
		return defaultTimeout, nil
	}
	timeout, _ := builtin.Duration(option, time.Millisecond)
	switch {
	case timeout > builtin.MaxTimeout:
		return 0, fmt.Errorf("the timeout may be %v at most", builtin.MaxTimeout)
	case timeout <= 0:
		return defaultTimeout, nil
	}
	return timeout, nil
}

func noop(*Caller, *txcl.Frame) (Call, error) { return Call{}, nil }

func jump(_ *Caller, f *txcl.Frame) (Call, error) {
	return Call{Result: place(f, envelope.Goto.Path, value.NewString(f.Rule.Target))}, nil
}

func detectTenant(_ *Caller, f *txcl.Frame) (Call, error) {
	return Call{Result: place(f, envelope.At("route"), f.Env.Proposal)}, nil
}

func route(_ *Caller, f *txcl.Frame) (Call, error) {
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

// placeInto returns a result with v where the option into says, or else where the op puts it by default.
func placeInto(f *txcl.Frame, v value.Value) value.Value {
	into := pathOption(f, "into")
	if into == nil {
		into = f.Rule.Op.Option("into").Default
	}
	return place(f, into, v)
}

func member(key string, v value.Value) value.Member { return value.Member{Key: key, Value: v} }

func object(a *value.Arena, members ...value.Member) value.Value {
	return a.Object(append(a.Fields(len(members)), members...))
}

// pathOption returns the path that an option names, or nil.
func pathOption(f *txcl.Frame, name string) value.Path {
	option := f.Option(name)
	if !option.IsString() {
		return nil
	}
	return f.Env.PathOf(option)
}

// textOption returns the text of an option, which is empty if it is not given.
func textOption(f *txcl.Frame, name string) string { return f.Env.Arena.Text(f.Option(name)) }

func copyValue(_ *Caller, f *txcl.Frame) (Call, error) {
	a, v := &f.Env.Arena, f.Lookup(pathOption(f, "from"))
	if !v.Exists() || v.Is("") {
		v = value.NewString(textOption(f, "fallback"))
	}
	if textOption(f, "encode") != "" {
		if !v.IsString() {
			v = a.JSON(v)
		}
		v = a.Base64(v.Bytes())
	}
	return Call{Result: place(f, pathOption(f, "to"), v)}, nil
}
