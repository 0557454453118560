package value

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"
)

// MaxDepth is how deep JSON text may nest.
const MaxDepth = 512

var errTooDeep = fmt.Errorf("JSON nests deeper than %d", MaxDepth)

// document is what is known of one parsed text.
type document struct {
	node // what its containers share
	scanState

	strings   *node // what its strings share
	tape      []token
	unescaped string // each string that has escapes, decoded, after four bytes of length
}

// scanState holds no pointer, so that it is quick to clear.
type scanState struct {
	// fields has, for each fieldHash, the token of the outermost object's last such key.
	fields    [64]uint16
	unindexed bool   // fields has been emptied, because it could mislead
	open      uint32 // the innermost container's token
	level     int32
	closer    uint // of that container
	count     uint // of the tokens so far
	unusual   bool // there are escapes or large numbers, which decodeEscapes has yet to check
}

// fieldHash takes a key's first byte, its length with both quotes, and its last byte.
func fieldHash(first byte, quoted uint, last byte) uint {
	return (uint(first) + quoted + 4*uint(last)) % 64
}

// Parse reads strict JSON text, which must not change while the result lasts. It
// checks the text and notes where each value lies, on a tape. Little is decoded until
// it is read, since a rule usually reads a few fields of a line.
func (a *Arena) Parse(src []byte) (Value, error) { return a.parse(asString(src), false) }

// ParseStored reads what AppendStored wrote.
func (a *Arena) ParseStored(src string) (Value, error) { return a.parse(src, true) }

// usualTokens is enough for the tape of most texts.
const usualTokens = 256

func (a *Arena) parse(src string, stored bool) (Value, error) {
	if len(src) >= tokenFlag/2 {
		return Value{}, errors.New("JSON text is 1 GiB or more")
	}
	var d *document
	if a == nil {
		d = new(document).init(&forever, &stringNode)
	} else {
		a.Charge(documentBytes)
		a.Work(len(src))
		d = a.docs.next()
		d.tape = a.tape.spare(usualTokens)[:usualTokens:usualTokens]
		if d.doc == nil {
			d.init(&a.life, &a.strings)
		}
	}
	d.depth = 0
	d.scanState = scanState{}
	at, problem := d.scan(src)
	if problem == none && !d.unusual {
		d.tape = d.tape[:d.count]
		a.tape.used += len(d.tape)
		a.Charge(len(d.tape) * tokenBytes)
	} else if err := a.finishParse(d, src, stored, at, problem); err != nil {
		return Value{}, err
	}
	if src[0] == '{' {
		return Value{src, d.life.stamp | outermostObject, &d.node}, nil
	}
	return Value{src, d.life.stamp, &d.node}.valueAt(0), nil
}

// finishParse follows a scan that has found a problem, or something unusual.
func (a *Arena) finishParse(d *document, src string, stored bool, at uint, problem problem) error {
	switch problem {
	case tapeFull:
		d.tape = d.longTape(a, src)
		at, problem = d.scan(src)
	case none:
		a.tape.used += int(d.count)
		a.Charge(int(d.count) * tokenBytes)
	}
	switch {
	case problem == tooDeep:
		return errTooDeep
	case problem != none:
		return &SyntaxError{min(int(at), len(src)), int(at) >= len(src)}
	case d.count > math.MaxUint16:
		d.unindex()
	}
	d.tape = d.tape[:d.count]
	if d.unusual {
		return d.decodeEscapes(a, src, stored)
	}
	return nil
}

func (d *document) init(life *lifetime, strings *node) *document {
	d.kind, d.doc, d.life, d.strings = parsed, d, life, strings
	return d
}

// longTape prepares to scan again, and returns a tape that is sure to be long enough.
// Growing one would leave several times its size behind.
func (d *document) longTape(a *Arena, src string) []token {
	most := 4
	for _, c := range []string{",", ":", "[", "{"} {
		most += strings.Count(src, c)
	}
	d.depth, d.scanState = 0, scanState{}
	most = min(most, 4+MaxDepth+len(src)/2)
	a.Charge(most * tokenBytes)
	return make([]token, most)
}

func (d *document) unindex() { d.fields, d.unindexed = [64]uint16{}, true }

// SyntaxError is where a text stops being JSON.
type SyntaxError struct {
	Offset int
	atEnd  bool
}

func (e *SyntaxError) Error() string {
	if e.atEnd {
		return "JSON ends too soon"
	}
	return fmt.Sprintf("not JSON at byte %d", e.Offset+1)
}

// decodeEscapes does what scan leaves: it checks that numbers are finite, and decodes
// the strings that have escapes, so that reading one again and again copies nothing.
func (d *document) decodeEscapes(a *Arena, src string, stored bool) error {
	size := 0
	for _, t := range d.tape {
		if t.start < tokenFlag && t.end >= tokenFlag {
			size += 2 + int(t.end-tokenFlag-t.start) // four bytes of length in place of two quotes
		}
	}
	out := a.room(size)
	for i, t := range d.tape[:len(d.tape)-1] {
		switch {
		case t.start >= tokenFlag:
		case t.end >= tokenFlag:
			at, escaped := len(out), src[t.start+1:t.end-tokenFlag-1]
			var ok bool
			out, ok = appendUnescaped(append(out, 0, 0, 0, 0), escaped, stored)
			if !ok {
				return fmt.Errorf("a bad escape in the string at byte %d", t.start+1)
			}
			binary.LittleEndian.PutUint32(out[at:], uint32(len(out)-at-4))
			d.tape[i].end = tokenFlag | uint32(at)
		case src[t.start] != '"' && src[t.start] <= '9':
			if _, ok := a.Number(NewString(src[t.start:t.end])); !ok {
				return fmt.Errorf("the number at byte %d is too large", t.start+1)
			}
		}
	}
	d.unescaped = asString(out)
	if size > 0 {
		d.unindex() // a key with escapes may stand for any other
	}
	return nil
}
