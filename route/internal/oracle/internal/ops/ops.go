// Package ops owns what a rule's EXEC calls.
package ops

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/txco/txco/route/internal/oracle/egress"
	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/kv"
	"github.com/txco/txco/route/internal/oracle/internal/txcl"
	"github.com/txco/txco/route/internal/oracle/internal/value"
	"github.com/txco/txco/route/internal/oracle/internal/vault"
)

// Ops holds what the ops that wait depend on. It is safe for concurrent use.
type Ops struct {
	KV              *kv.KV
	Vault           *vault.Vault // may be nil
	Egress          *egress.Policy
	Transport       http.RoundTripper // if not nil, takes the network's place
	MaxPayloadBytes int64
	UserAgent       string

	transports sync.Map // of *http.Transport, by tenant
}

// Task is the part of an op that waits. It may run on any goroutine, and so
// touches nothing of its run.
type Task func(context.Context, *Allowance) (Outcome, error)

// Outcome gives the result of a Task that succeeded, on the run's goroutine.
type Outcome func() (value.Value, error)

// Start reads the options of a prepared rule whose op waits. It also returns the
// fuel that the op costs beyond that of any EXEC.
func (o *Ops) Start(f *txcl.Frame) (task Task, fuel int64, err error) {
	if f.Rule.Op == txcl.OpHTTP {
		return o.startHTTP(f)
	}
	task, err = o.startKV(f)
	return task, 0, err
}

// Allowance is the memory that a scope's Tasks may take between them.
type Allowance struct {
	limit int64
	used  atomic.Int64
}

// NewAllowance allows limit bytes.
func NewAllowance(limit int) *Allowance { return &Allowance{limit: int64(limit)} }

func (a *Allowance) take(n int) bool { return a.used.Add(int64(n)) <= a.limit }

// Used returns what has been asked for, which may be over the limit.
func (a *Allowance) Used() int { return int(a.used.Load()) }

// Exceeded reports whether it is.
func (a *Allowance) Exceeded() bool { return a.used.Load() > a.limit }

const (
	defaultTimeout = 5 * time.Second
	maxTimeout     = 10 * time.Minute
)

// Timeout returns how long the rule gives its op. Asking for too long is an
// error, whatever the op.
func Timeout(f *txcl.Frame) (time.Duration, error) {
	timeout := defaultTimeout
	switch option := f.Options.Get("timeout"); {
	case option.IsNumber():
		timeout = time.Duration(max(0, min(option.Float()*float64(time.Millisecond), float64(2*maxTimeout))))
	case option.Kind() == value.String:
		if d, err := time.ParseDuration(option.Text()); err == nil {
			timeout = d
		}
	}
	switch {
	case timeout > maxTimeout:
		return 0, fmt.Errorf("the timeout may be %v at most", maxTimeout)
	case timeout <= 0:
		return defaultTimeout, nil
	}
	return timeout, nil
}

var (
	gotoPath  = envelope.At("goto")
	haltPath  = envelope.At("halt")
	routePath = envelope.At("route")
)

// Call runs a prepared rule's op, which does not wait. The result is an object
// that holds only what an author may write, or missing for none.
func Call(f *txcl.Frame) (value.Value, error) {
	switch f.Rule.Op {
	case txcl.OpJump:
		return place(f, gotoPath, value.NewString(f.Rule.Target)), nil
	case txcl.OpCopy:
		return copyValue(f)
	case txcl.OpDetectTenant:
		return place(f, routePath, f.Facts().Proposal), nil
	case txcl.OpRoute:
		return place(f, haltPath, value.NewBool(true)), nil
	}
	return value.Value{}, nil
}

// place returns a result with v at path, unless the guard drops the write.
func place(f *txcl.Frame, path value.Path, v value.Value) value.Value {
	if !v.Exists() || !f.Rule.Scope.Stack.Guard.Allows(path) {
		return value.Value{}
	}
	return value.NewObject().With(f.Facts().Budget, path, v)
}

// pathOption returns the path that an option names, or nil.
func pathOption(f *txcl.Frame, name string) value.Path {
	option := f.Options.Get(name)
	if !f.Facts().Budget.TakeItems(option.Size() / 2) {
		return nil
	}
	return envelope.ParsePath(option.Text())
}

func errNotAPath(option string) error {
	return fmt.Errorf(`%s must be a path in quotes, such as "._answer"`, option)
}

func copyValue(f *txcl.Frame) (value.Value, error) {
	from, to := pathOption(f, "from"), pathOption(f, "to")
	if from == nil || to == nil {
		return value.Value{}, errors.New("copy needs the options from and to")
	}
	v := f.Lookup(from)
	if !v.Exists() || v.Kind() == value.String && v.Len() == 0 {
		v = value.NewString(f.Options.Get("fallback").Text())
	}
	switch f.Options.Get("encode").Text() {
	case "":
	case "base64":
		data := []byte(v.Text())
		if v.Kind() != value.String {
			data = v.AppendJSON(data[:0])
		}
		f.Facts().Budget.Take(base64.StdEncoding.EncodedLen(len(data)))
		v = value.NewString(base64.StdEncoding.EncodeToString(data))
	default:
		return value.Value{}, errors.New(`copy can only encode as "base64"`)
	}
	return place(f, to, v), nil
}
