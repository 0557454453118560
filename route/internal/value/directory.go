package value

import (
	"math"
	"slices"
	"strings"
)

// directory lists where the contents of a parsed container lie on its tape: an array's
// elements, or an object's keys in their order. Without one each lookup walks the
// container, and a lookup for every element takes quadratic time.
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
	maxWalks = 16
	// directoryBytes is what an entry of Arena.directories takes.
	directoryBytes = 128
)

// placesIn returns the directory of a long parsed container that has been walked often.
// Otherwise it returns nil, and counts the walk that must follow.
func (a *Arena) placesIn(v Value) []uint32 {
	if a == nil || v.node == nil || v.node.kind != parsed {
		return nil
	}
	v.check()
	first, end := v.children()
	if end-first >= longTokens {
		if places := a.directoryOf(v); places != nil {
			return places
		}
	}
	a.Work(int(end-first) * tokenBytes)
	return nil
}

func (a *Arena) directoryOf(v Value) []uint32 {
	id := container{v.node, v.self()}
	d := a.directories[id]
	switch {
	case d.places != nil:
		return d.places
	case d.walks == 0:
		a.Charge(directoryBytes)
	case d.walks == maxWalks:
		d.places = a.listPlaces(v, nil)
	}
	if a.directories == nil {
		a.directories = map[container]directory{}
	}
	d.walks++
	a.directories[id] = d
	return d.places
}

// Len is Value.Len, for a value whose length may be asked again and again.
func (a *Arena) Len(v Value) int {
	if v.node != nil && v.node.kind == Array {
		v.check()
		return len(v.node.items)
	}
	if places := a.placesIn(v); places != nil {
		return len(places)
	}
	if v.Kind() == Object && v.node.kind == parsed {
		return a.countKeys(v)
	}
	return v.Len()
}

// countKeys returns how many different keys a parsed object has.
func (a *Arena) countKeys(v Value) int {
	var few [fewPlaces]uint32
	v.check()
	return len(a.listPlaces(v, few[:0]))
}

// Get is Value.Get, likewise.
func (a *Arena) Get(v Value, key string) Value {
	a.Work(len(key))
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
	case v.Kind() == Object && key.IsString():
		return a.Get(v, key.str())
	case v.Kind() == Array && whole:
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

// Slice returns the part of a string or an array between two positions within it.
func (a *Arena) Slice(v Value, from, to int) Value {
	v.check()
	switch {
	case v.IsString():
		return Value{v.text[from:to], v.bits, v.node}
	case v.node.kind == Array:
		a.Work((to - from) * itemBytes)
		return a.Array(v.node.items[from:to:to])
	}
	items := a.List(to - from)
	if from < to {
		for i := a.placeOf(v, from); len(items) < to-from; i = v.skip(i) {
			items = append(items, v.valueAt(i))
		}
	}
	return a.Array(items)
}

// placeOf returns where an element of a parsed array lies on its tape.
func (a *Arena) placeOf(array Value, index int) uint32 {
	if places := a.placesIn(array); places != nil {
		return places[index]
	}
	place, _ := array.children()
	for range index {
		place = array.skip(place)
	}
	return place
}
