package txcl

import (
	"fmt"
	"math"
	"slices"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/value"
)

// Host takes on the rules that a Matcher cannot see through, in the order that they fire.
type Host interface {
	// Fire is given a rule whose WHEN holds, to take through a Frame of its own.
	Fire(*Rule)
	// Staged is given a rule that has failed to stage its output or, if the Matcher is
	// Observed, one that has done so.
	Staged(*Rule, error)
}

// Matcher finds the rules of a scope that fire.
type Matcher struct {
	Frame
	Host     Host
	Observed bool

	// Of the scope in hand. As locals, they would be saved and restored around every call.
	priority int64 // of the rules that have fired
	taken    envelope.Slots
	staged   envelope.Slots

	// For a scope that has indexes.
	indexed    []int
	candidates []candidate
}

// candidate is a rule whose WHEN may hold, in a list by priority and then name.
type candidate struct {
	rule     *Rule
	priority int64
	holds    condition
	emit     *emission
	slots    envelope.Slots // that must not be taken if it is to stage its output
	next     *candidate
}

// candidateOf needs a sealed Layout.
func candidateOf(r *Rule) candidate {
	c := candidate{rule: r, priority: r.Priority, holds: r.holds, emit: r.emit, slots: allSlots}
	if !r.framed {
		c.slots = envelope.SlotsOf(r.outputs...)
	}
	return c
}

// chain links a list, and returns its head.
func chain(list []candidate) (head *candidate) {
	for i := range slices.Backward(list) {
		list[i].next, head = head, &list[i]
	}
	return head
}

// ruleWork is what testing one rule counts as, besides what it reads.
const ruleWork = 256

const allSlots = ^envelope.Slots(0)

// Match fires the rules whose WHEN holds and that no other such rule outranks. Each sees
// the envelope as it stood on entry.
//
// Most rules only EMIT to keys that are still empty, which leaves nothing to merge. These
// stage their output in the envelope, and Match returns the slots to commit. From the first
// rule that needs more, all go to the Host, so that outputs are merged in order.
func (m *Matcher) Match(scope *Scope) envelope.Slots {
	m.tested, m.priority, m.taken, m.staged = 0, math.MinInt64, m.Env.Taken(), 0
	c := scope.candidates
	if c == nil {
		c = m.lookUp(scope)
	}
candidates:
	for ; c != nil && c.priority >= m.priority; c = c.next {
		if !c.holds(&m.Frame) {
			continue
		}
		m.priority = c.priority
		if c.slots&m.taken != 0 {
			m.taken = allSlots
			m.Host.Fire(c.rule)
			continue
		}
		m.taken |= c.slots
		for e := c.emit; e != nil; e = e.next {
			v := e.known
			if !v.Exists() {
				v = e.value(&m.Frame)
			}
			if !v.Exists() {
				m.taken = allSlots
				m.Host.Staged(c.rule, m.err)
				continue candidates
			}
			m.Env.Stage(e.key, v)
		}
		m.staged |= c.slots
		if m.Observed {
			m.Host.Staged(c.rule, nil)
		}
	}
	return m.staged
}

// StagedReply returns the reply that a rule has staged in the latest Match, which must not have
// been committed. It tests the rules again, so that Match need not keep track. The reply is
// missing if there is none, or if its rule's WHEN has changed with the clock.
func (m *Matcher) StagedReply(scope *Scope) Reply {
	c := scope.candidates
	if c == nil {
		c = chain(m.candidates)
	}
	for ; c != nil; c = c.next {
		if c.slots&^m.staged != 0 || !c.slots.HasReply() || !c.holds(&m.Frame) {
			continue
		}
		if c.rule.Writes(envelope.Send) {
			return Reply{Rule: c.rule, Value: m.Env.Staged(envelope.Send)}
		}
		return Reply{Rule: c.rule, Value: m.Env.Staged(envelope.Write), Base64: true}
	}
	return Reply{}
}

// Writes reports whether the rule has key among its targets.
func (r *Rule) Writes(key *envelope.Key) bool { return slices.Contains(r.outputs, key) }

// frameRivalReplies keeps one rule from staging @tcp.res.write while another stages @tcp.res.send,
// so that the Host sees whenever two rules reply.
func (s *Scope) frameRivalReplies() {
	if !slices.ContainsFunc(s.Rules, func(r *Rule) bool { return r.Writes(envelope.Send) }) {
		return
	}
	for _, r := range s.Rules {
		r.framed = r.framed || r.Writes(envelope.Write)
	}
}

// lookUp returns the candidates of a scope that has indexes.
func (m *Matcher) lookUp(scope *Scope) *candidate {
	m.indexed, m.candidates = append(m.indexed[:0], scope.others...), m.candidates[:0]
	for _, x := range scope.indexes {
		m.indexed = append(m.indexed, x.find(&m.Frame)...)
	}
	m.Env.Arena.Work(len(m.indexed) * ruleWork)
	slices.Sort(m.indexed)
	for _, i := range m.indexed {
		m.candidates = append(m.candidates, scope.all[i])
	}
	return chain(m.candidates)
}

// probe reads a path that a scope's rules test.
type probe struct {
	number int // counted from 1 in its scope
	read   expression
}

// probe returns the scope's one probe for a path.
func (s *Scope) probe(p *resolve.Place) probe {
	key := pathKey(p.Keys)
	if s.tested[key].number == 0 {
		s.tested[key] = probe{len(s.tested) + 1, load(&p.Ref)}
	}
	return s.tested[key]
}

// test reads the left side of a test into f.found, unless the last one read the same.
func (f *Frame) test(p *probe) {
	if f.tested != p.number {
		f.tested, f.found = p.number, p.read(f)
	}
}

func pathKey(path value.Path) string { return fmt.Sprintf("%q", []string(path)) }
