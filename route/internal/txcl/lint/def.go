package lint

import (
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/txcl/syntax"
)

// Def adds to the findings of a function, in a stack that has compiled with no error.
func Def(def *resolve.Def, handlers []string) {
	l := &linter{Rule: &resolve.Rule{Findings: def.Findings}, handlers: handlers, read: map[string]bool{}}
	if !def.Called {
		l.Warnf(def.Pos, "nothing in this stack calls &%s; call it, or remove it", def.Name)
	}
	used := make([]bool, def.Slots)
	for variable := range def.Body.Find(resolve.Variable) {
		used[variable.Slot] = true
	}
	for _, param := range def.Params {
		if !used[param.Slot] && !strings.HasPrefix(param.Text, "_") {
			l.Warnf(param.Pos, "&%s does not use %.64s; remove it, or name it _%.64[2]s", def.Name, param.Text)
		}
	}
	if !def.IsPattern { // in which a backslash belongs to the regex
		l.expr(def.Body)
	}
	body := &Source{Rule: l.Rule, Warn: func(w syntax.Error, _ string) { l.Warnf(w.Pos, "%s", w.Message) }}
	newStackLinter(envelope.Guard{}, nil).read(def.Body, site{rule: body})
	def.Findings = l.Findings
}
