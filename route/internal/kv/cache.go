package kv

import (
	"maps"
	"slices"

	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/store"
)

// Everything in this file is under the Journal's lock.

// unknown stands for what a key holds until its row has been read, or it has been written.
var unknown = store.Entry{Expires: -1}

// entry is one key in memory. A write goes from latest to durable when its commit ends, and from
// there to the key's row at the next fold.
type entry struct {
	store.Key
	owner           *tenant
	latest, durable store.Entry
	commit          *journal.Commit // of latest; nil if that is durable
	rowSize         int64           // or store.UnknownSize

	pins    int32 // the ops that need it to stay, while they read its row
	changed bool  // whether it has been written since it was folded, and so must stay too
	folding bool  // whether the fold that is under way has yet to reach it
	dirty   bool  // whether durable is newer than the row
	used    bool  // since eviction last passed it
}

// entryBytes is what an entry takes besides its texts, with its place in the map.
const entryBytes = 240

func (e *entry) memory() int {
	bytes := entryBytes + len(e.Namespace) + len(e.Name) + len(e.latest.Value)
	if e.commit != nil {
		bytes += len(e.durable.Value)
	}
	return bytes
}

// name is a key within its tenant.
type name struct{ namespace, name string }

// tenant is one tenant's keys in memory.
type tenant struct {
	cache   *cache
	slug    string
	lane    *journal.Lane // nil until it writes
	entries map[name]*entry
	// Each changed entry is in one of these: the second is for those that a fold has taken.
	changed, folding []*entry
	usage

	rowBytes int64 // what its rows count against its cap
	growth   int64 // what its entries add to that
	// guesses counts the entries that were written with no look at their rows. Each is taken for a
	// new key, so growth may be too high.
	guesses int
	// nearCap stops the guessing until the next fold, once it has left the fate of a write in doubt.
	nearCap bool

	gathered  *writes // for the next commit, or nil
	journaled int     // about how many bytes it has in the journal
}

// usage is the memory of some entries.
type usage struct{ bytes, changedBytes int }

// cache is every tenant's keys in memory.
type cache struct {
	tenants map[string]*tenant
	usage
	limit int
	// crowding, if not nil, is the largest tenant of a full cache. It can give up nothing before a fold.
	crowding *tenant
}

func (c *cache) tenant(slug string) *tenant {
	t := c.tenants[slug]
	if t == nil {
		t = &tenant{cache: c, slug: slug, entries: map[name]*entry{}}
		c.tenants[slug] = t
	}
	return t
}

// entry returns a key's entry, which it adds if there is none.
func (t *tenant) entry(key store.Key) *entry {
	e := t.entries[name{key.Namespace, key.Name}]
	if e == nil {
		// The caller's names may be parts of a large message, which the cache must not keep alive.
		both, cut := key.Namespace+key.Name, len(key.Namespace)
		key = store.Key{Tenant: t.slug, Namespace: both[:cut], Name: both[cut:]}
		e = &entry{Key: key, owner: t, latest: unknown, durable: unknown, rowSize: store.UnknownSize}
		t.entries[name{key.Namespace, key.Name}] = e
		e.count(1)
	}
	e.used = true
	return e
}

// size returns what the entry counts against its tenant, as far as that is known.
func (e *entry) size() int64 { return e.latest.Size(e.Key) }

// count adds an entry to its tenant's sums, or with -1 takes it out. Every change to an entry is
// made between the two.
func (e *entry) count(sign int) {
	t, bytes := e.owner, sign*e.memory()
	t.bytes += bytes
	t.cache.bytes += bytes
	if e.changed {
		t.changedBytes += bytes
		t.cache.changedBytes += bytes
	}
	if e.latest.Expires == unknown.Expires {
		return
	}
	t.growth += int64(sign) * (e.size() - max(e.rowSize, 0))
	if e.rowSize == store.UnknownSize {
		t.guesses += sign
	}
}

// write has the key hold something, which is on disk once commit is.
func (e *entry) write(held store.Entry, commit *journal.Commit) {
	e.count(-1)
	e.latest, e.commit = held, commit
	if !e.changed {
		e.changed, e.owner.changed = true, append(e.owner.changed, e)
	}
	e.count(1)
}

// committed follows a write that has reached the disk.
func (e *entry) committed(held store.Entry, commit *journal.Commit) {
	e.count(-1)
	e.durable, e.dirty = held, true
	if e.commit == commit {
		e.commit = nil
	}
	e.count(1)
}

// undo drops the writes that have not reached the disk.
func (e *entry) undo() {
	e.count(-1)
	e.latest, e.commit = e.durable, nil
	e.count(1)
}

// loaded takes in what the key's row held at some time while the entry was pinned.
func (e *entry) loaded(row store.Entry) {
	e.count(-1)
	if e.durable == unknown {
		e.durable = row
	}
	if e.latest == unknown {
		e.latest = row
	}
	if e.rowSize == store.UnknownSize {
		e.rowSize = row.Size(e.Key)
	}
	e.count(1)
}

// parts is how many the cache is evicted in. Eviction frees a good part at a time, since it has to
// look for what it may take.
const parts = 64

func (u usage) evictable() int { return u.bytes - u.changedBytes }

// mostlyChanged reports whether there is too little to evict to be worth the search.
func (u usage) mostlyChanged() bool { return u.evictable() <= u.bytes/parts }

// victim returns the tenant who is to give way, or nil. That is the largest. If its entries are waiting
// for a fold, the cache may pass its limit by a sixteenth before another has to.
func (c *cache) victim() *tenant {
	pressing := c.bytes > c.limit+c.limit/16 && !c.mostlyChanged()
	if c.crowding != nil && c.crowding.mostlyChanged() && !pressing {
		return nil
	}
	tenants := slices.Collect(maps.Values(c.tenants))
	c.crowding = nil
	largest := slices.MaxFunc(tenants, func(a, b *tenant) int { return a.bytes - b.bytes })
	if !largest.mostlyChanged() {
		return largest
	}
	c.crowding = largest
	if !pressing {
		return nil
	}
	return slices.MaxFunc(tenants, func(a, b *tenant) int { return a.evictable() - b.evictable() })
}

func (c *cache) evict() {
	if c.bytes <= c.limit {
		c.crowding = nil
		return
	}
	t := c.victim()
	if t == nil {
		return
	}
	goal := c.limit - c.limit/parts
	for key, e := range t.entries { // from a random one on
		switch {
		case c.bytes <= goal:
			return
		case e.changed || e.pins > 0:
		case e.used:
			e.used = false
		default:
			e.count(-1)
			delete(t.entries, key)
		}
	}
}

func (c *cache) forget(slug string) {
	if t := c.tenants[slug]; t != nil {
		c.bytes, c.changedBytes = c.bytes-t.bytes, c.changedBytes-t.changedBytes
		t.cache = new(cache) // for the ops that are still under way
		delete(c.tenants, slug)
		c.crowding = nil
	}
}
