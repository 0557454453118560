// Package cowmap owns a map that is cheap to copy, so that one change to a large
// immutable table does not cost a copy of all of it.
package cowmap

import (
	"hash/maphash"
	"iter"
	"maps"
)

const shards = 256

var seed = maphash.MakeSeed()

// Map is a map whose copies share every shard that neither has written to. The
// zero Map is empty. Any number of goroutines may read a Map that none writes.
type Map[K comparable, V any] struct {
	shards [shards]map[K]V
	owned  [shards]bool
}

// Fork returns a copy to write to. From then on m itself must only be read.
func (m *Map[K, V]) Fork() Map[K, V] { return Map[K, V]{shards: m.shards} }

// Get returns the value of key, or the zero V.
func (m *Map[K, V]) Get(key K) V { return m.shards[maphash.Comparable(seed, key)%shards][key] }

// Keys yields the keys, in no order.
func (m *Map[K, V]) Keys() iter.Seq[K] {
	return func(yield func(K) bool) {
		for i := range m.shards {
			for key := range m.shards[i] {
				if !yield(key) {
					return
				}
			}
		}
	}
}

// Len returns the number of keys.
func (m *Map[K, V]) Len() (n int) {
	for i := range m.shards {
		n += len(m.shards[i])
	}
	return n
}

// Set sets the value of key.
func (m *Map[K, V]) Set(key K, v V) { m.own(key)[key] = v }

// Delete removes key.
func (m *Map[K, V]) Delete(key K) { delete(m.own(key), key) }

func (m *Map[K, V]) own(key K) map[K]V {
	i := maphash.Comparable(seed, key) % shards
	if !m.owned[i] {
		shard := make(map[K]V, len(m.shards[i])+1)
		maps.Copy(shard, m.shards[i])
		m.shards[i], m.owned[i] = shard, true
	}
	return m.shards[i]
}
