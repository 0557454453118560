package ops

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/txco/txco/route/internal/kv"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
)

var defaultKVInto = value.Path{"_kv"}

// kvWork is the part of a kv op that waits. It returns what goes at "into".
type kvWork func(context.Context) (value.Value, error)

// kvOp reads the options of one kv op, given those that name its place.
type kvOp func(*Ops, *txcl.Frame, store.Key) (kvWork, error)

// keyed starts an op on the key that a rule names.
func keyed(op kvOp) starter {
	return spaced(func(o *Ops, f *txcl.Frame, key store.Key) (kvWork, error) {
		key.Name = f.Options.Get("key").Text()
		if err := kv.CheckName("key", key.Name); err != nil {
			return nil, err
		}
		return op(o, f, key)
	})
}

var (
	errTTL      = errors.New("a key was stored for ever, because its ttl is not a number of seconds, such as 3600")
	errKVQueued = errors.New("a kv op waited behind many writes of the same tenant; write fewer or smaller values at once")
)

// spaced starts an op on the namespace that a rule names.
func spaced(op kvOp) starter {
	return func(o *Ops, f *txcl.Frame) (call Call, _ error) {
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
		if ttl := f.Options.Get("ttl"); !ttl.IsNull() && !ttl.Is("") && f.Rule.Op.Takes("ttl") {
			if _, ok := ttl.Number(); !ok {
				call.Warning = errTTL
			}
		}
		call.Task = func(ctx context.Context, room *Allowance) (outcome Outcome, _ error) {
			if o.KV.Behind(key.Tenant) {
				outcome.Queued = errKVQueued
			}
			v, err := work(ctx)
			room.add(v.Size())
			outcome.Result = func() (value.Value, error) { return place(f, into, v), nil }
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
	if option := options.Get("namespace"); option.Exists() && option.Text() != key.Namespace {
		key.Namespace = option.Text()
		return key, kv.CheckName("namespace", key.Namespace)
	}
	return key, nil
}

func ttlOf(f *txcl.Frame) float64 { return f.Options.Get("ttl").Numeric().Float() }

func (o *Ops) entryOf(f *txcl.Frame) (store.Entry, error) {
	v := f.Options.Get("value")
	if from := pathOption(f, "from"); from != nil {
		v = f.Lookup(from)
		if !v.Exists() {
			return store.Entry{}, errors.New("there is nothing at the path that from names")
		}
	}
	if !v.Exists() {
		return store.Entry{}, errors.New("give the option value, or from")
	}
	entry, err := o.KV.NewEntry(v, ttlOf(f))
	f.Env.Arena.Take(len(entry.Value))
	return entry, err
}

// stored returns an entry's value, which is missing for an absent one.
func stored(e store.Entry) value.Value {
	v, _ := value.Heap.ParseStored(e.Value)
	return v
}

func (o *Ops) get(f *txcl.Frame, key store.Key) (kvWork, error) {
	fallback := f.Options.Get("fallback")
	return func(ctx context.Context) (value.Value, error) {
		e, err := o.KV.Get(ctx, key)
		if e.Value == "" {
			return fallback, err
		}
		return stored(e), err
	}, nil
}

func (o *Ops) list(f *txcl.Frame, after store.Key) (kvWork, error) {
	after.Name = f.Options.Get("after").Text()
	after.Name = after.Name[:min(len(after.Name), kv.MaxNameBytes+1)]
	limit := int(min(f.Options.Get("limit").Numeric().Float(), kv.MaxPage))
	return func(ctx context.Context) (value.Value, error) {
		items, more, err := o.KV.List(ctx, after, limit, false)
		keys, next := make([]value.Value, len(items)), value.NewString("")
		for i, item := range items {
			keys[i] = value.NewString(item.Name)
			if more {
				next = keys[i]
			}
		}
		return value.NewObject(
			value.Member{Key: "keys", Value: value.NewArray(keys...)},
			value.Member{Key: "count", Value: value.NewInt(int64(len(keys)))},
			value.Member{Key: "next", Value: next},
		), err
	}, nil
}

func (o *Ops) set(f *txcl.Frame, key store.Key) (kvWork, error) {
	entry, err := o.entryOf(f)
	return o.put(key, entry), err
}

func (o *Ops) delete(_ *txcl.Frame, key store.Key) (kvWork, error) {
	return o.put(key, store.Entry{}), nil
}

func (o *Ops) put(key store.Key, entry store.Entry) kvWork {
	return func(ctx context.Context) (value.Value, error) {
		return value.Value{}, o.KV.Put(ctx, key, entry)
	}
}

func (o *Ops) incr(f *txcl.Frame, key store.Key) (kvWork, error) {
	by, ttl := int64(1), ttlOf(f)
	if option := f.Options.Get("by"); option.Exists() {
		n, isNumber := option.Number()
		var whole bool
		by, whole = n.Whole()
		if !isNumber || !whole {
			return nil, errors.New("by must be a whole number")
		}
	}
	change := func(_ int, old store.Entry) (store.Entry, error) {
		n, err := strconv.ParseInt(cmp.Or(old.Value, "0"), 10, 64)
		switch {
		case err != nil:
			return old, errors.New("the key holds something other than an integer")
		case (n+by > n) != (by > 0):
			return old, errors.New("the sum is beyond a 64-bit integer")
		}
		return o.KV.NewEntry(value.NewInt(n+by), ttl)
	}
	return func(ctx context.Context) (value.Value, error) {
		now, err := o.KV.Write(ctx, []store.Key{key}, 0, change)
		if err != nil {
			return value.Value{}, err
		}
		return stored(now[0]), nil
	}, nil
}

func (o *Ops) cas(f *txcl.Frame, key store.Key) (kvWork, error) {
	entry, err := o.entryOf(f)
	// The comparison may come after the run has ended, and every tenant's writes wait on it.
	expected := f.Options.Get("expected")
	possible := expected.Size() <= 16*kv.MaxValueBytes
	if possible {
		expected = expected.Keep()
	}
	return func(ctx context.Context) (value.Value, error) {
		var swapped bool
		now, err := o.KV.Write(ctx, []store.Key{key}, len(entry.Value), func(_ int, old store.Entry) (store.Entry, error) {
			swapped = possible && value.Equal(stored(old), expected)
			if swapped {
				return entry, nil
			}
			return old, nil
		})
		if err != nil {
			return value.Value{}, err
		}
		return value.NewObject(value.Member{Key: "swapped", Value: value.NewBool(swapped)}, value.Member{Key: "current", Value: stored(now[0])}), nil
	}, err
}
