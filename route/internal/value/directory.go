package value

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// directory lists where the contents of a parsed container lie on its tape: an array's
// elements, or an object's keys in their order. Without one each lookup walks the
// container, and a lookup for every element takes quadratic time.
//
// It is not charged for, since a trace's lookups may be what builds it, and a trace must not
// change what a run has left. It takes at most half of what its part of the tape does.
type directory struct {
	walks  int      // so far, for want of places
	places []uint32 // nil until it is built
}

// container identifies a parsed container for as long as it lasts.
type container struct {
	node *node
	self uint32
}

const (
	// longTokens is from how many tokens a container may get a directory.
	longTokens = 256
	// maxWalks is about how many walks cost what sorting an object's keys does.
	maxWalks = 64
	// compareWork is what comparing two keys counts as, besides their bytes.
	compareWork = 32
)

// placesIn returns the directory of a long parsed container that has been walked often.
// Otherwise it returns nil, and counts the walk that must follow.
func (a *Arena) placesIn(v Value) []uint32 {
	if v.node == nil || v.node.kind != parsed {
		return nil
	}
	v.check()
	if first, end := v.children(); end-first < longTokens {
		return nil
	}
	if a.directories == nil {
		a.directories = map[container]directory{}
	}
	id := container{v.node, v.self()}
	d := a.directories[id]
	if d.places == nil {
		d.walks++
		if d.walks > maxWalks {
			d.places = a.listPlaces(v)
		}
		a.directories[id] = d
	}
	return d.places
}

// listPlaces returns nil if the budget fails meanwhile.
func (a *Arena) listPlaces(v Value) []uint32 {
	var keyTokens uint32
	if v.Kind() == Object {
		keyTokens = 1
	}
	count := 0
	for i, end := v.children(); i < end; i = v.skip(i + keyTokens) {
		count++
	}
	places := make([]uint32, 0, count)
	for i, end := v.children(); i < end; i = v.skip(i + keyTokens) {
		places = append(places, i)
	}
	if v.Kind() == Array {
		return places
	}
	slices.SortFunc(places, func(i, j uint32) int {
		first, second := v.stringAt(i), v.stringAt(j)
		if !a.Work(compareWork + min(len(first), len(second))) {
			return 0 // which soon ends the sort
		}
		return cmp.Or(strings.Compare(first, second), cmp.Compare(j, i)) // of several with one key, the last counts
	})
	if a.Failed() {
		return nil
	}
	return slices.CompactFunc(places, func(i, j uint32) bool { return v.stringAt(i) == v.stringAt(j) })
}

// Len is Value.Len, for a value whose length may be asked again and again.
func (a *Arena) Len(v Value) int {
	if places := a.placesIn(v); places != nil {
		return len(places)
	}
	return v.Len()
}

// get is Value.Get, likewise.
func (a *Arena) get(v Value, key string) Value {
	places := a.placesIn(v)
	if places == nil {
		return v.Get(key)
	}
	if v.Kind() == Object {
		n, found := slices.BinarySearchFunc(places, key, func(i uint32, key string) int { return strings.Compare(v.stringAt(i), key) })
		if found {
			return v.valueAt(places[n] + 1)
		}
	} else if n, digits := index(key); digits && n < len(places) {
		return v.valueAt(places[n])
	}
	return Value{}
}

// Index returns an object's member for a string, or an array's element for a whole number,
// which counts from the end if it is negative. Anything else is missing.
func (a *Arena) Index(v, key Value) Value {
	switch i, whole := key.Whole(); {
	case v.Kind() == Object && key.IsString() && a.Work(key.Len()):
		return a.search(v, key.str())
	case v.Kind() == Array && whole && a.Work(len(v.text)):
		return a.item(v, i)
	}
	return Value{}
}

func (a *Arena) item(array Value, i int64) Value {
	array.check()
	if i < 0 {
		i += int64(a.Len(array))
	}
	switch places := a.placesIn(array); {
	case i < 0 || i > math.MaxInt32:
	case i < int64(len(array.node.items)):
		return array.node.items[i]
	case i < int64(len(places)):
		return array.valueAt(places[i])
	case places == nil && array.node.kind == parsed:
		return array.parsedItem(int(i))
	}
	return Value{}
}
