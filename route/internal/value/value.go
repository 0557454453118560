// Package value owns the JSON values that rules compute with: parsing,
// encoding, comparing, and reading and writing by path.
//
// A Value is immutable, so copying one costs nothing, and changing a container
// copies only the spine that leads to the change. One that an Arena made lasts
// until that is Reset, and reading it later panics. Any other lasts for ever, as
// does every Go string that a Value gives.
package value

import (
	"encoding/base64"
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

// Kinds is a set of them, as bits.
type Kinds uint16

// Has reports whether v is sure to be of one of the kinds. A missing value never is.
func (k Kinds) Has(v Value) bool { return v.node != nil && k>>(v.node.kind%16)&1 != 0 }

// Value is one JSON value. The zero Value is missing.
//
// The kind lives in the node, shared by all scalars of that kind, because four
// words is the most that the compiler keeps in registers.
type Value struct {
	text string // a string; the digits of a number that a float64 would round; a parsed container's source
	bits uint64 // a bool, int64 or float64; otherwise a stamp, with flags and a place on a tape below it
	node *node
}

// Member is one key of an object and its value.
type Member struct {
	Key   string
	Value Value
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

// unencoded flags a string that stands for the base64 of its text.
const unencoded = 1

// Base64 returns the string v in base64. The work is put off until that is read,
// since most such strings are only decoded again.
func (v Value) Base64() Value { return Value{v.str(), v.bits | unencoded, v.node} }

// PlainBase64 is Base64 for a value that is Plain.
func (v Value) PlainBase64() Value { return Value{v.text, v.bits | unencoded, v.node} }

// Decoded returns the string that Base64 made v of, and whether it did.
func (v Value) Decoded() (Value, bool) {
	return Value{v.text, v.bits &^ unencoded, v.node}, v.IsString() && v.bits&unencoded != 0
}

// str returns the text of a string. It must not leave this package.
func (v Value) str() string {
	if v.bits != v.node.life.stamp {
		return v.encode()
	}
	return v.text
}

func (v Value) encode() string {
	v.check()
	return base64.StdEncoding.EncodeToString(asBytes(v.text))
}

// Bytes lends the bytes of a string, for as long as v lasts. They must not be changed.
func (v Value) Bytes() []byte { return asBytes(v.str()) }

// Plain is a quicker Bytes for any value that exists. It reports false for all but strings,
// and for a string whose base64 has been put off.
func (v Value) Plain() (_ []byte, ok bool) {
	if v.node.kind != String || v.bits != v.node.life.stamp {
		return nil, false
	}
	return asBytes(v.text), true
}

// PlainDecoded undoes PlainBase64. For any other value that exists, its result is not Plain,
// and must not be used.
func (v Value) PlainDecoded() Value { return Value{v.text, v.bits ^ unencoded, v.node} }

// Slice returns part of a string.
func (v Value) Slice(from, to int) Value { return Value{v.str()[from:to], v.bits &^ unencoded, v.node} }

// Is reports whether v is the string s.
func (v Value) Is(s string) bool {
	if v.node == nil || v.node.kind != String {
		return false
	}
	if v.bits == v.node.life.stamp {
		return v.text == s
	}
	return v.stringLen() == len(s) && v.encode() == s
}

func (v Value) stringLen() int {
	if v.bits&unencoded != 0 {
		return (len(v.text) + 2) / 3 * 4
	}
	return len(v.text)
}

const sizeOverhead = 4

// maxSize keeps a size from wrapping: sharing lets one double at every step.
const maxSize = math.MaxInt / 4

func sortMembers(members []Member) []Member {
	slices.SortStableFunc(members, func(a, b Member) int { return strings.Compare(a.Key, b.Key) })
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

// Len returns the bytes of a string, the elements of an array or the keys of an
// object, and 0 for anything else.
func (v Value) Len() int {
	switch v.Kind() {
	case String:
		return v.stringLen()
	case Object:
		return len(v.Members())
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

// Members lends an object's members in key order, for as long as v lasts, and
// nil for any other value. They must not be changed.
func (v Value) Members() []Member {
	if v.Kind() != Object {
		return nil
	}
	v.check()
	if v.node.kind == parsed {
		return v.parsedMembers()
	}
	return v.node.members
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
	const nodeBytes, documentBytes = 96, 320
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
