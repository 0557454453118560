package txcl

import (
	"fmt"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/syntax"
)

// awaitedPhase returns a literal by which a WHEN tests for an event that must be asked for, or nil.
func awaitedPhase(when syntax.Expr) *syntax.Literal {
	for node := range syntax.All(when) {
		test, ok := node.(*syntax.Test)
		if !ok || test.Op != "==" {
			continue
		}
		path, isPath := test.Left.(*syntax.Path)
		if text, _ := stringOf(test.Right); isPath && fieldName(path) == "tcp.phase" && (text == "close" || text == "message") {
			return test.Right.(*syntax.Literal)
		}
	}
	return nil
}

// warnOfUnaskedEvents warns of each rule that waits for an event, in a stack that asks for none.
func (b *builder) warnOfUnaskedEvents() {
	for _, e := range b.effects {
		if envelope.Events.Path.Related(e.writes) {
			return
		}
	}
	for _, scope := range b.stack.Scopes {
		for _, rule := range scope.Rules {
			if e := b.effects[rule]; e.awaits != nil {
				message := fmt.Sprintf("this event comes only if a rule asks for it: EMIT @tcp.res.events = [%q]", e.awaits.Value.Text())
				b.report(e.file, syntax.Error{Pos: e.awaits.Pos, Message: message}, true)
			}
		}
	}
}
