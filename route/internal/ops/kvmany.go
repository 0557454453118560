package ops

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/txco/txco/route/internal/kv"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
)

// itemBytes is what a store.Item takes, with kv's record of it.
const itemBytes = 256

// itemsOf reads the option items: each a key, or an object with one and perhaps a namespace.
func itemsOf(f *txcl.Frame, base store.Key) ([]store.Item, error) {
	given := f.Option("items")
	if given.Len() > kv.MaxPage {
		return nil, fmt.Errorf("items must be a list of up to %d", kv.MaxPage)
	}
	f.Env.Arena.Charge(given.Len() * itemBytes)
	items := make([]store.Item, 0, given.Len())
	for item := range given.Items() {
		key, name := base, item
		var err error
		if item.Kind() == value.Object {
			name = item.Get("key")
		}
		if own := item.Get("namespace"); own.Exists() {
			key, err = namespaceOf(f, own)
		}
		key.Name = f.Env.Arena.Text(name)
		if err := cmp.Or(err, kv.CheckName("key", key.Name)); err != nil {
			return nil, fmt.Errorf("item %d: %w", len(items)+1, err)
		}
		items = append(items, store.Item{Key: key})
	}
	return items, nil
}

func (o *Caller) getMany(f *txcl.Frame, base store.Key) (Call, error) {
	items, err := itemsOf(f, base)
	if err != nil {
		return Call{}, err
	}
	return o.read(f, items, foundItems)
}

func foundItems(f *txcl.Frame, items []store.Item) value.Value {
	a := &f.Env.Arena
	list, found := a.List(len(items)), int64(0)
	for _, item := range items {
		v := stored(a, item.Entry)
		if v.Exists() {
			found++
		}
		list = append(list, object(a,
			member("found", value.NewBool(v.Exists())), member("key", value.NewString(item.Name)),
			member("namespace", value.NewString(item.Namespace)), member("value", v.OrNull())))
	}
	return object(a, member("count", value.NewInt(int64(len(list)))), member("found", value.NewInt(found)), member("items", a.Array(list)))
}

func (o *Caller) setMany(f *txcl.Frame, base store.Key) (Call, error) {
	items, err := itemsOf(f, base)
	if err != nil {
		return Call{}, err
	}
	for i, item := range slices.Collect(f.Option("items").Items()) {
		items[i].Entry, err = o.entryOfItem(f, item)
		if err != nil {
			return Call{}, fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return o.write(f, items, nil, nil)
}

// itemKeys are all that an item of mset may have. One that mget gave has found too.
var itemKeys = []string{"key", "value", "ttl", "namespace", "found"}

// entryOfItem reads one item of mset, which may have a ttl of its own.
func (o *Caller) entryOfItem(f *txcl.Frame, item value.Value) (store.Entry, error) {
	v, ttl := item.Get("value"), ttlOf(f.Option("ttl"))
	unknown := func(m value.Member) bool { return !slices.Contains(itemKeys, m.Key) }
	if !v.Exists() || slices.ContainsFunc(f.Env.Arena.Members(item), unknown) {
		return store.Entry{}, errors.New("write {key: …, value: …}, with nothing else but ttl and namespace")
	}
	if own := item.Get("ttl"); !own.IsNull() {
		if err := f.Rule.Op.CheckOption("ttl", own); err != nil {
			return store.Entry{}, err
		}
		ttl = ttlOf(own)
	}
	return o.newEntry(f, v, ttl)
}

func (o *Caller) deleteMany(f *txcl.Frame, base store.Key) (Call, error) {
	items, err := itemsOf(f, base)
	if err != nil {
		return Call{}, err
	}
	existed := map[int]bool{}
	remove := func(i int, old store.Entry) (store.Entry, error) {
		delete(existed, i)
		if old.Value != "" {
			existed[i] = true
		}
		return store.Entry{}, nil
	}
	return o.write(f, items, remove, func(f *txcl.Frame, _ []store.Item) value.Value {
		return object(&f.Env.Arena, member("deleted", value.NewInt(int64(len(existed)))))
	})
}
