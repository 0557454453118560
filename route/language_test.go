package route_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
)

// scopes makes the stack t, one scope for each text. " ; " separates the rules
// of a scope. The connect run does nothing.
func scopes(texts ...string) files {
	f := files{"t/1/connect.txcl": `WHEN @tcp.phase == "connect" EMIT @halt = true`}
	for i, text := range texts {
		for j, rule := range strings.Split(text, " ; ") {
			f[fmt.Sprintf("t/%d00/%c.txcl", i+1, 'a'+j)] = rule
		}
	}
	return f
}

func TestLanguage(t *testing.T) {
	const in = `EMIT ._i = @client.json`
	for _, c := range []struct {
		name  string
		rules files
		line  string
		want  string
	}{
		{"real values are compared", scopes(in, `WHEN ._i.a > 40 EMIT .gt = true ; WHEN ._i.s <= 90 EMIT .le = true`),
			`{"a":40.5,"s":"152.37"}`, `{"gt":true}`},
		{"large integers are exact", scopes(in, `WHEN ._i.id == 9007199254740992 EMIT .wrong = true ; EMIT .id = ._i.id, .next = &add(._i.id, 2), .long = ._i.long`),
			`{"id":9007199254740993,"long":-123456789012345678901234567890}`, `{"id":9007199254740993,"long":-123456789012345678901234567890,"next":9007199254740995}`},
		{"arithmetic leaves int64 without wrapping", scopes(`EMIT .a = &add(9223372036854775807, 1), .m = &mul(4294967296, 4294967296), .s = &sub(-9223372036854775807, 2)`),
			``, `{"a":9223372036854775808,"m":18446744073709551616,"s":-9223372036854775809}`},
		{"copy cannot forge a fact", scopes(`SET .v = "x" WITH from = ".v", to = "@client.ip" EXEC "txco://copy" ; SET .v = 1 WITH from = "v", to = "_txc" EXEC "txco://copy"`, `EMIT .ip = @client.ip`),
			``, `{"ip":"127.0.0.1"}`},
		{"a line cannot set a fact", scopes(`EMIT ._txc = @client.json._txc, @tcp = @client.json._txc.tcp`, `EMIT .t = @tenant, .w = @tcp.res.write`),
			`{"_txc":{"tenant":"x","tcp":{"res":{"write":"eA=="}}}}`, `{"t":"default","w":null}`},
		{"merge across types", scopes(`EMIT .o.a = [1], .o.b.k = 1, .o.c = 1`, `EMIT .o.a.k = 2, .o.b = [2], .o.c = [3]`),
			``, `{"o":{"a":{"k":2},"b":[2],"c":[3]}}`},
		{"merge into parsed values", scopes(`EMIT .o = @client.json`, `EMIT .o.l.0 = 3, .o.m.z = 1, @delete = "o.m.x"`),
			`{"l":[1,2],"m":{"y":0,"x":1,"y":2}}`, `{"o":{"l":[1,2,3],"m":{"y":2,"z":1}}}`},
		{"concat prints plain decimals", scopes(`EMIT .s = &concat(1234567, " ", 1e21, " ", 1e-7)`), ``, `{"s":"1234567 1000000000000000000000 0.0000001"}`},
		{"a failure in SET keeps the envelope", scopes(`EMIT .kept = 1`, `SET .x = &div(1, 0) EXEC "t/900"`, `EMIT .rule = @error.rule`),
			``, `{"error":{"message":"\u0026div: division by zero"},"kept":1,"rule":"t/a"}`},
		{"a failure in WITH or DEFAULT", scopes(`WITH a = &len(1) EMIT .w = 1 ; SELECT .x DEFAULT &div(1, 0) EMIT .d = 1`, `EMIT @delete = "error", .failed = &type(.error)`),
			``, `{"failed":"object"}`},
		{"a failed SET after SELECT writes only the error", scopes(`SELECT * SET .a = 1, .b = &div(1, 0) EMIT .e = 1`, `EMIT @delete = "error.message"`),
			``, `{"e":1,"error":{}}`},
		{"a failed op shows only in @error", scopes(`EXEC "txco://copy" EMIT .x = 1`, `EMIT .e = @error`),
			``, `{"e":{"message":"it needs WITH from = …","rule":"t/a"}}`},
		{"EMIT lowers the hops", scopes(`EMIT @ttl = 3`, `EMIT @goto = 200`), ``,
			`{"code":"txcl_scope_ttl_exhausted","consumed":5,"last_stage":"t/200","last_transitions":["t/100-\u003et/200","t/200-\u003et/200","t/200-\u003et/200"],"max_ttl":500}`},
		{"tied priorities all run", scopes(`PRIORITY 2 EMIT .a = 1 ; PRIORITY 2 EMIT .b = 1 ; EMIT .c = 1`, `PRIORITY -1 EMIT .d = 1 ; EMIT .e = 1`),
			``, `{"a":1,"b":1,"e":1}`},
		{"an empty string is not null", scopes(`EMIT ._s = ""`, `WHEN ._s == null EMIT .a = 1 ; WHEN ._s != null && .no == null EMIT .b = 1`), ``, `{"b":1}`},
		{"a bad @goto ends the run", scopes(`EMIT @goto = "abc"`, `EMIT .no = 1`), ``,
			`{"error":{"message":"@goto takes a scope, such as 300, or a stage, such as \"shop/300\""}}`},
		{"lenient spellings", scopes("\ufeffEmit .n = null, .e = 1e3, .o = 010, .s = \"a\r\nb\" wHeN @client.text =~ /^\\/\\/$/\r\n"),
			`//`, `{"e":1000,"n":null,"o":10,"s":"a\nb"}`},
		{"UTF-16", scopes("\xff\xfeE\x00M\x00I\x00T\x00.\x00a\x00=\x001\x00"), ``, `{"a":1}`},
		{"the line, three ways", scopes(`EMIT .b = @client.body, .t = @client.text, .j = @client.json, .p = @tcp.phase`),
			"[1]\r", `{"b":"WzFdDQo=","j":[1],"p":"line","t":"[1]"}`},
		{"an empty line is no connect", scopes(`WHEN @client.body != "" EMIT .t = @client.text, .j = @client.json`), ``, `{"j":null,"t":""}`},
		{"invalid UTF-8", scopes(`EMIT .t = &upper(@client.text), .h = &hex(&upper(@client.text))`), "a\xff\x00", `{"h":"41ff00","t":"A\ufffd\u0000"}`},
		{"deep JSON", scopes(`EMIT .j = @client.json, .t = &try_json(@client.text)`), strings.Repeat("[", 100000), `{"j":null,"t":null}`},
		{"facts as a whole", scopes(`EMIT @tcp.res.action = "x"`, `EMIT .tcp = @tcp, .c = @client, .ts = &len(._ts), .i = @ingress, .v = @hostname_verified, .r = @rid`), `x`,
			`{"c":{"body":"eAo=","ip":"127.0.0.1"},"i":"default","r":"c0ffee-2","tcp":{"inlet":"_tcp","listener":"default","local":{"ip":"127.0.0.1","port":5050},"phase":"line","remote":{"port":40000},"res":{"action":"x"},"tls":{"enabled":false}},"ts":20,"v":false}`},
		{"a view may shadow the body", scopes(`SELECT .x AS @client.body DEFAULT b64"mine" EMIT .t = &b64decode(@client.body)`), `theirs`, `{"t":"mine"}`},
		{"text functions", scopes(`EMIT .a = &trim(" a b\t"), .b = &lower("ÅB"), .c = &replace("aXbX", "X", "--"), .d = &fields(" a  b c "), .e = &fields("SET k  a b", 3), .f = &unhex("6869"), .g = &split("é,", ""), .h = &split("", ",")`),
			``, `{"a":"a b","b":"åb","c":"a--b--","d":["a","b","c"],"e":["SET","k","a b"],"f":"hi","g":["é",","],"h":[""]}`},
		{"value functions", scopes(in, `EMIT .m = &match(._i.s, "(\d+)-(x)?"), .no = &match("", "a"), .n = &number("1e2"), .nn = &number("x"), .eq = &eq(._i.o, &object("k", [1.0])), .if = &if("t", 1, &div(1, 0)), .co = &coalesce(.no, false, 1), .in = &in_cidr("::ffff:127.0.0.1", "::1/128", "127.0.0.0/8"), .try = &try_substr("a")`),
			`{"s":"a12-","o":{"k":[1]}}`, `{"co":false,"eq":true,"if":1,"in":true,"m":["12-","12",""],"n":100,"nn":null,"no":null,"try":null}`},
		{"fallback passes a stack that does not exist", files{"t/100/a.txcl": `EMIT @goto = "t/a/b/150"`, "t/a/b/150/a.txcl": `EMIT .l = [1]`, "t/140/a.txcl": `EMIT .l = [2]`, "t/160/a.txcl": `EMIT .l = [3]`},
			``, `{"l":[1,3]}`},
	} {
		bothWays(t, c.name, func(_ *testing.T, n *node) {
			n.push(c.rules)
			n.connect().expect(c.line, c.want)
		})
	}
}

func TestMemoryBudget(t *testing.T) {
	for name, rules := range map[string]files{
		"a doubling list":   scopes(`EMIT .l = [1]`, `EMIT .l = .l, @goto = 200`),
		"a doubling string": scopes(`EMIT .s = "x"`, `EMIT .s = &concat(.s, .s), @goto = 200`),
		"a shared tree":     scopes(`EMIT .t.a = .t, .t.b = .t, @goto = 100`),
		"a far index":       scopes(`EMIT .l.99999999999999999999 = 1`),
		"a far, deep index": scopes(`EMIT .a.b.c.99999999999 = 1, .a.l.0.9999999999 = 1`),
		"a wide pad":        scopes(`EMIT .s = &pad("", -9223372036854775807, "x")`),
		"a replacement":     scopes(`SET .s = &repeat("x", 1000000) EMIT .r = &replace(.s, "x", .s)`),
		"a deep path":       scopes(`EMIT .d = &set(null, &repeat("a.", 5000), 1)`),
		"an escaped reply":  scopes(`EMIT .s = &pad("", 2000000, "<")`),
		"a lenient call":    scopes(`EMIT .d = &try_get(null, &repeat(&repeat("a.", 500), 1000))`),
	} {
		t.Run(name, func(t *testing.T) {
			n := open(t, func(o *control.Options) { o.MaxRunBytes = 8 << 20 })
			n.push(rules)
			c := n.connect()
			for range 2 { // the connection goes on
				if reply := must(c.try("x"))(t); !strings.HasPrefix(reply, `{"code":"txco_memory_exhausted",`) {
					t.Fatalf("got %.200s", reply)
				}
			}
		})
	}
}

func TestLargestLineFitsTheMemoryBudget(t *testing.T) {
	n := open(t)
	n.push(scopes(`EMIT .n = &len(&json(&b64decode(@client.body)))`))
	n.connect().expect("["+strings.Repeat("1,", 5<<20-2)+"1]", fmt.Sprintf(`{"n":%d}`, 5<<20-1))
}

func TestAnEndlessRunStops(t *testing.T) {
	n := open(t, func(o *control.Options) { o.MaxHops, o.MaxFuel, o.MaxRunBytes = 0, 0, 0 })
	n.push(scopes(`EMIT @goto = 100`))
	c := n.connect()
	event := route.Event{Source: "tcp", Body: []byte("\n"), Timeout: 10 * time.Millisecond}
	if _, err := c.Run(t.Context(), event); !errors.Is(err, route.ErrTimeout) {
		t.Errorf("past its timeout: %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	event.Timeout = 0
	if _, err := c.Run(ctx, event); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with its context ended: %v", err)
	}
}

// Runs share pooled memory and compiled rules. Neither may carry anything over,
// and a result must outlast the runs after it and the buffer that it came from.
func TestNothingOutlivesARun(t *testing.T) {
	n := open(t)
	n.push(scopes(`SET .seen = .mine SELECT @client.json.v AS .v SET .mine = .v EMIT .was = .seen, .t = @client.text, .u = @client.json.u`))
	var wg sync.WaitGroup
	for worker := range 4 {
		c := n.connect()
		wg.Go(func() {
			var kept []func()
			var body []byte
			for i := range 200 {
				v := worker*1000 + i
				u := [...]string{`1`, `[2]`, `{"long":[3,4]}`}[i%3] // containers stay on the line's tape
				body = fmt.Appendf(body[:0], `{"u":%s,"v":%d}`, u, v)
				line := string(body)
				res, err := c.Run(t.Context(), route.Event{Source: "tcp", Body: body})
				kept = append(kept, func() {
					want := fmt.Sprintf(`{"mine":%d,"t":%q,"u":%s,"v":%[1]d,"was":null}`, v, line, u)
					if got := string(res.Payload.AppendPublic(nil)); got != want || err != nil {
						t.Errorf("got %s, %v; want %s", got, err, want)
					}
				})
			}
			for _, verify := range kept {
				verify()
			}
		})
	}
	wg.Wait()
}

func TestState(t *testing.T) {
	n := open(t)
	n.push(scopes(`EMIT @tcp.res.state = @client.json, .state = @tcp.state`))
	c, other := n.connect(), n.connect()
	c.expect(`{"user":"ann","o":{"a":1}}`, `{"state":null}`)
	other.expect(`{}`, `{"state":null}`)
	c.expect(`{"o":{"b":2},"n":1}`, `{"state":{"o":{"a":1},"user":"ann"}}`)
	c.expect(`{"user":null}`, `{"state":{"n":1,"o":{"b":2},"user":"ann"}}`)
	c.expect(`{"n":2,"big":"`+strings.Repeat("x", 64<<10)+`"}`, `{"error":{"message":"@tcp.res.state was refused, and the reply with it: a connection's state may be 65536 bytes of JSON; keep less, or raise --tcp-max-state-bytes"}}`)
	c.expect(`{}`, `{"state":{"n":1,"o":{"b":2}}}`)
	c.Close()
	var statuses []string
	for _, line := range n.usageLines() {
		if line.Status != "ok" {
			statuses = append(statuses, line.Rid+" "+line.Status)
		}
	}
	if got := fmt.Sprint(statuses); got != "[c0ffee-5 error]" {
		t.Errorf("runs that were not ok: %s", got)
	}
}

func TestHandlerFacts(t *testing.T) {
	n := open(t)
	n.push(scopes(`EMIT .src = @src, .echo = @echo, .phase = @tcp.phase, .ip = @client.ip, @echo.res.n = 7, @echo.bytes = 0, @irc.res.x = 1`))
	event := route.Event{Source: "echo", Facts: map[string]any{"bytes": 5, "list": []string{"a"}}}
	p := must(n.connect().Run(t.Context(), event))(t).Payload
	if got := string(p.AppendPublic(nil)); got != `{"echo":{"bytes":5,"list":["a"]},"ip":"127.0.0.1","phase":null,"src":"echo"}` {
		t.Error(got)
	}
	if p.Get("@echo.res.n").Int() != 7 || p.Get("@irc.res.x").Exists() || p.Get(".echo.list").List()[0].String() != "a" {
		t.Errorf("verdicts: %s", p)
	}
}

// Rules that test one path for literals are found through an index. A double
// negation keeps a rule out of it, and must change nothing.
func TestTheIndexChangesNoAnswer(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	values := []string{`0`, `1`, `1.5`, `9007199254740993`, `9007199254740992`, `""`, `"1"`, `"a"`, `"true"`, `"[1]"`, `true`, `null`}
	pick := func(list ...string) string { return list[random.IntN(len(list))] }
	test := func() string {
		return "@client.json." + pick("a", "a", "b") + pick(" == ", " == ", " == ", " != ") + pick(values...)
	}
	for range 10 {
		indexed, plain := open(t), open(t)
		rules, hidden := files{}, files{}
		for i := range 60 {
			when := pick(test(), test()+" && "+test(), test()+" || "+test())
			name, rest := fmt.Sprintf("t/1/%d.txcl", i), fmt.Sprintf(" PRIORITY %d EMIT .l = [%d]", random.IntN(20)/19, i)
			rules[name], hidden[name] = "WHEN "+when+rest, "WHEN !!("+when+")"+rest
		}
		indexed.push(rules)
		plain.push(hidden)
		got, want := indexed.connect(), plain.connect()
		for range 100 {
			line := fmt.Sprintf(`{"a":%s,"b":%s}`, pick(append(values, "[1]", "-0")...), pick(values...))
			got.expect(line, must(want.try(line))(t))
		}
	}
}

// Left alone, each of these would take minutes.
func TestOneRuleCannotOutlastTheTimeout(t *testing.T) {
	line := `{"id":1.` + strings.Repeat("0", 4<<20) + "}\n"
	for name, rule := range map[string]string{
		"a regex":    `WHEN @client.text =~ /\w{1,900}@\w{1,900}/`,
		"a match":    `EMIT .m = &match(@client.text, "(\w{1,900})@\w{1,900}")`,
		"many tests": "WHEN .x == 1" + strings.Repeat(" || @client.json.id == 2 || @client.text == 2", 10000),
		"many reads": "EMIT" + strings.Repeat(" .a = @client.json.id", 20000),
	} {
		n := open(t)
		n.push(scopes(rule))
		if _, err := n.connect().Run(t.Context(), route.Event{Source: "tcp", Body: []byte(line), Timeout: 20 * time.Millisecond}); !errors.Is(err, route.ErrTimeout) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestARegexOnALongLine(t *testing.T) {
	n := open(t)
	n.push(scopes(`WHEN @client.text =~ /^a+é(x{900})?$/ EMIT .m = &get(&match(@client.text, "(x{900})?(é)$"), "2")`))
	n.connect().expect(strings.Repeat("a", 20000)+"é", `{"m":"é"}`)
}

func TestALineOfManyKeysCostsWhatIsRead(t *testing.T) {
	var line, emits, want []string
	for i := range 50000 {
		line = append(line, fmt.Sprintf(`"f%d":%[1]d`, i))
	}
	for i := 10; i < 40; i++ {
		emits, want = append(emits, fmt.Sprintf(".f%d = ._m.f%[1]d", i)), append(want, line[i])
	}
	bothWays(t, "30 of 50,000", func(_ *testing.T, n *node) {
		n.push(scopes(`EMIT ._m = @client.json`, "EMIT "+strings.Join(emits, ", ")))
		n.connect().expect("{"+strings.Join(line, ",")+"}", "{"+strings.Join(want, ",")+"}")
	})
}

func TestAStackMayNameMoreKeysThanThereAreSlots(t *testing.T) {
	var writes, reads, want []string
	for i := 100; i < 200; i++ {
		writes = append(writes, fmt.Sprintf("._k%d.v = [%[1]d]", i))
		reads, want = append(reads, fmt.Sprintf(".k%d = ._k%[1]d.v", i)), append(want, fmt.Sprintf(`"k%d":[%[1]d,%[1]d]`, i))
	}
	write := "EMIT " + strings.Join(writes, ", ")
	bothWays(t, "200 keys", func(_ *testing.T, n *node) {
		n.push(scopes(write+" ; "+write, "WHEN ._k199.v.1 == 199 EMIT "+strings.Join(reads, ", ")))
		c := n.connect()
		c.expect("x", "{"+strings.Join(want, ",")+"}")
		c.expect("y", "{"+strings.Join(want, ",")+"}")
	})
}

func TestTextLosesOnlyALineEnd(t *testing.T) {
	n := open(t)
	n.push(files{"t/100/a.txcl": `EMIT .text = @client.text`})
	c := n.connect()
	for body, want := range map[string]string{"a\r\n": "a", "a\n": "a", "a\r": "a\r", "a\r\r\n": "a\r", "\n": ""} {
		res := must(c.Run(t.Context(), route.Event{Source: "tcp", Body: []byte(body)}))(t)
		if got := res.Payload.Get("text").String(); got != want {
			t.Errorf("%q gave %q, want %q", body, got, want)
		}
	}
}
