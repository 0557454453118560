package engine

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/ops"
	"github.com/txco/txco/route/internal/trace"
	"github.com/txco/txco/route/internal/txcl"
)

// chain returns &f0, and n more functions. Each is a format that is given its number and the one before.
func chain(first, link string, n int) string {
	defs := []string{first}
	for i := 1; i <= n; i++ {
		defs = append(defs, fmt.Sprintf(link, i, i-1))
	}
	return strings.Join(defs, "\n")
}

func compileInlet(text string) (*txcl.Stack, []txcl.Diagnostic) {
	return txcl.Compile("t/_tcp", []txcl.File{{Path: "1/a.txcl", Text: []byte(text)}}, txcl.Options{})
}

// The calls allocate nothing, and neither folding them nor rehearsing the connect run could ever finish.
func TestCallsThatDoubleEndByTheTimeout(t *testing.T) {
	defs := chain("DEF &f0(x) = x", "DEF &f%d(x) = &f%d(x) + &f%[2]d(x)", 60)
	stack, found := compileInlet(defs + " DEF &all() = &f60(0) EMIT .a = &f60(0), .b = &all()")
	if stack == nil {
		t.Fatal(found)
	}
	for _, record := range []*trace.Run{nil, new(trace.Run)} {
		m := (&Engine{MaxBytes: 1 << 20, Ops: new(ops.Ops)}).Machine()
		m.Request = Request{Context: t.Context(), Stack: stack, Stacks: noOtherStacks{}, Timeout: 20 * time.Millisecond}
		m.Env.Event = envelope.Event{Conn: new(envelope.Conn), Source: "tcp", Started: envelope.Now()}
		m.Trace = record
		m.Run(0)
		if m.Status != TimedOut || !errors.Is(m.Err, ErrTimeout) {
			t.Errorf("the run ended as %v: %v", m.Status, m.Err)
		}
		m.Release()
	}
}

func TestWhatFunctionsStandForIsBounded(t *testing.T) {
	const deep, large = "nests deeper than 512", "stand for over 8 MiB"
	for _, c := range []struct{ defs, want string }{
		{chain("DEF &f0(x) = x", "DEF &f%d(x) = &f%d(x)", 10000), deep},
		{chain("DEF &f10000(x) = x", "DEF &f%[2]d(x) = &f%[1]d(x)", 10000), deep},
		{chain("DEF &f0() = 1", "DEF &f%d() = [&f%d()]", 10000), deep},
		{chain("DEF &f0() = 1", "DEF &f%d() = [&f%d(), &f%[2]d()]", 60), large},
		{chain(`DEF &f0() = "`+strings.Repeat(`\pL`, 200)+`"`, "DEF &f%[1]d(x) = x =~ &f0()", 60), large},
	} {
		stack, found := compileInlet(c.defs)
		if stack != nil || !strings.Contains(found[0].Message, c.want) {
			t.Errorf("%.60q gives %.300s", c.defs, fmt.Sprint(found))
		}
	}
}
