package traceview

import (
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/route"
)

func TestWrite(t *testing.T) {
	at, shop := time.Date(2030, 1, 2, 3, 4, 5, 6e6, time.Local), route.Target{Tenant: "default", Stack: "shop/_tcp"}
	for _, test := range []struct {
		trace route.Trace
		want  string
	}{{
		route.Trace{
			Time: at, Target: shop, Client: "192.0.2.1:7", Line: "ping\x1b[2J\r\n", Status: "error", Fuel: 145, DurationUS: 2345, Missed: 2,
			Scopes: []route.TraceScope{{Stage: "shop/_tcp/100", Rules: []route.TraceRule{
				{Name: "greet", Why: ".a == 1 is false: .a is \"\u009b\""},
				{Name: "ping", Fired: true, Wrote: []byte(`{"_txc":{"halt":true,"tcp":{"res":{"write":"pong\n"}}},"a.b":{"c":1}}`)},
				{Name: "idle", Fired: true, Wrote: []byte(`{}`)},
			}}, {Stage: "pay/5", Rules: []route.TraceRule{
				{Name: "post", Fired: true, Op: "https://example.com/", WaitedUS: 2100, Error: "refused\nagain"},
			}}},
		}, `(missed 2 runs)
03:04:05.006  shop/_tcp  192.0.2.1:7  "ping\x1b[2J\r\n"
  100    - greet  .a == 1 is false: .a is "\u009b"
         + ping   @halt = true
                  @tcp.res.write = "pong\n"
                  ."a.b" = {"c":1}
         + idle   wrote nothing
  pay/5  ! post   EXEC https://example.com/, waited 2.1ms
                  failed: refused\nagain
  error, fuel 145, 2.3ms

`}, {
		route.Trace{
			Time: at, Target: route.Target{Tenant: "acme", Stack: "a/_tcp"}, Client: "192.0.2.1:7", LineHidden: true,
			Truncated: true, Status: "exhausted", Result: []byte(`{"code":"txco_fuel_exhausted"}`), Fuel: 9, DurationUS: 8,
		}, `03:04:05.006  acme:a/_tcp  192.0.2.1:7  (line hidden)
  (some rules are not shown: the run was stopped within a scope, or did more than a trace holds)
  {"code":"txco_fuel_exhausted"}
  exhausted, fuel 9, 8µs

`}} {
		var got strings.Builder
		Write(&got, test.trace)
		if got.String() != test.want {
			t.Errorf("got:\n%s\nwant:\n%s", &got, test.want)
		}
	}
}

func TestWhatATopicPassesOnStaysText(t *testing.T) {
	for want, note := range map[string]route.Trace{
		`sent "a\x1b[2J\n"`: {Sent: []byte("a\x1b[2J\n"), SentSize: 6},
		`sent 6 bytes`:      {SentHidden: true, SentSize: 6},
	} {
		var got strings.Builder
		note.Note, note.NoteKind = "passed on from a topic", route.NoteSent
		Write(&got, note)
		if !strings.HasSuffix(got.String(), want+"\n  passed on from a topic\n\n") {
			t.Errorf("got %q, want %s", got.String(), want)
		}
	}
}
