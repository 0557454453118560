package listener

import (
	"crypto/tls"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/errlog"
)

const bracketRule = `WHEN @tcp.phase == "line" EMIT @tcp.res.send = f"[{@client.text}]"`

func onConnect(verdicts string) string { return `WHEN @tcp.phase == "connect" EMIT ` + verdicts }

func TestAFramingChangesWithinOneRead(t *testing.T) {
	eachDoor(t, func(t *testing.T, options string) {
		n := start(t, setup{options: options, rules: []string{
			bracketRule,
			`WHEN @client.text =~ /^\d$/ EMIT @tcp.res.frame = {bytes: &number(@client.text)}`,
			`WHEN @client.bytes == "a\nb" EMIT @tcp.res.frame = {start: "<", until: ">", eof: true}`,
		}})
		n.enter("").send("3\na\nb??<c><d").finishSending().expectLast("[3][a\nb][c][d]")
		n.closed(reasonEOF).want(t, fields{"skipped_bytes": 2})
	})
}

func TestAPauseEndsAMessage(t *testing.T) {
	eachDoor(t, func(t *testing.T, options string) {
		n := start(t, setup{options: options, rules: []string{onConnect(`@tcp.res.frame = {quiet: "20ms"}`), bracketRule}})
		c := n.enter("").send("a\nb").expect("[a\nb]").send("c").expect("[c]")
		c.send("d").finishSending().expectLast("[d]")
	})
}

func TestJSONIsCutHoweverItIsLaidOut(t *testing.T) {
	n := start(t, setup{rules: []string{onConnect(`@tcp.res.frame = "json"`), `EMIT .n = @client.json.n`}})
	n.dial().send("{\n\"n\": 1\n}{\"n\":2}").expect("{\"n\":1}\n{\"n\":2}\n")
}

func TestALengthThatCannotBeRightClosesTheConnection(t *testing.T) {
	n := start(t, setup{rules: []string{onConnect(`@tcp.res.frame = {length: "u8", max: 9}`), bracketRule}})
	n.dial().send("\x01a\x09b").expectLast("[a]")
	n.closed(reasonFraming).mentions(t, "max")
}

func TestARawClientGetsOnlyWhatTheRulesSend(t *testing.T) {
	n := start(t, setup{rules: []string{
		onConnect(`@tcp.res.raw = true`),
		`WHEN @client.text == "loop" EMIT @goto = 0`,
		`WHEN @client.text =~ /^fail/ EMIT .x = 1 / &len(.none)`,
		`WHEN @client.text == "frame" EMIT @tcp.res.frame = {bytes: @client.text}, @tcp.res.send = "no"`,
		`WHEN @client.text == "ping" || exists @error && @client.text == "fail, and say so" EMIT @tcp.res.send = "ok"`,
	}})
	for last, why := range map[string]reason{"loop": reasonExhausted, "fail": reasonError, "frame": reasonError} {
		n.dial().send("other\nping\nfail, and say so\n" + last + "\nping\n").expectLast("okok")
		n.closed(why)
	}
	c := n.dial().send("ping\n").expect("ok")
	n.saveTenant(control.Tenant{Slug: route.DefaultTenant, Suspended: true})
	c.send("ping\n").expectLast("")
	n.closed(reasonDenied)
}

func TestAStackSetsItsIdleTimeoutWithinTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		verdict    string
		node, most time.Duration
	}{
		"lowered":   {"20ms", time.Hour, 0},
		"limited":   {"1h", 10 * time.Millisecond, 20 * time.Millisecond},
		"forbidden": {"1h", 20 * time.Millisecond, 0},
	} {
		t.Run(name, func(t *testing.T) {
			n := start(t, setup{rules: []string{onConnect(`@tcp.res.idle = "` + c.verdict + `"`)}, tune: func(o *Options, _ *control.Options) {
				o.IdleTimeout, o.MaxStackIdleTimeout = c.node, c.most
			}})
			n.dial().expectLast("")
			n.closed(reasonIdle)
		})
	}
}

// The first report comes after a second, which is far past the node's own timeout.
func TestBytesThatWaitAreShownWithTheFraming(t *testing.T) {
	errors := new(errlog.Log)
	n := start(t, setup{
		rules: []string{onConnect(`@tcp.res.frame = {start: "<", until: ">"}, @tcp.res.idle = "1m"`), bracketRule},
		tune: func(o *Options, r *control.Options) {
			o.IdleTimeout, o.MaxStackIdleTimeout, r.Errors = 10*time.Millisecond, time.Hour, errors
		},
	})
	traces, stop := n.router.Watch(route.WatchOptions{})
	defer stop()
	c := n.dial().send("\xfe<a#")
	await(t, traces) // the connect run
	for _, want := range []string{`x"fe"`, `3 bytes, x"3c 61 23", with the framing {start: "<", until: ">"}`} {
		if note := await(t, traces).Note; !strings.Contains(note, want) {
			t.Errorf("the trace says %q, not %q", note, want)
		}
	}
	if entries := errors.Recent(""); len(entries) != 2 || !strings.Contains(entries[1].Cause, `x"3c 61 23"`) {
		t.Errorf("the errors are %v", entries)
	}
	c.send(">").expect("[a#]")
}

var startTLSRules = []string{
	`WHEN @client.text == "tls" EMIT @tcp.res.send = "go\n", @tcp.res.action = "starttls", @halt = true`,
	`WHEN @tcp.phase == "line" EMIT @tcp.res.send = f"{@client.text} {@tcp.tls.enabled} {@tcp.tls.sni}\n"`,
}

func TestStartTLSDiscardsWhatCameBeforeTheHandshake(t *testing.T) {
	n := start(t, setup{options: ";self-signed;starttls", rules: startTLSRules})
	c := n.dial().send("a\ntls\ninjected\n").expect("a false \ngo\n")
	c.handshake(c.socket, &tls.Config{ServerName: "mail.example"})
	c.send("b\n").expect("b true mail.example\n")
	c.send("tls\n").reply().mentions(t, "has TLS already")
	c.finishSending().expectLast("")
	n.closed(reasonEOF)

	n.dial().send("tls\n").expect("go\n").send("this is no handshake\n")
	n.closed(reasonHandshake)
}

func TestStartTLSMayFollowTheGreeting(t *testing.T) {
	greet := onConnect(`@tcp.res.send = "go\n", @tcp.res.action = "starttls"`)
	n := start(t, setup{options: ";self-signed;starttls", rules: []string{greet, startTLSRules[1]}})
	c := n.dial().expect("go\n")
	c.handshake(c.socket, &tls.Config{})
	c.send("a\n").expect("a true \n")
}

func TestStartTLSIsNotPromisedByAListenerThatLacksIt(t *testing.T) {
	n := start(t, setup{rules: startTLSRules})
	n.dial().send("tls\n").reply().mentions(t, ";starttls")
}

func TestAnAnnouncedMessageIsNotDroppedInSilence(t *testing.T) {
	n := start(t, setup{rules: []string{
		onConnect(`@tcp.res.frame = {until: "#", max: 4}`), bracketRule,
		`WHEN @client.text == "data" EMIT @tcp.res.frame = {bytes: 1}`,
		`WHEN @client.text == "data" EMIT @tcp.res.frame = {until: ".", max: 4}`,
	}})
	n.dial().send("too long#data#too long.next.").expectLast("[data]")
	n.closed(reasonFraming)
}
