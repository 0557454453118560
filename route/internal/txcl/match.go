package txcl

import (
	"fmt"
	"math"
	"slices"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/syntax"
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
			v := e.value(&m.Frame)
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

// lookUp returns the candidates of a scope that has indexes.
func (m *Matcher) lookUp(scope *Scope) *candidate {
	m.indexed, m.candidates = append(m.indexed[:0], scope.others...), m.candidates[:0]
	for _, x := range scope.indexes {
		m.indexed = append(m.indexed, x.find(&m.Frame)...)
	}
	if !m.Env.Arena.Work(len(m.indexed) * ruleWork) {
		return nil
	}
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
func (s *Scope) probe(p *syntax.Path) probe {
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

// requirement is something that a WHEN cannot hold without: that one path equals
// one of some literals, all strings or all numbers.
type requirement struct {
	column
	node     *syntax.Path
	literals []value.Value
}

type column struct {
	path    string // see pathKey
	numeric bool
}

func requirementOf(node syntax.Expr) *requirement {
	switch node := syntax.Unwrap(node).(type) {
	case *syntax.Test:
		return requirementOfTest(node)
	case *syntax.Logic:
		if node.Any {
			return requirementOfAny(node.Terms)
		}
		// The last term tends to be the particular one, after guards that rules share.
		for _, term := range slices.Backward(node.Terms) {
			if r := requirementOf(term); r != nil {
				return r
			}
		}
	}
	return nil
}

func requirementOfTest(t *syntax.Test) *requirement {
	path, isPath := t.Left.(*syntax.Path)
	literal, isLiteral := t.Right.(*syntax.Literal)
	// Indexing the body would encode every line, and few rules name a whole one.
	if !isPath || !isLiteral || t.Op != "==" && t.Op != "in" || slices.Equal(path.Keys, bodyPath) {
		return nil
	}
	literals := []value.Value{literal.Value}
	if t.Op == "in" {
		literals = slices.Collect(literal.Value.Items())
	}
	for _, numeric := range []bool{true, false} {
		other := func(v value.Value) bool { return numeric && !v.IsNumber() || !numeric && !v.IsString() }
		if !slices.ContainsFunc(literals, other) {
			return &requirement{column{pathKey(path.Keys), numeric}, path, literals}
		}
	}
	return nil
}

func requirementOfAny(terms []syntax.Expr) *requirement {
	all := requirementOf(terms[0])
	for _, term := range terms[1:] {
		r := requirementOf(term)
		if all == nil || r == nil || r.column != all.column {
			return nil
		}
		all.literals = append(all.literals, r.literals...)
	}
	return all
}

// minIndexed is from how many rules on one path an index pays.
const minIndexed = 4

// index narrows many rules that test one path to those that might match. Their
// WHENs are still tested, so it need only never leave one out.
type index struct {
	probe   probe
	numeric bool
	// The rules for each literal. Numbers that round to one float64 share theirs.
	texts   map[string][]int
	numbers map[float64][]int
}

func (x *index) find(f *Frame) []int {
	f.test(&x.probe)
	switch v := f.found; {
	case !f.Env.Arena.Work(v.Size()):
		return nil
	case x.numeric:
		return x.numbers[v.Numeric().Float()]
	default:
		return x.texts[string(f.Env.Arena.TextOf(v))]
	}
}

// add must be called in the order of the rules.
func (x *index) add(literal value.Value, rule int) {
	with := func(rules []int) []int {
		if len(rules) > 0 && rules[len(rules)-1] == rule {
			return rules
		}
		return append(rules, rule)
	}
	if x.numeric {
		x.numbers[literal.Float()] = with(x.numbers[literal.Float()])
	} else {
		x.texts[literal.Text()] = with(x.texts[literal.Text()])
	}
}

func (s *Scope) buildIndexes() {
	counts := map[column]int{}
	for _, r := range s.Rules {
		s.all = append(s.all, candidateOf(r))
		if r.requires != nil {
			counts[r.requires.column]++
		}
	}
	indexes := map[column]*index{}
	for i, r := range s.Rules {
		need := r.requires
		r.requires = nil
		if need == nil || counts[need.column] < minIndexed {
			s.others = append(s.others, i)
			continue
		}
		x := indexes[need.column]
		if x == nil {
			x = &index{s.probe(need.node), need.numeric, map[string][]int{}, map[float64][]int{}}
			indexes[need.column], s.indexes = x, append(s.indexes, x)
		}
		for _, literal := range need.literals {
			x.add(literal, i)
		}
	}
	if s.indexes == nil {
		s.candidates, s.Work, s.others = chain(s.all), len(s.all)*ruleWork, nil
	}
}
