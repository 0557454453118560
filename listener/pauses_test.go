package listener

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/txco/txco/route/control"
)

// gate is a service that holds up the runs that call it, until it is opened.
type gate struct {
	reached chan struct{}
	opened  chan struct{}
	open    func()
}

func newGate(t *testing.T) *gate {
	g := &gate{reached: make(chan struct{}, 100), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	t.Cleanup(g.open)
	return g
}

func (g *gate) RoundTrip(r *http.Request) (*http.Response, error) {
	g.reached <- struct{}{}
	select {
	case <-g.opened:
	case <-r.Context().Done():
	}
	return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
}

func (g *gate) allow(_ *Options, r *control.Options) { r.Transport = g }

// rule calls the service for one message.
func (g *gate) rule(text string) string {
	return `WHEN @client.text == ` + text + ` WITH timeout = "1m" EXEC "http://gate.test/"`
}

const quiet = 30 * time.Millisecond

var quietRule = onConnect(fmt.Sprintf(`@tcp.res.frame = {quiet: %q}`, quiet))

// scan sends each code, with a pause after it.
func (c *client) scan(codes ...string) {
	for _, code := range codes {
		c.send(code)
		sleepInSteps(5 * quiet)
	}
}

// sleepInSteps makes a pause that the node sees most of, even if the whole process is held up in it.
func sleepInSteps(total time.Duration) {
	const steps = 10
	for range steps {
		time.Sleep(total / steps)
	}
}

func TestPausesAreMeasuredDuringARun(t *testing.T) {
	eachDoorAtOnce(t, func(t *testing.T, options string) {
		gate := newGate(t)
		n := start(t, setup{options: options, rules: []string{quietRule, gate.rule(`"1111"`), bracketRule}, tune: gate.allow})
		c := n.enter("").send("1111")
		await(t, gate.reached)
		c.scan("2222", "3333", "4444")
		gate.open()
		c.expect("[1111][2222][3333][4444]")
	})
}

func TestPausesAreMeasuredDuringTheConnectRun(t *testing.T) {
	t.Parallel()
	gate := newGate(t)
	n := start(t, setup{rules: []string{`WHEN @tcp.phase == "connect" EXEC "http://gate.test/"`, quietRule, bracketRule}, tune: gate.allow})
	c := n.dial()
	await(t, gate.reached)
	c.scan("1111", "2222")
	gate.open()
	c.expect("[1111][2222]")
}

func TestPausesThatCannotBeMeasuredCloseTheConnection(t *testing.T) {
	eachDoorAtOnce(t, func(t *testing.T, options string) {
		gate := newGate(t)
		n := start(t, setup{options: options, rules: []string{quietRule, gate.rule(`"1111"`), bracketRule}, tune: gate.allow})
		c := n.enter("").send("1111")
		await(t, gate.reached)
		c.scan(strings.Repeat("2", 40<<10), "3333", "4444")
		gate.open()
		c.expectLast("[1111]")
		n.closed(reasonFraming).mentions(t, "pauses could not be measured")
	})
}

func TestManyShortPausesDuringARunAreNoLoss(t *testing.T) {
	t.Parallel()
	gate := newGate(t)
	frame := onConnect(`@tcp.res.frame = [{start: "<", until: ">"}, {quiet: "1s"}]`)
	n := start(t, setup{rules: []string{frame, gate.rule(`"a"`), bracketRule}, tune: gate.allow})
	c := n.dial().send("<a>")
	await(t, gate.reached)
	for range 400 {
		c.send("x")
		time.Sleep(2 * time.Millisecond)
	}
	gate.open()
	c.finishSending().expectLast("[a][" + strings.Repeat("x", 400) + "]")
}

func TestATimerMayChangeTheFramingAsAPauseEnds(t *testing.T) {
	t.Parallel()
	gate := newGate(t)
	n := start(t, setup{tune: gate.allow, rules: []string{
		onConnect(`@tcp.res.frame = {quiet: "200ms"}, @tcp.res.timer.a = "100ms", @tcp.res.timer.b = "150ms"`),
		`WHEN @tcp.timer == "a" EXEC "http://gate.test/"`,
		`WHEN @tcp.timer == "b" EMIT @tcp.res.frame = "line"`,
		bracketRule,
	}})
	c := n.dial().send("abc\n")
	await(t, gate.reached)
	time.Sleep(3 * brief)
	gate.open()
	c.expect("[abc]")
}

func TestATrickleUnderQuietIsIdle(t *testing.T) {
	t.Parallel()
	n := start(t, setup{options: ";idle=300ms", rules: []string{onConnect(`@tcp.res.frame = {quiet: "20s"}`), bracketRule}})
	c := n.dial().send("x")
	for tick := time.Tick(quiet); n.logs.FilterMessage("connection closed").Len() == 0; <-tick {
		_, _ = io.WriteString(c.conn, "x") // until the node has closed
	}
	n.closed(reasonIdle).want(t, fields{"bytes_out": 0})
}

func TestRepliesDoNotWaitForALaterRunsOp(t *testing.T) {
	gate := newGate(t)
	n := start(t, setup{rules: []string{gate.rule(`"slow"`), parrotRule}, tune: gate.allow})
	c := n.dial().send("a\nb\nslow\nc\n").expect("a\nb\n")
	n.dial().send("other\n").expect("other\n")
	gate.open()
	c.expect("slow\nc\n")
}
