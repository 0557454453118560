// Package value owns the JSON values that rules compute with: parsing,
// encoding, comparing, and reading and writing by path.
//
// A Value is immutable, so copying one costs nothing, and changing a container
// copies only the spine that leads to the change. One that an Arena made lasts
// until that is Reset, and reading it later panics. Any other lasts for ever, as
// does every Go string that a Value gives.
package value

import (
	"iter"
	"math"
	"slices"
	"strings"
)

// Kind is the type of a Value.
type Kind uint8

// The kinds. Int and Float are both JSON numbers.
const (
	Missing Kind = iota
	Null
	Bool
	Int
	Float
	String
	Array
	Object

	parsed // a container that still lies in its JSON text; see tape.go
)

// String returns the name that rule authors know the kind by.
func (k Kind) String() string {
	return [...]string{"null", "null", "bool", "number", "number", "string", "array", "object"}[k]
}

// Value is one JSON value. The zero Value is missing.
//
// The kind lives in the node, shared by all scalars of that kind, because four
// words is the most that the compiler keeps in registers.
type Value struct {
	text string // a string; the digits of a number that a float64 would round; a parsed container's source
	bits uint64 // a bool, int64 or float64; otherwise a stamp, with flags and a place on a tape below it
	node *node
}

type node struct {
	kind    Kind
	depth   int32 // containers nested here, this one included
	size    int   // see Value.Size
	life    *lifetime
	items   []Value   // of an array
	members []Member  // of an object: sorted, no key twice
	doc     *document // of parsed text
}

var (
	nullNode   = node{kind: Null}
	boolNode   = node{kind: Bool}
	intNode    = node{kind: Int}
	floatNode  = node{kind: Float}
	stringNode = node{kind: String, life: &forever}
)

// NewNull returns null.
func NewNull() Value { return Value{node: &nullNode} }

// NewBool returns true or false.
func NewBool(b bool) Value {
	if b {
		return Value{bits: 1, node: &boolNode}
	}
	return Value{node: &boolNode}
}

// NewString returns a string, which may hold any bytes.
func NewString(s string) Value { return Value{text: s, node: &stringNode} }

// NewArray returns an array of a copy of items.
func NewArray(items ...Value) Value { return Heap.Array(slices.Clone(items)) }

// NewObject is Heap.Object.
func NewObject(members ...Member) Value { return Heap.Object(members) }

// str returns the text of a string. It must not leave this package.
func (v Value) str() string {
	v.check()
	return v.text
}

// Bytes lends the bytes of a string, for as long as v lasts. They must not be changed.
func (v Value) Bytes() []byte { return asBytes(v.str()) }

// Is reports whether v is the string s.
func (v Value) Is(s string) bool { return v.IsString() && v.str() == s }

const sizeOverhead = 4

// maxSize keeps a size from wrapping: sharing lets one double at every step.
const maxSize = math.MaxInt / 4

// Kind returns the type of v.
func (v Value) Kind() Kind {
	switch {
	case v.node == nil:
		return Missing
	case v.node.kind == parsed:
		return Array + Kind(v.bits&1)
	}
	return v.node.kind
}

// Exists reports whether v is not missing. Null exists.
func (v Value) Exists() bool { return v.node != nil }

// IsNull reports whether v is null or missing.
func (v Value) IsNull() bool { return v.node == nil || v.node == &nullNode }

// IsTrue reports whether v is the bool true.
func (v Value) IsTrue() bool { return v.node == &boolNode && v.bits != 0 }

// IsString reports whether v is a string.
func (v Value) IsString() bool { return v.node != nil && v.node.kind == String }

// OrNull returns v, or null if v is missing.
func (v Value) OrNull() Value {
	if v.node == nil {
		v.node = &nullNode
	}
	return v
}

// Size estimates the bytes that v would take written out, counting a shared
// part as often as it appears.
func (v Value) Size() int {
	switch {
	case v.node == nil:
		return 0
	case v.node.kind == parsed:
		return len(v.source())
	}
	return sizeOverhead + len(v.text) + v.node.size
}

// Weight is a quicker Size, which for a parsed container counts all the text that
// it lies in. v must exist.
func (v Value) Weight() int { return sizeOverhead + len(v.text) + v.node.size }

// Depth returns how deep containers nest in v, or for a parsed one in the text that it lies in.
func (v Value) Depth() int {
	if v.node == nil {
		return 0
	}
	return int(v.node.depth)
}

// Len returns the bytes of a string, the elements of an array or the keys of an
// object, and 0 for anything else.
func (v Value) Len() int {
	switch v.Kind() {
	case String:
		return len(v.text)
	case Object:
		if v.node.kind != parsed {
			return len(v.Members())
		}
		return Heap.countKeys(v)
	case Array:
		v.check()
		n := len(v.node.items)
		if v.node.kind == parsed {
			for i, end := v.children(); i < end; i = v.skip(i) {
				n++
			}
		}
		return n
	}
	return 0
}

// Items yields the elements of an array, and nothing for any other value.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.Kind() != Array {
			return
		}
		v.check()
		if v.node.kind == parsed {
			for i, end := v.children(); i < end && yield(v.valueAt(i)); {
				i = v.skip(i)
			}
			return
		}
		for _, item := range v.node.items {
			if !yield(item) {
				return
			}
		}
	}
}

// Keep returns a copy of v that lasts for ever, and shares no memory with it.
func (v Value) Keep() Value {
	switch {
	case v.node == nil:
	case v.node.kind == parsed:
		kept, _ := Heap.ParseStored(string(v.AppendStored(nil))) // it was parsed once already
		return kept
	case v.node.kind == Array:
		items := make([]Value, 0, v.Len())
		for item := range v.Items() {
			items = append(items, item.Keep())
		}
		return Heap.Array(items)
	case v.node.kind == Object:
		members := slices.Clone(v.Members())
		for i, m := range members {
			members[i] = Member{strings.Clone(m.Key), m.Value.Keep()}
		}
		return Heap.sorted(members)
	case v.node.kind == String:
		return NewString(strings.Clone(v.str()))
	}
	return v
}

// Footprint estimates the memory of a value that Keep has made.
func (v Value) Footprint() int {
	switch {
	case v.node == nil || v.node.kind < Array:
		return len(v.text)
	case v.node.kind == parsed:
		return documentBytes + len(v.text) + len(v.node.doc.unescaped) + cap(v.node.doc.tape)*tokenBytes
	}
	bytes := nodeBytes
	for _, item := range v.node.items {
		bytes += itemBytes + item.Footprint()
	}
	for _, m := range v.node.members {
		bytes += memberBytes + len(m.Key) + m.Value.Footprint()
	}
	return bytes
}
