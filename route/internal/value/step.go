package value

import (
	"math"
	"strings"
)

// Step is one segment of a path, with what can be known of it before a run.
type Step struct {
	key   string
	index uint // beyond any array, unless key is digits
	hash  uint8

	// A short key in its quotes as a word, and which bits of that they fill. No word
	// matches those of any other key.
	quoted, mask uint64
}

// Steps prepares a path for Follow.
func Steps(path Path) []Step {
	steps := make([]Step, len(path))
	for n, key := range path {
		s := Step{key: key, index: math.MaxUint, hash: hashOf(key), quoted: 1}
		if i, digits := index(key); digits {
			s.index = uint(i)
		}
		if quoted := `"` + key + `"`; len(quoted) <= 8 && !strings.ContainsAny(key, `"\`) {
			s.quoted, s.mask = wordAt(quoted+strings.Repeat("\x00", 8), 0), 1<<(8*len(quoted))-1
		}
		steps[n] = s
	}
	return steps
}

// IsIndex reports whether the Step could lead into an array.
func (s *Step) IsIndex() bool { return s.index != math.MaxUint }

func hashOf(key string) uint8 {
	if key == "" {
		return uint8(fieldHash('"', 2, '"'))
	}
	return uint8(fieldHash(key[0], uint(len(key))+2, key[len(key)-1]))
}

// Element is the quickest part of Follow: it finds an element of an array that has been
// built, and otherwise returns nil. v must exist.
func (v *Value) Element(s *Step) *Value {
	if s.index >= uint(len(v.node.items)) {
		return nil
	}
	v.check()
	return &v.node.items[s.index]
}

// Follow is Find for one Step. It goes straight to an element, or to a field that the
// scan has picked out.
func (a *Arena) Follow(v Value, s *Step) Value {
	n := v.node
	if n == nil || n.kind < Array {
		return Value{}
	}
	if v.bits != n.life.stamp|outermostObject {
		if item := v.Element(s); item != nil {
			return *item
		}
		return a.Get(v, s.key)
	}
	i, tape := uint(n.doc.fields[s.hash%64]), n.doc.tape
	if i == 0 || i+1 >= uint(len(tape)) {
		return a.Get(v, s.key)
	}
	// The usual field is a short number under a short key.
	at, t := uint(tape[i].start), tape[i+1]
	if at+8 > uint(len(v.text)) || wordAt(v.text, at)&s.mask != s.quoted {
		return a.field(v, s, uint32(i))
	}
	if start, end := uint(t.start), uint(t.end); start < end && end <= uint(len(v.text)) && end-start <= shortNumber {
		if text := v.text[start:end]; text[0]-'-' <= '9'-'-' {
			return parseShort(text)
		}
	}
	return a.field(v, s, uint32(i))
}

// field reads the outermost object's member at the token i, if that has the Step's key.
func (a *Arena) field(v Value, s *Step, i uint32) Value {
	tape := v.node.doc.tape
	if key := tape[i]; v.text[key.start+1:key.end-1] == s.key {
		return v.valueAt(i + 1)
	}
	return a.Get(v, s.key)
}

// outermostObject is what lies below the stamp of a parsed text that is an object.
const outermostObject = 1
