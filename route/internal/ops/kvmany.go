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
	if items.Kind() != value.Array || items.Len() > kv.MaxPage {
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
		key.Name = name.Text()
		if err := errors.Join(err, kv.CheckName("key", key.Name)); err != nil {
			return nil, fmt.Errorf("item %d: %w", len(keys)+1, err)
		}
		keys = append(keys, key)
	}
	return keys, nil
}

func member(key string, v value.Value) value.Member { return value.Member{Key: key, Value: v} }

func (o *Ops) getMany(f *txcl.Frame, base store.Key) (kvWork, error) {
	keys, err := keysOf(f, base)
	return func(ctx context.Context) (value.Value, error) {
		entries, err := o.KV.GetMany(ctx, base.Tenant, keys)
		items, found := make([]value.Value, len(entries)), int64(0)
		for i, e := range entries {
			v := stored(e)
			if v.Exists() {
				found++
			}
			items[i] = value.NewObject(
				member("namespace", value.NewString(keys[i].Namespace)), member("key", value.NewString(keys[i].Name)),
				member("found", value.NewBool(v.Exists())), member("value", v.OrNull()))
		}
		return value.NewObject(member("items", value.NewArray(items...)), member("count", value.NewInt(int64(len(items)))), member("found", value.NewInt(found))), err
	}, err
}

func (o *Ops) setMany(f *txcl.Frame, base store.Key) (kvWork, error) {
	keys, err := keysOf(f, base)
	if err != nil {
		return nil, err
	}
	entries, bytes := make([]store.Entry, 0, len(keys)), 0
	for item := range f.Options.Get("items").Items() {
		v, ttl := item.Get("value"), ttlOf(f)
		if own := item.Get("ttl"); !own.IsNull() {
			ttl = own.Numeric().Float()
		}
		entry, err := o.KV.NewEntry(v, ttl)
		if !v.Exists() {
			err = errors.New("write {key: …, value: …}")
		}
		err = errors.Join(err, f.Env.Arena.Err())
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", len(entries)+1, err)
		}
		f.Env.Arena.Take(len(entry.Value))
		entries, bytes = append(entries, entry), bytes+len(entry.Value)
	}
	return func(ctx context.Context) (value.Value, error) {
		_, err := o.KV.Write(ctx, keys, bytes, func(i int, _ store.Entry) (store.Entry, error) { return entries[i], nil })
		return value.Value{}, err
	}, nil
}

func (o *Ops) deleteMany(f *txcl.Frame, base store.Key) (kvWork, error) {
	keys, err := keysOf(f, base)
	return func(ctx context.Context) (value.Value, error) {
		deleted := int64(0)
		_, err := o.KV.Write(ctx, keys, 0, func(_ int, old store.Entry) (store.Entry, error) {
			if old.Value != "" {
				deleted++
			}
			return store.Entry{}, nil
		})
		if err != nil {
			return value.Value{}, err
		}
		return value.NewObject(member("deleted", value.NewInt(deleted))), nil
	}, err
}
