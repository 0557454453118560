package listener

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/processor"
)

// failOn is a rule whose op fails in the runs that a test chooses.
func failOn(when string) string { return `WHEN ` + when + ` WITH key = "" EXEC "txco://kv/get"` }

func TestAnUnhandledFailureRejectsAllButTheClose(t *testing.T) {
	n := start(t, setup{rules: []string{
		failOn(`@client.text =~ /^fail/`),
		`WHEN @client.text =~ /^fail/ EMIT @tcp.res.send = "ACK\n", @tcp.res.state.seen = true, @tcp.res.frame = {until: "#"}`,
		`WHEN @client.text == "fail and leave" EMIT @tcp.res.action = "close"`,
		`WHEN @client.text == "state" EMIT .seen = @tcp.state.seen`,
	}})
	c := n.dial()
	c.send("fail\n").reply().mentions(t, "a key must be")
	c.send("state\n").expect("{\"seen\":null}\n")
	c.send("fail and leave\n").reply().mentions(t, "a key must be")
	c.expectLast("")
}

func TestAFailedConnectRunLetsNobodyIn(t *testing.T) {
	n := start(t, setup{rules: []string{failOn(`@tcp.phase == "connect"`), greetRule, parrotRule}})
	n.dial().expectLast("")
	n.closed(reasonError).mentions(t, "a rule failed in the connect run")

	n.push("shop/_tcp", failOn(`@tcp.phase == "connect"`), `WHEN exists @error EMIT @tcp.res.raw = true`, parrotRule)
	n.dial().send("a\n").expect("a\n")

	n.push("_sys/boot", failOn(`true`))
	n.dial().expectLast("")
}

func TestAJumpToAnInactiveStackAcknowledgesNothing(t *testing.T) {
	n := start(t, setup{rules: []string{`WHEN @tcp.phase == "line" EMIT @tcp.res.send = "ACK\n", @goto = "store/100"`}})
	n.dial().send("a\n").reply().mentions(t, "not active")
}

func TestAFailedOpenRelaysNothing(t *testing.T) {
	backend := must(net.Listen("tcp", "127.0.0.1:0"))
	defer backend.Close()
	n := start(t, setup{
		options: ";handler=forward",
		rules:   []string{failOn(`@forward.phase == "open"`), fmt.Sprintf(`EMIT @forward.res.to = %q`, backend.Addr())},
		tune: func(o *Options, _ *control.Options) {
			o.Dial = func(context.Context, processor.Destination) (net.Conn, error) {
				t.Error("it dialled")
				return nil, net.ErrClosed
			}
		},
	})
	if c, err := net.Dial("tcp", n.addr); err == nil { // or else the reset came first
		defer c.Close()
	}
	n.closed(reasonError).mentions(t, "a rule or an op failed")
}

func TestALastLineRunsOnlyIfItIsWholeJSON(t *testing.T) {
	n := start(t, setup{rules: []string{`WHEN @tcp.phase == "line" EMIT .got = @client.json`}})
	for last, want := range map[string]string{`{"a":1}`: "{\"got\":{\"a\":1}}\n", "[1] \r": "{\"got\":[1]}\n", `{"a":1`: "", `12`: "", `"a"`: ""} {
		n.dial().send(last).finishSending().expectLast(want)
	}
}

func TestInputThatMakesNoMessageMeetsASuspension(t *testing.T) {
	n := start(t, setup{rules: []string{onConnect(`@tcp.res.frame = "json", @tcp.res.send = "hello\n"`)}})
	c := n.dial().expect("hello\n")
	n.saveTenant(control.Tenant{Slug: route.DefaultTenant, Suspended: true})
	c.send("   ").expectLast("403 suspended\n")
}

func TestCloseEventsGetTheirPartOfTheDrain(t *testing.T) {
	arrived := make(chan struct{}, 2)
	stuck := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		<-r.Context().Done()
	}))
	defer stuck.Close()
	wait := fmt.Sprintf(`WITH method = "GET", timeout = "1m" EXEC %q`, stuck.URL)
	n := start(t, setup{
		rules: []string{
			onConnect(`@tcp.res.events = ["close"]`),
			`WHEN @client.text == "linger" EMIT @tcp.res.state.linger = true, @tcp.res.send = "ok"`,
			`WHEN @client.text == "wait" || @tcp.phase == "close" && @tcp.state.linger ` + wait,
			`WHEN @tcp.phase == "close" EMIT @tcp.res.send = "bye"`,
		},
		tune: func(o *Options, r *control.Options) {
			o.DrainTimeout, r.Egress = 2*time.Second, must(egress.New(egress.Options{Loopback: true}))
		},
	})
	n.dial().send("linger\n").expect("ok")
	c := n.dial().send("wait\nwait\n")
	await(t, arrived)
	n.shutDown()
	c.expectLast("bye")
	if count := n.awaitLog("close events were lost at shutdown; raise --tcp-drain-timeout", 0).ContextMap()["count"]; count != int64(1) {
		t.Errorf("%v close events were counted as lost", count)
	}
}
