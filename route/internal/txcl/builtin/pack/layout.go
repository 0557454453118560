// Package pack owns the layouts of &pack and &unpack, which describe binary records.
package pack

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Use is what a layout is for. Only one that is to unpack needs names.
type Use bool

// The uses.
const (
	ToPack   Use = false
	ToUnpack Use = true
)

type kind uint8

const (
	unsigned kind = iota
	signed
	float
	bitField
	signedBitField
	varint
	raw
	hexDigits
	cstring
	group
)

func (k kind) isBits() bool   { return k == bitField || k == signedBitField }
func (k kind) isSigned() bool { return k == signed || k == signedBitField }
func (k kind) isText() bool   { return k == raw || k == hexDigits }
func (k kind) isWhole() bool  { return k == unsigned || k == signed || k == varint || k.isBits() }

// The counts that are not numbers.
const (
	single  = -1 - iota // no list
	rest                // "*"
	counted             // by an earlier field
)

const (
	skipped   = "_"
	maxCounts = 16 // fields that others depend on, for a count or an IF
	maxDepth  = 16
	maxCount  = 1 << 30
)

type field struct {
	name    string // may be empty in a layout to pack
	label   string // for errors
	written string // all that follows its name in the layout
	kind    kind
	bits    int // of a number
	little  bool
	fields  []*field // of a group

	count       int
	counter     *field // if count is counted
	times, plus int64  // what turns the counter's value into the count
	condition   *field // if not nil, the field is present only when that one is not 0
	slot        int    // from 1, if it is another's counter or condition

	least int  // the fewest bytes of one element
	fixed bool // whether each has just so many
	open  bool // whether it has a [*], or holds a field that does
	tail  int  // the bytes that an open field leaves for the rest of its group
}

// hasFixedCount reports whether the layout alone says how many elements the field has.
func (f *field) hasFixedCount() bool {
	return f.condition == nil && (f.count == single || f.count >= 0)
}

// elements returns the count of a field that has a fixed one.
func (f *field) elements() int {
	if f.count == single {
		return 1
	}
	return f.count
}

// Layout is a compiled layout.
type Layout struct{ root field }

// Error is a mistake at a byte of a layout.
type Error struct {
	Offset  int
	Message string
}

// Values returns how many values Pack takes.
func (l *Layout) Values() int { return l.root.values() }

func (f *field) values() (n int) {
	for _, member := range f.fields {
		if member.name != skipped {
			n++
		}
	}
	return n
}

// Compile checks a layout.
func Compile(text string, use Use) (*Layout, *Error) {
	p := &parser{text: text, use: use}
	l := &Layout{field{kind: group, count: single}}
	err := p.group(&l.root)
	if err == nil && p.at < len(text) {
		err = p.fail(p.at, "this ) closes no group")
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

type parser struct {
	text   string
	use    Use
	at     int
	groups []*field // those that are open
	slots  int
}

func (p *parser) fail(at int, format string, args ...any) *Error {
	return &Error{at, fmt.Sprintf(format, args...)}
}

func (p *parser) accept(c byte) bool {
	found := p.at < len(p.text) && p.text[p.at] == c
	if found {
		p.at++
	}
	return found
}

var (
	wordPattern  = regexp.MustCompile(`^[\w-]*`)
	spacePattern = regexp.MustCompile(`^\s*`)
	ifPattern    = regexp.MustCompile(`^\s+(?i:IF)(?:\s+|$)`)
)

func (p *parser) take(pattern *regexp.Regexp) string {
	found := pattern.FindString(p.text[p.at:])
	p.at += len(found)
	return found
}

// group reads fields up to a ")" or the end.
func (p *parser) group(g *field) *Error {
	const mostFields = 1024
	p.groups = append(p.groups, g)
	defer func() { p.groups = p.groups[:len(p.groups)-1] }()
	g.fixed = true
	bits, lastBits := 0, 0 // of the run of bit fields in hand, and where its last is written
	var open *field        // the first field with a [*]
	for p.take(spacePattern); p.at < len(p.text) && p.text[p.at] != ')'; p.take(spacePattern) {
		start, size := p.at, 0
		if len(g.fields) == mostFields {
			return p.fail(start, "a layout or a group may have %d fields", mostFields)
		}
		f, err := p.field(g)
		if err != nil {
			return err
		}
		fixed := f.fixed && f.hasFixedCount()
		switch {
		case open != nil && !fixed && p.use == ToUnpack:
			return p.fail(start, "a field after [*] must have a fixed size; take the rest as bytes[*], and unpack that apart")
		case f.kind.isBits() && fixed:
			bits, lastBits = bits+f.bits*f.elements(), start
			size, bits = bits/8, bits%8
		case f.kind.isBits(): // such a list ends at a whole byte
			size, bits = (bits+7)/8, 0
		case bits != 0:
			return p.unfilled(lastBits, bits)
		case f.hasFixedCount():
			size = f.least * f.elements()
		}
		g.least, g.fixed = min(g.least+size, maxCount), g.fixed && fixed
		if open != nil {
			open.tail = min(open.tail+size, maxCount)
		} else if f.open {
			open, g.open = f, true
		}
		g.fields = append(g.fields, f)
	}
	switch {
	case bits != 0:
		return p.unfilled(lastBits, bits)
	case len(g.fields) == 0:
		return p.fail(p.at, "expected a field, such as id:u16")
	}
	return nil
}

func (p *parser) unfilled(at, bits int) *Error {
	return p.fail(at, "a run of bits must fill whole bytes: add _:bits%d", 8-bits)
}

func (p *parser) field(g *field) (*field, *Error) {
	start, f := p.at, &field{count: single, fixed: true}
	if name := p.take(wordPattern); name != "" && p.accept(':') {
		f.name = name
	} else {
		p.at = start
	}
	typeStart := p.at
	if err := p.kind(f); err != nil {
		return nil, err
	}
	if err := p.count(f); err != nil {
		return nil, err
	}
	if err := p.condition(f); err != nil {
		return nil, err
	}
	f.label, f.written = "the field "+f.name, p.text[typeStart:p.at]
	switch {
	case f.name == "" && p.use == ToUnpack:
		return nil, p.fail(start, "this field needs a name, as in id:%.20s, or _ to be skipped", p.text[start:p.at])
	case f.name == "" || f.name == skipped:
		f.label = fmt.Sprintf("field %d (%.20s)", len(g.fields)+1, p.text[start:p.at])
	case slices.ContainsFunc(g.fields, func(other *field) bool { return other.name == f.name }):
		return nil, p.fail(start, "there is a field named %.40s already; give this one another name", f.name)
	}
	if p.at < len(p.text) && !strings.ContainsRune(" \t\r\n)", rune(p.text[p.at])) {
		return nil, p.fail(p.at, "unexpected %q: fields are apart by white space", p.text[p.at:p.at+1])
	}
	return f, nil
}

func (p *parser) kind(f *field) *Error {
	start := p.at
	if p.accept('(') {
		return p.nested(f, start)
	}
	word := p.take(wordPattern)
	t := LookupType(word)
	if t == nil {
		return p.fail(start, "%.20q is no type; use %s", word, typeChoices())
	}
	f.kind, f.bits, f.little = t.kind, t.bits, t.little
	switch {
	case t.kind.isBits():
		f.bits, _ = strconv.Atoi(word[len(t.Name):])
		if f.bits < 1 || f.bits > 64 {
			return p.fail(start, "bits and ibits take a width from 1 to 64, as in bits3")
		}
	case t.kind == varint, t.kind == cstring:
		f.least, f.fixed = 1, false
	default:
		f.least = max(t.bits/8, 1)
	}
	return nil
}

func (p *parser) nested(f *field, start int) *Error {
	if len(p.groups) > maxDepth {
		return p.fail(start, "groups may nest %d deep", maxDepth)
	}
	f.kind = group
	if err := p.group(f); err != nil {
		return err
	}
	if !p.accept(')') {
		return p.fail(start, "this group has no closing )")
	}
	return nil
}

// condition reads any IF after a field.
func (p *parser) condition(f *field) *Error {
	if p.take(ifPattern) == "" {
		return nil
	}
	start := p.at
	if f.kind.isBits() {
		return p.fail(start, "IF cannot leave out part of a byte; put whole bytes of bits in a group, as in g:(a:bits3 b:bits5) IF flag")
	}
	name := p.take(wordPattern)
	earlier := p.earlier(name)
	if earlier == nil {
		return p.fail(start, "IF takes the name of an earlier whole number, and %.40q is none", name)
	}
	f.condition = earlier
	return p.remember(earlier, start)
}

// earlier returns the nearest earlier field of a name, if that is one whole number.
func (p *parser) earlier(name string) *field {
	for _, g := range slices.Backward(p.groups) {
		i := slices.IndexFunc(g.fields, func(f *field) bool { return f.name == name })
		if i < 0 || name == "" || name == skipped {
			continue
		}
		if f := g.fields[i]; f.count == single && f.kind.isWhole() {
			return f
		}
		break
	}
	return nil
}

// remember gives a slot to a field that another depends on.
func (p *parser) remember(f *field, at int) *Error {
	if f.slot != 0 {
		return nil
	}
	if p.slots == maxCounts {
		return p.fail(at, "a layout's counts and IFs may name %d fields; unpack the message in parts", maxCounts)
	}
	p.slots++
	f.slot = p.slots
	return nil
}
