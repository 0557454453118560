package listener

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/processor"
)

const (
	joinRule = `WHEN @tcp.phase == "connect" EMIT @tcp.res.join = "t", @tcp.res.raw = true, @tcp.res.send = "hello\n"`
	// relayRule sends each line to the others.
	relayRule = `WHEN @tcp.phase == "line" WITH topic = "t", text = @client.bytes EXEC "txco://tcp/send"`
)

func (n *node) post(m processor.Message) int {
	n.t.Helper()
	return must(n.control.Topics.Send(n.t.Context(), route.DefaultTenant, m)).Count
}

func numbered(from, to, width int) string {
	var b strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&b, "%0*d\n", width-1, i)
	}
	return b.String()
}

func TestMessagesReachTheOthersInOrder(t *testing.T) {
	eachDoor(t, func(t *testing.T, options string) {
		n := start(t, setup{options: options, rules: []string{joinRule, relayRule}})
		n.bind("shop.example", "shop", true)
		sender, receiver := n.enter("shop.example").expect("hello\n"), n.enter("shop.example").expect("hello\n")
		text := numbered(0, 2000, 10)
		sender.send(text).finishSending().expectLast("")
		receiver.expect(text)

		long := strings.Repeat("x", 1<<20)
		receiver.send("half a line")
		n.post(processor.Message{Topic: "t", Data: long})
		n.post(processor.Message{Topic: "t", Close: true})
		receiver.expectLast(long)
	})
}

func TestABurstFarOverTheLimitDropsNobodyWhoseSocketHasRoom(t *testing.T) {
	n := start(t, setup{rules: []string{joinRule, relayRule}, tune: func(_ *Options, r *control.Options) { r.MaxQueueBytes = 400 }})
	sender, receiver := n.dial().expect("hello\n"), n.dial().expect("hello\n")
	text := numbered(0, 100, 100)
	sender.send(text).finishSending().expectLast("")
	receiver.expect(text)
}

func TestAMemberThatStopsReadingIsClosedAndDelaysNobody(t *testing.T) {
	for name, tune := range map[string]func(*control.Options){
		"its queue":     func(r *control.Options) { r.MaxQueueBytes, r.Memory = 1<<20, held.NewPool(1<<30) },
		"node's memory": func(r *control.Options) { r.MaxQueueBytes, r.Memory = 1<<30, held.NewPool(4<<20) },
	} {
		t.Run(name, func(t *testing.T) {
			var pool *held.Pool
			n := start(t, setup{rules: []string{joinRule}, tune: func(_ *Options, r *control.Options) {
				tune(r)
				pool = r.Memory
			}})
			n.dial().expect("hello\n")
			reader := n.dial().expect("hello\n")
			for i, members := 0, 2; members == 2; i++ {
				text := numbered(i, i+1, 64<<10)
				members = n.post(processor.Message{Topic: "t", Data: text})
				reader.expect(text)
			}
			n.closed(reasonSlow)
			reader.finishSending().expectLast("")
			n.closed(reasonEOF)
			if used := pool.Stats().Used; used != 0 {
				t.Errorf("%d bytes are still held", used)
			}
		})
	}
}

func TestOnlyInputRestartsTheIdleTimeout(t *testing.T) {
	n := start(t, setup{options: ";idle=200ms", rules: []string{
		`WHEN @tcp.phase in ["connect", "timer"] EMIT @tcp.res.timer.t = "10ms", @tcp.res.events = "close", @tcp.res.send = "."`,
		`WHEN @tcp.phase == "close" EMIT @tcp.res.send = @tcp.close.reason`,
	}})
	if got := string(must(io.ReadAll(n.dial().r))); !strings.HasSuffix(got, "..idle") {
		t.Errorf("got %q", got)
	}
	n.closed(reasonIdle)
}

const echoingRule = `WHEN @tcp.phase in ["line", "message"] WITH topic = "t", text = "x", self = true EXEC "txco://tcp/send"`

func TestEndlessMailLeavesRoomForInput(t *testing.T) {
	eachDoor(t, func(t *testing.T, options string) {
		n := start(t, setup{options: options, rules: []string{
			joinRule, `EMIT @tcp.res.events = ["message"]`, echoingRule,
			`WHEN @tcp.phase == "message" && !exists @tcp.state.said EMIT @tcp.res.send = "echoing\n", @tcp.res.state.said = true`,
			`WHEN @client.text == "stop" EMIT @tcp.res.send = "bye\n", @tcp.res.action = "close"`,
		}})
		n.bind("shop.example", "shop", true)
		n.enter("shop.example").expect("hello\n").send("go\n").expect("echoing\n").send("stop\n").expectLast("bye\n")
	})
}

func TestMailRunsCountAgainstTheRateButTheCloseDoesNot(t *testing.T) {
	n := start(t, setup{rules: []string{
		joinRule, `EMIT @tcp.res.events = ["message", "close"]`, echoingRule,
		`WHEN @tcp.phase == "close" EMIT @tcp.res.send = @tcp.close.reason`,
	}})
	n.saveTenant(control.Tenant{Slug: route.DefaultTenant, Rate: 0.001, Burst: 5})
	n.dial().expect("hello\n").send("go\n").expectLast("denied")
	n.closed(reasonDenied)
	if lines := n.usage(); len(lines) != 7 || lines[5].Status != "denied" || lines[6].Status != "ok" {
		t.Errorf("the usage lines are %v", lines)
	}
}

func TestCloseRunsAtShutdownButNotOnceTheRouteHasFallen(t *testing.T) {
	rules := []string{joinRule, `EMIT @tcp.res.events = ["close"]`, `WHEN @tcp.phase == "close" EMIT @tcp.res.send = @tcp.close.reason`}
	n := start(t, setup{rules: rules})
	c := n.dial().expect("hello\n")
	n.shutDown()
	c.expectLast("shutdown")

	n = start(t, setup{rules: rules})
	c = n.dial().expect("hello\n")
	must(n.control.Stacks.Deactivate(t.Context(), shop("_tcp")))
	n.post(processor.Message{Topic: "t", Data: "too late"})
	c.expectLast("")
	n.closed(reasonRerouted)
}

func TestATimerCanChangeTheFramingOfWhatIsWaiting(t *testing.T) {
	n := start(t, setup{rules: []string{
		`WHEN @client.text == "soon" EMIT @tcp.res.timer.t = "10ms", @tcp.res.raw = true, @halt = true`,
		`WHEN @tcp.timer == "t" EMIT @tcp.res.frame = {bytes: 2}`,
		`WHEN @tcp.phase == "line" EMIT @tcp.res.send = f"[{@client.text}]"`,
	}})
	n.dial().send("soon\nabcd").expect("[ab][cd]")
}

func TestTopicsAndTimersPastTheLimitsRefuseTheRun(t *testing.T) {
	n := start(t, setup{rules: []string{
		`WHEN @tcp.phase == "line" EMIT @tcp.res.join = &range(@client.json.from, @client.json.to), @tcp.res.timer = @client.json.timers`,
	}})
	c := n.dial().send(`{"from":0,"to":256,"timers":{"1":"1h","2":"1h","3":"1h","4":"1h","5":"1h","6":"1h","7":"1h","8":"1h"}}` + "\n").expect("{}\n")
	c.send(`{"from":256,"to":257}`+"\n").reply().mentions(t, "may be in 256 topics")
	c.send(`{"from":0,"to":1,"timers":{"9":"1h"}}`+"\n").reply().mentions(t, "may have 8 timers")
	c.send(`{"from":0,"to":1,"timers":{"9":"1h","8":null}}` + "\n").expect("{}\n")
}

func TestAHandlerHasTopicsAndTimers(t *testing.T) {
	n := start(t, setup{custom: func(ctx context.Context, rc tcp.RoutedConn) error {
		box := rc.Mailbox()
		err := errors.Join(box.Join(ctx, "t"), box.SetTimer("hello\n", 10*time.Millisecond))
		for err == nil {
			var data []byte
			data, err = rc.Receive()
			if err == nil {
				_, err = box.Send(ctx, processor.Message{Topic: "t", Data: string(data)})
			}
			if errors.Is(err, tcp.ErrMail) {
				err = writeMail(rc.Conn, box)
			}
		}
		return err
	}, rules: []string{"EMIT ._a = 1"}})
	a, b := n.dial().expect("hello\n"), n.dial().expect("hello\n")
	a.send("from a")
	b.expect("from a")
	n.post(processor.Message{Topic: "t", Close: true})
	a.expectLast("")
	n.closed(reasonClosed)
}

func writeMail(w io.Writer, box processor.Mailbox) error {
	for {
		mail, err := box.Next()
		if errors.Is(err, processor.ErrNoMail) {
			return nil
		}
		if err == nil {
			_, err = io.WriteString(w, mail.Timer+mail.Data)
		}
		if err != nil {
			return err
		}
	}
}

func TestConcurrentEventsKeepEachOthersState(t *testing.T) {
	const events = 32
	n := start(t, setup{rules: []string{
		`SET .n = &coalesce(@tcp.state.n, 0) + 1 WITH key = "k" EXEC "txco://kv/incr" EMIT .n = .n, @tcp.res.state.n = .n`,
	}, custom: func(ctx context.Context, rc tcp.RoutedConn) error {
		var all sync.WaitGroup
		for range events {
			all.Go(func() { must(rc.Emit(ctx, tcp.Event{})) })
		}
		all.Wait()
		_, err := io.WriteString(rc.Conn, must(rc.Emit(ctx, tcp.Event{})).Payload.Get(".n").String())
		return err
	}})
	n.dial().expectLast(fmt.Sprint(1 + events + 1))
}
