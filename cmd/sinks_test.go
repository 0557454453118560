//go:build unix

package cmd

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/txco/txco/route/control"
)

const (
	appenderFile  = "OPS/shop/_tcp/shop.txcl"
	appenderRules = `SCOPE 100
RULE store WHEN exists @client.json
  WITH stream = "orders", value = @client.json EXEC "txco://stream/append"
  EMIT .ok = true
`
)

// orderAPI is a sink's destination. It answers with its status, but refuses a bad order while it is picky.
type orderAPI struct {
	url    string
	status atomic.Int32
	picky  atomic.Bool
}

func (s *site) orderAPI(status int32) *orderAPI {
	api := new(orderAPI)
	api.status.Store(status)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); api.picky.Load() && strings.Contains(string(body), "bad") {
			http.Error(w, "no such \x1b[2Jitem", http.StatusUnprocessableEntity)
			return
		}
		w.WriteHeader(int(api.status.Load()))
	}))
	s.Cleanup(server.Close)
	api.url = server.URL
	return api
}

// expectOutput runs a command, and matches its output, which is its error if it is to fail.
func (s *site) expectOutput(succeeds bool, pattern string, args ...string) {
	s.Helper()
	out, err := s.command(args...).CombinedOutput()
	if (err == nil) != succeeds || !regexp.MustCompile(pattern).Match(out) {
		s.Fatalf("txco %q: %v\n%s\nwant %q", args, err, out, pattern)
	}
}

// awaitListedSinks returns once what txco sinks lists is as wanted.
func (s *site) awaitListedSinks(wanted func([]control.Sink) bool) {
	s.Helper()
	for giveUp := time.Now().Add(patience); ; {
		var sinks []control.Sink
		s.must(json.Unmarshal([]byte(s.run("sinks", "--json")), &sinks))
		if wanted(sinks) {
			return
		}
		if time.Now().After(giveUp) {
			s.Fatalf("the sinks are %+v", sinks)
		}
	}
}

func TestSinkCommands(t *testing.T) {
	s := newSite(t)
	api := s.orderAPI(http.StatusForbidden)
	p := s.start(serveShop("--metrics-addr", "127.0.0.1:0", "--egress-allow-cidrs", "127.0.0.1/32")...)
	secret := s.command("secrets", "set", "API")
	secret.Stdin = strings.NewReader(api.url + "/hush?key=hush")
	s.must(secret.Run())
	s.write(appenderFile, appenderRules+`SINK api WITH stream = "orders", secrets.url.secret = "API" EXEC "http://"`)
	s.run("push", "shop/_tcp")
	c := s.dial(p.addrs["default"], "")
	for _, order := range []string{"tea", "bad", "jam"} {
		c.ask(`{"item":"`+order+`"}`, `{"ok":true}`)
	}
	await := func(position, rejected int64) {
		t.Helper()
		s.awaitListedSinks(func(k []control.Sink) bool { return k[0].Position == position && k[0].Rejected == rejected })
	}

	const labels = `{sink="api",stack="shop/_tcp",stream="orders",tenant="default"}`
	p.awaitMetrics("txco_sink_failing"+labels+" 1", "txco_sink_pending_records"+labels+" 3", "txco_sink_oldest_pending_seconds"+labels,
		`txco_stream_records{stream="orders",tenant="default"} 3`, "txco_stream_bytes_limit 1.073741824e+09")
	s.expectOutput(true, `api +shop/_tcp +orders +failing +0 +3 +\d+s +0 .*403`, "sinks")
	s.expectOutput(true, `sink api of default:shop/_tcp is failing, with 3 records pending: .*403`, "status")
	s.expectOutput(true, `shop/_tcp  sink .*\n  sink api cannot deliver`, "errors")
	if shown := s.run("sinks", "--json") + s.run("status", "--json") + s.run("errors") + p.stderr.String(); strings.Contains(shown, "hush") {
		t.Errorf("the secret URL is in\n%s", shown)
	}
	s.expectOutput(false, "txco sinks skip api", "streams", "delete", "orders", "--yes")
	s.expectOutput(false, "shop/_tcp, its 1 sink and its 1 version", "delete", "shop/_tcp")
	s.expectOutput(true, "no records are set aside", "sinks", "rejected", "api")

	api.picky.Store(true)
	api.status.Store(http.StatusOK)
	await(3, 1)
	p.awaitMetrics("txco_sink_failing"+labels+" 0", "txco_sink_rejected_records"+labels+" 1", "txco_sink_position"+labels+" 3")
	s.expectOutput(true, `\n2 .* \{"item":"bad"\} +[^\x1b]*no such[^\x1b]*$`, "sinks", "rejected", "api")
	s.expectOutput(true, `^\[\n  \{"position":2,.*"answer":".*\}\n\]\n$`, "sinks", "rejected", "api", "--json")
	api.picky.Store(false)
	s.expectOutput(true, "api will send 1 record again", "sinks", "retry", "api")
	await(3, 0)

	s.expectOutput(true, `"state": "paused"`, "sinks", "pause", "api", "--json")
	s.expectOutput(false, "missing --to", "sinks", "rewind", "api")
	s.expectOutput(false, "positions begin at 1", "sinks", "rewind", "api", "--to", "0")
	s.expectOutput(false, "neither a position nor a time", "sinks", "rewind", "api", "--to", "noon")
	s.expectOutput(false, "the stream ends at position 3", "sinks", "rewind", "api", "--to", "99")
	s.expectOutput(true, "from position 3, with 1 record pending\nnote: it is paused", "sinks", "rewind", "api", "--to", "3")
	s.expectOutput(true, "from position 1, with 3 records pending", "sinks", "rewind", "api", "--to", "1h")
	s.expectOutput(false, "skip 3 records pending and 0 set aside.*\nnothing was skipped; confirm with --yes", "sinks", "skip", "api")
	s.expectOutput(true, "skipped 3 records", "sinks", "skip", "api", "--yes")
	s.expectOutput(true, "resumed api, with 0 records", "sinks", "resume", "api")
	c.ask(`{"item":"pie"}`, `{"ok":true}`)
	await(4, 0)
	for _, change := range []string{"retried", "paused", "rewound", "skipped", "resumed"} {
		p.stderr.await(`"msg":"sink ` + change + `","by":"operator","tenant":"default","stack":"shop/_tcp",.*"sink":"api"`)
	}

	s.write("OPS/audit/audit.txcl", `SINK api WITH stream = "orders" EXEC "`+api.url+`"`)
	s.run("push", "audit")
	s.expectOutput(true, "^api\n:", "__complete", "sinks", "pause", "")
	s.expectOutput(true, "^API\n:", "__complete", "secrets", "remove", "")
	s.expectOutput(false, "say which with --stack", "sinks", "pause", "api")
	s.expectOutput(true, `"stack": "audit"`, "sinks", "pause", "api", "--stack", "audit", "--json")
}

func TestALongAnswerIsCutShort(t *testing.T) {
	s := newSite(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status := http.StatusBadGateway
		if r.URL.Path == "/picky" {
			status = http.StatusBadRequest
		}
		http.Error(w, strings.Repeat("<p>é</p>", 50)+"the end", status)
	}))
	s.Cleanup(server.Close)
	p := s.start(serveShop("--egress-allow-cidrs", "127.0.0.1/32")...)
	s.write(appenderFile, appenderRules+`SINK down WITH stream = "orders" EXEC "`+server.URL+`"
SINK picky WITH stream = "orders" EXEC "`+server.URL+`/picky"`)
	s.run("push", "shop/_tcp")
	s.dial(p.addrs["default"], "").ask(`{"n":1}`, `{"ok":true}`)
	s.awaitListedSinks(func(k []control.Sink) bool { return k[0].Error != "" && k[1].Rejected == 1 })

	const short = ` answered \d+ .*: (<p>é</p>){10}…\n`
	s.expectOutput(true, short, "sinks")
	s.expectOutput(true, short, "status")
	s.expectOutput(true, short, "sinks", "rejected", "picky")
	s.expectOutput(true, "the end", "sinks", "--json")
}

func TestFollowingAStream(t *testing.T) {
	s := newSite(t)
	s.write(appenderFile, appenderRules)
	p := s.dev()
	p.stdout.await("`txco streams read orders --follow`")
	follow := func(args ...string) *process {
		return s.launch(s.command(append([]string{"streams", "read", "orders", "--follow"}, args...)...))
	}
	expectFailure := func(follower *process, pattern string) {
		t.Helper()
		follower.stderr.await(pattern)
		if <-follower.done; follower.cmd.ProcessState.ExitCode() != exitFailure {
			t.Errorf("the follower ended with %v", follower.cmd.ProcessState)
		}
	}

	first := follow()
	first.stderr.await("waiting for its first record")
	c := s.dial(p.addrs["default"], "")
	c.ask(`{"n":1}`, `{"ok":true}`)
	first.stdout.await(`^\{"n":1\}\n`)
	s.run("streams", "delete", "orders", "--yes")
	expectFailure(first, "has been deleted.*read it from the start\n$")

	interrupted, last := follow(), follow("--json")
	c.ask(`{"n":2}`, `{"ok":true}`)
	interrupted.stdout.await(`"n":2`)
	if code := interrupted.stop(os.Interrupt); code != 0 {
		t.Errorf("exit code %d at Ctrl-C", code)
	}
	last.stdout.await(`"position":1,.*"n":2`)
	s.must(c.conn.Close())
	p.stop(os.Interrupt)
	expectFailure(last, `the daemon has stopped.*\nto go on, run this again with --after 1 --epoch \w+\n`)
}

func TestDevRunsSinks(t *testing.T) {
	s := newSite(t)
	api := s.orderAPI(http.StatusServiceUnavailable)
	const sinkFile = "OPS/out/out.txcl"
	sink := `SINK api WITH stream = "orders" EXEC "` + api.url + `"`
	s.write(appenderFile, appenderRules)
	s.write(sinkFile, sink)
	p := s.dev()
	p.stdout.await("Watching")
	c := s.dial(p.addrs["default"], "")
	c.ask(`{"n":1}`, `{"ok":true}`)
	p.stdout.await("sink api cannot deliver.*503")

	// A sink whose files are gone stays until it has caught up.
	s.must(os.Remove(s.path(sinkFile)))
	p.stdout.await("deactivated out")
	s.expectOutput(true, `"pending": 1`, "sinks", "--json")
	api.status.Store(http.StatusOK)
	s.awaitListedSinks(func(k []control.Sink) bool { return len(k) == 0 })

	api.status.Store(http.StatusServiceUnavailable)
	s.save(sinkFile, sink)
	p.stdout.await("applied out")
	s.must(c.conn.Close())
	p.stop(os.Interrupt)
	p.stdout.await("sink api of out is behind: it has not delivered 1 record")
}
