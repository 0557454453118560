package value

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// MaxDepth is how deep JSON text may nest.
const MaxDepth = 512

var errTooDeep = fmt.Errorf("JSON nests deeper than %d", MaxDepth)

// Document is the memory of one parsed text.
type Document struct {
	node      node
	tape      []token
	unescaped string             // each string that has escapes, decoded, after four bytes of length
	room      [shortTokens]token // the tape of a typical line
}

// Parse reads strict JSON text. It checks the text and notes where each value
// lies, on a tape. Little is decoded until it is read, since a rule usually
// reads a few fields of a line. The result refers to src.
func Parse(b *Budget, src string) (Value, error) { return new(Document).Parse(b, src) }

// Reset lets go of the text. The Document may then be used again, provided that no
// value that is OnTape is left of it.
func (doc *Document) Reset() { doc.tape, doc.unescaped = nil, "" }

// Parse is the function Parse, into a Document that is new or Reset.
func (doc *Document) Parse(b *Budget, src string) (Value, error) {
	tokens, depth := scanShort(src, &doc.room)
	if doc.tape = doc.room[:tokens]; tokens == 0 {
		var err error
		if depth, err = doc.scanAny(src); err != nil {
			return Value{}, err
		}
	}
	doc.node.kind, doc.node.onTape, doc.node.depth, doc.node.doc = parsed, true, depth, doc
	if !b.Take(len(doc.tape)*tokenBytes + len(doc.unescaped)) {
		return Value{}, b.Err()
	}
	return Value{text: src, node: &doc.node}.valueAt(0), nil
}

// scanAny makes the tape of any text, and returns how deep the text nests.
func (doc *Document) scanAny(src string) (depth int32, err error) {
	if len(src) >= tokenFlag/2 {
		return 0, errors.New("JSON text is 1 GiB or more")
	}
	tape := doc.room[:]
	found := scan([]byte(src), tape)
	if found.problem == tapeFull {
		// Growing a long tape would leave several times its size behind.
		most := 3 + strings.Count(src, ",") + strings.Count(src, ":") + strings.Count(src, "[") + strings.Count(src, "{")
		tape = make([]token, min(most, 3+MaxDepth+len(src)/2))
		found = scan([]byte(src), tape)
	}
	switch {
	case found.problem == tooDeep:
		return 0, errTooDeep
	case found.problem != none:
		return 0, notJSON(src, found.end)
	}
	if doc.tape = tape[:found.end]; found.unusual {
		err = doc.settle(src)
	}
	return found.deepest, err
}

func notJSON(src string, i int) error {
	if i >= len(src) {
		return errors.New("JSON ends too soon")
	}
	return fmt.Errorf("not JSON at byte %d", i+1)
}

// settle does what scan leaves: it checks that numbers are finite, and decodes
// the strings that have escapes, so that reading one again and again copies nothing.
func (doc *Document) settle(src string) error {
	var out []byte
	for i, t := range doc.tape[:len(doc.tape)-1] {
		switch {
		case t.start >= tokenFlag:
		case t.end >= tokenFlag:
			at, escaped := len(out), src[t.start+1:t.end-tokenFlag-1]
			var ok bool
			if out, ok = appendUnescaped(append(slices.Grow(out, 4+len(escaped)), 0, 0, 0, 0), escaped); !ok {
				return fmt.Errorf("a bad escape in the string at byte %d", t.start+1)
			}
			binary.LittleEndian.PutUint32(out[at:], uint32(len(out)-at-4))
			doc.tape[i].end = tokenFlag | uint32(at)
		case src[t.start] != '"' && src[t.start] <= '9':
			if _, ok := ParseNumber(src[t.start:t.end]); !ok {
				return fmt.Errorf("the number at byte %d is too large", t.start+1)
			}
		}
	}
	doc.unescaped = string(out)
	return nil
}
