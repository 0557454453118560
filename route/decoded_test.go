package route_test

import (
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route"
)

func decodings(trace route.Trace) (all []route.TraceDecoding) {
	for _, scope := range trace.Scopes {
		for _, rule := range scope.Rules {
			all = append(all, rule.Decoded...)
		}
	}
	return all
}

func describeDecodings(trace route.Trace) string {
	var calls []string
	for _, d := range decodings(trace) {
		text := d.Call
		if d.Data != nil {
			text += fmt.Sprintf(" of %q", d.Data)
		}
		for _, f := range d.Fields {
			text += fmt.Sprintf(" %s[%d:%d]%s=%s", f.Name, f.Start, f.End, f.Bits, f.Value)
		}
		calls = append(calls, text)
	}
	return strings.Join(calls, "; ")
}

func TestATraceShowsWhichBytesMadeEachField(t *testing.T) {
	for _, c := range []struct{ rule, line, want string }{
		{`EMIT .a = &unpack("_:u8 a:u16 b:bytes[*] c:u8", &slice(@client.text, 1))`, "xy\x01\x02\xfe\xff\x03",
			`&unpack a[2:4]=258 b[4:6]="x\"fe ff\"" c[6:7]=3`},
		{`EMIT .a = &unpack("_:bits3 a:bits3 b:bits1 c:bits9", @client.text)`, "\x1e\x05", `&unpack a[0:1]3-5=7 b[0:1]6=1 c[0:2]7-15=5`},
		{`EMIT .a = &unpack("n:u8 r:(v:u8[2] s:cstring)[n] _:(x:u8)", @client.text)`, "\x01\x02\x03hi\x00z",
			`&unpack n[0:1]=1 r.0.v.0[1:2]=2 r.0.v.1[2:3]=3 r.0.s[3:6]="hi"`},
		{`EMIT .a = &try_unpack("a:u8 b:u32", @client.text)`, "ab", `&unpack a[0:1]=97`},
		{`WHEN &match(@client.text, "(?P<verb>[a-z]+)(!)? (\d)") == 1 EMIT .a = 1`, "> go 7", `&match 0[2:6]="go 7" verb[2:4]="go" 3[5:6]="7"`},
		{`EMIT .a = &match(@client.text, "z")`, "a", `&match`},
		{`DEF &one(b) = &unpack("v:u8", b).v DEF &two(b) = &one(b) EMIT .a = [&two(w) FOR w IN &split(@client.text, ",")]`, "a,a",
			`&unpack v[0:1]=97; &unpack v[2:3]=97`},
		{`EMIT .a = &unpack("_:u8 v:u8", &unhex(@client.text))`, "4142", `&unpack of "AB" v[1:2]=66`},
		{`EMIT .a = &unpack("v:u8", &unhex(&hex(&slice(@client.text, 1))))`, "abcdefghi", `&unpack v[1:2]=98`},
		{`WITH redact = "@client.json.pin" EMIT .a = &match(@client.text, ":(\d+),.*:(\d)")`, `{"pin":12,"n":3}`,
			`&match 0[6:15]="[REDACTED]" 1[7:9]="[REDACTED]" 2[14:15]="3"`},
		{`WITH redact = "@client.json.pin" EMIT .a = &unpack("v:u8", &unhex(@client.json.pin)).w`, `{"pin":"4142"}`, ``},
		{`WITH redact = "@client.text" EMIT .a = &unpack("v:u8", @client.text).w`, "a", ``},
	} {
		if got := describeDecodings(traceOf(t, scopes(c.rule), c.line)); got != c.want {
			t.Errorf("%s\n got %s\nwant %s", c.rule, got, c.want)
		}
	}
}

func TestWhatATraceDecodesIsBounded(t *testing.T) {
	for _, rule := range []string{
		`EMIT .n = &len(&unpack("v:u8[*]", @client.text).v)`,
		`EMIT .n = &len(&unpack("_:bytes[66000] v:u8", @client.text))`,
		`EMIT .n = &len([&unpack("v:u8", &slice(@client.text, i)) FOR i IN &range(0, 500)])`,
	} {
		got := traceOf(t, scopes(rule), strings.Repeat("a", 70000))
		if size := len(describeDecodings(got)); size == 0 || size > 256<<10 || !got.Scopes[1].Rules[0].DecodedTruncated || got.Status != "ok" {
			t.Errorf("%s: %d bytes of fields, and the status %s", rule, size, got.Status)
		}
		if len(got.Data) != 64<<10 || got.Size != 70001 {
			t.Errorf("%s: the trace has %d bytes of %d", rule, len(got.Data), got.Size)
		}
	}
}

func TestATraceLocatesAGT06Latitude(t *testing.T) {
	rules := files{}
	for _, path := range must(filepath.Glob("../docs/examples/gps/OPS/gps/_tcp/*.txcl"))(t) {
		rules["t/"+filepath.Base(path)] = string(must(os.ReadFile(path))(t))
	}
	n := open(t)
	n.push(rules)
	c := n.connect()
	traces, stop := n.Watch(route.WatchOptions{})
	defer stop()
	var got route.Trace
	for _, message := range []string{"78780d01049015420323751800011f170d0a", "78781f121a03040c1e00c905a2814001702de82a145a0106010d0a0001020003738e0d0a"} {
		batch := c.Batch(t.Context(), route.BatchOptions{Replies: new([]byte)})
		must(batch.Run(must(hex.DecodeString(message))(t)))(t)
		batch.End()
		got = <-traces
	}
	if fields := describeDecodings(got); !strings.Contains(fields, "&unpack lat[11:15]=94536000 ") || hex.EncodeToString(got.Data[11:15]) != "05a28140" {
		t.Errorf("%x has the fields %s", got.Data, fields)
	}
}

func TestATraceSaysWhereEachRuleIsWritten(t *testing.T) {
	n := open(t)
	traces, stop := n.Watch(route.WatchOptions{})
	defer stop()
	const text = "# A comment.\r\nSCOPE 1\r\nRULE a WHEN .x == 1\r\n  EMIT .a = 1\r\n\r\n# Another.\r\nRULE b EMIT .b = %d\r\n"
	for i, b := range []int{1, 2, 1} {
		n.push(files{"t/all.txcl": fmt.Sprintf(text, b)})
		n.connect()
		scope := (<-traces).Scopes[0]
		got := []string{fmt.Sprint(scope.Stack, " ", scope.Version)}
		for _, r := range scope.Rules {
			got = append(got, fmt.Sprintf("%s:%d-%d", r.File, r.Line, r.EndLine))
		}
		if want := []string{fmt.Sprint("t ", i+1), "all.txcl:3-4", "all.txcl:7-7"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
