package txtest

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route"
)

func recordedRun(number int, data, sent string) route.Trace {
	saw := &route.Saw{Clock: time.Date(2026, 3, 4, 12, 30, number, 0, time.UTC), Before: fmt.Sprintf(`{"state":{"n":%d}}`, number)}
	saw.Facts.Local = netip.MustParseAddrPort("127.0.0.1:5050")
	return route.Trace{
		RunID: fmt.Sprintf("ab-%d", number), Conn: "ab", Client: "[::1]:4000", Target: route.Target{Tenant: "default", Stack: "shop/_tcp"},
		Source: "tcp", Status: "ok", Data: []byte(data), Size: int64(len(data)), Sent: []byte(sent), SentSize: len(sent), Saw: saw,
	}
}

func TestATranscriptResumesAfterMissedRuns(t *testing.T) {
	later := recordedRun(5, "b\r\n", "two\r\n")
	later.Missed = 2
	got, err := FromTraces([]route.Trace{recordedRun(2, "a\r\n", "one\r\n"), later, recordedRun(6, "c\r\n", "")})
	const want = `# Recorded from shop/_tcp. Keep it in OPS/shop/_tcp, where txco test plays it.
# The trace missed 2 runs.
clock 2026-03-04T12:30:02Z

resume id=ab client=[::1]:4000 local=127.0.0.1:5050 crlf {"state":{"n":2}}
> a
< one
# The trace missed 2 runs here.
drop
resume id=ab client=[::1]:4000 local=127.0.0.1:5050 crlf at=2026-03-04T12:30:05Z {"state":{"n":5}}
> b
< two
wait 1s
> c
`
	if string(got) != want || err != nil {
		t.Errorf("got %v and:\n%s", err, got)
	}
}

func TestTracesThatWereNotRecordedAreRefused(t *testing.T) {
	run := recordedRun(2, "a\n", "")
	run.Saw = nil
	if _, err := FromTraces([]route.Trace{run}); err == nil || !strings.Contains(err.Error(), "record=true") {
		t.Errorf("got %v", err)
	}
}

func TestAClientsBytesStayTextInATranscript(t *testing.T) {
	parts := []string{"\n", "\r", " ", "\t", "\x1b", "\xff", "\u2028", "\u00a0", "\ufeff", ">", "<", "#", `"`, "--hex", wildcard, "{}", "\nclosed\n", "a"}
	random := rand.New(rand.NewPCG(1, 2))
	hostile := func() (text string) {
		for range 1 + random.IntN(4) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	for range 2000 {
		data, body, topic, message := hostile(), hostile(), hostile(), hostile()
		run, event := recordedRun(2, data, hostile()), recordedRun(3, "", "")
		run.Saw.Facts.SNI, run.Notices = hostile(), []route.Notice{{Kind: "report", Text: hostile()}}
		run.Saw.KV = []route.SawEntry{{Namespace: hostile(), Key: []byte(hostile()), Value: encode(hostile())}}
		run.Saw.HTTP = []route.SawExchange{{Method: "POST", URL: "http://localhost/" + hostile(), Request: []byte(hostile()), Status: 200, Body: []byte(body)}}
		event.Phase, event.Subject, event.Saw.Message = "message", topic, []byte(message)
		note := route.Trace{Conn: run.Conn, Target: run.Target, Source: "tcp", Status: "note", Note: hostile()}
		text, err := FromTraces([]route.Trace{run, note, event})
		if err != nil {
			t.Fatal(err)
		}
		parsed, err := Parse("recorded", text)
		if err != nil || plain.Text(string(text)) != string(text) {
			t.Fatalf("%v in %q", err, text)
		}
		var got []string
		for _, s := range parsed.steps {
			switch a := s.action.(type) {
			case response:
				got = append(got, a.body)
			case send:
				if !a.raw {
					a.data += parsed.steps[0].action.(connect).eol
				}
				got = append(got, a.data)
			case post:
				got = append(got, a.Topic, a.Data)
			}
		}
		if want := []string{body, data, topic, message}; fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
			t.Fatalf("got %q, want %q, from:\n%s", got, want, text)
		}
	}
}

func TestMistakesInTheLinesOfARecording(t *testing.T) {
	for text, want := range map[string]string{
		"resume":                                 "resume ends with an object",
		`resume {"send":"hi"}`:                   `no "send" to resume`,
		`resume {"frame":"morse"}`:               "@tcp.res.frame",
		`resume {"state":1}`:                     "must be an object",
		"connect id=ab\nconnect id=ab":           "still open",
		"connect at=noon":                        "at takes a time",
		"drop":                                   "no connection yet",
		"connect\ndrop\n< bye":                   "must follow",
		"connect\ndeliver":                       "write deliver TEXT",
		"unset a b":                              "write unset",
		"receivers lobby many":                   "write receivers",
		"respond GET http://a/ 200 --bytes text": "double quotes",
	} {
		if _, err := play(t, "t/_tcp", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
