package control

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/txco/txco/route/internal/kv"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/table"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
)

// KV reads and writes the values that rules keep.
type KV struct {
	store  *store.Store
	values *kv.KV
}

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
	// Next is the last key if more follow it. It is bytes because a key need not be UTF-8, and a
	// JSON string would alter it.
	Next []byte `json:"next,omitempty"`
}

func (s KV) namespace(ctx context.Context, k Key) (store.Key, error) {
	if err := kv.CheckName("namespace", k.Namespace); err != nil && txcl.CheckStackName(k.Namespace) != nil {
		return store.Key{}, refuse(ErrInvalid, "%v, or else a stack's name", err)
	}
	owner := table.Owner(k.Tenant, k.Namespace)
	return store.Key{Tenant: owner, Namespace: k.Namespace, Name: k.Name}, requireTenant(ctx, s.store.Reader, k.Tenant)
}

func (s KV) key(ctx context.Context, k Key) (store.Key, error) {
	if err := kv.CheckName("key", k.Name); err != nil {
		return store.Key{}, invalid(err)
	}
	return s.namespace(ctx, k)
}

// Get returns what a key holds, or ErrNotFound.
func (s KV) Get(ctx context.Context, k Key) (Entry, error) {
	key, err := s.key(ctx, k)
	if err != nil {
		return Entry{}, err
	}
	e, err := s.values.Get(ctx, key)
	if err == nil && e.Value == "" {
		return Entry{}, refuse(ErrNotFound, "namespace %q has no key %q; txco kv list shows those it has, and --namespace names another", k.Namespace, k.Name)
	}
	return entryOf(store.Item{Key: key, Entry: e}), err
}

// List returns a page of the entries that follow a key in its namespace. An
// empty name starts at the first.
func (s KV) List(ctx context.Context, after Key) (EntryPage, error) {
	key, err := s.namespace(ctx, after)
	if err != nil {
		return EntryPage{}, err
	}
	items, more, err := s.values.List(ctx, key, kv.MaxPage, true)
	page := EntryPage{Entries: mapped(items, entryOf)}
	if more {
		page.Next = []byte(items[len(items)-1].Name)
	}
	return page, err
}

// Set has a key hold a JSON value for ttl, or for ever if that is 0.
func (s KV) Set(ctx context.Context, k Key, text json.RawMessage, ttl time.Duration) error {
	if ttl < 0 {
		return refuse(ErrInvalid, "the ttl is negative: give a positive one, or 0 for none")
	}
	v, err := value.Heap.ParseStored(string(text))
	if err != nil {
		return refuse(ErrInvalid, "the value: %v", err)
	}
	entry, err := s.values.NewEntry(value.Heap, v, ttl)
	if err != nil {
		return invalid(err)
	}
	return s.put(ctx, k, entry)
}

// Remove removes a key, if it exists.
func (s KV) Remove(ctx context.Context, k Key) error {
	return s.put(ctx, k, store.Entry{})
}

func (s KV) put(ctx context.Context, k Key, entry store.Entry) error {
	key, err := s.key(ctx, k)
	if err == nil {
		err = s.values.Put(ctx, key, entry)
	}
	if errors.Is(err, kv.ErrFull) {
		return refuse(ErrConflict, "%v", err)
	}
	return err
}
