package ops

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/txco/txco/route/internal/kv"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/value"
)

// kvOp starts one kv op, given the options that name its place.
type kvOp func(*Caller, *txcl.Frame, store.Key) (Call, error)

// spaced starts an op on the namespace that a rule names.
func spaced(op kvOp) starter {
	return func(o *Caller, f *txcl.Frame) (Call, error) {
		key, err := namespaceOf(f, f.Option("namespace"))
		if err != nil {
			return Call{}, err
		}
		return op(o, f, key)
	}
}

// keyed starts an op on the key that a rule names.
func keyed(op kvOp) starter {
	return func(o *Caller, f *txcl.Frame) (Call, error) {
		key, err := namespaceOf(f, f.Option("namespace"))
		key.Name = textOption(f, "key")
		if err := cmp.Or(err, kv.CheckName("key", key.Name)); err != nil {
			return Call{}, err
		}
		return op(o, f, key)
	}
}

// kvResult builds an op's result from its items, on the run's goroutine. It is nil if the op has none.
type kvResult func(*txcl.Frame, []store.Item) value.Value

func (result kvResult) of(f *txcl.Frame, items []store.Item) value.Value {
	if result == nil {
		return value.Value{}
	}
	return placeInto(f, result(f, items))
}

// later returns the Call of an op that has to wait. Its items count against the run's memory as soon
// as they have been read.
func (result kvResult) later(f *txcl.Frame, kind kv.Wait, items []store.Item, wait func(context.Context, []store.Item) ([]store.Item, error)) Call {
	items = slices.Clone(items)
	return Call{Brief: kind == kv.Brief, Task: func(ctx context.Context, room *Allowance) (Outcome, error) {
		got, err := wait(ctx, items)
		bytes := 0
		for _, item := range got {
			bytes += len(item.Name) + len(item.Value)
		}
		if err == nil && result != nil && !room.take(bytes) {
			err = room.err()
		}
		if err != nil {
			return Outcome{}, err
		}
		return Outcome{Result: func() (value.Value, error) { return result.of(f, got), nil }}, nil
	}}
}

func (o *Caller) read(f *txcl.Frame, items []store.Item, result kvResult) (Call, error) {
	wait := kv.None
	if len(items) > 0 {
		wait = o.kv().TryRead(o.Watermark, items)
	}
	if wait == kv.None {
		return Call{Result: result.of(f, items)}, nil
	}
	return result.later(f, wait, items, func(ctx context.Context, items []store.Item) ([]store.Item, error) {
		return items, o.kv().Read(ctx, o.Watermark, items)
	}), nil
}

func (o *Caller) write(f *txcl.Frame, items []store.Item, change kv.Change, result kvResult) (Call, error) {
	wait, err := kv.None, error(nil)
	if len(items) > 0 {
		wait, err = o.kv().TryWrite(o.Watermark, items, change)
	}
	switch {
	case err != nil:
		return Call{}, err
	case wait == kv.None:
		return Call{Result: result.of(f, items)}, nil
	}
	return result.later(f, wait, items, func(ctx context.Context, items []store.Item) ([]store.Item, error) {
		return items, o.kv().Write(ctx, o.Watermark, items, change)
	}), nil
}

// one returns the items of an op on one key.
func (o *Caller) one(key store.Key, e store.Entry) []store.Item {
	o.item[0] = store.Item{Key: key, Entry: e}
	return o.item[:]
}

// namespaceOf returns a key with no name, in the namespace that an option gives.
func namespaceOf(f *txcl.Frame, option value.Value) (store.Key, error) {
	conn := f.Env.Conn
	key := store.Key{Tenant: conn.Tenant, Namespace: cmp.Or(conn.Stack, txcl.BootStack)}
	// The routed stack's name is a namespace even if it has a slash.
	if option.Exists() && !option.Is(key.Namespace) {
		key.Namespace = f.Env.Arena.Text(option)
		return key, kv.CheckName("namespace", key.Namespace)
	}
	return key, nil
}

// ttlOf returns the ttl that an option gives, or 0 for none.
func ttlOf(option value.Value) time.Duration {
	if !option.Exists() {
		return 0
	}
	ttl, _ := builtin.Duration(option, time.Second)
	return ttl
}

func (o *Caller) entryOf(f *txcl.Frame) (store.Entry, error) {
	v := f.Option("value")
	if from := pathOption(f, "from"); from != nil {
		v = f.Lookup(from)
		if !v.Exists() {
			return store.Entry{}, errors.New("there is nothing at the path that from names")
		}
	}
	return o.newEntry(f, v, ttlOf(f.Option("ttl")))
}

func (o *Caller) newEntry(f *txcl.Frame, v value.Value, ttl time.Duration) (store.Entry, error) {
	text, err := kv.Encode(&f.Env.Arena, v)
	return store.Entry{Value: text, Expires: kv.Expiry(o.Now, ttl)}, err
}

// stored returns an entry's value, which is missing for an absent one.
func stored(a *value.Arena, e store.Entry) value.Value {
	a.Charge(len(e.Value))
	v, _ := a.ParseStored(e.Value)
	return v
}

func (o *Caller) get(f *txcl.Frame, key store.Key) (Call, error) {
	return o.read(f, o.one(key, store.Entry{}), onlyValue)
}

func onlyValue(f *txcl.Frame, items []store.Item) value.Value {
	if items[0].Value == "" {
		return f.Option("fallback")
	}
	return stored(&f.Env.Arena, items[0].Entry)
}

func (o *Caller) list(f *txcl.Frame, after store.Key) (Call, error) {
	after.Name = textOption(f, "after")
	after.Name = after.Name[:min(len(after.Name), kv.MaxNameBytes+1)]
	asked, _ := builtin.WholeOption(f.Option("limit"))
	if asked < 0 {
		return Call{}, errors.New("limit must not be negative")
	}
	limit := int(min(cmp.Or(asked, kv.MaxPage), kv.MaxPage))
	var page kvResult = func(f *txcl.Frame, items []store.Item) value.Value {
		a := &f.Env.Arena
		keys, next := a.List(len(items)), value.NewString("")
		for _, item := range items[:min(limit, len(items))] {
			keys = append(keys, value.NewString(item.Name))
		}
		if len(items) > limit {
			next = keys[limit-1]
		}
		return object(a, member("keys", a.Array(keys)), member("count", value.NewInt(int64(len(keys)))), member("next", next))
	}
	return page.later(f, kv.Long, nil, func(ctx context.Context, _ []store.Item) ([]store.Item, error) {
		return o.kv().List(ctx, o.Watermark, after, limit+1, false)
	}), nil
}

func (o *Caller) set(f *txcl.Frame, key store.Key) (Call, error) {
	entry, err := o.entryOf(f)
	if err != nil {
		return Call{}, err
	}
	return o.write(f, o.one(key, entry), nil, nil)
}

func (o *Caller) delete(f *txcl.Frame, key store.Key) (Call, error) {
	return o.write(f, o.one(key, store.Entry{}), nil, nil)
}

func (o *Caller) incr(f *txcl.Frame, key store.Key) (Call, error) {
	by, given := builtin.WholeOption(f.Option("by"))
	if !given {
		by = 1
	}
	expires := kv.Expiry(o.Now, ttlOf(f.Option("ttl")))
	add := func(_ int, old store.Entry) (store.Entry, error) {
		n, err := strconv.ParseInt(cmp.Or(old.Value, "0"), 10, 64)
		switch {
		case err != nil:
			return old, errors.New("the key holds something other than an integer")
		case (n+by > n) != (by > 0):
			return old, errors.New("the sum is beyond a 64-bit integer")
		}
		return store.Entry{Value: strconv.FormatInt(n+by, 10), Expires: expires}, nil
	}
	return o.write(f, o.one(key, store.Entry{}), add, onlyValue)
}

func (o *Caller) cas(f *txcl.Frame, key store.Key) (Call, error) {
	entry, err := o.entryOf(f)
	if err != nil {
		return Call{}, err
	}
	// The comparison may come after the run has ended, and every tenant's writes wait on it.
	expected := f.Option("expected")
	possible := expected.Size() <= 16*kv.MaxValueBytes
	if possible {
		expected = expected.Keep()
		f.Env.Arena.Charge(2 * expected.Footprint())
	}
	var swapped bool
	swap := func(_ int, old store.Entry) (store.Entry, error) {
		swapped = possible && value.Heap.Equal(stored(value.Heap, old), expected)
		if swapped {
			return entry, nil
		}
		return old, nil
	}
	return o.write(f, o.one(key, entry), swap, func(f *txcl.Frame, items []store.Item) value.Value {
		a := &f.Env.Arena
		return object(a, member("swapped", value.NewBool(swapped)), member("current", stored(a, items[0].Entry)))
	})
}
