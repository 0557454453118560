// Package envelope owns what a rule can see and what it may write: the facts
// under "@", the data that rules have written, and the guard that keeps the two apart.
//
// To a rule the envelope is one object. Here it is numbered slots, one for each
// top-level key that the stack names and one for each verdict, and an overflow object
// for the keys that only turn up at run time. Facts are not stored at all: each is
// computed if a rule reads it, and what has been written is laid over the result.
package envelope

import (
	"math/bits"

	"github.com/txco/txco/route/internal/value"
)

// Reserved is the top-level key that "@" stands for.
const Reserved = "_txc"

// Timestamp is the top-level key of the time at which the run began.
const Timestamp = "_ts"

// Envelope is the data of a run, and is used again for the next. It must not be copied.
type Envelope struct {
	Event
	Progress
	Arena value.Arena

	layout   *Layout
	filled   Slots                  // those that have been written
	overflow map[string]value.Value // by top-level key
	weight   int                    // of all that has been written, replaced or not
	slots    [maxSlots]value.Value
}

// Reset ends the life of the latest run's values, and begins a run with a budget.
func (e *Envelope) Reset(budget *value.Budget) {
	e.filled, e.weight, e.overflow = 0, 0, nil
	e.Progress = Progress{}
	e.Arena.Reset(budget)
}

// Use arranges the slots for a stack's rules, and keeps what has been written.
func (e *Envelope) Use(layout *Layout) {
	if e.layout != layout {
		e.rearrange(layout)
	}
}

func (e *Envelope) rearrange(layout *Layout) {
	var written value.Value
	if e.weight > 0 {
		written = e.Object()
	}
	e.layout = layout
	e.Replace(written)
}

// Replace leaves the envelope holding only the members of an object.
func (e *Envelope) Replace(object value.Value) {
	e.filled, e.weight, e.overflow = 0, 0, nil
	for _, m := range object.Members() {
		e.Store(m.Key, m.Value)
	}
}

// Slot returns what has been written to a verdict's key.
func (e *Envelope) Slot(key *Key) (v value.Value) {
	if e.filled&key.bit != 0 {
		v = e.slots[key.slot%maxSlots]
	}
	return v
}

// Element is Slot and then Value.Element.
func (e *Envelope) Element(key *Key, step *value.Step) *value.Value {
	if e.filled&key.bit == 0 {
		return nil
	}
	return e.slots[key.slot%maxSlots].Element(step)
}

// Steered reports whether @halt, @goto or @delete may have been written.
func (e *Envelope) Steered() bool { return e.filled&steering != 0 }

// Decided reports whether a verdict on the connection, other than its reply, may have been written.
func (e *Envelope) Decided() bool { return e.filled&deciding != 0 }

// SurelyDecided is Decided, except that a verdict of null does not count, and nor does a name.
func (e *Envelope) SurelyDecided() bool {
	for left := e.filled & deciding &^ Name.bit; left != 0; left &= left - 1 {
		if !e.slots[bits.TrailingZeros64(uint64(left))].IsNull() {
			return true
		}
	}
	return false
}

// MayReply reports whether the rules may have chosen the bytes of the reply.
func (e *Envelope) MayReply() bool { return e.filled&replying != 0 }

// DropVerdicts removes all that has been written under "@".
func (e *Envelope) DropVerdicts() { e.filled &^= 1<<fixedSlots - 1 }

// ChangesMailbox reports whether topics or timers may have been written.
func (e *Envelope) ChangesMailbox() bool { return e.filled&mailing != 0 }

// Take empties a verdict's slot, and returns what it held.
func (e *Envelope) Take(key *Key) value.Value {
	v := e.Slot(key)
	e.filled &^= key.bit
	return v
}

// Taken returns the slots in which nothing may be staged. @report is among them, since the
// engine takes it from each rule in turn.
func (e *Envelope) Taken() Slots { return e.filled | restBit | 1<<reportSlot }

// Stage puts a value, which must exist, in a slot that is not Taken. No rule can read it
// there until Commit.
func (e *Envelope) Stage(key *Key, v value.Value) {
	e.slots[key.slot%maxSlots] = v
	e.weight += v.Weight()
}

// Staged returns what Stage was given.
func (e *Envelope) Staged(key *Key) value.Value { return e.slots[key.slot%maxSlots] }

// Commit makes what has been staged in some slots part of the envelope.
func (e *Envelope) Commit(staged Slots) { e.filled |= staged }

func (e *Envelope) fill(key *Key, v value.Value) {
	e.Stage(key, v)
	e.Commit(key.bit)
}

// get returns what has been written to a key. For Rest, that is all under "@".
func (e *Envelope) get(key *Key) value.Value {
	if key.spilled {
		return e.overflow[key.Path[0]]
	}
	v := e.Slot(key)
	if key == Rest {
		for _, verdict := range verdictKeys {
			if e.filled&verdict.bit != 0 {
				v = e.Arena.With(v, verdict.Path[1:], e.Slot(verdict))
			}
		}
	}
	return v
}

// set is the reverse of get.
func (e *Envelope) set(key *Key, v value.Value) {
	if key == Rest {
		for _, verdict := range verdictKeys {
			e.set(verdict, v.At(verdict.Path[1:]))
			v = e.Arena.Without(v, verdict.Path[1:])
		}
	}
	switch {
	case key.spilled:
		e.spill(key.Path[0], v)
	case v.Exists():
		e.fill(key, v)
	default:
		e.filled &^= key.bit
	}
}

// overflowBytes is what an entry of the overflow object takes.
const overflowBytes = 128

// spill writes to the overflow object.
func (e *Envelope) spill(name string, v value.Value) {
	if !v.Exists() {
		delete(e.overflow, name)
		return
	}
	if e.overflow == nil {
		e.overflow = map[string]value.Value{}
	}
	e.Arena.Charge(overflowBytes)
	e.overflow[name] = v
	e.weight += v.Weight() + len(name)
}

// Merge merges each of values, which must exist, into what has been written to its key.
func (e *Envelope) Merge(keys []*Key, values []value.Value) {
	for i, v := range values[:len(keys)] {
		if key := keys[i]; key.bit&^e.filled > restBit {
			e.fill(key, v)
		} else {
			e.MergeOne(key, v)
		}
	}
}

// MergeOne is Merge for one key. A framing replaces another, since a blend of two is neither,
// and topics add up, whether or not they come in lists.
func (e *Envelope) MergeOne(key *Key, v value.Value) {
	switch old := e.get(key); {
	case key == Frame:
	case (key == Join || key == Leave) && !old.IsNull():
		v = e.Arena.Merge(e.asList(old), e.asList(v))
	default:
		v = e.Arena.Merge(old, v)
	}
	e.set(key, v)
}

func (e *Envelope) asList(v value.Value) value.Value {
	if v.Kind() == value.Array {
		return v
	}
	return e.Arena.Array(append(e.Arena.List(1), v))
}

// Read returns the value that ref names.
func (e *Envelope) Read(ref *Ref) value.Value {
	switch {
	case ref.key == nil:
		return e.Fact(ref)
	case ref.fact == nil:
		return e.follow(e.get(ref.key), ref.inKey)
	}
	return e.Arena.Overlay(e.Fact(ref), e.follow(e.get(ref.key), ref.inKey))
}

// Fact is Read, less what has been written.
func (e *Envelope) Fact(ref *Ref) value.Value {
	if ref.fact == nil {
		return value.Value{}
	}
	return e.follow(ref.fact(e), ref.inFact)
}

func (e *Envelope) follow(v value.Value, steps []value.Step) value.Value {
	for i := range steps {
		v = e.Arena.Follow(v, &steps[i])
	}
	return v
}

// The methods below take paths that are known only at run time.

// Load returns what has been written to a top-level key.
func (e *Envelope) Load(name string) value.Value {
	if key, _ := e.layout.find(value.Path{name}); key != nil {
		return e.get(key)
	}
	return e.overflow[name]
}

// Store replaces a top-level key's value, or with a missing one removes it.
func (e *Envelope) Store(name string, v value.Value) {
	if key, _ := e.layout.find(value.Path{name}); key != nil {
		e.set(key, v)
	} else {
		e.spill(name, v)
	}
}

// MergeObject merges each member of an object into the key of that name.
func (e *Envelope) MergeObject(object value.Value) {
	for _, m := range e.Arena.Members(object) {
		e.Store(m.Key, e.Arena.Merge(e.Load(m.Key), m.Value))
	}
}

// Set writes v at a path.
func (e *Envelope) Set(path value.Path, v value.Value) {
	e.Store(path[0], e.Arena.With(e.Load(path[0]), path[1:], v))
}

// Remove removes what is at a writable path.
func (e *Envelope) Remove(path value.Path) {
	if len(path) == 1 && path[0] == Timestamp {
		e.unstamped = true
	}
	e.Store(path[0], e.Arena.Without(e.Load(path[0]), path[1:]))
}

// Query reads a path that may use "#".
func (e *Envelope) Query(path value.Path) value.Value { return e.QueryOver(e.Load(path[0]), path) }

// QueryOver is Query as it would be if top had been written to the path's first key.
func (e *Envelope) QueryOver(top value.Value, path value.Path) value.Value {
	plain := 1
	for plain < len(path) && path[plain] != "#" {
		plain++
	}
	var ref Ref
	ref.setFact(path[:plain])
	return e.Arena.Query(e.Arena.Overlay(e.Fact(&ref), e.Arena.Find(top, path[1:plain])), path[plain:])
}

// Object returns all that has been written.
func (e *Envelope) Object() value.Value { return e.object(func(string) bool { return true }) }

// Shared is Object, less the private keys other than Reserved.
func (e *Envelope) Shared() value.Value {
	return e.object(func(name string) bool { return name == Reserved || !value.IsPrivate(name) })
}

func (e *Envelope) object(wanted func(name string) bool) value.Value {
	members := e.Arena.Fields(1 + bits.OnesCount64(uint64(e.filled)) + len(e.overflow))
	members = append(members, value.Member{Key: Reserved, Value: e.get(Rest)})
	for left := e.filled; left != 0; left &= left - 1 {
		if key := e.layout.keys[bits.TrailingZeros64(uint64(left))]; key.Path[0] != Reserved && wanted(key.Path[0]) {
			members = append(members, value.Member{Key: key.Path[0], Value: e.Slot(key)})
		}
	}
	for name, v := range e.overflow {
		if wanted(name) {
			members = append(members, value.Member{Key: name, Value: v})
		}
	}
	return e.Arena.Object(members)
}

// slightBytes is the size of a reply that is not worth measuring.
const slightBytes = 8 << 10

// Slight reports whether all that has been written is sure to make a short reply.
func (e *Envelope) Slight() bool {
	weight := e.weight + e.layout.labelBytes
	return weight < slightBytes && e.Arena.Small(weight)
}

// AppendReply appends the public keys as a line of JSON.
func (e *Envelope) AppendReply(dst []byte) []byte {
	if e.overflow != nil {
		return append(e.Shared().AppendPublic(dst), '\n')
	}
	left, start := e.filled&e.layout.public, len(dst)
	if left == 0 {
		return append(dst, "{}\n"...)
	}
	for ; left != 0; left &= left - 1 {
		slot := uint(bits.TrailingZeros64(uint64(left)))
		dst = append(dst, e.layout.keys[slot].label...)
		dst = e.slots[slot%maxSlots].AppendJSON(dst)
	}
	dst[start] = '{'
	return append(dst, "}\n"...)
}
