package route_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/route"
	oracle "github.com/txco/txco/route/internal/oracle"
)

var (
	seeds  = flag.Int("seeds", 2000, "how many stacks to generate")
	record = flag.Bool("record", false, "write testdata/generated.jsonl")
)

// TestTheOldEngineAgrees runs the shared cases and generated stacks on both engines.
func TestTheOldEngineAgrees(t *testing.T) {
	if postgres != nil {
		t.Skip()
	}
	var cases []recorded
	for line := range strings.Lines(string(must(os.ReadFile("testdata/cases.jsonl"))(t))) {
		var c struct {
			Line  string
			Files files
		}
		check(t, json.Unmarshal([]byte(line), &c))
		if !strings.Contains(line, "<any>") {
			cases = append(cases, recorded{Files: c.Files, Lines: []string{c.Line}})
		}
	}
	shared := len(cases)
	for seed := range *seeds {
		cases = append(cases, generator{rand.New(rand.NewPCG(uint64(seed), 0))}.stack())
	}

	n, traced := open(t, small), open(t, small)
	_, stop := traced.Watch(route.WatchOptions{})
	defer stop()
	old := must(oracle.Open(t.Context(), oracle.Options{AutoVerifyLocal: true, Handlers: []string{"echo"}, MaxHops: smallHops, MaxFuel: route.DefaultMaxFuel, MaxRunBytes: route.DefaultMaxRunBytes}))(t)
	defer old.Close()
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	refused, wrong := 0, 0
	for i, c := range cases {
		c.Want = askOracle(t, old, i, c)
		if c.Want == nil {
			refused++
			continue
		}
		for _, n := range []*node{n, traced} {
			if got := n.answers(i, c); fmt.Sprint(got) != fmt.Sprint(c.Want) {
				t.Errorf("case %d: %s\n%q\ngot  %v\nwant %v", i, c.Files, c.Lines, got, c.Want)
				if wrong++; wrong > 6 {
					t.FailNow()
				}
				break
			}
		}
		if i >= shared && i < shared+400 {
			check(t, encoder.Encode(c))
		}
	}
	t.Logf("%d cases, %d of them refused", len(cases), refused)
	if *record {
		check(t, os.WriteFile("testdata/generated.jsonl", out.Bytes(), 0o644))
	}
}

func askOracle(t *testing.T, old *oracle.Router, i int, c recorded) (answers []answer) {
	tenant := fmt.Sprint("t", i)
	check(t, old.CreateTenant(t.Context(), tenant))
	var sources []oracle.Source
	for _, s := range c.Files.sources("t/_tcp/") {
		source := oracle.Source{Name: s.Name}
		for _, f := range s.Files {
			source.Files = append(source.Files, oracle.File(f))
		}
		sources = append(sources, source)
	}
	if _, err := old.Push(t.Context(), tenant, sources); err != nil {
		return nil
	}
	must(old.AddHostname(t.Context(), oracle.Hostname{Name: tenant + ".localhost", Tenant: tenant, Stack: "t", Verified: true}))(t)
	facts := conn(sni(tenant + ".localhost"))
	s, _, err := old.Connect(t.Context(), oracle.Conn{ID: facts.ID, Listener: facts.Listener, Inlet: facts.Inlet, Client: facts.Client, Local: facts.Local, TLS: oracle.TLS(facts.TLS)}, time.Minute)
	if s != nil {
		defer s.Close()
	}
	if err != nil {
		return []answer{{Status: "not connected"}}
	}
	for _, line := range c.Lines {
		res := must(s.Run(t.Context(), oracle.Event{Source: "tcp", Body: []byte(line + "\n"), Timeout: time.Minute}))(t)
		answers = append(answers, answer{string(res.Payload.AppendPublic(nil)), string(res.Payload.Get("@tcp.res").AppendPublic(nil)), res.Status, res.Fuel})
	}
	return answers
}

type generator struct{ *rand.Rand }

func (g generator) of(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) some(most int, between string, part func() string) string {
	parts := make([]string, 1+g.IntN(most))
	for i := range parts {
		parts[i] = part()
	}
	return strings.Join(parts, between)
}

func (g generator) stack() recorded {
	c := recorded{Files: files{"900/state.txcl": "EMIT .state = @tcp.state"}}
	for i := range 1 + g.IntN(7) {
		c.Files[fmt.Sprintf("%s/r%d.txcl", g.of("100", "100", "200", "200", "300", "sub/200"), i)] = g.rule()
	}
	for range 3 {
		c.Lines = append(c.Lines, g.of(`{"a":1,"b":"x","c":{"d":[1,2,{"e":null}]}}`, `{"a":"1","b":2.5,"a":true}`, `[1,"x",[2]]`, `add 1 2`, `x`, `12`, ``, `{"a":-3,"c":{"d":"é\n"},"b":[]}`, `{"a":`, `null`))
	}
	return c
}

func (g generator) literal() string {
	return g.of(`1`, `0`, `-3`, `2.5`, `1e2`, `12`, `"x"`, `""`, `"1"`, `"true"`, `"a.b"`, `"add"`, `"line"`, `true`, `FALSE`, `null`, `b64"x"`, `"a\n{b}"`)
}

func (g generator) data() string {
	return g.of(".a", ".a", ".b", "._m", "._m.a", ".a.b", ".b.0", "._m.c.d", ".c.2", ".a-1", `.a."x.y"`, ".scope", ".in", ".rule", ".b.-1", ".for.if")
}

func (g generator) source() string {
	if g.IntN(2) == 0 {
		return g.data()
	}
	return g.of("@client.text", "@client.json", "@client.json.a", "@client.json.b", "@client.json.c.d", "@client.json.c.d.2", "@client.json.0", "@client.body", "@client",
		"@tcp.phase", "@tcp.state", "@tcp.state.a", "@tcp.res", "@tcp.res.state.a", "@error.rule", "@ttl", "@fuel_used", "@halt", "@telemetry", "@tcp.tls.enabled", "._kv")
}

func (g generator) target() string {
	if g.IntN(4) > 0 {
		return g.data()
	}
	return g.of("@tcp.res.state.a", "@tcp.res.state.b.c", "@tcp.res.write", "@tcp.res.other", "@telemetry.a", "@client.ip", "@tcp.state.a", "._ts")
}

var generated = strings.Fields(`b64encode:v b64decode:v try_b64decode:v urlencode:v urldecode:v hex:v unhex:v sha256:v trim:v upper:v lower:v replace:vvv concat:vvv
	join:vs split:vs fields:v fields:vi substr:vii try_substr:vii repeat:vi pad:vis json:v try_json:v to_json:v get:vp try_get:vp has:vp set:vpv object:sv object:svsv array:vv
	array: len:v type:v eq:vv coalesce:vv if:vvv number:v add:vv sub:vv mul:vi div:vi mod:vi match:vr len:vv`)

func (g generator) value(depth int, paths bool) string {
	switch n := g.IntN(10); {
	case n < 4 && paths:
		return g.source()
	case n < 6 || depth == 0:
		return g.literal()
	case n == 6:
		return "[" + g.some(3, ", ", g.literal) + g.of("", ",") + "]"
	}
	name, params, _ := strings.Cut(g.of(generated...), ":")
	var args []string
	for _, p := range params {
		switch p {
		case 's':
			args = append(args, g.of(`"a"`, `" "`, `"b"`))
		case 'i':
			args = append(args, g.of("0", "1", "2", "-4"))
		case 'p':
			args = append(args, g.of(`"a"`, `"c.d.#"`, `"c.d.1"`, `"0"`))
		case 'r':
			args = append(args, g.of(`"(a)(.*)"`, `"\\d+"`))
		default:
			args = append(args, g.value(depth-1, paths))
		}
	}
	return "&" + name + "(" + strings.Join(args, ", ") + ")"
}

func (g generator) condition(depth int) string {
	switch n := g.IntN(12); {
	case n == 0 && depth > 0:
		return "!" + g.condition(depth-1)
	case n == 1 && depth > 0:
		return "(" + g.condition(depth-1) + ")"
	case n < 5 && depth > 0:
		return g.condition(depth-1) + g.of(" && ", " || ", ", ") + g.condition(depth-1)
	case n == 5:
		return g.source() + g.of(" =~ ", " !~ ") + g.of(`/^a/`, `/\d/`, `"x"`)
	case n == 6:
		return g.source() + g.of(" == ", " != ", " < ") + g.value(2, false)
	}
	return g.source() + g.of(" == ", " != ", " != ", "<", " <= ", " > ", ">=") + g.literal()
}

func (g generator) assigns() string {
	return g.some(3, g.of(", ", ", ", " ", "\n"), func() string { return g.target() + " = " + g.value(2, true) })
}

func (g generator) rule() string {
	var clauses []string
	maybe := func(oneIn int, clause string) {
		if g.IntN(oneIn) == 0 {
			clauses = append(clauses, clause)
		}
	}
	maybe(2, g.of("WHEN ", "when ")+g.condition(2))
	maybe(4, "SET "+g.assigns())
	maybe(8, "SELECT "+g.of("*", g.source(), g.source()+" AS "+g.data()+" DEFAULT "+g.value(1, true)))
	maybe(8, "SET "+g.assigns())
	maybe(8, "PRIORITY "+g.of("1", "-1"))
	maybe(12, "WITH "+g.of("rule", "in", "scope", "exists", "for", "x", "f")+" = "+g.value(1, true)+g.of("", " in = 2", " rule = 1", " scope = .a if = 3"))
	maybe(4, g.of(
		`EXEC "txco://noop"`, `EXEC "t/_tcp/sub/200"`,
		`WITH from = "`+g.source()+`", to = "`+g.target()+`" EXEC "txco://copy"`,
		`WITH key = "k", value = `+g.value(1, true)+` EXEC "txco://kv/set"`,
		`WITH key = "k" into = "`+g.data()+`" EXEC "txco://kv/get"`,
		`WITH key = "n" EXEC "txco://kv/incr"`,
	))
	maybe(1, "EMIT "+g.assigns())
	maybe(8, "EMIT "+g.of("@halt = "+g.value(0, true), "@goto = 300", "@goto = 100", `@goto = "t/_tcp/sub/200"`, `@delete = "`+g.data()+`"`, `@delete = [".a", "@tcp.res"]`, "@ttl = 3", `@tcp.res.action = "close"`))
	return strings.Join(clauses, g.of(" ", "\n"))
}
