package pack

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/txco/txco/route/internal/value"
)

// Field is a number or a string, and the bytes that it was read from.
type Field struct {
	Name       string // a path, such as "records.0.lat"
	Start, End int    // End is past its last byte
	// Bits are a bit field's, such as "3-5" or "7", where 0 is the highest of its first byte.
	Bits  string
	Value value.Value
}

// Fields yields what Unpack reads, in order, less what the layout skips. If Unpack would fail, it
// yields the fields before the failure.
func (l *Layout) Fields(a *value.Arena, data []byte) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		r := reader{arena: a, data: data, locator: &locator{room: cap(data), yield: yield}}
		_, _ = r.one(&l.root)
	}
}

// locator follows a reader through its data.
type locator struct {
	room  int // the capacity of the data at first, which falls by one for each byte that is read
	yield func(Field) bool
	open  []openField // from the outermost to the one in hand
}

type openField struct {
	name  string
	start int // in bits
}

func (r *reader) position() int { return 8*(r.locator.room-cap(r.data)) + r.bit }

// enter begins a member of a group or an element of a list.
func (r *reader) enter(name string) {
	r.locator.open = append(r.locator.open, openField{name, r.position()})
}

// leave ends what enter began, which has given v unless it failed.
func (r *reader) leave(f *field, v value.Value) {
	l := r.locator
	path := l.open
	l.open = path[:len(path)-1]
	if l.yield == nil || !v.Exists() || v.Kind() >= value.Array {
		return
	}
	var names []string
	for _, open := range path {
		names = append(names, open.name)
	}
	if slices.Contains(names, skipped) {
		return
	}
	start, end := path[len(path)-1].start, r.position()
	found := Field{Name: strings.Join(names, "."), Start: start / 8, End: (end + 7) / 8, Value: v}
	if f.kind.isBits() {
		found.Bits = strconv.Itoa(start % 8)
	}
	if f.kind.isBits() && f.bits > 1 {
		found.Bits += "-" + strconv.Itoa(start%8+f.bits-1)
	}
	if !l.yield(found) {
		l.yield = nil
	}
}
