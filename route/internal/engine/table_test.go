package engine

import (
	"cmp"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/kv"
	"github.com/txco/txco/route/internal/ops"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/stream"
	"github.com/txco/txco/route/internal/topics"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/value"
)

// These tests call every function and op in the table, with arguments made from its parameters'
// types. A new entry is tested with no change here, and a new type fails until it has samples.

// samples gives the expressions to try for a type. ._s, ._list and the like have the size under test.
var samples = map[*builtin.Type][]string{
	builtin.Any:      {"._s", "._digits", "._list", "._parsed", "._object", "._longKey", "._padded", "._json", "7"},
	builtin.String:   {"._s", "._noise", "._words", "._b64", "._json", "._brokenJSON", "._needle", `"a"`, `""`},
	builtin.Sequence: {"._s", "._list", "._parsed"},
	builtin.List:     {"._list", "._parsed", "._lists", "._items"},
	builtin.Whole:    {"3", "._n", "-._n"},
	builtin.Number:   {"1772600767"},

	builtin.Pattern:     {`"(a*)(b|c)"`, `"(a)"`},
	builtin.Layout:      {`"v:bytes[*]"`, `"v:u8[*]"`, `"v:hex[*]"`, `"v:(a:u8 b:f32)[*]"`, `"v:ibits6[*]"`, `"v:(a:u8 b:u8 IF a)[*] c:u16"`},
	builtin.ChecksumOf:  {`"crc16/x25"`},
	builtin.CharsetName: {`"utf-16le"`, `"cp1252"`, "._s"},
	builtin.Zone:        {`"Europe/Oslo"`, "._s"},
	builtin.TimeLayout:  {`"%F"`, "._layout"},
	builtin.Network:     {`"10.0.0.0/8"`, "._s"},
	builtin.KeyPath:     {`"k1"`, `"#.a"`, "._dots", "._s"},
	builtin.ClockFormat: {`"rfc3339"`, "._s"},
	builtin.ClockPart:   {`"hour"`, "._s"},

	builtin.SourcePath: {`"._s"`, `"._noise"`, `"._object"`, `"._parsed"`, "._dots"},
	builtin.TargetPath: {`"._out"`, "._s"},
	builtin.Key:        {`"k"`, "._s"},
	builtin.StreamName: {`"records"`, "._s"},
	builtin.Receiver:   {`"topic"`, "._s"},
	builtin.TTL:        {"60", "._s", "._digits"},
	builtin.Step:       {"1", "._digits"},
	builtin.Limit:      {"200", "._digits"},
	builtin.Flag:       {"true"},
	builtin.Method:     {`"PUT"`, "._s"},
	builtin.URL:        {`"http://a.test/"`, "._url"},
	builtin.Headers:    {"{a: ._s}", "._object"},
	builtin.SecretKey:  {`{key: {secret: "K"}}`, "{key: {secret: ._s}}"},
	builtin.Secrets:    {"null"},
}

func samplesOf(t *testing.T, p builtin.Param) []string {
	if list := samples[p.Type]; list != nil {
		return list
	}
	if p.Type.Words == nil {
		t.Fatalf("the type of %s has no samples", p.Name)
	}
	return builtin.Quoted(p.Type.Words)
}

// inputs returns values of about n bytes each.
func inputs(t *testing.T, n int) value.Value {
	parse := func(text string) value.Value {
		v, err := value.Heap.ParseStored(text)
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
	var members, items []string
	var numbers, lists []value.Value
	for i := range n / 12 {
		members = append(members, fmt.Sprintf(`"k%d":%d`, i*7919%(n/12), i%10))
		numbers, lists = append(numbers, value.NewInt(int64(i))), append(lists, value.NewArray(value.NewInt(1)))
	}
	for i := range 100 {
		items = append(items, fmt.Sprintf(`{"key":"k%d","value":"%s"}`, i, strings.Repeat("v", n/100)))
	}
	s := strings.Repeat("a", n)
	all := []value.Member{
		count("_n", int64(n)), text("_s", s), text("_digits", strings.Repeat("7", n)), text("_noise", strings.Repeat("\x00é%", n/4)),
		text("_words", strings.Repeat("a ", n/2)), text("_b64", strings.Repeat("YWFh", n/4)), text("_needle", s[:n/2]+"b"),
		text("_json", "["+strings.Repeat(`"\n",`, n/5)+"1]"), text("_brokenJSON", "["+strings.Repeat("1,", n/2)),
		text("_dots", strings.Repeat("a.", n/2)), text("_layout", strings.Repeat("%c", n/2)), text("_url", "http://a.test/"+strings.Repeat(" ", n)),
	}
	for key, v := range map[string]value.Value{
		"_list": value.NewArray(numbers...), "_lists": value.NewArray(lists...), "_parsed": parse(value.NewArray(numbers...).Text()),
		"_object": parse("{" + strings.Join(members, ",") + "}"), "_items": parse("[" + strings.Join(items, ",") + "]"),
		"_longKey": parse(`{"` + s + `":1}`), "_padded": parse("[" + strings.Repeat(" ", n) + "1]"),
	} {
		all = append(all, value.Member{Key: key, Value: v})
	}
	return value.NewObject(all...)
}

// calls returns rules that call a function with each combination of its samples.
func calls(t *testing.T, fn *builtin.Function) (rules []string) {
	lists := [][]string{nil}
	for _, p := range fn.Params {
		var longer [][]string
		for _, list := range lists {
			for _, sample := range samplesOf(t, p) {
				longer = append(longer, append(slices.Clone(list), sample))
			}
		}
		lists = longer
	}
	const most = 100
	for i := 0; i < len(lists); i += 1 + len(lists)/most {
		rules = append(rules, fmt.Sprintf("EMIT ._out = &%s(%s)", fn.Name, strings.Join(lists[i], ", ")))
	}
	return rules
}

// execs returns rules that run an op with each sample of each option, and the first of those that it needs.
func execs(t *testing.T, op *builtin.Op) (rules []string) {
	target := cmp.Or(map[string]string{builtin.HTTP: "http://a.test/", builtin.Jump: "t/200"}[op.Name], op.Name)
	needed := "timeout = 60000"
	for _, p := range op.Options {
		if !p.Optional || op.OneOf != nil && p.Name == op.OneOf[0] {
			needed += ", " + p.Name + " = " + samplesOf(t, p)[0]
		}
	}
	if op.Option("iv") != nil { // no sample has the size of a key or an iv
		needed += `, key = "0123456789abcdef", iv = "0123456789abcdef"`
		rules = append(rules, fmt.Sprintf(`WITH %s, mode = "gcm", iv = "0123456789ab" EXEC %q`, needed, target))
	}
	rules = append(rules, fmt.Sprintf("WITH %s EXEC %q", needed, target))
	for _, p := range op.Options {
		for _, sample := range samplesOf(t, p) {
			rules = append(rules, fmt.Sprintf("WITH %s, %s = %s EXEC %q", needed, p.Name, sample, target))
			if p.Name == "body_path" {
				rules = append(rules, fmt.Sprintf(`WITH body_path = %s, body_encoding = "form" EXEC %q`, sample, target))
			}
		}
	}
	return rules
}

// echo answers each request with its body.
type echo struct{}

func (echo) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: r.Body, ContentLength: -1}, nil
}

// cost is what one run took.
type cost struct{ allocated, charged, work int }

// bench runs rules on inputs of two sizes.
type bench struct {
	engine       Engine
	small, large value.Value
}

const smallBytes = 6000

func newBench(t *testing.T) *bench {
	db, err := store.OpenSQLite(t.Context(), "", zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	gate := journal.Open(journal.Options{Store: db, Logger: zap.NewNop(), Memory: func(string) *held.Account { return nil }})
	keys, err := kv.Open(t.Context(), kv.Options{Store: db, Journal: gate, Logger: zap.NewNop(), Now: time.Now, CacheBytes: 1 << 30})
	if err != nil {
		t.Fatal(err)
	}
	streams, err := stream.Open(t.Context(), stream.Options{Store: db, Journal: gate, Logger: zap.NewNop(), Now: time.Now, Retention: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	space := topics.NewSpace("t", nil, topics.Options{MaxQueueBytes: 1 << 30})
	t.Cleanup(func() {
		keys.Close()
		streams.Close()
		gate.Close()
		db.Close()
	})
	b := &bench{small: inputs(t, smallBytes), large: inputs(t, 10*smallBytes)}
	b.engine.MaxBytes = 64 << 20
	b.engine.Ops = &ops.Ops{KV: keys, Streams: streams, Now: time.Now, Transport: echo{}, MaxPayloadBytes: 1 << 30, Topics: func(string) *topics.Space { return space }}
	return b
}

// measure returns false for a rule that does not compile, or that the budget stops.
// The store's upkeep allocates too, now and then, so it takes the least of a few tries.
func (b *bench) measure(t *testing.T, rule string, data value.Value) (cost, bool) {
	least, ok := b.measureOnce(t, rule, data)
	for range 2 {
		again, _ := b.measureOnce(t, rule, data)
		least.allocated = min(least.allocated, again.allocated)
	}
	return least, ok
}

func (b *bench) measureOnce(t *testing.T, rule string, data value.Value) (c cost, ok bool) {
	files := []txcl.File{{Path: "100/r.txcl", Text: []byte(rule)}}
	stack, _ := txcl.Compile(txcl.BootStack, files, txcl.Options{})
	if stack == nil { // its op may need a tenant
		stack, _ = txcl.Compile("t", files, txcl.Options{})
	}
	if stack == nil {
		return c, false
	}
	m := b.engine.Machine()
	m.Request = Request{Context: t.Context(), Stack: stack, Stacks: noOtherStacks{}, Data: data}
	written := new(journal.Watermark)
	m.Ops.Watermark = written
	defer func() { _ = written.Wait(t.Context()) }()
	m.Env.Event = envelope.Event{Conn: &envelope.Conn{Tenant: "t"}, Source: "tcp"}
	var before, after runtime.MemStats
	m.begin(0)
	runtime.ReadMemStats(&before)
	m.evaluate()
	runtime.ReadMemStats(&after)
	if m.Err != nil {
		t.Fatalf("%s: %v", rule, m.Err)
	}
	return cost{int(after.TotalAlloc - before.TotalAlloc), m.Env.Arena.Used(), m.Env.Arena.Worked()}, m.Status != Exhausted
}

// eachRule measures every call of every entry, with the small inputs and the large.
func eachRule(t *testing.T, check func(rule string, small, large cost)) {
	b, entries := newBench(t), map[string][]string{}
	for _, name := range builtin.FunctionNames() {
		entries[name] = calls(t, builtin.Lookup(name))
	}
	for _, op := range builtin.Ops {
		entries[op.Name] = execs(t, op)
	}
	for name, rules := range entries {
		measured := 0
		for _, rule := range rules {
			small, compiled := b.measure(t, rule, b.small)
			if large, finished := b.measure(t, rule, b.large); compiled && finished {
				check(rule, small, large)
				measured++
			}
		}
		if measured == 0 {
			t.Errorf("no rule could call %s", name)
		}
	}
}

func TestEveryEntryWorksInProportionToItsInput(t *testing.T) {
	eachRule(t, func(rule string, small, large cost) {
		const most = 16 // for ten times the input, with room for a sort
		if large.work > most*small.work || large.allocated > most*small.allocated+1<<20 {
			t.Errorf("%s: %+v for one input, and %+v for ten times as much", rule, small, large)
		}
	})
}

// A function that skims is called for every part of its input, as rules do to cut it up.
func TestALoopOverPartsWorksInProportionToItsInput(t *testing.T) {
	b := newBench(t)
	for _, part := range []string{
		"&slice(._parsed, i, i + 2)", "&slice(._list, i, i + 2)", "&slice(._s, i, i + 2)", "&substr(._s, i, i + 2)", "._parsed[i]", "._parsed[-i]",
		`._object[f"k{i}"]`, `&get(._object, f"k{i}")`, `&has(._object, "none")`, "&len(._parsed)", "&len(._object)", "&type(._s)", "&coalesce(._s, 1) == null",
	} {
		rule := "EMIT ._out = &len([" + part + " FOR i IN &range(0, ._n / 12)])"
		small, _ := b.measure(t, rule, b.small)
		if large, ok := b.measure(t, rule, b.large); !ok || large.work > 16*small.work {
			t.Errorf("%s: %+v for one input, and %+v for ten times as much", part, small, large)
		}
	}
}
