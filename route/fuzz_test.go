package route_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/lang"
	"github.com/txco/txco/route/processor"
)

// cannedHTTP keeps fuzzed rules off the network.
type cannedHTTP struct{}

func (cannedHTTP) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"a":[1]}`))}, nil
}

// FuzzRule compiles rules, which form feeds separate, two to a scope. If they are
// sound it runs them, with a trace and without.
func FuzzRule(f *testing.F) {
	f.Add(`WHEN !(.a =~ /x\// || .b == &now()) SET @x."y z" = [1, b64"q"] SELECT .a AS .b.0 DEFAULT 1e3 WITH from = "@x", to = "l.-1" EXEC "txco://copy"`, "{}")
	f.Add(`EMIT .a = &set(@client.json, "l.#", &pad(&to_json(._txc), -9, "x")), @delete = ["a.l"], @goto = "t/1", @ttl = 9`, `{"l":[1]}`)
	f.Add("EMIT .a.b = @client.text\f\fWITH into = \"r\" EXEC \"https://api.example/\"\fEMIT .a.c = .a", "hi")
	f.Add(`EMIT .a = 1 / &len(@client.text)`, "hi")
	if flag.Lookup("test.fuzz").Value.String() != "" { // TestCases has run them otherwise
		for line := range strings.Lines(string(must(os.ReadFile("testdata/cases.jsonl"))(f))) {
			var c struct {
				Line  string
				Files files
			}
			check(f, json.Unmarshal([]byte(line), &c))
			f.Add(strings.Join(slices.Sorted(maps.Values(c.Files)), "\f\f"), c.Line)
		}
	}
	n := open(f, func(o *control.Options) { o.UsageLog, o.MaxRunBytes, o.Transport = io.Discard, 1<<20, cannedHTTP{} })
	f.Fuzz(func(t *testing.T, text, line string) {
		rules := files{}
		for i, rule := range strings.Split(text, "\f") {
			if rule != "" || i == 0 {
				rules[fmt.Sprintf("t/%d/r%d.txcl", 1+i/2, i)] = rule
			}
		}
		found, _ := lang.Lint(rules.sources(""), nil)
		for _, d := range found {
			if shown := d.Render("f"); strings.Count(shown, "\n") > 2 || strings.ContainsAny(shown, "\x1b\r") || d.Line < 1 || d.Column < 1 {
				t.Errorf("%+v", d)
			}
		}
		if slices.ContainsFunc(found, func(d lang.Diagnostic) bool { return !d.Warning }) {
			return
		}
		must(n.Stacks.Push(t.Context(), "default", rules.sources("")))(t)
		before := replyTo(t, n, line)
		_, stop := n.Watch(route.WatchOptions{})
		traced := replyTo(t, n, line)
		stop()
		// Clocks, ids and kv make a reply differ by themselves.
		if traced != before && before != "" && traced != "" && !strings.Contains(text, "kv") && replyTo(t, n, line) == before {
			t.Errorf("plain  %s\ntraced %s", before, traced)
		}
	})
}

// replyTo returns the reply and the verdict on a new connection, or "" if a limit ended it.
func replyTo(t *testing.T, n *node, line string) string {
	const timeout = time.Second
	var res processor.Result
	s, _, err := n.Connect(t.Context(), conn(), timeout)
	if s != nil {
		defer s.Close()
	}
	if err == nil {
		res, err = s.Run(t.Context(), route.Event{Source: "tcp", Body: []byte(line + "\n"), Timeout: timeout})
	}
	if errors.Is(err, route.ErrExhausted) || errors.Is(err, route.ErrTimeout) {
		return ""
	}
	if errors.Is(err, route.ErrConnectFailed) {
		return err.Error()
	}
	check(t, err)
	reply := res.Payload.AppendPublic(nil)
	if !json.Valid(reply) {
		t.Errorf("the reply is not JSON: %s", reply)
	}
	return fmt.Sprintf("%s %s %d %q", reply, res.Status, res.Fuel, res.Payload.Get("@tcp.res.write").String())
}
