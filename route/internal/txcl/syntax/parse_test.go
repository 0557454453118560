package syntax

import (
	"fmt"
	"strings"
	"testing"

	"github.com/txco/txco/route/internal/casefile"
)

// TestParse wants a line for each clause of the tree, and then one for each error.
func TestParse(t *testing.T) {
	casefile.Run(t, func(_ *testing.T, src string) []string {
		rule, errs := Parse(src)
		lines := clauses(rule)
		for _, e := range errs {
			lines = append(lines, fmt.Sprintf("error at %d: %s", e.Pos+1, e.Message))
		}
		return lines
	})
}

func clauses(r *Rule) (lines []string) {
	assigns := func(keyword string, list []Assign) {
		for _, a := range list {
			lines = append(lines, fmt.Sprintf("%s %s %s", keyword, tree(a.Target), tree(a.Value)))
		}
	}
	if r.When != nil {
		lines = append(lines, "when "+tree(r.When))
	}
	assigns("set", r.Set)
	for _, p := range r.Picks() {
		lines = append(lines, fmt.Sprintf("select %s %s %s", tree(p.Source), tree(p.Target), tree(p.Default)))
	}
	for _, list := range r.SetAfter {
		assigns("then set", list)
	}
	assigns("with", r.With)
	if r.Priority != 0 {
		lines = append(lines, fmt.Sprint("priority ", r.Priority))
	}
	if r.Exec != nil {
		lines = append(lines, "exec "+tree(r.Exec))
	}
	assigns("emit", r.Emit)
	return lines
}

func tree(node any) string {
	switch n := node.(type) {
	case *Literal:
		return string(n.Value.AppendJSON(nil))
	case *Path:
		return strings.Join(n.Keys, "/")
	case *Call:
		return branch("&"+n.Name, n.Args...)
	case Or:
		return branch("||", n...)
	case And:
		return branch("&&", n...)
	case Not:
		return branch("!", n.Cond)
	case *Test:
		return branch[Expr](n.Op, n.Left, n.Right)
	}
	return "-"
}

func branch[T any](head string, children ...T) string {
	for _, child := range children {
		head += " " + tree(child)
	}
	return "(" + head + ")"
}
