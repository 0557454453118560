package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route/internal/casefile"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/ops"
	"github.com/txco/txco/route/internal/trace"
	"github.com/txco/txco/route/internal/txcl"
)

type noOtherStacks struct{}

func (noOtherStacks) Stack(_, _ string) *txcl.Stack { return nil }
func (noOtherStacks) Version(_, _ string) int       { return 0 }

// TestRun takes lines of "SCOPE RULE", and then of "> INPUT". For each input it wants the
// status, the fuel and the reply, with a trace attached and without.
func TestRun(t *testing.T) {
	casefile.Run(t, func(t *testing.T, text string) []string {
		rules, inputs, _ := strings.Cut(text, "\n> ")
		var files []txcl.File
		for i, line := range strings.Split(rules, "\n") {
			scope, rule, _ := strings.Cut(line, " ")
			files = append(files, txcl.File{Path: fmt.Sprintf("%s/r%d.txcl", scope, i), Text: []byte(rule)})
		}
		stack, found := txcl.Compile("t", files, txcl.Options{})
		if stack == nil {
			t.Fatalf("%s: %v", rules, found)
		}
		lines := strings.Split(inputs, "\n> ")
		plain := runAll(t, stack, lines, false)
		if traced := runAll(t, stack, lines, true); !slices.Equal(plain, traced) {
			t.Errorf("%s\ngave %q, and with a trace %q", text, plain, traced)
		}
		return plain
	})
}

func runAll(t *testing.T, stack *txcl.Stack, lines []string, traced bool) (outcomes []string) {
	m := (&Engine{MaxHops: 8, MaxFuel: 1000, MaxBytes: 1 << 20, Ops: new(ops.Ops)}).Machine()
	defer m.Release()
	for _, line := range lines {
		m.Request = Request{Context: t.Context(), Stack: stack, Stacks: noOtherStacks{}}
		m.Env.Event = envelope.Event{Conn: new(envelope.Conn), Source: "tcp", Body: []byte(line + "\n")}
		if traced {
			m.Trace = new(trace.Run)
		}
		m.Run(0)
		reply := strings.TrimSuffix(string(m.Env.AppendReply(nil)), "\n")
		if m.Replied() {
			var written []byte
			_, _ = m.AppendWritten(&written)
			reply = fmt.Sprintf("%q", written)
		}
		outcomes = append(outcomes, fmt.Sprint(m.Status, " ", m.Fuel, " ", reply))
	}
	return outcomes
}
