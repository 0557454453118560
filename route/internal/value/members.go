package value

import (
	"cmp"
	"iter"
	"slices"
	"strings"
)

// Member is one key of an object and its value.
type Member struct {
	Key   string
	Value Value
}

// Members is Heap.Members, for what is done outside a run.
func (v Value) Members() []Member { return Heap.Members(v) }

// Members lends an object's members in key order, for as long as v lasts, and nil for any other
// value. They must not be changed. Their keys last for ever.
func (a *Arena) Members(v Value) []Member {
	if v.Kind() != Object {
		return nil
	}
	v.check()
	if v.node.kind != parsed {
		return v.node.members
	}
	var few [fewPlaces]uint32
	places, size := a.listPlaces(v, few[:0]), 0
	for _, i := range places {
		size += len(v.stringAt(i))
	}
	a.Charge(size)
	members, keys := a.Fields(len(places)), make([]byte, 0, size)
	for _, i := range places {
		start := len(keys)
		keys = append(keys, v.stringAt(i)...)
		members = append(members, Member{asString(keys[start:]), v.valueAt(i + 1)})
	}
	return members
}

// Entries yields a list's indexes and elements, or an object's keys and values.
func (a *Arena) Entries(v Value) iter.Seq2[Value, Value] {
	return func(yield func(key, item Value) bool) {
		index := int64(0)
		for item := range v.Items() {
			if !yield(NewInt(index), item) {
				return
			}
			index++
		}
		for _, m := range a.Members(v) {
			if !yield(NewString(m.Key), m.Value) {
				return
			}
		}
	}
}

// borrowedMembers is Members with no copying: a key lasts only as long as v.
func (a *Arena) borrowedMembers(v Value) iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		v.check()
		for _, m := range v.node.members {
			if !yield(m.Key, m.Value) {
				return
			}
		}
		if v.node.kind != parsed {
			return
		}
		var few [fewPlaces]uint32
		for _, i := range a.listPlaces(v, few[:0]) {
			if !yield(v.stringAt(i), v.valueAt(i+1)) {
				return
			}
		}
	}
}

const (
	// fewPlaces is how many keys are sorted with no allocation.
	fewPlaces = 32
	// compareWork is what comparing two keys counts as, besides their bytes.
	compareWork = 32
)

// listPlaces returns where the elements of a parsed array lie on its tape, or the keys of a
// parsed object in their order. It uses the capacity of places, if that is enough.
func (a *Arena) listPlaces(v Value, places []uint32) []uint32 {
	var keyTokens uint32
	if v.Kind() == Object {
		keyTokens = 1
	}
	count := 0
	for i, end := v.children(); i < end; i = v.skip(i + keyTokens) {
		count++
	}
	if count > cap(places) {
		a.Charge(4 * count)
		places = make([]uint32, 0, count)
	}
	for i, end := v.children(); i < end; i = v.skip(i + keyTokens) {
		places = append(places, i)
	}
	if v.Kind() == Array {
		return places
	}
	slices.SortFunc(places, func(i, j uint32) int {
		return cmp.Or(a.compareKeys(v.stringAt(i), v.stringAt(j)), cmp.Compare(j, i)) // of several with one key, the last counts
	})
	return slices.CompactFunc(places, func(i, j uint32) bool { return v.stringAt(i) == v.stringAt(j) })
}

func (a *Arena) compareKeys(x, y string) int {
	a.Work(compareWork + min(len(x), len(y)))
	return strings.Compare(x, y)
}

// sortMembers keeps the last of several with one key.
func (a *Arena) sortMembers(members []Member) []Member {
	slices.SortStableFunc(members, func(x, y Member) int { return a.compareKeys(x.Key, y.Key) })
	kept := members[:0]
	for i, m := range members {
		if i+1 == len(members) || members[i+1].Key != m.Key {
			kept = append(kept, m)
		}
	}
	return kept
}

// find returns where key is, or belongs, among sorted members.
func find(members []Member, key string) (int, bool) {
	return slices.BinarySearchFunc(members, key, func(m Member, key string) int { return strings.Compare(m.Key, key) })
}

// fewMembers is up to how many it is quicker to try each than to search.
const fewMembers = 12

// lookup returns key's value among sorted members.
func lookup(members []Member, key string) Value {
	if len(members) > fewMembers {
		if i, ok := find(members, key); ok {
			return members[i].Value
		}
		return Value{}
	}
	for i := range members {
		if m := &members[i]; m.Key == key {
			return m.Value
		}
	}
	return Value{}
}
