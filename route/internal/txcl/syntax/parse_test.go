package syntax

import (
	"fmt"
	"strings"
	"testing"

	"github.com/txco/txco/route/internal/casefile"
)

// TestParse wants a line for each heading and clause of the tree, and then one for each error.
func TestParse(t *testing.T) {
	casefile.Run(t, func(_ *testing.T, src string) []string {
		file := Parse(src)
		lines := outline(file)
		for _, e := range file.Errors {
			guess := map[bool]string{true: "guessed "}[e.Pos > file.Sure]
			lines = append(lines, fmt.Sprintf("%serror at %d: %s", guess, e.Pos+1, e.Message))
		}
		return lines
	})
}

func outline(file *File) (lines []string) {
	for _, decl := range file.Decls {
		var clauses []*Clause
		switch decl := decl.(type) {
		case *Rule:
			clauses = decl.Clauses
			if decl.Name != nil {
				lines = append(lines, "RULE "+decl.Name.Text)
			}
		case *Sink:
			clauses = decl.Clauses
			lines = append(lines, "SINK "+decl.Name.Text)
		default:
			lines = append(lines, spell(decl))
		}
		for _, c := range clauses {
			if c.Broken {
				lines = append(lines, strings.TrimSpace("broken "+spell(c)))
			} else {
				lines = append(lines, spell(c))
			}
		}
	}
	return lines
}

// spell prints a node with a space between its tokens, and ‹› around each expression that has several.
func spell(node Node) string {
	var words []string
	for _, piece := range pieces(node) {
		switch piece := piece.(type) {
		case keyword:
			words = append(words, string(piece))
		case Token:
			words = append(words, piece.Text)
		case Node:
			words = append(words, spell(piece))
		}
	}
	switch node.(type) {
	case *Scope, *Def, *Clause, *Assign, *Pick, *For, *Entry, *Literal, *Path, *Variable:
		return strings.Join(words, " ")
	}
	return "‹" + strings.Join(words, " ") + "›"
}

// FuzzParse checks that whatever the text, its tree is faithful to it.
func FuzzParse(f *testing.F) {
	f.Add(`SCOPE 1 RULE a WHEN !exists .a[-1], 0x1F in [r.b % 2 FOR k, r IN {if: x"0d"} IF k] EMIT .s = f"{{{&len(f"{.a}")}\""`)
	f.Add("RULE a # one\n WITH b.c = f\"{.d # two\n +}\" # three\nRULE e SELECT .f AS .g DEFAULT (1), .h SCOPE 2")
	f.Add(`SINK a WITH sink = [1] EXEC "mqtt://" EMIT .b = 1 SCOPE 1 SINK WITH c = 2 RULE sink`)
	f.Add(`DEF &a(b, rule) = {b: rule FOR c IN &d() IF c =~ &e()} WHEN .f DEF &g(set) = 1 DEF h RULE def`)
	f.Fuzz(func(t *testing.T, src string) {
		file := Parse(src)
		for most := range min(file.Tokens+1, 64) {
			if got := ParseUpTo(src, most).Tokens; (got > most) != (file.Tokens > most) {
				t.Errorf("up to %d tokens, it has %d of %d", most, got, file.Tokens)
			}
		}
		retrace(t, file)
	})
}

func TestParseUpToGivesUp(t *testing.T) {
	const most = 100
	if got := ParseUpTo("EMIT .a = ["+strings.Repeat("1,", 10*most)+"1]", most).Tokens; got <= most || got > 2*most {
		t.Errorf("it read %d tokens", got)
	}
}
