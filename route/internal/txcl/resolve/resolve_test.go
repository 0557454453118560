package resolve

import (
	"fmt"
	"strings"
	"testing"

	"github.com/txco/txco/route/internal/casefile"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/syntax"
)

// TestResolve wants a rule's op, the slots of its output, the keys of its view, and its findings.
func TestResolve(t *testing.T) {
	casefile.Run(t, func(t *testing.T, src string) (lines []string) {
		file := syntax.Parse(src)
		if file.Errors != nil {
			t.Errorf("%s: %v", src, file.Errors)
		}
		stack := Stack{Layout: new(envelope.Layout)}
		rule := Lower(file).Rules[0]
		stack.Resolve(rule, "t/100")
		if rule.Op != nil {
			lines = append(lines, "op "+rule.Op.Name)
		}
		for _, key := range rule.Outputs {
			lines = append(lines, "slot "+envelope.FormatPath(key.Path))
		}
		if rule.Views != nil {
			lines = append(lines, "view "+strings.Join(rule.Views, " "))
		}
		for _, e := range rule.Errors {
			lines = append(lines, fmt.Sprintf("error at %d: %s", e.Pos+1, e.Message))
		}
		for _, w := range rule.Warnings {
			lines = append(lines, fmt.Sprintf("warning at %d: %s", w.Pos+1, w.Message))
		}
		return lines
	})
}

func TestLowerGivesLiteralsTheirValues(t *testing.T) {
	for written, want := range map[string]string{
		`[0x1F, 010, -1.50, 1e3, TRUE, false, Null]`: `[31,10,-1.5,1000,true,false,null]`,
		`["a\"\t\d", x"41 4243", b64"hi"]`:           `["a\"\t\\d","ABC","aGk="]`,
		`{true: [], "a-b": {}, 0x1: 1}`:              `{"0x1":1,"a-b":{},"true":[]}`,
		`0xFFFFFFFFFFFFFFFFF`:                        `295147905179352825855`,
	} {
		e := Lower(syntax.Parse("EMIT .a = " + written)).Rules[0].Emit[0].Value
		if got := string(e.Value.AppendJSON(nil)); got != want || e.Text != written {
			t.Errorf("%s gives %s, and has the text %s", written, got, e.Text)
		}
	}
}

func TestLowerLeavesOutWhatIsBrokenOrGuessedAt(t *testing.T) {
	file := Lower(syntax.Parse("RULE a WHEN .a =~ /x/, &match(.b, \"y\") SET .b = 1, .c EMIT .d = f\"{}\"\nRULE b WHEN .a =~ /z/"))
	if len(file.Rules) != 1 || len(file.Patterns) != 2 || file.Rules[0].When == nil || file.Rules[0].Values() != nil {
		t.Errorf("got %d rules and %d patterns; the first rule is %+v", len(file.Rules), len(file.Patterns), file.Rules[0])
	}
}
