package ops

import (
	"context"
	"errors"
	"fmt"

	"github.com/txco/txco/route/internal/kv"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
)

// keysOf reads the option items: each a key, or an object with one and perhaps a namespace.
func keysOf(f *txcl.Frame, base store.Key) (keys []store.Key, _ error) {
	items := f.Options.Get("items")
	if items.Len() > kv.MaxPage {
		return nil, fmt.Errorf("items must be a list of up to %d", kv.MaxPage)
	}
	for item := range items.Items() {
		key, name := base, item
		var err error
		if item.Kind() == value.Object {
			name = item.Get("key")
		}
		if item.Get("namespace").Exists() {
			key, err = namespaceOf(f, item)
		}
		key.Name = f.Env.Arena.Text(name)
		if err := errors.Join(err, kv.CheckName("key", key.Name)); err != nil {
			return nil, fmt.Errorf("item %d: %w", len(keys)+1, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func (o *Caller) getMany(f *txcl.Frame, base store.Key) (kvWork, error) {
	keys, err := keysOf(f, base)
	return func(ctx context.Context) (kvResult, error) {
		entries, err := o.KV.GetMany(ctx, base.Tenant, keys)
		return func(a *value.Arena) value.Value { return foundItems(a, keys, entries) }, err
	}, err
}

func foundItems(a *value.Arena, keys []store.Key, entries []store.Entry) value.Value {
	items, found := a.List(len(entries)), int64(0)
	for i, e := range entries {
		v := stored(a, e)
		if v.Exists() {
			found++
		}
		items = append(items, object(a,
			member("namespace", value.NewString(keys[i].Namespace)), member("key", value.NewString(keys[i].Name)),
			member("found", value.NewBool(v.Exists())), member("value", v.OrNull())))
	}
	return object(a, member("items", a.Array(items)), member("count", value.NewInt(int64(len(items)))), member("found", value.NewInt(found)))
}

func (o *Caller) setMany(f *txcl.Frame, base store.Key) (kvWork, error) {
	keys, err := keysOf(f, base)
	if err != nil {
		return nil, err
	}
	entries, bytes := make([]store.Entry, 0, len(keys)), 0
	for item := range f.Options.Get("items").Items() {
		entry, err := o.entryOfItem(f, item)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", len(entries)+1, err)
		}
		entries, bytes = append(entries, entry), bytes+len(entry.Value)
	}
	return func(ctx context.Context) (kvResult, error) {
		_, err := o.KV.Write(ctx, keys, bytes, func(i int, _ store.Entry) (store.Entry, error) { return entries[i], nil })
		return nil, err
	}, nil
}

// entryOfItem reads one item of mset, which may have a ttl of its own.
func (o *Caller) entryOfItem(f *txcl.Frame, item value.Value) (store.Entry, error) {
	v, ttl := item.Get("value"), ttlOf(f.Options)
	if !v.Exists() {
		return store.Entry{}, errors.New("write {key: …, value: …}")
	}
	if own := item.Get("ttl"); !own.IsNull() {
		if err := f.Rule.Op.CheckOption("ttl", own); err != nil {
			return store.Entry{}, err
		}
		ttl = ttlOf(item)
	}
	return o.KV.NewEntry(&f.Env.Arena, v, ttl)
}

func (o *Caller) deleteMany(f *txcl.Frame, base store.Key) (kvWork, error) {
	keys, err := keysOf(f, base)
	return func(ctx context.Context) (kvResult, error) {
		deleted := int64(0)
		_, err := o.KV.Write(ctx, keys, 0, func(_ int, old store.Entry) (store.Entry, error) {
			if old.Value != "" {
				deleted++
			}
			return store.Entry{}, nil
		})
		return func(a *value.Arena) value.Value { return object(a, member("deleted", value.NewInt(deleted))) }, err
	}, err
}
