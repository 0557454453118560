package ops

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/txco/txco/route/internal/oracle/internal/kv"
	"github.com/txco/txco/route/internal/oracle/internal/store"
	"github.com/txco/txco/route/internal/oracle/internal/txcl"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

var defaultKVInto = value.Path{"_kv"}

// kvWork is the part of a kv op that waits. It returns what goes at "into".
type kvWork func(context.Context) (value.Value, error)

func (o *Ops) startKV(f *txcl.Frame) (Task, error) {
	key, err := keyOf(f)
	if err != nil {
		return nil, err
	}
	var work kvWork
	switch f.Rule.Op {
	case txcl.OpKVGet:
		work = o.get(f, key)
	case txcl.OpKVList:
		work = o.list(f, key)
	case txcl.OpKVDelete:
		work = o.put(key, store.Entry{})
	case txcl.OpKVIncr:
		work, err = o.incr(f, key)
	default:
		var entry store.Entry
		if entry, err = entryOf(f); f.Rule.Op == txcl.OpKVSet {
			work = o.put(key, entry)
		} else {
			work = o.cas(f, key, entry)
		}
	}
	if err != nil {
		return nil, err
	}
	into := pathOption(f, "into")
	if into == nil {
		into = defaultKVInto
	}
	return func(ctx context.Context, _ *Allowance) (Outcome, error) {
		v, err := work(ctx)
		return func() (value.Value, error) {
			f.Facts().Budget.Take(v.Size())
			return place(f, into, v), nil
		}, err
	}, nil
}

func keyOf(f *txcl.Frame) (store.Key, error) {
	conn := f.Facts().Conn
	key := store.Key{Tenant: conn.Tenant, Namespace: cmp.Or(conn.Stack, txcl.BootStack)}
	// The routed stack's name is a namespace even if it has a slash.
	if option := f.Options.Get("namespace"); option.Exists() && option.Text() != key.Namespace {
		key.Namespace = option.Text()
		if err := kv.CheckName("namespace", key.Namespace); err != nil {
			return key, err
		}
	}
	if f.Rule.Op == txcl.OpKVList {
		after := f.Options.Get("after").Text()
		key.Name = after[:min(len(after), kv.MaxNameBytes+1)]
		return key, nil
	}
	key.Name = f.Options.Get("key").Text()
	return key, kv.CheckName("key", key.Name)
}

func ttlOf(f *txcl.Frame) float64 { return f.Options.Get("ttl").Numeric().Float() }

func entryOf(f *txcl.Frame) (store.Entry, error) {
	v := f.Options.Get("value")
	if from := pathOption(f, "from"); from != nil {
		if v = f.Lookup(from); !v.Exists() {
			return store.Entry{}, errors.New("there is nothing at the path that from names")
		}
	}
	if !v.Exists() {
		return store.Entry{}, errors.New("give the option value, or from")
	}
	entry, err := kv.NewEntry(v, ttlOf(f))
	f.Facts().Budget.Take(len(entry.Value))
	return entry, err
}

// stored returns an entry's value, which is missing for an absent one.
func stored(e store.Entry) value.Value {
	v, _ := value.Parse(nil, e.Value)
	return v
}

func (o *Ops) get(f *txcl.Frame, key store.Key) kvWork {
	fallback := f.Options.Get("fallback")
	return func(ctx context.Context) (value.Value, error) {
		e, err := o.KV.Get(ctx, key)
		if e.Value == "" {
			return fallback, err
		}
		return stored(e), err
	}
}

func (o *Ops) list(f *txcl.Frame, after store.Key) kvWork {
	limit := int(min(f.Options.Get("limit").Numeric().Float(), kv.MaxPage))
	return func(ctx context.Context) (value.Value, error) {
		items, more, err := o.KV.List(ctx, after, limit, false)
		keys, next := make([]value.Value, len(items)), value.NewString("")
		for i, item := range items {
			if keys[i] = value.NewString(item.Name); more {
				next = keys[i]
			}
		}
		return value.NewObject(
			value.Member{Key: "keys", Value: value.NewArray(keys...)},
			value.Member{Key: "count", Value: value.NewInt(int64(len(keys)))},
			value.Member{Key: "next", Value: next},
		), err
	}
}

func (o *Ops) put(key store.Key, entry store.Entry) kvWork {
	return func(ctx context.Context) (value.Value, error) {
		_, err := o.KV.Write(ctx, key, func(store.Entry) (store.Entry, error) { return entry, nil })
		return value.Value{}, err
	}
}

func (o *Ops) incr(f *txcl.Frame, key store.Key) (kvWork, error) {
	by, ttl := int64(1), ttlOf(f)
	if option := f.Options.Get("by"); option.Exists() {
		n, isNumber := option.Number()
		var whole bool
		if by, whole = n.Whole(); !isNumber || !whole {
			return nil, errors.New("by must be a whole number")
		}
	}
	change := func(old store.Entry) (store.Entry, error) {
		n, err := strconv.ParseInt(cmp.Or(old.Value, "0"), 10, 64)
		switch {
		case err != nil:
			return old, errors.New("the key holds something other than an integer")
		case (n+by > n) != (by > 0):
			return old, errors.New("the sum is beyond a 64-bit integer")
		}
		return kv.NewEntry(value.NewInt(n+by), ttl)
	}
	return func(ctx context.Context) (value.Value, error) {
		e, err := o.KV.Write(ctx, key, change)
		return stored(e), err
	}, nil
}

func (o *Ops) cas(f *txcl.Frame, key store.Key, entry store.Entry) kvWork {
	expected := f.Options.Get("expected")
	return func(ctx context.Context) (value.Value, error) {
		var swapped bool
		e, err := o.KV.Write(ctx, key, func(old store.Entry) (store.Entry, error) {
			// The size first, since every tenant's writes wait on this comparison.
			if swapped = expected.Size() <= 16*kv.MaxValueBytes && value.Equal(stored(old), expected); swapped {
				return entry, nil
			}
			return old, nil
		})
		if err != nil {
			return value.Value{}, err
		}
		return value.NewObject(value.Member{Key: "swapped", Value: value.NewBool(swapped)}, value.Member{Key: "current", Value: stored(e)}), nil
	}
}
