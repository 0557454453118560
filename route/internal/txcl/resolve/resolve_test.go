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
		rule := stack.Resolve(file.Rules[0], "t/100")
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
