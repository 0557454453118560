package route

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/txco/txco/route/internal/kv"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
)

// Key names one value that rules keep.
type Key struct {
	Tenant string
	// Namespace is the routed stack's name, unless a rule gives another. The boot
	// stack's namespace belongs to no tenant, whichever is given.
	Namespace string
	Name      string
}

// Entry is a key's name and what it holds.
type Entry struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
	// Expires is zero for never.
	Expires time.Time `json:"expires,omitzero"`
}

func entryOf(item store.Item) Entry {
	e := Entry{Key: item.Name, Value: json.RawMessage(item.Value)}
	if item.Expires != 0 {
		e.Expires = time.UnixMilli(item.Expires).UTC()
	}
	return e
}

// EntryPage is some entries of a namespace, in the order of their keys.
type EntryPage struct {
	Entries []Entry `json:"entries"`
	// Next is the last key if more follow it, and else empty.
	Next string `json:"next,omitempty"`
}

func (r *Router) namespace(ctx context.Context, k Key) (store.Key, error) {
	if err := kv.CheckName("namespace", k.Namespace); err != nil && txcl.CheckStackName(k.Namespace) != nil {
		return store.Key{}, refuse(ErrInvalid, "%v, or else a stack's name", err)
	}
	owner := Target{k.Tenant, k.Namespace}.owned().Tenant
	return store.Key{Tenant: owner, Namespace: k.Namespace, Name: k.Name}, requireTenant(ctx, r.store.Reader, k.Tenant)
}

func (r *Router) key(ctx context.Context, k Key) (store.Key, error) {
	if err := kv.CheckName("key", k.Name); err != nil {
		return store.Key{}, refuse(ErrInvalid, "%v", err)
	}
	return r.namespace(ctx, k)
}

// Entry returns what a key holds, or ErrNotFound.
func (r *Router) Entry(ctx context.Context, k Key) (Entry, error) {
	key, err := r.key(ctx, k)
	if err != nil {
		return Entry{}, err
	}
	e, err := r.ops.KV.Get(ctx, key)
	if err == nil && e.Value == "" {
		return Entry{}, refuse(ErrNotFound, "namespace %q has no key %q; txco kv list shows those it has, and --namespace names another", k.Namespace, k.Name)
	}
	return entryOf(store.Item{Key: key, Entry: e}), err
}

// Entries returns a page of the entries that follow a key in its namespace. An
// empty name starts at the first.
func (r *Router) Entries(ctx context.Context, after Key) (EntryPage, error) {
	key, err := r.namespace(ctx, after)
	if err != nil {
		return EntryPage{}, err
	}
	items, more, err := r.ops.KV.List(ctx, key, kv.MaxPage, true)
	page := EntryPage{Entries: mapped(items, entryOf)}
	if more {
		page.Next = items[len(items)-1].Name
	}
	return page, err
}

// SetEntry has a key hold a JSON value for ttl, or for ever if that is 0.
func (r *Router) SetEntry(ctx context.Context, k Key, text json.RawMessage, ttl time.Duration) error {
	if ttl < 0 {
		return refuse(ErrInvalid, "the ttl is negative: give a positive one, or 0 for none")
	}
	v, err := value.Heap.ParseStored(string(text))
	if err != nil {
		return refuse(ErrInvalid, "the value: %v", err)
	}
	entry, err := r.ops.KV.NewEntry(value.Heap, v, ttl)
	if err != nil {
		return refuse(ErrInvalid, "%v", err)
	}
	return r.putEntry(ctx, k, entry)
}

// RemoveEntry removes a key, if it exists.
func (r *Router) RemoveEntry(ctx context.Context, k Key) error {
	return r.putEntry(ctx, k, store.Entry{})
}

func (r *Router) putEntry(ctx context.Context, k Key, entry store.Entry) error {
	key, err := r.key(ctx, k)
	if err == nil {
		err = r.ops.KV.Put(ctx, key, entry)
	}
	if errors.Is(err, kv.ErrFull) {
		return refuse(ErrConflict, "%v", err)
	}
	return err
}
