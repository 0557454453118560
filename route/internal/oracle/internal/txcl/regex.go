package txcl

import (
	"io"
	"regexp"
	resyntax "regexp/syntax"
	"strings"

	"github.com/txco/txco/route/internal/oracle/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

const (
	// maxRegexSteps bounds the compiled size of a stack's regexes together, since a
	// few bytes such as a{1000} make a thousand steps.
	maxRegexSteps = 250000
	// uninterrupted is the most text times steps that is matched in one go.
	uninterrupted = 1 << 24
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
		if r.steps = steps(tree); stack.RegexSteps+r.steps > maxRegexSteps {
			c.errorf(pattern.Pos, "this stack's regexes are too large together: use fewer, or smaller repeat counts")
			return nil
		}
		stack.RegexSteps += r.steps
		r.re, err = regexp.Compile(pattern.Value.Text())
	}
	if err != nil {
		c.errorf(pattern.Pos, "%.200s (the syntax is RE2)", strings.Replace(err.Error(), "error parsing regexp", "bad regex", 1))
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

func (r *regex) matches(b *value.Budget, s string) bool {
	if work := len(s) * r.steps; work <= uninterrupted {
		return b.Work(work) && r.re.MatchString(s)
	}
	return r.re.MatchReader(&meteredText{strings.NewReader(s), b, r.steps})
}

// groups returns the whole match and its groups, or nil.
func (r *regex) groups(b *value.Budget, s string) (groups []string) {
	// Following many groups costs each step a copy of them all.
	cost := r.steps * (1 + r.re.NumSubexp()/8)
	if work := len(s) * cost; work <= uninterrupted && b.Work(work) {
		return r.re.FindStringSubmatch(s)
	}
	bounds := r.re.FindReaderSubmatchIndex(&meteredText{strings.NewReader(s), b, cost})
	for i := 0; i < len(bounds); i += 2 {
		groups = append(groups, s[max(bounds[i], 0):max(bounds[i+1], 0)])
	}
	return groups
}

// meteredText ends early once the budget has failed.
type meteredText struct {
	text   *strings.Reader
	budget *value.Budget
	cost   int
}

func (m *meteredText) ReadRune() (rune, int, error) {
	if !m.budget.Work(m.cost) {
		return 0, 0, io.EOF
	}
	return m.text.ReadRune()
}
