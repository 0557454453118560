package txcl

import (
	"fmt"
	"slices"

	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// ruleWork is what one rule counts as, besides what it reads.
const ruleWork = 256

// Match appends the rules that fire on env, in order of name: those whose WHEN
// holds and that no other such rule outranks. It borrows f.
func (s *Scope) Match(f *Frame, env *envelope.Envelope, fired []*Rule) []*Rule {
	f.env = env
	candidates := s.others
	if len(s.indexes) > 0 {
		f.candidates = append(f.candidates[:0], s.others...)
		for _, x := range s.indexes {
			f.candidates = append(f.candidates, x.find(f)...)
		}
		candidates = f.candidates
		slices.Sort(candidates)
	}
	for _, i := range candidates {
		r := s.Rules[i]
		if len(fired) > 0 && r.Priority < fired[0].Priority || !env.Facts.Budget.Work(ruleWork) {
			break
		}
		if r.when == nil || r.when(f) {
			fired = append(fired, r)
		}
	}
	f.env, f.tested, f.found = nil, nil, value.Value{}
	return fired
}

// test reads the left side of a test, unless the last one read the same.
func (f *Frame) test(ref *envelope.Ref) value.Value {
	if f.tested != ref {
		f.tested, f.found = ref, f.env.Read(ref)
	}
	return f.found
}

func pathKey(path value.Path) string { return fmt.Sprintf("%q", []string(path)) }

// requirement is something that a WHEN cannot hold without: that one path equals
// one of some literals, all strings or all numbers.
type requirement struct {
	column
	literals []value.Value
}

type column struct {
	path    string // see pathKey
	numeric bool
}

func requirementOf(node syntax.Cond) *requirement {
	switch node := node.(type) {
	case *syntax.Test:
		// Indexing the body would encode every line, and few rules name a whole one.
		literal, ok := node.Right.(*syntax.Literal)
		if ok && node.Op == "==" && (literal.Value.IsNumber() || literal.Value.Kind() == value.String) && !slices.Equal(node.Left.Keys, bodyPath) {
			return &requirement{column{pathKey(node.Left.Keys), literal.Value.IsNumber()}, []value.Value{literal.Value}}
		}
	case syntax.And:
		// The last term tends to be the particular one, after guards that rules share.
		for _, term := range slices.Backward(node) {
			if r := requirementOf(term); r != nil {
				return r
			}
		}
	case syntax.Or:
		all := requirementOf(node[0])
		for _, term := range node[1:] {
			r := requirementOf(term)
			if all == nil || r == nil || r.column != all.column {
				return nil
			}
			all.literals = append(all.literals, r.literals...)
		}
		return all
	}
	return nil
}

// minIndexed is from how many rules on one path an index pays.
const minIndexed = 4

// index narrows many rules that test one path to those that might match. Their
// WHENs are still tested, so it need only never leave one out.
type index struct {
	ref     *envelope.Ref
	numeric bool
	rules   map[indexKey][]int
}

type indexKey struct {
	text   string
	number float64
}

func (x *index) key(v value.Value) indexKey {
	if x.numeric {
		return indexKey{number: v.Numeric().Float()}
	}
	return indexKey{text: v.Text()}
}

func (x *index) find(f *Frame) []int {
	v := f.test(x.ref)
	if !f.budget().Work(v.Size()) {
		return nil
	}
	return x.rules[x.key(v)]
}

func (s *Scope) buildIndexes() {
	counts := map[column]int{}
	for _, r := range s.Rules {
		if r.requires != nil {
			counts[r.requires.column]++
		}
	}
	indexes := map[column]*index{}
	for i, r := range s.Rules {
		need := r.requires
		if r.requires = nil; need == nil || counts[need.column] < minIndexed {
			s.others = append(s.others, i)
			continue
		}
		x := indexes[need.column]
		if x == nil {
			x = &index{s.tested[need.path], need.numeric, map[indexKey][]int{}}
			indexes[need.column], s.indexes = x, append(s.indexes, x)
		}
		for _, literal := range need.literals {
			key := x.key(literal)
			if rules := x.rules[key]; len(rules) == 0 || rules[len(rules)-1] != i {
				x.rules[key] = append(rules, i)
			}
		}
	}
}
