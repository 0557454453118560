package format

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route/internal/casefile"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/syntax"
)

func TestStyle(t *testing.T) {
	casefile.Run(t, func(t *testing.T, input string) []string {
		lines := strings.Split(input, "\n")
		replaceAll(lines, "~", "")
		formatted, sound := check(t, strings.Join(lines, "\n"))
		if !sound {
			return []string{"a syntax error"}
		}
		lines = strings.Split(strings.TrimSuffix(formatted, "\n"), "\n")
		replaceAll(lines, "", "~")
		return lines
	})
}

func replaceAll(lines []string, from, to string) {
	for i, line := range lines {
		if line == from {
			lines[i] = to
		}
	}
}

// check formats a text, and fails if that changes its meaning, loses a comment or could be taken further.
// It reports false for a text with a syntax error.
func check(t *testing.T, text string) (formatted string, sound bool) {
	before, _ := txcl.File{Text: []byte(text)}.Parse()
	if before == nil {
		return "", false
	}
	formatted = File(before)
	after := syntax.Parse(formatted)
	var problem string
	switch {
	case after.Errors != nil:
		problem = fmt.Sprint("made errors: ", after.Errors)
	case meaning(before) != meaning(after):
		problem = "changed the tree"
	case !slices.Equal(comments(before), comments(after)):
		problem = "changed the comments"
	case File(after) != formatted:
		problem = "gives something else the second time:\n" + File(after)
	default:
		return formatted, true
	}
	t.Fatalf("formatting %s\nfrom %q\nto\n%s", problem, text, formatted)
	return "", false
}

// meaning spells out all of a tree but its positions, and the case of its operators.
func meaning(file *syntax.File) string {
	var out strings.Builder
	var walk func(v reflect.Value, field string)
	walk = func(v reflect.Value, field string) {
		switch {
		case !v.IsValid() || field == "Span":
		case field == "Op":
			out.WriteString(strings.ToLower(v.FieldByName("Text").String()))
		case v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface:
			walk(v.Elem(), "")
		case v.Kind() == reflect.Slice:
			for _, item := range v.Seq2() {
				walk(item, "")
			}
		case v.Kind() == reflect.Struct:
			out.WriteString(v.Type().Name() + "{")
			for f, value := range v.Fields() {
				walk(value, f.Name)
			}
			out.WriteString("}")
		default:
			fmt.Fprintf(&out, "%#v", v)
		}
		out.WriteString(",")
	}
	walk(reflect.ValueOf(file.Decls), "")
	return fmt.Sprint(file.Scoped, out.String())
}

func comments(file *syntax.File) (texts []string) {
	for _, c := range file.Comments {
		texts = append(texts, strings.TrimRight(file.Text[c.Start:c.End], " \t"))
	}
	return texts
}

// scatter puts a random gap in place of each space. Where that makes other tokens, the text is still one to try.
func scatter(random *rand.Rand, text string) string {
	gaps := []string{"", "\t ", "\n", "\r\n   ", "\n\n\n", " # a, ] \n", "#\n\n  # RULE \"b\n ", "\n    # c\n"}
	var out strings.Builder
	for word := range strings.SplitSeq(text, " ") {
		out.WriteString(word)
		if random.IntN(4) == 0 {
			out.WriteString(gaps[random.IntN(len(gaps))])
		} else {
			out.WriteString(" ")
		}
	}
	return out.String()
}

func TestEveryRuleCaseKeepsItsMeaningAndComments(t *testing.T) {
	random, tried := rand.New(rand.NewPCG(1, 2)), 0
	for _, text := range casefile.AllRules(t, "../../../..") {
		if _, sound := check(t, text); sound {
			tried++
			check(t, scatter(random, text))
		}
	}
	if tried < 1000 {
		t.Errorf("only %d texts were found that have no error", tried)
	}
}

// grammar gives the forms of each capital letter. Spaces separate tokens, and the first form ends a recursion.
var grammar = map[string][]string{
	"F": {" C ", " C C", "D C ", " scope 1 D D Scope 2 D ", "D D D"},
	"D": {"rule a-1", "Rule 2b C C", "RULE set when E C", `sink s with a = E exec "x"`, "def & f ( ) = E", "DEF & g ( a , b ) = E"},
	"C": {"when *", "when E , E", "set A", "emit A A", "EMIT A , A ,", `with a .b = E c = E ,`, "priority -1", "select .a as .b default E , .c"},
	"A": {".a = E", `@b."c d" = E`},
	"E": {"V", "V", "V + V * V", "V - V", "V == V", "V IN V", "V =~ /#a/", "! E", "Exists .a", "E && E || E"},
	"V": {
		"1", "-2", "0x1F", "1.50", "NULL", ".a", `"#\n"`, "\"a\n  b\"", `f"a{ E }"`, "- V", "( E )", "( E ).a[ E ]", "& f ( )",
		"& case ( E , E , E )", "[ ]", "[ E , E , ]", "[ a for a , b in V if E ]", "{ }", `{ when : E , "b" : E , }`, "{ a : E FOR a IN V }",
	},
}

func generate(random *rand.Rand, symbol string, depth int) string {
	forms, ok := grammar[symbol]
	if !ok {
		return symbol
	}
	if depth == 0 {
		forms = forms[:1]
	}
	words := strings.Split(forms[random.IntN(len(forms))], " ")
	for i, word := range words {
		words[i] = generate(random, word, max(depth-1, 0))
	}
	return strings.Join(words, " ")
}

func TestGeneratedStacksKeepTheirMeaningAndComments(t *testing.T) {
	random, tried := rand.New(rand.NewPCG(3, 4)), 0
	for range 4000 {
		if _, sound := check(t, scatter(random, generate(random, "F", 3+random.IntN(5)))); sound {
			tried++
		}
	}
	if tried < 2000 {
		t.Errorf("only %d stacks had no error", tried)
	}
}

func FuzzFormat(f *testing.F) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 40 {
		f.Add(scatter(random, generate(random, "F", 5)))
	}
	f.Fuzz(func(t *testing.T, text string) { check(t, text) })
}
