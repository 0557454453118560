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
// It is not charged for, since it is at most half the size of that part of the tape.
type directory []uint32

// container identifies a parsed container for as long as it lasts.
type container struct {
	node *node
	self uint32
}

// longTokens is from how many tokens a container is worth a directory.
const longTokens = 256

// directoryOf returns nil unless v is a long parsed container that has been asked for before.
func (a *Arena) directoryOf(v Value) directory {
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
	d, asked := a.directories[id]
	if asked && d == nil {
		d = newDirectory(v)
	}
	a.directories[id] = d
	return d
}

func newDirectory(v Value) (d directory) {
	if v.Kind() == Array {
		for i, end := v.children(); i < end; i = v.skip(i) {
			d = append(d, i)
		}
		return d
	}
	for i, end := v.children(); i < end; i = v.skip(i + 1) {
		d = append(d, i)
	}
	// Of several with one key, the last counts.
	slices.SortFunc(d, func(i, j uint32) int { return cmp.Or(strings.Compare(v.stringAt(i), v.stringAt(j)), cmp.Compare(j, i)) })
	return slices.CompactFunc(d, func(i, j uint32) bool { return v.stringAt(i) == v.stringAt(j) })
}

// Len is Value.Len, for a value whose length may be asked again and again.
func (a *Arena) Len(v Value) int {
	if d := a.directoryOf(v); d != nil {
		return len(d)
	}
	return v.Len()
}

// Index returns an object's member for a string, or an array's element for a whole number,
// which counts from the end if it is negative. Anything else is missing.
func (a *Arena) Index(v, key Value) Value {
	switch i, whole := key.Whole(); {
	case !a.Work(len(v.text) + len(key.text)):
	case v.Kind() == Object && key.IsString():
		return a.member(v, key.str())
	case v.Kind() == Array && whole:
		return a.item(v, i)
	}
	return Value{}
}

func (a *Arena) member(object Value, key string) Value {
	d := a.directoryOf(object)
	if d == nil {
		return object.Get(key)
	}
	n, found := slices.BinarySearchFunc(d, key, func(i uint32, key string) int { return strings.Compare(object.stringAt(i), key) })
	if !found {
		return Value{}
	}
	return object.valueAt(d[n] + 1)
}

func (a *Arena) item(array Value, i int64) Value {
	array.check()
	if i < 0 {
		i += int64(a.Len(array))
	}
	switch d := a.directoryOf(array); {
	case i < 0 || i > math.MaxInt32:
	case i < int64(len(array.node.items)):
		return array.node.items[i]
	case i < int64(len(d)):
		return array.valueAt(d[i])
	case d == nil && array.node.kind == parsed:
		return array.parsedItem(int(i))
	}
	return Value{}
}
