package listener

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/route/control"
)

// bigReplyRule answers the line "big" with more than socket buffers take in a few lines.
const bigReplyRule = `WHEN @client.text == "big" EMIT @tcp.res.send = &repeat("x", 1000000)`

func TestEveryLineIsAnsweredOnceInOrder(t *testing.T) {
	eachDoor(t, func(t *testing.T, options string) {
		n := start(t, setup{options: options})
		c := n.enter("").expect("hello\n")

		var many strings.Builder
		for i := range 250 {
			fmt.Fprintf(&many, "line number %d\n", i)
		}
		c.send(many.String()).expect(many.String())

		const cut = "héllo ☃\r\n"
		for i := range len(cut) {
			c.send(cut[i : i+1])
		}
		c.expect(cut)

		c.send("a\n\nb\nrest").finishSending().expectLast("a\n\nb\n")
		answered := many.Len() + len(cut) + len("a\n\nb\n")
		n.closed(reasonEOF).want(t, fields{
			"listener": "default", "tenant": "default", "stack": "shop/_tcp", "error": nil,
			"bytes_in": answered + len("rest"), "bytes_out": len("hello\n") + answered, "partial_line_bytes": 4,
		})
		if runs := len(n.usage()); runs != 1+250+1+3 {
			t.Errorf("%d usage lines", runs)
		}
	})
}

func TestVerdicts(t *testing.T) {
	n := start(t, setup{rules: []string{
		`WHEN @tcp.phase == "connect" EMIT .never = "sent"`,
		`WHEN @client.text == "json" EMIT .a = 1, ._private = 2`,
		`WHEN @client.text == "raw" EMIT .a = 1, @tcp.res.write = b64"+OK"`,
		`WHEN @client.text == "quiet" EMIT .a = 1, @tcp.res.write = ""`,
		`WHEN @client.text == "oops" EMIT @tcp.res.write = "aGVsbG8K is not base64"`,
		`WHEN @client.text == "quit" EMIT .bye = true, @tcp.res.action = "close"`,
	}})
	c := n.dial()
	c.send("json\nother\nquiet\nraw\noops\n").expect("{\"a\":1}\n{}\n+OK")
	c.reply().mentions(t, "&b64encode")
	c.send("quit\njson\n").expectLast("{\"bye\":true}\n")
	n.closed(reasonClosed)
}

func TestStateIsRememberedPerConnection(t *testing.T) {
	n := start(t, setup{rules: []string{
		`WHEN @client.json.user != "" EMIT @tcp.res.state.user = @client.json.user`,
		`EMIT .user = @tcp.state.user`,
	}})
	n.dial().send("{\"user\":\"ann\"}\n\n").expect("{\"user\":null}\n{\"user\":\"ann\"}\n")
	n.dial().send("\n").expect("{\"user\":null}\n")
}

func TestLineLimit(t *testing.T) {
	const limit = 100_000
	n := start(t, setup{tune: func(o *Options, _ *control.Options) { o.MaxLineBytes = limit }})
	c := n.dial().expect("hello\n")
	full := strings.Repeat("x", limit)
	c.send(full + "\n").expect(full + "\n")
	c.send(full + "\r\n").expect(full + "\r\n")
	c.send(full + "x\nnext\n").expect("next\n")
	for range 200 << 20 / limit {
		c.send(full)
	}
	c.send("\nlast\n").finishSending().expectLast("last\n")
	n.closed(reasonEOF).want(t, fields{"dropped_lines": 2, "partial_line_bytes": nil})
	if w := n.warnings(); len(w) != 1 || strings.Contains(fmt.Sprint(w), "xxx") {
		t.Errorf("want one warning, without the payload; got %.500v", w)
	}
}

func TestDefaultLineLimit(t *testing.T) {
	n := start(t, setup{rules: []string{`EMIT .n = &len(@client.text)`}})
	full := strings.Repeat("x", 10<<20)
	n.dial().send(full + "\n" + full + "x\nx\n").expect("{\"n\":10485760}\n{\"n\":1}\n")
}

func TestBadLinesLeaveTheirNeighboursAlone(t *testing.T) {
	n := start(t, setup{rules: []string{`WHEN @tcp.phase == "line" EMIT .text = @client.text, .id = @client.json.id`}})
	c := n.dial()
	for bad, text := range map[string]string{`{"id":`: `{"id":`, "\x00": "\x00", "a\xff\rb": "a\ufffd\rb"} {
		c.send("{\"id\":1}\n" + bad + "\n{\"id\":2}\n")
		c.reply().want(t, fields{"id": 1})
		c.reply().want(t, fields{"id": nil, "text": text})
		c.reply().want(t, fields{"id": 2})
	}
}

func TestLargeIntegersKeepTheirDigits(t *testing.T) {
	n := start(t, setup{rules: []string{
		`EMIT .id = @client.json.id`,
		`WHEN @client.json.id == 9007199254740992 EMIT .rounded = true`,
	}})
	const line = "{\"id\":9007199254740993}\n"
	n.dial().send(line).expect(line)
}

func TestDeeplyNestedJSON(t *testing.T) {
	n := start(t, setup{rules: []string{`EMIT .type = &type(@client.json)`, `WHEN @tcp.phase == "line" EMIT .parsed = &json(@client.text)`}})
	got := n.dial().send(strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000) + "\n").reply()
	got.want(t, fields{"type": "null", "parsed": nil})
	got.mentions(t, "message")
}

func TestClientThatNeverReads(t *testing.T) {
	eachDoor(t, func(t *testing.T, options string) {
		t.Parallel()
		n := start(t, setup{
			options: options,
			rules:   []string{bigReplyRule},
			tune:    func(o *Options, _ *control.Options) { o.RespTimeout = time.Second },
		})
		deaf := n.enter("").send(strings.Repeat("big\n", 64))
		other := n.enter("").send("hi\n").expect("{}\n")
		n.closed(reasonStalled)
		if runs := len(n.usage()); runs < 64 {
			t.Errorf("%d of 64 lines were run", runs)
		}
		other.send("hi\n").expect("{}\n")
		if _, err := io.Copy(io.Discard, deaf.r); err == nil {
			t.Error("a reply was cut short, and the stream still ended cleanly")
		}
	})
}

func TestATrickleIsIdle(t *testing.T) {
	n := start(t, setup{options: ";idle=300ms"})
	c := n.dial().expect("hello\n")
	for tick := time.Tick(10 * time.Millisecond); n.logs.FilterMessage("connection closed").Len() == 0; <-tick {
		c.send("x")
	}
	c.expectLast("")
	n.closed(reasonIdle)
}

func TestIdleTimeoutRestartsAtEachLine(t *testing.T) {
	t.Parallel()
	n := start(t, setup{options: ";idle=1s"})
	c := n.dial().expect("hello\n")
	for range 12 {
		<-time.After(brief)
		c.send("a\n").expect("a\n")
	}
}

func TestIdleZeroIsNoTimeout(t *testing.T) {
	n := start(t, setup{options: ";idle=0", tune: func(o *Options, _ *control.Options) { o.IdleTimeout = time.Nanosecond }})
	n.dial().expect("hello\n").send("a\n").expect("a\n")
}

func TestLastLineReachesAClientStillSending(t *testing.T) {
	eachDoor(t, func(t *testing.T, options string) {
		n := start(t, setup{
			options: options,
			rules:   []string{`WHEN @tcp.phase == "line" EMIT @tcp.res.write = b64"bye\n", @tcp.res.action = "close"`},
			tune:    func(o *Options, _ *control.Options) { o.MaxConns = 1 },
		})
		chatter := strings.Repeat("more\n", 10_000)
		first, second := n.enter(""), n.enter("")
		second.flood(chatter)
		second.expectLast("503 too many connections\n")
		first.flood(chatter)
		first.expectLast("bye\n")
	})
}

func TestClientReset(t *testing.T) {
	eachDoor(t, func(t *testing.T, options string) {
		n := start(t, setup{options: options})
		n.enter("").expect("hello\n").reset()
		n.closed(reasonReset)
		if w := n.warnings(); len(w) > 0 {
			t.Errorf("logged %v", w)
		}
	})
}

func TestRunsThatFail(t *testing.T) {
	const (
		onConnect = `WHEN @tcp.phase == "connect" EMIT @tcp.res.write = b64"hello\n", @goto = 100`
		onLine    = `WHEN @client.text == "loop" EMIT @goto = 100`
	)
	t.Run("connect exhausted", func(t *testing.T) {
		n := start(t, setup{rules: []string{onConnect}})
		n.dial().expectLast("")
		n.closed(reasonExhausted)
	})
	t.Run("line exhausted", func(t *testing.T) {
		c := start(t, setup{rules: []string{onLine}}).dial().send("loop\nnext\n")
		c.reply().want(t, fields{"code": "txcl_scope_ttl_exhausted"})
		c.expect("{}\n")
	})
	t.Run("connect timed out", func(t *testing.T) {
		n := start(t, setup{rules: []string{onConnect}, tune: func(o *Options, r *control.Options) {
			o.ConnectRespTimeout, r.MaxHops, r.MaxFuel, r.MaxRunBytes = brief, 0, 0, 0
		}})
		n.dial().expectLast("")
		n.closed(reasonTimeout)
	})
	t.Run("line timed out", func(t *testing.T) {
		n := start(t, setup{rules: []string{onLine}, tune: func(o *Options, r *control.Options) {
			o.RespTimeout, r.MaxHops, r.MaxFuel, r.MaxRunBytes = 5*brief, 0, 0, 0
		}})
		n.dial().send("first\nloop\nnever\n").expectLast("{}\n")
		n.closed(reasonTimeout)
	})
}
