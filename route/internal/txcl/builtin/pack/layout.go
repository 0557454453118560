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
	varint
	raw
	hexDigits
	group
)

// The counts that are not numbers.
const (
	single  = -1 - iota // no list
	rest                // "*"
	counted             // by an earlier field
)

const (
	skipped   = "_"
	maxCounts = 16 // fields that others take their counts from
	maxDepth  = 16
	maxCount  = 1 << 30
)

type field struct {
	name   string // may be empty in a layout to pack
	label  string // for errors
	kind   kind
	bits   int // of a number
	little bool
	fields []*field // of a group

	count   int
	counter *field // if count is counted
	slot    int    // from 1, if it is another's counter

	least int  // the fewest bytes of one element
	fixed bool // whether each has just so many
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
	ended  bool // whether a field has taken all that is left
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
	typePattern  = regexp.MustCompile(`^(?:([ui])(8|16|24|32|64)|(f)(32|64))(le)?$`)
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
	for p.take(spacePattern); p.at < len(p.text) && p.text[p.at] != ')'; p.take(spacePattern) {
		start := p.at
		if len(g.fields) == mostFields {
			return p.fail(start, "a layout or a group may have %d fields", mostFields)
		}
		f, err := p.field(g)
		switch {
		case err != nil:
			return err
		case f.kind == bitField:
			bits, lastBits = bits+f.bits, start
			g.least += bits / 8
			bits %= 8
		case bits != 0:
			return p.unfilled(lastBits, bits)
		case f.count == single || f.count >= 0:
			g.least, g.fixed = min(g.least+f.least*max(f.count, -f.count), maxCount), g.fixed && f.fixed
		default:
			g.fixed = false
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
	if p.ended && p.use == ToUnpack {
		return nil, p.fail(start, "nothing is left after [*]: &slice the end off, and unpack that apart")
	}
	if name := p.take(wordPattern); name != "" && p.accept(':') {
		f.name = name
	} else {
		p.at = start
	}
	if err := p.kind(f); err != nil {
		return nil, err
	}
	if err := p.count(f); err != nil {
		return nil, err
	}
	f.label = "the field " + f.name
	switch {
	case f.name == "" && p.use == ToUnpack:
		return nil, p.fail(start, "this field needs a name, as in id:%.20s, or _ to be skipped", p.text[start:p.at])
	case f.name == "" || f.name == skipped:
		f.label = fmt.Sprintf("field %d (%.20s)", len(g.fields)+1, p.text[start:p.at])
	case slices.ContainsFunc(g.fields, func(other *field) bool { return other.name == f.name }):
		return nil, p.fail(start, "there is a field named %.40s already", f.name)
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
	number := typePattern.FindStringSubmatch(word)
	width, isBits := strings.CutPrefix(word, "bits")
	switch {
	case number != nil:
		f.kind = map[string]kind{"u": unsigned, "i": signed, "f": float}[number[1]+number[3]]
		f.bits, _ = strconv.Atoi(number[2] + number[4])
		f.least, f.little = f.bits/8, number[5] != ""
	case word == "varint":
		f.kind, f.bits, f.least, f.fixed = varint, 64, 1, false
	case word == "bytes":
		f.kind, f.least = raw, 1
	case word == "hex":
		f.kind, f.least = hexDigits, 1
	case isBits:
		f.kind = bitField
		f.bits, _ = strconv.Atoi(width)
		if f.bits < 1 || f.bits > 64 {
			return p.fail(start, "bits takes a width from 1 to 64, as in bits3")
		}
	default:
		return p.fail(start, "%.20q is no type; use u8, u16, u24, u32, u64, i8 to i64, f32 or f64, with le for little-endian, or varint, bits3, bytes[N] or hex[N]", word)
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

func (p *parser) count(f *field) *Error {
	start := p.at
	switch isList := p.accept('['); {
	case !isList && (f.kind == raw || f.kind == hexDigits):
		return p.fail(start, "give the number of bytes, as in [4], [*], or [n] for an earlier field")
	case !isList:
		return nil
	case f.kind == bitField:
		return p.fail(start, "there are no lists of bits; put a whole byte of them in a group")
	case f.least == 0:
		return p.fail(start, "each element of a list must take a byte or more")
	}
	word := p.take(wordPattern)
	n, err := strconv.Atoi(word)
	switch {
	case word == "" && p.accept('*'):
		f.count, p.ended = rest, true
	case err == nil && n >= 0 && n <= maxCount:
		f.count = n
	default:
		f.count, f.counter = counted, p.counter(word)
		if f.counter == nil {
			return p.fail(start+1, "a count is a number, *, or the name of an earlier whole number, and %.40q is none", word)
		}
		if p.slots > maxCounts {
			return p.fail(start+1, "a layout may take its counts from %d fields", maxCounts)
		}
	}
	if !p.accept(']') {
		return p.fail(p.at, "expected ]")
	}
	return nil
}

// counter returns the nearest earlier field of a name, if that can be a count.
func (p *parser) counter(name string) *field {
	for _, g := range slices.Backward(p.groups) {
		i := slices.IndexFunc(g.fields, func(f *field) bool { return f.name == name })
		if i < 0 || name == "" || name == skipped {
			continue
		}
		f := g.fields[i]
		if f.count != single || !slices.Contains([]kind{unsigned, signed, bitField, varint}, f.kind) {
			return nil
		}
		if f.slot == 0 {
			p.slots++
			f.slot = p.slots
		}
		return f
	}
	return nil
}

// counts holds the values of the fields that others take their counts from.
type counts [maxCounts + 1]uint64
