package envelope

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/value"
)

// maxSlots is how many keys of a stack have slots. Any more lie in the overflow object.
const maxSlots = 64

// Slots is a set of slots, as bits.
type Slots uint64

// HasReply reports whether the set has @tcp.res.send or @tcp.res.write.
func (s Slots) HasReply() bool { return s&replying != 0 }

// Key is a top-level key that a stack names, or a verdict.
type Key struct {
	Path value.Path

	slot    uint
	bit     Slots  // 1 << slot, or 0 if it has spilled
	spilled bool   // whether there was no slot left for it
	label   string // what precedes it in a reply; empty if it is left out
}

// SlotsOf returns the slots of some keys of a sealed Layout. If a key has none to itself,
// they include one that is always Taken.
func SlotsOf(keys ...*Key) (slots Slots) {
	for _, key := range keys {
		slots |= cmp.Or(key.bit, restBit)
	}
	return slots
}

// Layout numbers the slots of one stack. The zero Layout has the verdicts' alone.
type Layout struct {
	byName map[string]*Key

	// Set by Seal.
	keys       []*Key // by slot
	public     Slots  // the slots that a reply shows
	labelBytes int
}

// Locate returns the key that holds a path, adding it if need be, and the rest of the path.
func (l *Layout) Locate(path value.Path) (*Key, value.Path) {
	if key, rest := l.find(path); key != nil {
		return key, rest
	}
	key := &Key{Path: path[:1], spilled: fixedSlots+len(l.byName) >= maxSlots}
	if l.byName == nil {
		l.byName = map[string]*Key{}
	}
	l.byName[path[0]] = key
	return key, path[1:]
}

// find is Locate, except that it returns nil for a key that the stack does not name.
func (l *Layout) find(path value.Path) (*Key, value.Path) {
	if path[0] != Reserved {
		return l.byName[path[0]], path[1:]
	}
	for _, key := range verdictKeys {
		if path.HasPrefix(key.Path) {
			return key, path[len(key.Path):]
		}
	}
	return Rest, path[1:]
}

// Seal numbers the slots in the order of their keys, which is that of a reply. No
// key may be added afterwards.
func (l *Layout) Seal() {
	l.keys = append([]*Key{Rest}, verdictKeys...)
	for _, name := range slices.Sorted(maps.Keys(l.byName)) {
		key := l.byName[name]
		if key.spilled {
			continue
		}
		key.slot, key.bit = uint(len(l.keys)), 1<<len(l.keys)
		l.keys = append(l.keys, key)
		if !value.IsPrivate(name) {
			key.label = string(append(value.AppendString([]byte{','}, name), ':'))
			l.public |= key.bit
			l.labelBytes += len(key.label)
		}
	}
}

// Ref is a path to read, resolved to the slot and the fact that it lies in.
type Ref struct {
	key    *Key // nil if nothing can be written there
	inKey  []value.Step
	fact   fact // or nil
	inFact []value.Step
}

// Ref resolves a path, which must not be empty.
func (l *Layout) Ref(path value.Path, guard Guard) (ref Ref) {
	ref.setFact(path)
	if guard.Reaches(path) {
		key, rest := l.Locate(path)
		ref.key, ref.inKey = key, value.Steps(rest)
	}
	return ref
}

func (r *Ref) setFact(path value.Path) {
	fact, rest := factAt(path)
	r.fact, r.inFact = fact, value.Steps(rest)
}

// InSlot returns the one slot that a Ref reads, and the way on from there. The Key is
// nil if it reads anything else.
func (r *Ref) InSlot() (*Key, []value.Step) {
	if r.fact != nil || r.key == nil || r.key == Rest || r.key.spilled {
		return nil, nil
	}
	return r.key, r.inKey
}

// InFact is InSlot for a Ref that reads only a fact.
func (r *Ref) InFact() (func(*Envelope) value.Value, []value.Step) {
	if r.key != nil {
		return nil, nil
	}
	return r.fact, r.inFact
}

// PathOf is ParsePath of a string that a run has made.
func (e *Envelope) PathOf(v value.Value) value.Path {
	const segmentBytes = 4 * 16 // a string's header, in slices that double
	text := e.Arena.Text(v)
	e.Arena.Charge(segmentBytes * strings.Count(text, "."))
	return ParsePath(text)
}

// ParsePath reads a path that was given as a string: ".a.b", "a.b" or "@a.b".
// It returns nil if there is none.
func ParsePath(s string) value.Path {
	if rest, ok := strings.CutPrefix(s, "@"); ok {
		return At(rest)
	}
	s = strings.TrimPrefix(s, ".")
	if s == "" {
		return nil
	}
	return value.SplitPath(s)
}

// At returns the path of the field that rules write as "@" and name.
func At(name string) value.Path {
	return append(value.Path{Reserved}, value.SplitPath(name)...)
}

// FormatPath spells a path as a rule would.
func FormatPath(path value.Path) string {
	if len(path) > 1 && path[0] == Reserved {
		return "@" + strings.Join(path[1:], ".")
	}
	return "." + strings.Join(path, ".")
}
