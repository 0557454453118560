package ops

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/txco/txco/route/internal/kv"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/value"
)

var defaultKVInto = value.Path{"_kv"}

// kvWork is the part of a kv op that waits.
type kvWork func(context.Context) (kvResult, error)

// kvResult builds what goes at "into", on the run's goroutine. It is nil if the op has no result.
type kvResult func(*value.Arena) value.Value

// kvOp reads the options of one kv op, given those that name its place.
type kvOp func(*Caller, *txcl.Frame, store.Key) (kvWork, error)

// keyed starts an op on the key that a rule names.
func keyed(op kvOp) starter {
	return spaced(func(o *Caller, f *txcl.Frame, key store.Key) (kvWork, error) {
		key.Name = textOption(f, "key")
		if err := kv.CheckName("key", key.Name); err != nil {
			return nil, err
		}
		return op(o, f, key)
	})
}

var errKVQueued = errors.New("a kv op waited behind many writes of the same tenant; write fewer or smaller values at once")

// spaced starts an op on the namespace that a rule names.
func spaced(op kvOp) starter {
	return func(o *Caller, f *txcl.Frame) (call Call, _ error) {
		key, err := namespaceOf(f, f.Options)
		if err != nil {
			return call, err
		}
		work, err := op(o, f, key)
		if err != nil {
			return call, err
		}
		into := pathOption(f, "into")
		if into == nil {
			into = defaultKVInto
		}
		call.Task = func(ctx context.Context, _ *Allowance) (outcome Outcome, _ error) {
			if o.KV.Behind(key.Tenant) {
				outcome.Queued = errKVQueued
			}
			result, err := work(ctx)
			outcome.Result = func() (value.Value, error) {
				if result == nil {
					return value.Value{}, nil
				}
				return place(f, into, result(&f.Env.Arena)), nil
			}
			return outcome, err
		}
		return call, nil
	}
}

// namespaceOf returns a key with no name, in the namespace that options give.
func namespaceOf(f *txcl.Frame, options value.Value) (store.Key, error) {
	conn := f.Env.Conn
	key := store.Key{Tenant: conn.Tenant, Namespace: cmp.Or(conn.Stack, txcl.BootStack)}
	// The routed stack's name is a namespace even if it has a slash.
	if option := options.Get("namespace"); option.Exists() && !option.Is(key.Namespace) {
		key.Namespace = f.Env.Arena.Text(option)
		return key, kv.CheckName("namespace", key.Namespace)
	}
	return key, nil
}

// ttlOf returns the ttl among options, or 0 for none.
func ttlOf(options value.Value) time.Duration {
	ttl, _ := builtin.Duration(options.Get("ttl"), time.Second)
	return ttl
}

func (o *Caller) entryOf(f *txcl.Frame) (store.Entry, error) {
	v := f.Options.Get("value")
	if from := pathOption(f, "from"); from != nil {
		v = f.Lookup(from)
		if !v.Exists() {
			return store.Entry{}, errors.New("there is nothing at the path that from names")
		}
	}
	return o.KV.NewEntry(&f.Env.Arena, v, ttlOf(f.Options))
}

// stored returns an entry's value, which is missing for an absent one.
func stored(a *value.Arena, e store.Entry) value.Value {
	a.Charge(len(e.Value))
	v, _ := a.ParseStored(e.Value)
	return v
}

func (o *Caller) get(f *txcl.Frame, key store.Key) (kvWork, error) {
	fallback := f.Options.Get("fallback")
	return func(ctx context.Context) (kvResult, error) {
		e, err := o.KV.Get(ctx, key)
		return func(a *value.Arena) value.Value {
			if e.Value == "" {
				return fallback
			}
			return stored(a, e)
		}, err
	}, nil
}

func (o *Caller) list(f *txcl.Frame, after store.Key) (kvWork, error) {
	after.Name = textOption(f, "after")
	after.Name = after.Name[:min(len(after.Name), kv.MaxNameBytes+1)]
	limit, _ := builtin.WholeOption(f.Options.Get("limit"))
	return func(ctx context.Context) (kvResult, error) {
		items, more, err := o.KV.List(ctx, after, int(min(limit, kv.MaxPage)), false)
		return func(a *value.Arena) value.Value {
			keys, next := a.List(len(items)), value.NewString("")
			for _, item := range items {
				a.Charge(len(item.Name))
				keys = append(keys, value.NewString(item.Name))
			}
			if more {
				next = keys[len(keys)-1]
			}
			return object(a, member("keys", a.Array(keys)), member("count", value.NewInt(int64(len(keys)))), member("next", next))
		}, err
	}, nil
}

func member(key string, v value.Value) value.Member { return value.Member{Key: key, Value: v} }

func object(a *value.Arena, members ...value.Member) value.Value {
	return a.Object(append(a.Fields(len(members)), members...))
}

func (o *Caller) set(f *txcl.Frame, key store.Key) (kvWork, error) {
	entry, err := o.entryOf(f)
	return o.put(key, entry), err
}

func (o *Caller) delete(_ *txcl.Frame, key store.Key) (kvWork, error) {
	return o.put(key, store.Entry{}), nil
}

func (o *Caller) put(key store.Key, entry store.Entry) kvWork {
	return func(ctx context.Context) (kvResult, error) { return nil, o.KV.Put(ctx, key, entry) }
}

func (o *Caller) incr(f *txcl.Frame, key store.Key) (kvWork, error) {
	by, given := builtin.WholeOption(f.Options.Get("by"))
	if !given {
		by = 1
	}
	ttl := ttlOf(f.Options)
	change := func(_ int, old store.Entry) (store.Entry, error) {
		n, err := strconv.ParseInt(cmp.Or(old.Value, "0"), 10, 64)
		switch {
		case err != nil:
			return old, errors.New("the key holds something other than an integer")
		case (n+by > n) != (by > 0):
			return old, errors.New("the sum is beyond a 64-bit integer")
		}
		return o.KV.NewEntry(value.Heap, value.NewInt(n+by), ttl)
	}
	return func(ctx context.Context) (kvResult, error) {
		now, err := o.KV.Write(ctx, []store.Key{key}, 0, change)
		return func(a *value.Arena) value.Value { return stored(a, now[0]) }, err
	}, nil
}

func (o *Caller) cas(f *txcl.Frame, key store.Key) (kvWork, error) {
	entry, err := o.entryOf(f)
	// The comparison may come after the run has ended, and every tenant's writes wait on it.
	expected := f.Options.Get("expected")
	possible := expected.Size() <= 16*kv.MaxValueBytes
	if possible {
		expected = expected.Keep()
		f.Env.Arena.Charge(2 * expected.Footprint())
	}
	return func(ctx context.Context) (kvResult, error) {
		var swapped bool
		now, err := o.KV.Write(ctx, []store.Key{key}, len(entry.Value), func(_ int, old store.Entry) (store.Entry, error) {
			swapped = possible && value.Equal(stored(value.Heap, old), expected)
			if swapped {
				return entry, nil
			}
			return old, nil
		})
		return func(a *value.Arena) value.Value {
			return object(a, member("swapped", value.NewBool(swapped)), member("current", stored(a, now[0])))
		}, err
	}, err
}
