//go:build unix

package cmd

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/txco/txco/route"
)

func (s *site) trace(args ...string) *process {
	s.Helper()
	p := s.launch(s.command(append([]string{"trace"}, args...)...))
	p.stderr.await("(?m)^tracing ")
	return p
}

func TestTraceFollowsADaemon(t *testing.T) {
	s := newSite(t)
	p := s.start(serveShop()...)
	s.pushShop(`WHEN @client.json.op == "ping" WITH redact = "@client.json.token" EMIT .answer = "pong"`)
	c := s.dial(p.addrs["default"], "")
	c.ask("early", "{}")

	text, lines, other := s.trace("shop"), s.trace("--json"), s.trace("till")
	c.ask(`{"op":"ping","token":"hunter2"}`, `{"answer":"pong"}`)
	text.stdout.await(`(?s)say.*pong`)
	if code := text.stop(os.Interrupt); code != 0 {
		t.Errorf("exit code %d after Ctrl-C", code)
	}

	s.must(c.conn.Close())
	p.stop(sigterm)
	if a, b := lines.exitCode(), other.exitCode(); a != 0 || b != 0 {
		t.Errorf("exit codes %d and %d after the daemon's shutdown", a, b)
	}
	var run route.Trace
	s.must(json.Unmarshal([]byte(lines.stdout.String()), &run))
	if run.Stack != "shop/_tcp" || string(run.Result) != `{"answer":"pong"}` || strings.Contains(lines.stdout.String()+text.stdout.String(), "hunter2") {
		t.Errorf("traced %s", lines.stdout)
	}
	if other.stdout.String() != "" || !strings.Contains(other.stderr.String(), "no stack till") {
		t.Errorf("another stack's trace printed %s%s", other.stdout, other.stderr)
	}
}

func TestTraceFailsWithItsDaemon(t *testing.T) {
	s := newSite(t)
	p := s.start(serveShop()...)
	watcher := s.trace()
	p.stop(os.Kill)
	watcher.stderr.await("broke off")
	if code := watcher.exitCode(); code != 1 {
		t.Errorf("exit code %d", code)
	}
}
