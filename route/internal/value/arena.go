package value

import (
	"encoding/binary"
	"math"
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

	prepaid     int // the capacity of the latest Buffer, if that has been charged in full
	directories map[container]directory
}

// What the parts of a value take.
const (
	itemBytes     = int(unsafe.Sizeof(Value{}))
	memberBytes   = int(unsafe.Sizeof(Member{}))
	nodeBytes     = int(unsafe.Sizeof(node{}))
	documentBytes = int(unsafe.Sizeof(document{}))
	tokenBytes    = int(unsafe.Sizeof(token{}))
)

// Heap is the nil Arena. It has no budget, and what it makes lasts for ever.
var Heap *Arena

// NewArena returns an Arena with a budget of limit bytes.
func NewArena(limit int) *Arena {
	a := new(Arena)
	a.Reset(new(NewBudget(limit, nil)))
	return a
}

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

// Reset ends the life of all that a has made, and gives it a copy of a budget. It must be
// called before a's first use.
func (a *Arena) Reset(budget *Budget) {
	a.life.stamp += stampUnit
	a.bytes.used, a.items.used, a.members.used, a.nodes.used, a.docs.used, a.tape.used = 0, 0, 0, 0, 0, 0
	a.Budget = *budget
	a.directories = nil
	a.strings.kind, a.strings.life = String, &a.life
}

// Aside is Try under another budget, which it updates. It leaves no mark on what a's own
// budget is charged, then or later.
func (a *Arena) Aside(budget *Budget, work func()) error {
	own, directories := a.Budget, a.directories
	defer func() { *budget, a.Budget, a.directories = a.Budget, own, directories }()
	a.Budget, a.directories = *budget, nil
	return Try(work)
}

// slab hands out parts of one array. When that is full, it starts a larger one.
type slab[T any] struct {
	all  []T
	used int
}

const (
	// maxSlabBytes is the most that a slab keeps for later runs.
	maxSlabBytes = 32 << 10
	// maxPartBytes is the most that a slab hands out at once, and so the most that it wastes.
	maxPartBytes = maxSlabBytes / 4
)

// spare returns an empty slice with room for n or more, which may be up to maxPartBytes. It
// stays spare until the caller adds to used.
func (s *slab[T]) spare(n int) []T {
	if n > len(s.all)-s.used {
		s.grow(n)
	}
	return s.all[s.used:s.used]
}

func (s *slab[T]) grow(n int) {
	most := maxSlabBytes / int(unsafe.Sizeof(*new(T)))
	s.all, s.used = make([]T, min(max(2*len(s.all), 2*n, most/32), most)), 0
}

// take charges for n elements of a size, and returns an empty slice with just that room.
func (s *slab[T]) take(a *Arena, n, size int) []T {
	if uint(n) > maxPartBytes || n*size > maxPartBytes {
		a.Charge(min(n, math.MaxInt/2/size) * size)
		return make([]T, 0, n)
	}
	a.Budget.charge(n * size)
	taken := s.spare(n)
	s.used += n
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
func asString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Borrow returns a string of bytes that have been charged for, and that stay as they are
// until a is Reset.
func (a *Arena) Borrow(b []byte) Value { return Value{asString(b), a.life.stamp, &a.strings} }

// OffsetIn returns where a string lies in the bytes that it was borrowed from, or -1 if it lies elsewhere.
func (v Value) OffsetIn(b []byte) int {
	offset := uintptr(unsafe.Pointer(unsafe.StringData(v.text))) - uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	if len(v.text) > len(b) || offset > uintptr(len(b)-len(v.text)) {
		return -1
	}
	return int(offset)
}

// Buffer returns room for about n bytes, to append to and hand to String before any
// other string is made.
func (a *Arena) Buffer(n int) []byte {
	if n <= maxPartBytes {
		a.prepaid = 0
		return a.bytes.spare(n)
	}
	a.Charge(min(n, math.MaxInt/2))
	a.prepaid = n
	return make([]byte, 0, n)
}

// Grow returns a Buffer with what the old one holds, and room for n bytes more.
func (a *Arena) Grow(buffer []byte, n int) []byte {
	if n <= cap(buffer)-len(buffer) {
		return buffer
	}
	return append(a.Buffer(max(len(buffer)+n, 2*len(buffer), maxPartBytes+1)), buffer...)
}

// String returns the bytes appended to a Buffer. If they outgrew it, it charges for the new memory.
func (a *Arena) String(buffer []byte) Value {
	switch cap(buffer) {
	case len(a.bytes.all) - a.bytes.used:
		a.bytes.used += len(buffer)
		a.Budget.charge(len(buffer))
	case a.prepaid:
	default:
		a.Charge(cap(buffer))
	}
	return a.Borrow(buffer)
}

// Text is Value.Text, with the copy charged for.
func (a *Arena) Text(v Value) string {
	if v.node != &stringNode {
		a.Charge(v.Size())
	}
	return v.Text()
}

// room returns an empty slice with room for exactly n bytes. No Buffer may be in use.
func (a *Arena) room(n int) []byte {
	if a == nil {
		return make([]byte, 0, n)
	}
	return a.bytes.take(a, n, 1)
}

// List returns room for exactly n elements, to append to and hand to Array.
func (a *Arena) List(n int) []Value {
	if a == nil {
		return make([]Value, 0, n)
	}
	return a.items.take(a, n, itemBytes)
}

// Append adds an element to a List, which it replaces by a longer one when that is full.
func (a *Arena) Append(items []Value, v Value) []Value {
	if len(items) == cap(items) || v.node == &floatNode {
		items = a.makeRoom(items, v)
	}
	return append(items, v)
}

func (a *Arena) makeRoom(items []Value, v Value) []Value {
	if v.node == &floatNode {
		a.Charge(len(v.text)) // the digits of a long number are copied at each reading of it
	}
	if len(items) < cap(items) {
		return items
	}
	return append(a.List(max(2*len(items), 8)), items...)
}

// Array returns an array of the elements of a List.
func (a *Arena) Array(items []Value) Value {
	var e extent
	for i := range items {
		e = e.with(&items[i])
	}
	return a.container(Array, e, items, nil)
}

// Words is Array for a List of strings, which are quicker to measure.
func (a *Arena) Words(items []Value) Value {
	var e extent
	for i := range items {
		e.size += sizeOverhead + len(items[i].text)
	}
	return a.container(Array, e, items, nil)
}

// Fields returns room for exactly n members, to append to and hand to Object.
func (a *Arena) Fields(n int) []Member {
	if a == nil {
		return make([]Member, 0, n)
	}
	return a.members.take(a, n, memberBytes)
}

// Object returns an object that takes over members. Of two with one key the last
// wins, and a missing value leaves its key out.
func (a *Arena) Object(members []Member) Value {
	return a.sorted(slices.DeleteFunc(a.sortMembers(members), func(m Member) bool { return !m.Value.Exists() }))
}

func (a *Arena) sorted(members []Member) Value {
	var e extent
	for i := range members {
		e.size += len(members[i].Key)
		e = e.with(&members[i].Value)
	}
	return a.container(Object, e, nil, members)
}

func (a *Arena) container(kind Kind, e extent, items []Value, members []Member) Value {
	if a == nil {
		return Value{node: &node{kind: kind, depth: e.depth + 1, size: e.size, life: &forever, items: items, members: members}}
	}
	a.Budget.charge(nodeBytes + e.digits)
	n := a.nodes.next()
	n.kind, n.depth, n.size, n.life = kind, e.depth+1, e.size, &a.life
	n.items, n.members = items, members
	v := Value{bits: a.life.stamp, node: n}
	if !a.Small(e.size) || e.depth >= maxBuiltDepth {
		a.Limit(v)
	}
	return v
}

// extent is the size and depth of a container's contents.
type extent struct {
	size   int
	digits int // of its long numbers, which no Arena has made
	depth  int32
}

func (e extent) with(v *Value) extent {
	if v.node != nil && v.node.kind >= Array {
		return extent{min(e.size+v.Size(), maxSize), e.digits, max(e.depth, v.node.depth)}
	}
	if v.node == &floatNode {
		e.digits += len(v.text)
	}
	e.size += sizeOverhead + len(v.text)
	return e
}
