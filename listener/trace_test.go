package listener

import (
	"fmt"
	"strings"
	"testing"

	"github.com/txco/txco/route"
)

func watch(t *testing.T, n *node) <-chan route.Trace {
	traces, stop := n.router.Watch(route.WatchOptions{Tenant: route.DefaultTenant})
	t.Cleanup(stop)
	return traces
}

// bytesOf describes the bytes that a trace has.
func bytesOf(t route.Trace) string {
	text := fmt.Sprintf("%s %d %s > %d %s", t.NoteKind, t.Size, t.Data, t.SentSize, t.Sent)
	for i, set := range []bool{t.LineHidden, t.SentHidden, t.Masked, t.Unmatched} {
		if set {
			text += []string{" line_hidden", " sent_hidden", " masked", " unmatched"}[i]
		}
	}
	return strings.TrimSpace(strings.ReplaceAll(text, "\n", "$"))
}

func expectBytes(t *testing.T, traces <-chan route.Trace, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if got := bytesOf(await(t, traces)); got != want {
			t.Errorf("the trace has\n     %s\nwant %s", got, want)
		}
	}
}

func TestATraceHasTheBytesThatCameAndWent(t *testing.T) {
	for _, c := range []struct{ rule, line, reply, want string }{
		{`EMIT @tcp.res.send = "ok"`, "a", "ok", `2 a$ > 2 ok`},
		{`EMIT @tcp.res.write = b64"ok"`, "a", "ok", `2 a$ > 2 ok`},
		{`EMIT .a = 1, ._b = 2`, "a", `{"a":1}` + "\n", `2 a$ > 8 {"a":1}$`},
		{`EMIT ._b = 2`, "a", "{}\n", `2 a$ > 3 {}$ unmatched`},
		{`WITH redact = "@client.json.p.0", omit = "@client.json.q" EMIT @tcp.res.send = @client.json.q`,
			`{"p": [7, 8], "q":"h\u0075sh", "r":"hu\u0073h"}`, "hush", `48 {"p": [*, 8], "q":"*********", "r":"*********"}$ > 4 **** masked`},
		{`WITH redact = ".pin" EMIT .pin = 12, .n = 3`, "a", `{"n":3,"pin":12}` + "\n", `2  > 17 {"n":3,"pin":**}$ line_hidden masked`},
		{`WITH redact = "@tcp.res.write" EMIT @tcp.res.write = b64"ok"`, "a", "ok", `2  > 2  line_hidden sent_hidden`},
		{`WITH redact = "._s" EMIT ._s = &repeat("ab", 2500), @tcp.res.send = &repeat("ab", 2500)`, "a", strings.Repeat("ab", 2500), `2  > 5000  line_hidden sent_hidden`},
	} {
		n := start(t, setup{rules: []string{onConnect(`@tcp.res.send = "hi"`), `WHEN @tcp.phase == "line" ` + c.rule}})
		traces := watch(t, n)
		n.dial().expect("hi").send(c.line + "\n").expect(c.reply)
		if greeting := await(t, traces); string(greeting.Sent) != "hi" && !greeting.SentHidden {
			t.Errorf("%s: the greeting is %q", c.rule, greeting.Sent)
		}
		expectBytes(t, traces, c.want)
	}
}

func TestATraceHasTheBytesThatRaisedNoRun(t *testing.T) {
	for name, c := range map[string]struct{ hint, skipped, waiting string }{
		"plain":    {``, `skipped 300 ` + strings.Repeat("?", 300) + ` > 0`, `waiting 3 <cd > 0`},
		"redacted": {`WITH redact = ".x"`, `skipped 300  > 0  line_hidden`, `waiting 3  > 0  line_hidden`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := start(t, setup{rules: []string{onConnect(`@tcp.res.frame = {start: "<", until: ">"}`), `WHEN @client.text == "a" ` + c.hint + ` EMIT @tcp.res.send = "ok"`}})
			client := n.dial().send(strings.Repeat("?", 300) + "<a>").expect("ok")
			traces := watch(t, n)
			client.send(strings.Repeat("?", 300) + "<b><cd")
			expectBytes(t, traces, c.skipped)
			if run := await(t, traces); !run.Unmatched {
				t.Errorf("a message that no rule took has %s", bytesOf(run))
			}
			expectBytes(t, traces, c.waiting)
			expectBytes(t, watch(t, n), c.waiting) // for a watcher that comes late
		})
	}
}

func TestATraceHasWhatATopicPassesOn(t *testing.T) {
	n := start(t, setup{rules: []string{
		onConnect(`@tcp.res.join = "all", @tcp.res.send = "hi"`),
		`WHEN @tcp.phase == "line" WITH topic = "all", text = "news" EXEC "txco://tcp/send" EMIT @tcp.res.send = ""`,
	}})
	receiver, sender := n.dial().expect("hi"), n.dial().expect("hi")
	traces := watch(t, n)
	sender.send("a\n")
	receiver.expect("news")
	note := await(t, traces)
	if note.Status != "note" { // the sender's run may come first
		note = await(t, traces)
	}
	if got := bytesOf(note); got != "sent 0  > 4 news" {
		t.Error(got)
	}
}
