package txcl

import (
	"slices"

	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/value"
)

// requirement is something that a WHEN cannot hold without: that one path equals
// one of some literals, all strings or all numbers.
type requirement struct {
	column
	place    *resolve.Place
	literals []value.Value
}

type column struct {
	path    string // see pathKey
	numeric bool
}

func requirementOf(node *resolve.Expr) *requirement {
	switch node = node.Unwrap(); node.Kind {
	case resolve.Test:
		return requirementOfTest(node)
	case resolve.Or:
		return requirementOfAny(node.Args)
	case resolve.And:
		// The last term tends to be the particular one, after guards that rules share.
		for _, term := range slices.Backward(node.Args) {
			if r := requirementOf(term); r != nil {
				return r
			}
		}
	}
	return nil
}

func requirementOfTest(t *resolve.Expr) *requirement {
	path, literal := t.Args[0], t.Args[1]
	// Indexing the body would encode every line, and few rules name a whole one.
	if !path.Is(resolve.Path) || !literal.Is(resolve.Literal) || t.Op != "==" && t.Op != "in" || slices.Equal(path.Keys, bodyPath) {
		return nil
	}
	literals := []value.Value{literal.Value}
	if t.Op == "in" {
		literals = slices.Collect(literal.Value.Items())
	}
	for _, numeric := range []bool{true, false} {
		other := func(v value.Value) bool { return numeric && !v.IsNumber() || !numeric && !v.IsString() }
		if !slices.ContainsFunc(literals, other) {
			return &requirement{column{pathKey(path.Keys), numeric}, path.Place, literals}
		}
	}
	return nil
}

func requirementOfAny(terms []*resolve.Expr) *requirement {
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
	f.Env.Arena.Work(f.found.Size())
	if !x.numeric {
		return x.texts[string(f.Env.Arena.TextOf(f.found))]
	}
	if n, ok := f.found.Numeric(); ok {
		return x.numbers[n.Float()]
	}
	return nil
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
			x = &index{s.probe(need.place), need.numeric, map[string][]int{}, map[float64][]int{}}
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
