// Package value owns the JSON values that rules compute with: parsing,
// encoding, comparing, and reading and writing by path.
//
// A Value is immutable, so one can be shared between rules, runs and goroutines
// and copying it costs nothing. Changing a container copies only the spine that
// leads to the change.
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
	text string // a string; the digits of an integer beyond int64; a parsed container's source
	bits uint64 // a bool, int64 or float64; a parsed container's place on its tape
	node *node
}

// Member is one key of an object and its value.
type Member struct {
	Key   string
	Value Value
}

type node struct {
	kind    Kind
	onTape  bool      // whether it, or anything in it, is parsed
	depth   int32     // containers nested here, this one included
	size    int       // see Value.Size
	items   []Value   // of an array
	members []Member  // of an object: sorted, no key twice
	doc     *Document // of parsed text
}

var (
	nullNode   = node{kind: Null}
	boolNode   = node{kind: Bool}
	intNode    = node{kind: Int}
	floatNode  = node{kind: Float}
	stringNode = node{kind: String}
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

// NewInt returns a whole number.
func NewInt(n int64) Value { return Value{bits: uint64(n), node: &intNode} }

// NewFloat returns the finite number f. A whole f that a float64 holds exactly
// becomes an Int, so that 1.0 is 1.
func NewFloat(f float64) Value {
	bits := math.Float64bits(f)
	if n := int64(f); math.Float64bits(float64(n)) == bits && -1<<53 <= n && n <= 1<<53 { // which -0 fails
		return NewInt(n)
	}
	return Value{bits: bits, node: &floatNode}
}

// NewString returns a string, which may hold any bytes.
func NewString(s string) Value { return Value{text: s, node: &stringNode} }

// NewArray returns an array of a copy of items.
func NewArray(items ...Value) Value {
	if len(items) > 4 {
		return arrayOf(new(node), slices.Clone(items))
	}
	small := new(struct {
		node
		room [4]Value
	})
	return arrayOf(&small.node, append(small.room[:0], items...))
}

// arrayOf makes n an array that takes ownership of items.
func arrayOf(n *node, items []Value) Value {
	n.kind, n.items, n.depth = Array, items, 1
	for i := range items {
		n.include(0, &items[i])
	}
	return Value{node: n}
}

// NewObject returns an object of members, which it reorders. Of two with one
// key the last wins, and a missing value leaves its key out.
func NewObject(members ...Member) Value {
	return objectOf(slices.DeleteFunc(sortMembers(members), func(m Member) bool { return !m.Value.Exists() }))
}

// objectOf returns an object of a copy of the sorted members.
func objectOf(sorted []Member) Value {
	n := allocObject(len(sorted))
	n.members = append(n.members, sorted...)
	return n.seal()
}

// allocObject makes room for size members. Most objects that rules build are
// tiny, and those take one allocation instead of two.
func allocObject(size int) *node {
	switch {
	case size <= 2:
		o := new(struct {
			node
			room [2]Member
		})
		o.members = o.room[:0]
		return &o.node
	case size <= 4:
		o := new(struct {
			node
			room [4]Member
		})
		o.members = o.room[:0]
		return &o.node
	}
	return &node{members: make([]Member, 0, size)}
}

// add appends members. For the usual few, a loop is quicker than a call to copy.
func (n *node) add(members []Member) {
	for i := range members { //nolint:staticcheck // the loop is the point
		n.members = append(n.members, members[i])
	}
}

// seal finishes an object whose members are in place.
func (n *node) seal() Value {
	n.kind, n.depth = Object, 1
	for i := range n.members {
		n.include(len(n.members[i].Key), &n.members[i].Value)
	}
	return Value{node: n}
}

// include adds a value that n holds to n's own figures.
func (n *node) include(keyLen int, v *Value) {
	if v.node == nil || v.node.kind < Array { // missing only once a budget has failed
		n.size += keyLen + sizeOverhead + len(v.text)
		return
	}
	n.size = min(n.size+keyLen+v.Size(), maxSize)
	n.depth, n.onTape = max(n.depth, v.node.depth+1), n.onTape || v.node.onTape
}

// Nest returns objects, one inside the other, that hold x at a path of names.
func Nest(b *Budget, path Path, x Value) Value {
	if len(path) == 0 || !b.TakeMembers(len(path)) {
		return x
	}
	chain := make([]struct {
		node
		only [1]Member
	}, len(path))
	for i := len(path) - 1; i >= 0; i-- {
		link := &chain[i]
		link.only[0], link.members = Member{path[i], x}, link.only[:]
		x = link.seal()
	}
	return b.held(x)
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
	return slices.BinarySearchFunc(members, key, func(m Member, key string) int { return compareKeys(m.Key, key) })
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

// compareKeys is strings.Compare, without the call when the first byte decides.
func compareKeys(a, b string) int {
	if a != "" && b != "" && a[0] != b[0] {
		return int(a[0]) - int(b[0])
	}
	return strings.Compare(a, b)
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

// IsNumber reports whether v is an Int or a Float.
func (v Value) IsNumber() bool { return v.node == &intNode || v.node == &floatNode }

// OrNull returns v, or null if v is missing.
func (v Value) OrNull() Value {
	if v.node == nil {
		return NewNull()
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
		return v.span()
	}
	return sizeOverhead + len(v.text) + v.node.size
}

func (v Value) depth() int32 {
	if v.node == nil {
		return 0
	}
	return v.node.depth
}

// OnTape reports whether v, or anything in it, still refers to a Document.
func (v Value) OnTape() bool { return v.node != nil && v.node.onTape }

// Len returns the bytes of a string, the elements of an array or the keys of an
// object, and 0 for anything else.
func (v Value) Len() int {
	switch v.Kind() {
	case String:
		return len(v.text)
	case Object:
		return len(v.Members())
	case Array:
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

// Members returns an object's members in key order, and nil for any other
// value. The caller must not change them.
func (v Value) Members() []Member {
	switch {
	case v.Kind() != Object:
		return nil
	case v.node.kind == parsed:
		return v.parsedMembers()
	}
	return v.node.members
}

// Clone returns a copy of v that shares no memory with it, for keeping a small
// part of a large line.
func (v Value) Clone() Value {
	switch v.Kind() {
	case Array:
		items := make([]Value, 0, v.Len())
		for item := range v.Items() {
			items = append(items, item.Clone())
		}
		return NewArray(items...)
	case Object:
		members := v.Members()
		n := allocObject(len(members))
		for _, m := range members {
			n.members = append(n.members, Member{strings.Clone(m.Key), m.Value.Clone()})
		}
		return n.seal()
	}
	v.text = strings.Clone(v.text)
	return v
}
