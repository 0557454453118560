package txcl

import (
	"bytes"
	"io"
	"regexp"
	resyntax "regexp/syntax"
	"strings"

	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

const (
	// maxRegexSteps bounds the compiled size of a stack's regexes together, since a
	// few bytes such as a{1000} make a thousand steps.
	maxRegexSteps = 250000
	// uninterrupted is the most text times steps that is matched in one go: a few
	// milliseconds at worst.
	uninterrupted = 1 << 18
	// stepBytes is the memory that a match takes for each step, or each of its cost.
	stepBytes = 64
)

// regex is a pattern whose matching a run's timeout can cut short.
type regex struct {
	re    *regexp.Regexp
	steps int
}

// regex returns nil after an error.
func (c *compiler) regex(pattern *syntax.Literal) *regex {
	var r regex
	tree, err := resyntax.Parse(pattern.Value.Text(), resyntax.Perl)
	if err == nil {
		stack := c.rule.Scope.Stack
		r.steps = steps(tree)
		if stack.regexSteps+r.steps > maxRegexSteps {
			c.Errorf(pattern.Pos, "this stack's regexes are too large together: use fewer, or smaller repeat counts")
			return nil
		}
		stack.regexSteps += r.steps
		stack.Bytes += parseWeight(pattern.Value.Text()) + stepWeight*int64(r.steps)
		r.re, err = regexp.Compile(pattern.Value.Text())
	}
	if err != nil {
		c.Errorf(pattern.Pos, "%.200s (the syntax is RE2)", strings.Replace(err.Error(), "error parsing regexp", "bad regex", 1))
		return nil
	}
	return &r
}

// steps estimates the size of a pattern once compiled.
func steps(re *resyntax.Regexp) int {
	n := 1 + len(re.Rune)
	if re.Op == resyntax.OpCharClass {
		n = 1 + len(re.Rune)/16
	}
	for _, sub := range re.Sub {
		n += steps(sub)
	}
	if re.Op == resyntax.OpRepeat {
		n *= max(re.Min, re.Max, 1)
	}
	return n
}

func (r *regex) matches(a *value.Arena, s []byte) bool {
	if work := len(s) * r.steps; work <= uninterrupted {
		return a.Work(work) && r.re.Match(s)
	}
	return r.reserve(a, r.steps) && r.re.MatchReader(&meteredText{bytes.NewReader(s), a, r.steps})
}

// groups returns the whole match and its groups, or null.
func (r *regex) groups(a *value.Arena, s []byte) value.Value {
	// Following many groups costs each step a copy of them all.
	cost := r.steps * (1 + r.re.NumSubexp()/8)
	var bounds []int
	if work := len(s) * cost; work <= uninterrupted && a.Work(work) {
		bounds = r.re.FindSubmatchIndex(s)
	} else if r.reserve(a, cost) {
		bounds = r.re.FindReaderSubmatchIndex(&meteredText{bytes.NewReader(s), a, cost})
	}
	if bounds == nil {
		return value.NewNull()
	}
	groups := a.List(len(bounds) / 2)
	for i := 0; i < len(bounds); i += 2 {
		groups = append(groups, a.Borrow(s[max(bounds[i], 0):max(bounds[i+1], 0)]))
	}
	return a.Array(groups)
}

// reserve has the node count a match's own memory, which it keeps while it waits for a turn.
func (*regex) reserve(a *value.Arena, cost int) bool { return a.Fits(min(cost*stepBytes, a.Left())) }

// meteredText ends early once the budget has failed.
type meteredText struct {
	text  *bytes.Reader
	arena *value.Arena
	cost  int
}

func (m *meteredText) ReadRune() (rune, int, error) {
	if !m.arena.Work(m.cost) {
		return 0, 0, io.EOF
	}
	return m.text.ReadRune()
}
