package route_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
)

func traceOf(t *testing.T, rules files, line string) route.Trace {
	n := open(t)
	n.push(rules)
	c := n.connect()
	traces, stop := n.Watch(route.WatchOptions{Tenant: "default", Record: true})
	defer stop()
	must(c.try(line))(t)
	return <-traces
}

// spelledOut returns a trace's JSON, and after it the bytes that are in base64 there.
func spelledOut(t *testing.T, trace route.Trace) string {
	text := string(must(json.Marshal(trace))(t)) + string(trace.Data) + string(trace.Sent)
	for _, d := range decodings(trace) {
		text += string(d.Data)
	}
	return text
}

func TestTrace(t *testing.T) {
	got := traceOf(t, scopes(
		`WHEN @src == "tcp" && (@client.json.n > 3 || !.x == "") ; PRIORITY 1 EXEC "txco://noop" EMIT @tcp.res.write = b64"hi" ; EMIT .low = 1`,
		`EMIT .x = &len(1) ; SELECT * SET .late = 1`,
	), `{"n":2}`)
	var lines []string
	for _, scope := range got.Scopes {
		for _, r := range scope.Rules {
			lines = append(lines, fmt.Sprintf("%s %d %s %v: %s%s%s%s", scope.Stage, scope.Fuel, r.Name, r.Fired, r.Why, r.Op, r.Wrote, r.Error))
		}
	}
	want := `t/1 10 connect false: @tcp.phase == "connect" is false: @tcp.phase is "line"
t/100 45 b true: txco://noop{"_txc":{"tcp":{"res":{"write":"hi"}}}}
t/100 45 a false: (@client.json.n > 3 || !.x == "") is false: @client.json.n is 2, .x is missing
t/100 45 c false: a rule above its priority of 0 fired
t/200 55 a true: &len: a number has no length
t/200 55 b true: {"late":1}`
	if text := strings.Join(lines, "\n"); text != want || got.Line != "{\"n\":2}\n" || got.Status != "error" || got.Fuel != 55 {
		t.Errorf("got\n%s\nwant\n%s\nin %+v", text, want, got)
	}
}

func TestATraceShowsTheArgumentsOfCalls(t *testing.T) {
	const rules = `DEF &inverse(x) = 1 / x DEF &less(x, y) = &inverse(x - y) WHEN &less(@client.json.n, 3) < 0 ; ` +
		`EMIT .a = &less(@client.json.n, 1), .b = &less(@client.json.n, 5)`
	for hint, want := range map[string]string{
		``:                               `&less(5, 3) = 0.5; &less(5, 1) = 0.25; &inverse(0) failed; &less(5, 5) failed`,
		`WITH redact = "@client.json.n"`: `&less(_, _) = _; &less(_, _) = _; &inverse(_) failed; &less(_, _) failed`,
	} {
		var calls []string
		for _, rule := range traceOf(t, scopes(rules+" "+hint), `{"n":5}`).Scopes[1].Rules {
			calls = append(calls, rule.Calls...)
		}
		if got := strings.ReplaceAll(strings.Join(calls, "; "), `"[REDACTED]"`, "_"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestRedactAndOmit(t *testing.T) {
	const line = `{"user":"annabel","pin":"hush\u002d1","blob":"hush-2"}`
	for name, c := range map[string]struct {
		rules files
		shown string
	}{
		"fields of the line": {scopes(`WITH redact = "@client.json.pin", omit = ["@client.json.blob"] EMIT ._m = @client.json, .raw = @client.body, .text = @client.text`),
			`"line":"{\"pin\":\"[REDACTED]\",\"user\":\"annabel\"}"`},
		"copies": {scopes(`EMIT ._m = @client.json`, `WHEN ._m.pin == 1 WITH redact = "_m.pin, _m.blob" ; EMIT @tcp.res.write = &b64encode(&concat("pin ", ._m.pin)), .user = ._m.user`),
			`"write":"pin [REDACTED]"`},
		"deleted later": {scopes(`WITH redact = "pin", omit = "blob" EMIT .pin = @client.json.pin, .blob = @client.json.blob`, `EMIT .copy = .pin, @delete = "pin"`),
			`"wrote":{"pin":"[REDACTED]"}`},
		"a stream's name": {scopes(`WITH redact = "@client.json.pin, @client.json.blob", stream = f"log-{@client.json.pin}", value = 1 EXEC "txco://stream/append"`),
			`"stream":"log-[REDACTED]"`},
		"the whole line":    {scopes(`WITH redact = "@client.body" EMIT .in = @client.json, .w = &fields(@client.text)`), `"line_hidden":true`},
		"a rule that fails": {scopes(`WITH redact = "secret" EMIT .secret = &add(@client.json.pin, 1)`), `"line_hidden":true`},
	} {
		text := spelledOut(t, traceOf(t, c.rules, line))
		if strings.Contains(text, "hush") || strings.Contains(text, "eyJ1c2VyIjoiYW5uYWJlbCIsInBpbiI6Imh1") || !strings.Contains(text, c.shown) {
			t.Errorf("%s: want %s, and nothing hushed, in %s", name, c.shown, text)
		}
	}
}

func TestNoTraceShowsACiphersKey(t *testing.T) {
	const op = ` WITH mode = "ctr", iv = "0123456789abcdef", data = "a", key = %s EXEC "txco://aes/encrypt"`
	const key, inHex = `"hush-hush-hush-1"`, `"687573682D687573682D687573682D31"`
	for name, rules := range map[string]files{
		"written out":          scopes(fmt.Sprintf(op, key)),
		"from the line":        scopes(fmt.Sprintf(op, `&slice(@client.text, 4)`)),
		"computed":             scopes(`EMIT ._k = `+key, `WHEN ._k == "other" EMIT .a = 1`, fmt.Sprintf(op, `&concat(._k, "")`)),
		"decoded":              scopes(`EMIT ._k = `+inHex, fmt.Sprintf(op, `&slice(&unhex(._k), 0)`)),
		"never used":           scopes(`EMIT ._k = {a: `+key+`}`, `WHEN ._k.a == "other"`+fmt.Sprintf(op, `._k[&lower("A")]`)),
		"kept for later":       scopes(`EMIT @tcp.res.state.k = `+key, `WHEN exists @tcp.state.k`+fmt.Sprintf(op, `@tcp.state.k`)),
		"decoded later":        scopes(`DEF &key(k) = &unhex(k) EMIT @tcp.res.state.k = "hush-hush-hush-1"`, `WHEN exists @tcp.state.k`+fmt.Sprintf(op, `&key(@tcp.state.k)`)),
		"sliced later":         scopes(`EMIT @tcp.res.state.k = &slice(@client.text, 4)`, `WHEN exists @tcp.state.k`+fmt.Sprintf(op, `&slice(@tcp.state.k, 0, 16)`)),
		"sliced in steps":      scopes(`EMIT ._all = `+key, `EMIT @tcp.res.state = {k: ._all}`, `WHEN exists @tcp.state.k EMIT ._k = &slice(@tcp.state.k, 1)`, `WHEN exists ._k SET .k = &concat(._k, "!")`+fmt.Sprintf(op, `.k`)),
		"sliced by a function": scopes(`DEF &key(n) = &slice(@tcp.state.k, 0, n) EMIT @tcp.res.state.k = `+key, `WHEN exists @tcp.state.k`+fmt.Sprintf(op, `&key(16)`)),
		"stored in hex":        scopes(`EMIT @tcp.res.state.k = &unpack("_:bytes[4] k:hex[16]", @client.text).k`, `WHEN exists @tcp.state.k`+fmt.Sprintf(op, `&unhex(&slice(@tcp.state.k, 0, 32))`)),
		"taken apart":          scopes(`EMIT ._k = `+key, `EMIT .n = &len(&unpack("a:bytes[5]", &slice(._k, 0, 7)))`+fmt.Sprintf(op, `._k`)),
		"a failed op":          scopes(`EMIT ._k = `+key, fmt.Sprintf(op, `&repeat(._k, 1), key_encoding = "hex"`)),
		"an argument":          scopes(`DEF &head(k) = &slice(k, 0, 8) EMIT ._k = `+key, `EMIT .n = &len(&head(._k))`+fmt.Sprintf(op, `._k`)),
		"a result":             scopes(`DEF &key(text, from) = &slice(text, from)` + fmt.Sprintf(op, `&key(@client.text, 4)`)),
		"the wrong type":       scopes(`EMIT ._k = `+key, fmt.Sprintf(op, `[._k]`)),
	} {
		text := spelledOut(t, traceOf(t, rules, "key hush-hush-hush-1"))
		if strings.Contains(text, "hush") || strings.Contains(text, "68757368") || !strings.Contains(text, `"line":"key [REDACTED]`) {
			t.Errorf("%s: want the line, and no key, in %s", name, text)
		}
	}
}

func TestATraceHidesCallsInARunThatSkipsTheCipher(t *testing.T) {
	rules := scopes(`DEF &key(id, n) = f"hush-hush-hush{id}{n}" WHEN &key(@client.text, 1) == "" ` +
		`WITH mode = "ctr", iv = "0123456789abcdef", data = "a", key = &key(@client.text, 1) EXEC "txco://aes/encrypt"`)
	rule := traceOf(t, rules, "a").Scopes[1].Rules[0]
	if len(rule.Calls) == 0 || strings.Contains(fmt.Sprint(rule), "hush") {
		t.Errorf("want the calls, and no key, in %+v", rule)
	}
}

func TestRedactionIsOnePassOverEverySpelling(t *testing.T) {
	got := traceOf(t, scopes(`WITH redact = "@client.json.t" EMIT .x = &to_json(@client.json.x)`), `{"t":["a&bc","REDA","CTED"],"x":"a&bc"}`)
	if string(got.Result) != `{"x":"\"[REDACTED]\""}` {
		t.Errorf("%s", got.Result)
	}
}

func TestALineWithNothingToRedactIsShown(t *testing.T) {
	if got := traceOf(t, scopes(`WITH redact = "@client.json.token"`), `{"lat":1}`); got.Line != `{"lat":1}` {
		t.Errorf("%+v", got)
	}
}

func TestWatchersSeeOnlyTheirsAndHoldNothingUp(t *testing.T) {
	n := open(t)
	n.addTenant(control.Tenant{Slug: "acme"})
	n.push(files{"t/1/a.txcl": ``, "_sys/boot/1/a.txcl": ``})
	queued := map[route.WatchOptions]int{
		{}: 5, {Tenant: "default"}: 4, {Tenant: "default", Stack: "t", Queue: 2}: 2,
		{Tenant: "acme"}: 0, {Tenant: "default", Stack: "tt"}: 0, {Tenant: "default", Stack: "_sys/boot"}: 1,
	}
	traces := map[route.WatchOptions]<-chan route.Trace{}
	for options := range queued {
		var stop func()
		traces[options], stop = n.Watch(options)
		defer stop()
	}
	c := n.connect()
	for range 3 {
		c.expect("", `{}`)
	}
	for options, want := range queued {
		if got := len(traces[options]); got != want {
			t.Errorf("%+v has %d traces, want %d", options, got, want)
		}
	}
	slow := traces[route.WatchOptions{Tenant: "default", Stack: "t", Queue: 2}]
	<-slow
	<-slow
	c.expect("", `{}`)
	if (<-slow).Missed != 2 {
		t.Error("the runs that were missed are not counted")
	}
}

func TestATraceIsBounded(t *testing.T) {
	got := traceOf(t, scopes(`EMIT .big = @client.text, @goto = 100 ; WHEN .big == 1 ; WHEN .no == 1`), strings.Repeat("x", 1<<20))
	if text := must(json.Marshal(got))(t); !got.Truncated || len(text) > 300<<10 || got.Status != "exhausted" {
		t.Errorf("%d bytes, truncated %v, %s", len(text), got.Truncated, got.Status)
	}
}

func TestATraceExplainsAnExpressionByItsParts(t *testing.T) {
	n := open(t)
	n.push(scopes(`WHEN &len(@client.text) + 1 > .most ; WHEN &unpack("n:u32", @client.text).n > 0 ; EMIT @tcp.res.send = x"00 ff"`))
	c := n.connect()
	traces, stop := n.Watch(route.WatchOptions{})
	defer stop()
	c.expect("\x01\xfe", `{}`)
	trace := <-traces
	rules := trace.Scopes[1].Rules
	for i, pair := range [][2]string{
		{trace.LineHex, "01 fe 0a"},
		{rules[0].Why, `&len(@client.text) + 1 > .most is false: @client.text is "x\"01 fe\"", &len(@client.text) + 1 is 3, .most is missing`},
		{regexp.MustCompile(`failed.*`).FindString(rules[1].Why), `failed (&unpack: there are too few bytes for the field n)`},
		{string(rules[2].Wrote), `{"_txc":{"tcp":{"res":{"send":"x\"00 ff\""}}}}`},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%d: got  %s\nwant %s", i, pair[0], pair[1])
		}
	}
}
