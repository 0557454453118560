package control

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/kv"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/table"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
)

// KV reads and writes the values that rules keep.
type KV struct {
	store  *store.Store
	values kv.KV
	now    func() time.Time
}

// CacheBytes returns the memory that a single node's cache takes.
func (s KV) CacheBytes() int { return s.values.CacheBytes() }

// durably calls do, and then waits until all that it has written or read is on disk.
func durably(ctx context.Context, do func(*journal.Watermark) error) error {
	var w journal.Watermark
	err := do(&w)
	return cmp.Or(w.Wait(ctx), err)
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

// namespace returns k as it is stored, if its tenant exists and its namespace is valid.
func (s KV) namespace(ctx context.Context, k Key) (store.Key, error) {
	if err := kv.CheckName("namespace", k.Namespace); err != nil && txcl.CheckStackName(k.Namespace) != nil {
		return store.Key{}, refuse(ErrInvalid, "%v, or else a stack's name", err)
	}
	owner := table.Owner(k.Tenant, k.Namespace)
	return store.Key{Tenant: owner, Namespace: k.Namespace, Name: k.Name}, requireTenant(ctx, s.store.Reader, k.Tenant)
}

// key is namespace that checks k's name too.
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
	items := []store.Item{{Key: key}}
	err = durably(ctx, func(w *journal.Watermark) error { return s.values.Read(ctx, w, items) })
	if err == nil && items[0].Value == "" {
		return Entry{}, refuse(ErrNotFound, "namespace %q has no key %q; txco kv list shows those it has, and --namespace names another", k.Namespace, k.Name)
	}
	return entryOf(items[0]), err
}

// List returns a page of the entries that follow a key in its namespace. An
// empty name starts at the first.
func (s KV) List(ctx context.Context, after Key) (EntryPage, error) {
	key, err := s.namespace(ctx, after)
	if err != nil {
		return EntryPage{}, err
	}
	var items []store.Item
	err = durably(ctx, func(w *journal.Watermark) (err error) {
		items, err = s.values.List(ctx, w, key, kv.MaxPage+1, true)
		return err
	})
	page := EntryPage{Entries: mapped(items[:min(len(items), kv.MaxPage)], entryOf)}
	if len(items) > kv.MaxPage {
		page.Next = []byte(items[kv.MaxPage-1].Name)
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
	stored, err := kv.Encode(value.Heap, v)
	if err != nil {
		return invalid(err)
	}
	return s.put(ctx, k, store.Entry{Value: stored, Expires: kv.Expiry(s.now, ttl)})
}

// Remove removes a key, if it exists.
func (s KV) Remove(ctx context.Context, k Key) error {
	return s.put(ctx, k, store.Entry{})
}

func (s KV) put(ctx context.Context, k Key, entry store.Entry) error {
	key, err := s.key(ctx, k)
	if err == nil {
		err = durably(ctx, func(w *journal.Watermark) error {
			return s.values.Write(ctx, w, []store.Item{{Key: key, Entry: entry}}, nil)
		})
	}
	if errors.Is(err, kv.ErrFull) {
		return refuse(ErrConflict, "%v", err)
	}
	return err
}
