package txcl

import (
	"fmt"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/syntax"
)

// awaited is a test for an event that must be asked for.
type awaited struct {
	event string // "" for none
	pos   syntax.Pos
}

// awaitedBy finds such a test in a WHEN: of the phase, or of a fact that only that event has.
func awaitedBy(when syntax.Expr) awaited {
	for node := range syntax.All(when) {
		test, ok := node.(*syntax.Test)
		if !ok || test.Op != "==" {
			continue
		}
		path, isPath := test.Left.(*syntax.Path)
		text, isText := stringOf(test.Right)
		if !isPath || !isText {
			continue
		}
		for _, event := range []string{"close", "message"} {
			field := fieldName(path)
			if field == "tcp.phase" && text == event || strings.HasPrefix(field+".", "tcp."+event+".") {
				return awaited{event, test.Right.(*syntax.Literal).Pos}
			}
		}
	}
	return awaited{}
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
			if e := b.effects[rule]; e.awaits.event != "" {
				message := fmt.Sprintf("this event comes only if a rule asks for it: EMIT @tcp.res.events = [%q]", e.awaits.event)
				b.report(e.file, syntax.Error{Pos: e.awaits.pos, Message: message}, true)
			}
		}
	}
}
