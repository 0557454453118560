package listener

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/errlog"
)

func TestLinesAreRunThoughTheClientHasLeft(t *testing.T) {
	const lines = 300
	for name, rules := range map[string][]string{
		"with a greeting": {greetRule, `WITH key = "n" EXEC "txco://kv/incr"`},
		"without":         {`WITH key = "n" EXEC "txco://kv/incr"`},
	} {
		t.Run(name, func(t *testing.T) {
			eachDoor(t, func(t *testing.T, options string) {
				t.Parallel()
				n := start(t, setup{options: options, rules: rules})
				c := n.enter("").send(strings.Repeat("line\n", lines))
				check(t, c.socket.Close())
				n.awaitLog("connection closed", 0)
				if runs := len(n.usage()); runs != 1+lines {
					t.Errorf("%d runs, want the connect run and %d lines", runs, lines)
				}
			})
		})
	}
}

func TestAClientThatNeverReadsOrStopsIsClosed(t *testing.T) {
	n := start(t, setup{
		rules: []string{parrotRule},
		tune:  func(o *Options, _ *control.Options) { o.RespTimeout = time.Second },
	})
	n.dial().flood(strings.Repeat("x", 32<<10) + "\n")
	n.closed(reasonStalled)
}

func TestALineThatKeepsArrivingIsNotIdle(t *testing.T) {
	t.Parallel()
	n := start(t, setup{options: ";idle=1s", rules: []string{`EMIT .bytes = &len(@client.text)`}})
	c := n.dial()
	for range 20 { // 16 KiB/s, for two and a half timeouts
		<-time.After(time.Second / 8)
		c.send(strings.Repeat("x", 2<<10))
	}
	c.send("\n").expect(`{"bytes":40960}` + "\n")
}

func TestByteOrderMarkIsLeftOutOfTextAndJSON(t *testing.T) {
	n := start(t, setup{rules: []string{`WHEN @tcp.phase == "line"
		EMIT .n = @client.json.n, .text = &len(@client.text), .body = &len(&b64decode(@client.body))`}})
	c := n.dial().send("\xef").send("\xbb\xbf" + `{"n":1}` + "\r\n")
	c.reply().want(t, fields{"n": 1, "text": 7, "body": 12})
	c.send("\ufeff"+`{"n":2}`+"\n").reply().want(t, fields{"n": 2, "text": 10, "body": 11})
}

func TestReplyIsWithheldIfItsStateIsRefused(t *testing.T) {
	const keep = `EMIT @tcp.res.write = b64"ok\n", @tcp.res.state.b = `
	limit := func(_ *Options, o *control.Options) { o.MaxStateBytes = 100 }

	n := start(t, setup{tune: limit, rules: []string{`WHEN @tcp.phase == "line" ` + keep + `@client.text`}})
	c := n.dial().send("short\n").expect("ok\n")
	c.send(strings.Repeat("x", 100)+"\n").reply().mentions(t, "--tcp-max-state-bytes")
	c.send("short\n").expect("ok\n")

	n = start(t, setup{tune: limit, rules: []string{keep + `&repeat("x", 100)`}})
	c = n.dial()
	c.reply().mentions(t, "--tcp-max-state-bytes")
	c.expectLast("")
}

func TestInputAfterTheClosingLineIsReported(t *testing.T) {
	for name, options := range map[string]string{"plain": "", "before STARTTLS": ";self-signed;starttls"} {
		t.Run(name, func(t *testing.T) {
			errs := new(errlog.Log)
			n := start(t, setup{
				options: options,
				rules:   []string{`WHEN @client.text == "quit" EMIT @tcp.res.write = b64"bye\n", @tcp.res.action = "close"`},
				tune:    func(_ *Options, o *control.Options) { o.Errors = errs },
			})
			c := n.dial().send("quit\n")
			if rest := must(io.ReadAll(c.socket)); string(rest) != "bye\n" {
				t.Fatalf("got %q", rest)
			}
			check(t, c.send("late\n").socket.Close())
			n.shutDown()
			await(t, n.stopped)
			if got := errs.Recent(""); len(got) != 1 || !strings.Contains(got[0].Cause, "5 bytes") {
				t.Errorf("got %+v", got)
			}
		})
	}
}
