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
		file := Parse(src)
		var lines []string
		for _, rule := range file.Rules {
			if rule.Name != "" {
				lines = append(lines, fmt.Sprintf("rule %d/%s", rule.Scope, rule.Name))
			}
			lines = append(lines, clauses(rule)...)
		}
		for _, e := range file.Errors {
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

func tree(node Expr) string {
	var head string
	switch n := node.(type) {
	case nil:
		return "-"
	case *Literal:
		return string(n.Value.AppendJSON(nil))
	case *Path:
		return strings.Join(n.Keys, "/")
	case *Variable:
		return "$" + n.Text
	case *Paren:
		return tree(n.Inner)
	case *Call:
		head = "&" + n.Name
	case *Logic:
		head = map[bool]string{true: "||", false: "&&"}[n.Any]
	case *Not:
		head = "!"
	case *Test:
		head = n.Op
	case *Member:
		head = "." + n.Key
	default:
		head = strings.ToLower(strings.TrimPrefix(fmt.Sprintf("%T", n), "*syntax."))
	}
	for _, child := range Children(node) {
		head += " " + tree(child)
	}
	return "(" + head + ")"
}

// FuzzParse checks that whatever the text, every node and error lies within it.
func FuzzParse(f *testing.F) {
	f.Add(`SCOPE 1 RULE a WHEN !exists .a[-1], 0x1F in [r.b % 2 FOR k, r IN {if: x"0d"} IF k] EMIT .s = f"{{{&len(f"{.a}")}\""`)
	f.Fuzz(func(t *testing.T, src string) {
		file := Parse(src)
		for most := range min(file.Tokens+1, 64) {
			if got := ParseUpTo(src, most).Tokens; (got > most) != (file.Tokens > most) {
				t.Errorf("up to %d tokens, it has %d of %d", most, got, file.Tokens)
			}
		}
		for _, e := range file.Errors {
			if int(e.Pos) > len(src) {
				t.Errorf("%+v", e)
			}
		}
		for _, rule := range file.Rules {
			for _, a := range append(rule.Emit, Assign{Value: rule.When}) {
				for node := range All(a.Value) {
					if !strings.HasPrefix(src[node.Position():], node.Source()) {
						t.Errorf("%q is not at %d", node.Source(), node.Position())
					}
				}
			}
		}
	})
}

func TestParseUpToGivesUp(t *testing.T) {
	const most = 100
	if got := ParseUpTo("EMIT .a = ["+strings.Repeat("1,", 10*most)+"1]", most).Tokens; got <= most || got > 2*most {
		t.Errorf("it read %d tokens", got)
	}
}
