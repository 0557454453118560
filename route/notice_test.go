package route_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/errlog"
)

// errorsAfter runs lines on a raw connection, whose scope 2 has some rules, and returns the errors.
func errorsAfter(t *testing.T, traced bool, rules string, lines ...string) (found []string) {
	log := new(errlog.Log)
	n := open(t, func(o *control.Options) { o.Errors = log })
	n.push(files{"t/t.txcl": `SCOPE 1 RULE open WHEN @tcp.phase == "connect" EMIT @tcp.res.raw = true, @halt = true SCOPE 2 ` + rules})
	if traced {
		_, stop := n.Watch(route.WatchOptions{})
		defer stop()
	}
	runs := n.connect().Batch(t.Context(), route.BatchOptions{Replies: new([]byte)})
	defer runs.End()
	for _, line := range lines {
		_, _ = runs.Run([]byte(line + "\n")) // a failure shows among the errors
	}
	for _, e := range log.Recent("") {
		found = append(found, fmt.Sprintf("%d %s %s %s", e.Count, e.Kind, e.Rule, e.Cause))
	}
	return found
}

func TestNothingVanishes(t *testing.T) {
	const unhandled, lost = `to ignore it (x"68 69 0a")`, "overwritten t/b rule a of"
	for rules, want := range map[string][]string{
		`RULE a WHEN .never EMIT @tcp.res.send = "x"`:               {unhandled},
		`RULE a EMIT @halt = true, .a = 1`:                          {unhandled},
		`RULE a EMIT @tcp.res.send = null, @tcp.res.action = null`:  {unhandled},
		`RULE a EMIT @report = null`:                                {unhandled},
		`RULE a EXEC "t/3" SCOPE 3 RULE b`:                          {unhandled},
		`RULE a WITH redact = "@client.text"`:                       {"to ignore it ([REDACTED])"},
		`RULE a EMIT @tcp.res.send = ""`:                            nil,
		`RULE a EMIT @tcp.res.state.n = 1`:                          nil,
		`RULE a EMIT @tcp.res.action = "close"`:                     nil,
		`RULE a WITH key = "k", value = 1 EXEC "txco://kv/set"`:     nil,
		`RULE a EMIT @report = f"{@client.text}\n"`:                 {`report t/a hi\n`},
		`RULE a EMIT @report = "x" RULE b EMIT @report = {y: 1}`:    {"report t/a x", `report t/b {"y":1}`},
		`RULE a EMIT @report = "x", @telemetry.a = 1`:               {"report t/a x"},
		`RULE a SELECT * SET @report = "x"`:                         {"report t/a x"},
		`RULE a EMIT @report = &repeat("é", 5000)`:                  {"a " + strings.Repeat("é", 128) + "…"},
		`RULE a EMIT @report = "x" SCOPE 3 RULE b EMIT .a = .b + 1`: {"report t/a x", "rule t/b"},
		`RULE a WITH omit = ".k" EMIT @report = @client.text`:       {"report t/a [REDACTED]"},
		`RULE a WITH omit = ".k" EMIT @report = &if(.k, "x", "y")`:  {"report t/a y"},

		`RULE a EMIT @tcp.res.send = "1" RULE b EMIT @tcp.res.send = "2"`:                       {lost},
		`RULE a EMIT @tcp.res.send = "1" RULE b EMIT @tcp.res.send = null, @tcp.res.raw = true`: {lost},
		`RULE a EMIT @tcp.res.send = "1" RULE b EMIT @tcp.res.write = b64"2"`:                   {lost},
		`RULE a EMIT @tcp.res.write = b64"1" RULE b EMIT @tcp.res.send = "2"`:                   {lost},
		`RULE a EXEC "txco://noop" EMIT @tcp.res.send = "1" RULE b EMIT @tcp.res = {send: 2}`:   {lost},
		`RULE a EMIT @tcp.res.send = "1" RULE b EMIT @tcp.res.send = ""`:                        {lost},
		`RULE a EMIT @tcp.res.send = "" RULE b EMIT @tcp.res.write = b64"2"`:                    {lost},
		`RULE a EMIT @tcp.res.send = "" RULE b EMIT @tcp.res.send = "2"`:                        nil,
		`RULE a EMIT @tcp.res.send = "1" RULE b EMIT @tcp.res.send = "1"`:                       nil,
		`RULE a EMIT @tcp.res.send = "1" RULE b EMIT @tcp.res.write = ""`:                       nil,
		`RULE a EMIT @tcp.res.write = b64"1" RULE b EMIT @tcp.res.send = null`:                  nil,
		`RULE a EMIT @tcp.res.send = {a: 1} RULE b EMIT @tcp.res.send = {b: 2}`:                 nil,
		`RULE a EMIT @tcp.res.send = null RULE b EMIT @tcp.res.send = "2"`:                      nil,
		`RULE a PRIORITY 1 EMIT @tcp.res.send = "1" RULE b EMIT @tcp.res.send = "2"`:            nil,
		`RULE a EMIT @tcp.res.send = "1" SCOPE 3 RULE b EMIT @tcp.res.send = "2"`:               nil,
	} {
		for _, traced := range []bool{false, true} {
			if got := errorsAfter(t, traced, rules, "hi"); !slices.EqualFunc(got, want, strings.Contains) {
				t.Errorf("%s, traced: %v\ngot  %q\nwant %q", rules, traced, got, want)
			}
		}
	}
}

func TestAFloodOfReportsDisplacesNothing(t *testing.T) {
	lines := []string{"fail", "rare"}
	for i := range 1000 {
		lines = append(lines, fmt.Sprint("r", i), fmt.Sprint("u", i))
	}
	got := errorsAfter(t, false, `RULE fail WHEN @client.text == "fail" EMIT .a = .b + 1
		RULE rare WHEN @client.text == "rare" EMIT @report = "rare"
		RULE flood WHEN @client.text =~ /^r\d/ EMIT @report = @client.text`, lines...)
	want := []string{"1 rule t/fail", "1 report t/rare rare"}
	for i := range 10 {
		want = append(want, fmt.Sprint("1 report t/flood r", i))
	}
	want = append(want, "990 report t/flood other texts, of which this is the latest (r999)", "1000 unhandled")
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("got %q", got)
	}
}

func TestANoticeInATraceShowsNoKey(t *testing.T) {
	const key = "0123456789abcdef"
	n := open(t)
	n.push(files{"t/t.txcl": `SCOPE 1 RULE a WHEN @tcp.phase == "line" WITH mode = "ctr", key = @client.text, iv = &repeat(x"00", 16), data = "" EXEC "txco://aes/encrypt"
		EMIT @report = f"bad {@client.text}"`})
	c := n.connect()
	traces, stop := n.Watch(route.WatchOptions{})
	defer stop()
	must(c.try(key))(t)
	if got := fmt.Sprint((<-traces).Notices); got != "[report: t/a: bad [REDACTED]]" {
		t.Error(got)
	}
}
