package syntax

import (
	"iter"
	"strings"
)

// Tests yields every comparison in a condition, which may be nil.
func Tests(c Cond) iter.Seq[*Test] {
	return func(yield func(*Test) bool) { walk(c, yield) }
}

func walk(c Cond, yield func(*Test) bool) bool {
	var terms []Cond
	switch c := c.(type) {
	case *Test:
		return yield(c)
	case Not:
		return walk(c.Cond, yield)
	case And:
		terms = c
	case Or:
		terms = c
	}
	for _, term := range terms {
		if !walk(term, yield) {
			return false
		}
	}
	return true
}

// Format returns a condition as it could have been written.
func Format(c Cond) string {
	var out strings.Builder
	format(&out, c, false)
	return out.String()
}

func format(out *strings.Builder, c Cond, nested bool) {
	terms, operator := []Cond{}, " && "
	switch c := c.(type) {
	case *Test:
		out.WriteString(c.Text)
		return
	case Not:
		out.WriteString("!")
		terms, nested = []Cond{c.Cond}, true
	case And:
		terms = c
	case Or:
		terms, operator = c, " || "
	}
	if nested {
		out.WriteString("(")
		defer out.WriteString(")")
	}
	for i, term := range terms {
		if i > 0 {
			out.WriteString(operator)
		}
		format(out, term, len(terms) > 1)
	}
}
