package value

import (
	"encoding/binary"
	"slices"
	"unsafe"
)

// Arena is the memory of one run's values, which the next run uses again, and the
// budget that bounds them. It must not be copied, and is for one goroutine.
type Arena struct {
	Budget Budget

	life    lifetime
	strings node // what its strings share
	bytes   slab[byte]
	items   slab[Value]
	members slab[Member]
	nodes   slab[node]
	docs    slab[document]
	tape    slab[token]

	directories map[container]directory
}

// Heap is the nil Arena. It has no budget, and what it makes lasts for ever.
var Heap *Arena

// lifetime is how long an Arena's values last. Each carries the stamp under which
// it was made, and every read of its contents compares that with the present one.
type lifetime struct{ stamp uint64 }

// stampUnit leaves the lower half of a Value's bits for other uses.
const stampUnit = 1 << 32

var forever lifetime

// check panics unless the memory of a string or a container is still its own.
func (v Value) check() {
	if (v.bits^v.node.life.stamp)/stampUnit != 0 {
		panic("value: read after its run had ended")
	}
}

// Reset ends the life of all that a has made, and renews its Budget. It must be called
// before a's first use.
func (a *Arena) Reset() {
	a.Rewind()
	a.Budget.asked, a.Budget.err = 0, nil
	a.strings.kind, a.strings.life = String, &a.life
}

// Rewind is Reset for an Arena that has neither failed nor been polled since the last.
func (a *Arena) Rewind() {
	a.life.stamp += stampUnit
	a.bytes.used, a.items.used, a.members.used, a.nodes.used, a.docs.used, a.tape.used = 0, 0, 0, 0, 0, 0
	a.Budget.left, a.Budget.credit = a.Budget.limit, firstQuantum
	if a.directories != nil {
		a.directories = nil
	}
}

// slab hands out parts of one array. When that is full, it starts a larger one.
type slab[T any] struct {
	all  []T
	used int
}

// maxSlabBytes is the most that a slab keeps for later runs.
const maxSlabBytes = 32 << 10

// spare returns an empty slice with room for n or more. It stays spare until keep.
func (s *slab[T]) spare(n int) []T {
	if n > len(s.all)-s.used {
		return s.grow(n)
	}
	return s.all[s.used:s.used]
}

func (s *slab[T]) grow(n int) []T {
	most := maxSlabBytes / int(unsafe.Sizeof(*new(T)))
	if n > most {
		return make([]T, 0, n)
	}
	s.all, s.used = make([]T, min(max(2*len(s.all), 2*n, most/32), most)), 0
	return s.all[:0]
}

// keep sets aside the first n of what was spare. If they did not fit, they lie elsewhere.
func (s *slab[T]) keep(n int) {
	if n <= len(s.all)-s.used {
		s.used += n
	}
}

// take returns an empty slice with room for n.
func (s *slab[T]) take(n int) []T {
	taken := s.spare(n)
	s.keep(n)
	return taken[:0:n]
}

// next returns room for one, as its last user left it.
func (s *slab[T]) next() *T {
	if s.used >= len(s.all) {
		s.grow(1)
	}
	s.used++
	return &s.all[s.used-1]
}

// wordAt returns the eight bytes of s from i on, which the caller has seen to be there.
func wordAt(s string, i uint) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.StringData(s)), i))[:])
}

// byteAt is wordAt for one byte.
func byteAt(s string, i uint) byte {
	return *(*byte)(unsafe.Add(unsafe.Pointer(unsafe.StringData(s)), i))
}

func asBytes(s string) []byte  { return unsafe.Slice(unsafe.StringData(s), len(s)) }
func asString(b []byte) string { return *(*string)(unsafe.Pointer(&b)) }

// Borrow returns a string of bytes that stay as they are until a is Reset.
func (a *Arena) Borrow(b []byte) Value { return Value{asString(b), a.life.stamp, &a.strings} }

// Buffer returns room for about n bytes, to append to and hand to String before any
// other string is made.
func (a *Arena) Buffer(n int) []byte { return a.bytes.spare(n) }

const shortBytes = 256

// ShortBuffer is a quicker Buffer. It returns nil if the arena would have to grow.
func (a *Arena) ShortBuffer() *[shortBytes]byte {
	all, used := a.bytes.all, uint(a.bytes.used)
	if end := used + shortBytes; used < end && end <= uint(len(all)) {
		return (*[shortBytes]byte)(all[used:end:end])
	}
	return nil
}

// String charges for the bytes appended to a Buffer, and returns them.
func (a *Arena) String(buffer []byte) Value {
	a.bytes.keep(len(buffer))
	a.charge(len(buffer))
	return Value{asString(buffer), a.life.stamp, &a.strings} // with Borrow, String would not be inlined
}

// List returns room for about n elements, to append to and hand to Array before any
// other array is made.
func (a *Arena) List(n int) []Value {
	if a == nil {
		return make([]Value, 0, n)
	}
	return a.items.spare(n)
}

// Array charges for the elements appended to a List, and returns them. Like Object, it
// gives null if the budget does not hold the result.
func (a *Arena) Array(items []Value) Value {
	var e extent
	for i := range items {
		e = e.with(&items[i])
	}
	if a == nil {
		return Value{node: &node{kind: Array, depth: e.depth + 1, size: e.size, life: &forever, items: items}}
	}
	return a.array(items, e)
}

func (a *Arena) array(items []Value, e extent) Value {
	a.items.keep(len(items))
	a.charge(len(items) * itemBytes)
	n := a.nodes.next()
	n.kind, n.items = Array, items
	n.depth, n.size, n.life = e.depth+1, e.size, &a.life
	if a.Small(sizeOverhead+e.size) && e.depth < maxBuiltDepth {
		return Value{bits: a.life.stamp, node: n}
	}
	return a.admit(n)
}

// Fields returns room for n members, to append to and hand to Object, or false if the
// budget does not allow them.
func (a *Arena) Fields(n int) ([]Member, bool) {
	switch {
	case a == nil:
		return make([]Member, 0, n), true
	case !a.Take(n * memberBytes):
		return nil, false
	}
	return a.members.take(n), true
}

// Object returns an object that takes over members. Of two with one key the last
// wins, and a missing value leaves its key out.
func (a *Arena) Object(members []Member) Value {
	return a.sorted(slices.DeleteFunc(sortMembers(members), func(m Member) bool { return !m.Value.Exists() }))
}

func (a *Arena) sorted(members []Member) Value {
	var e extent
	for i := range members {
		e.size += len(members[i].Key)
		e = e.with(&members[i].Value)
	}
	if a == nil {
		return Value{node: &node{kind: Object, depth: e.depth + 1, size: e.size, life: &forever, members: members}}
	}
	n := a.nodes.next()
	n.kind, n.items, n.members = Object, nil, members
	n.depth, n.size, n.life = e.depth+1, e.size, &a.life
	return a.admit(n)
}

// extent is the size and depth of a container's contents.
type extent struct {
	size  int
	depth int32
}

func (e extent) with(v *Value) extent {
	if v.node == nil || v.node.kind < Array {
		e.size += sizeOverhead + len(v.text)
		return e
	}
	return e.withContainer(v)
}

func (e extent) withContainer(v *Value) extent {
	return extent{min(e.size+v.Size(), maxSize), max(e.depth, v.node.depth)}
}

// admit returns a new container, or null if the budget does not hold it.
func (a *Arena) admit(n *node) Value {
	v := Value{bits: a.life.stamp, node: n}
	if !a.Holds(v) {
		return NewNull()
	}
	return v
}
