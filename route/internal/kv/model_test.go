package kv

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/scripts/pgtest"
)

var modelSeeds = flag.Uint64("seeds", 2, "how many seeds the model test tries")

const (
	modelQuota = 6 << 10
	modelCache = 16 << 10
)

var (
	modelTenants    = []string{"", "acme", "zeta"}
	modelNamespaces = []string{"n", "n\xff"}

	errNotANumber = errors.New("not a number")
	errInjected   = errors.New("an injected failure")
)

func TestKVAgreesWithAMap(t *testing.T) {
	t.Parallel()
	o := Options{MaxBytes: modelQuota, CacheBytes: modelCache}
	t.Run("one node", func(t *testing.T) {
		for seed := range *modelSeeds {
			t.Run(fmt.Sprint(seed), func(t *testing.T) { runModel(seed, 3000, newSingleNode(t, o)) })
		}
	})
	t.Run("a fleet", func(t *testing.T) {
		server := pgtest.For(t)
		for seed := range *modelSeeds {
			t.Run(fmt.Sprint(seed), func(t *testing.T) { runModel(seed, 700, newFleetNodes(t, o, server.NewSchema(t))...) })
		}
	})
}

// model is what the nodes should hold, and the client that finds out.
type model struct {
	*testNode // the one that the client is connected to
	nodes     []*testNode
	rng       *rand.Rand
	// entries has the expired ones too, which count against the quota until they are swept.
	entries map[store.Key]store.Entry
	// unsure says that upkeep has failed, so that sizes are not known until it succeeds.
	unsure bool
	// replayable says that the journal may have writes whose entries have been swept. After a crash
	// those count again, until the next sweep.
	replayable        bool
	accepted, refused int
}

func runModel(seed uint64, steps int, nodes ...*testNode) {
	m := &model{testNode: nodes[0], nodes: nodes, rng: rand.New(rand.NewPCG(seed, 1)), entries: map[store.Key]store.Entry{}}
	for _, n := range nodes {
		n.stopUpkeep()
	}
	for range steps {
		switch roll := m.rng.IntN(400); {
		case roll < 2:
			m.reopen(roll == 0)
		case roll < 4:
			m.deleteTenant()
		case roll < 10:
			m.sweep(m.rng.IntN(2) == 0)
		case roll < 14:
			m.failUpkeep()
		case roll < 18 && m.local != nil:
			m.foldPart()
		case roll < 50:
			m.acknowledge()
			m.testNode = pick(m, nodes)
		default:
			m.use()
		}
		m.millis.Add(1)
		m.checkCache()
	}
	m.sweep(true)
	if m.refused == 0 || m.accepted < m.refused {
		m.Errorf("%d writes were accepted and %d refused, which says little of the quota", m.accepted, m.refused)
	}
}

func pick[T any](m *model, from []T) T { return from[m.rng.IntN(len(from))] }

// someItems returns up to so many items of one tenant. Keys may repeat, and some items delete theirs.
func (m *model) someItems(most int) []store.Item {
	tenant, items := pick(m, modelTenants), make([]store.Item, 1+m.rng.IntN(most))
	for i := range items {
		items[i].Key = store.Key{Tenant: tenant, Namespace: pick(m, modelNamespaces), Name: pick(m, []string{"", "\xfe"}) + strconv.Itoa(m.rng.IntN(15))}
		items[i].Value = pick(m, []string{"", "7", strconv.Quote(strings.Repeat("é", m.rng.IntN(300)))})
		if items[i].Value != "" && m.rng.IntN(3) == 0 {
			items[i].Expires = m.millis.Load() + 1 + m.rng.Int64N(200)
		}
	}
	return items
}

func (m *model) live(key store.Key) store.Entry { return m.entries[key].Live(m.millis.Load()) }

// use does one op of a rule's.
func (m *model) use() {
	items := m.someItems(1)
	given := items[0].Entry
	switch m.rng.IntN(9) {
	case 0, 1: // set or delete
		m.change(nil, items)
	case 2, 3: // mset
		m.change(nil, m.someItems(5))
	case 4: // incr
		m.change(func(_ int, old store.Entry) (store.Entry, error) {
			if strings.HasPrefix(old.Value, `"`) {
				return old, errNotANumber
			}
			n, _ := strconv.Atoi(old.Value)
			return store.Entry{Value: strconv.Itoa(n + 1), Expires: given.Expires}, nil
		}, m.someItems(2))
	case 5: // cas
		expected := pick(m, []string{"", "7", m.live(items[0].Key).Value})
		m.change(func(_ int, old store.Entry) (store.Entry, error) {
			if old.Value == expected {
				return given, nil
			}
			return old, nil
		}, items)
	case 6, 7:
		for _, item := range m.read(m.someItems(4)...) {
			if want := m.live(item.Key); item.Entry != want {
				m.Fatalf("%q holds %v, want %v", item.Key, item.Entry, want)
			}
		}
	case 8:
		m.checkListing(items[0].Key)
	}
}

func sizeOf(entries map[store.Key]store.Entry, tenant string) (size int64) {
	for key, e := range entries {
		if key.Tenant == tenant {
			size += e.Size(key)
		}
	}
	return size
}

// change makes a write, and checks its outcome.
func (m *model) change(change Change, items []store.Item) {
	next, want := maps.Clone(m.entries), slices.Clone(items)
	var wantErr error
	for i := 0; i < len(want) && wantErr == nil; i++ {
		if change != nil {
			want[i].Entry, wantErr = change(i, next[want[i].Key].Live(m.millis.Load()))
		}
		next[want[i].Key] = want[i].Entry
	}
	before, after := sizeOf(m.entries, items[0].Tenant), sizeOf(next, items[0].Tenant)
	if wantErr == nil && after > max(before, modelQuota) {
		wantErr = ErrFull
	}

	wait, err := m.TryWrite(m.watermark, items, change)
	if wait != None {
		err = m.Write(meddlingContext{m.Context(), func() { m.foldIfNeeded(items[0].Tenant) }}, m.watermark, items, change)
	}
	// A fleet's node does not know at once what another has added.
	lenient := m.shared != nil && err == nil && change == nil && after <= int64(len(m.nodes))*modelQuota
	if !errors.Is(err, wantErr) && !lenient && (!m.unsure || errors.Is(wantErr, errNotANumber) || err != nil && !errors.Is(err, ErrFull)) {
		m.Fatalf("a write that takes %q from %d to %d bytes gave %v, want %v", items[0].Tenant, before, after, err, wantErr)
	}
	if errors.Is(err, ErrFull) {
		m.refused++
	} else if err == nil {
		m.entries, m.accepted = next, m.accepted+1
	}
	if err == nil && !slices.Equal(items, want) {
		m.Fatalf("a write gave %v, want %v", items, want)
	}
}

// foldIfNeeded stands in for the upkeep that a write would wait for.
func (m *model) foldIfNeeded(tenant string) {
	if m.local == nil {
		return
	}
	m.Journal.Lock()
	needed := m.local.mustWaitLocked(m.local.tenant(tenant))
	m.Journal.Unlock()
	if needed {
		m.acknowledge()
		m.local.endFold() // in case foldPart has begun one
		m.must(m.local.fold(m.Context()))
	}
}

// checkListing pages through the keys that follow one.
func (m *model) checkListing(after store.Key) {
	var want []store.Item
	for _, key := range slices.SortedFunc(maps.Keys(m.entries), store.Key.Compare) {
		if key.Tenant == after.Tenant && key.Namespace == after.Namespace && key.Name > after.Name && m.live(key).Value != "" {
			want = append(want, store.Item{Key: key, Entry: m.live(key)})
		}
	}
	for limit := 1 + m.rng.IntN(12); ; want = want[limit:] {
		page, err := m.List(m.Context(), m.watermark, after, limit, true)
		if err != nil || !slices.Equal(page, want[:min(limit, len(want))]) {
			m.Fatalf("the %d keys after %q are %v, %v; want the first of %v", limit, after, page, err, want)
		}
		if len(page) < limit {
			return
		}
		after = page[limit-1].Key
	}
}

func (m *model) reopen(cleanly bool) {
	if cleanly {
		m.close() // which commits what nobody has waited for
	} else {
		m.acknowledge()
		m.crash()
		m.unsure = m.unsure || m.replayable
	}
	m.open()
	m.stopUpkeep()
}

// deleteTenant leaves the tenant's name to be used again.
func (m *model) deleteTenant() {
	if m.shared != nil {
		m.acknowledge() // or the write and the deletion might come in either order
	}
	slug := pick(m, modelTenants)
	m.removeTenant(slug)
	maps.DeleteFunc(m.entries, func(key store.Key, _ store.Entry) bool { return key.Tenant == slug })
}

// sweep does the regular upkeep, which must free the room of every expired entry.
func (m *model) sweep(fold bool) {
	m.acknowledge()
	m.must(m.tidy(fold))
	maps.DeleteFunc(m.entries, func(key store.Key, _ store.Entry) bool { return m.live(key).Value == "" })
	m.unsure, m.replayable = false, m.journalBytes() > 0
	for _, tenant := range modelTenants {
		var rows int64
		for _, namespace := range modelNamespaces {
			items, err := m.Store.Items(m.Context(), store.Key{Tenant: tenant, Namespace: namespace}, 0, math.MaxInt32, true)
			m.must(err)
			for _, item := range items {
				rows += item.Size(item.Key)
			}
		}
		if size, want := m.storedSize(tenant), sizeOf(m.entries, tenant); size != rows || (fold || m.shared != nil) && size != want {
			m.Fatalf("%q has the size %d, and %d bytes of rows; want %d", tenant, size, rows, want)
		}
	}
	if fold && m.journalBytes() > 0 {
		m.Fatal("a fold has left rows in the journal")
	}
}

// failUpkeep has one of the first few transactions of the upkeep fail, before or after it commits.
func (m *model) failUpkeep() {
	m.acknowledge()
	failing, spared := pick(m, []string{"commit", "committed"}), m.rng.IntN(3)
	m.Store.Faults = func(step string) error {
		if step == failing {
			if spared--; spared == -1 {
				return errInjected
			}
		}
		return nil
	}
	_ = m.tidy(true)
	m.Store.Faults, m.unsure = nil, true
}

// foldPart begins a fold, and uses the KV between its steps. It ends before the last, as at a shutdown.
func (m *model) foldPart() {
	entries, _ := m.local.beginFold()
	defer m.local.endFold()
	slices.SortFunc(entries, func(a, b *entry) int { return a.Compare(b.Key) })
	for some := range slices.Chunk(entries[:m.rng.IntN(len(entries)+1)], 8) {
		m.use()
		if !some[0].folding { // since a write has needed a whole fold
			return
		}
		m.must(m.Journal.Exclusively(m.Context(), func() error {
			_, err := m.local.foldStep(some)
			return err
		}))
		m.checkCache()
	}
}

// checkCache counts again all that a single node keeps sums of.
func (m *model) checkCache() {
	if m.local == nil {
		return
	}
	m.Journal.Lock()
	defer m.Journal.Unlock()
	var total usage
	for slug, t := range m.local.tenants {
		var want tenant
		listed := slices.Concat(t.changed, slices.DeleteFunc(slices.Clone(t.folding), func(e *entry) bool { return !e.folding }))
		for _, e := range t.entries {
			want.bytes += e.memory()
			if e.changed {
				want.changedBytes += e.memory()
				want.changed = append(want.changed, e)
			}
			if e.latest != unknown {
				want.growth += e.size() - max(e.rowSize, 0)
			}
			if e.latest != unknown && e.rowSize == store.UnknownSize {
				want.guesses++
			}
			if e.pins != 0 || e.changed != slices.Contains(listed, e) || !e.changed && (e.dirty || e.commit != nil) {
				m.Fatalf("an entry is %+v", *e)
			}
		}
		if t.usage != want.usage || t.growth != want.growth || t.guesses != want.guesses || len(listed) != len(want.changed) {
			m.Fatalf("a tenant is %+v, and a recount gives %+v", *t, want)
		}
		if size, want := t.rowBytes+t.growth, sizeOf(m.entries, slug); !m.unsure && (size < want || size > want && t.guesses == 0) {
			m.Fatalf("%q has the size %d with %d guesses, want %d", slug, size, t.guesses, want)
		}
		total = usage{total.bytes + t.bytes, total.changedBytes + t.changedBytes}
	}
	if m.local.usage != total || total.bytes > 2*modelCache {
		m.Fatalf("the cache has %+v, and a recount gives %+v", m.local.usage, total)
	}
}
