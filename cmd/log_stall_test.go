//go:build unix

package cmd

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

// startUnread starts a daemon, and reads its stderr only until it is ready.
func (s *site) startUnread(flags ...string) (p *process, resume func()) {
	r, w, err := os.Pipe()
	s.must(err)
	s.Cleanup(func() { _ = r.Close() })
	c := s.command(serveShop(append(flags, "--metrics-addr", "127.0.0.1:0")...)...)
	c.Stderr = w
	p = s.launch(c)
	s.must(w.Close())
	p.addrs = map[string]string{}
	dec := json.NewDecoder(r)
	for line := (logLine{}); line.Msg != "ready"; {
		line = logLine{}
		s.must(dec.Decode(&line))
		p.addrs[line.Listener] = line.Addr
	}
	s.pushShop("EMIT .v = 1")
	return p, func() { go func() { _, _ = io.Copy(p.stderr, r) }() }
}

func (p *process) awaitHealth(want string) {
	p.Helper()
	for giveUp := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		_, body := p.httpGet("http://" + p.addrs["metrics"] + "/healthz")
		if strings.Contains(body, want) {
			return
		}
		if time.Now().After(giveUp) {
			p.Fatalf("/healthz says %q, want %q", body, want)
		}
	}
}

// askUntilClosed returns how many lines were answered on one connection.
func (p *process) askUntilClosed() (answered int) {
	c := p.dial(p.addrs["default"], "")
	for isAnswered(c.conn) {
		answered++
	}
	c.expectClose()
	return answered
}

func TestUnreadLogLinesAreDroppedAndCounted(t *testing.T) {
	s := newSite(t)
	// The listener's name makes each close line long.
	name := strings.Repeat("n", 10_000)
	p, resume := s.startUnread("--usage-log", "off", "--tcp-listen-addrs", name+"=127.0.0.1:0")
	for range 300 {
		s.dial(p.addrs[name], "").expectClose()
	}
	s.dial(p.addrs["default"], "").ask("x", `{"v":1}`)
	p.expectHealth(http.StatusOK)
	_, page := s.httpGet("http://" + p.addrs["metrics"] + "/metrics")
	_, count, _ := strings.Cut(page, "\ntxco_log_lines_dropped_total ")
	count, _, _ = strings.Cut(count, "\n")
	resume()
	p.stderr.await(`log lines were dropped.*"lines":` + count + `}`)
}

func TestUnreadUsageLinesHoldBackOnlyTheirTenant(t *testing.T) {
	s := newSite(t)
	p, resume := s.startUnread("--tcp-resp-timeout", "1s", "--tcp-connect-resp-timeout", "1s",
		"--tcp-listen-addrs", "quiet=127.0.0.1:0", "--ingress-listeners", "quiet=acme:shop/_tcp")
	s.run("tenant", "create", "acme")
	s.run("push", "shop/_tcp", "--tenant", "acme")
	answered := p.askUntilClosed()
	s.dial(p.addrs["default"], "").expectClose()
	s.dial(p.addrs["quiet"], "").ask("x", `{"v":1}`)
	for tenant, want := range map[string]bool{"default": true, "acme": false} {
		if told := s.run("errors", "--tenant", tenant); strings.Contains(told, "makes usage lines faster") != want {
			t.Errorf("%s is told:\n%s", tenant, told)
		}
	}

	resume()
	p.awaitHealth("ok\n")
	s.dial(p.addrs["default"], "").ask("x", `{"v":1}`)
	if code := p.stop(sigterm); code != 0 {
		t.Errorf("exit code %d", code)
	}
	p.stderr.await(`"msg":"connection closed".*"bytes_in":2,`)
	if got, want := len(p.logs("usage")), answered+5; got != want {
		t.Errorf("%d usage lines, want %d", got, want)
	}
}

func TestShutdownEndsThoughTheLogIsUnread(t *testing.T) {
	s := newSite(t)
	p, _ := s.startUnread("--tcp-resp-timeout", "1s")
	p.askUntilClosed()
	if code := p.stop(sigterm); code != 1 {
		t.Errorf("exit code %d, though usage lines were lost", code)
	}
}
