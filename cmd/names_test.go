//go:build unix

package cmd

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/txco/txco/listener"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/errlog"
)

const namingRules = `SCOPE 100
RULE open WHEN @tcp.phase == "connect" EMIT @tcp.res.raw = true
RULE login WHEN @client.text =~ /^login / EMIT @tcp.res.name = &slice(@client.text, 6), @tcp.res.send = "ok\n"
RULE who WHEN @client.text == "who" EMIT @tcp.res.send = f"{&coalesce(@tcp.name, "nobody")}\n"
RULE bad WHEN @client.text == "bad" EMIT @report = "bad checksum", @tcp.res.send = "no\n"
`

func (s *site) startNaming() *process {
	p := s.start(serveUpgradable()...)
	s.write("OPS/shop/_tcp/shop.txcl", namingRules)
	s.run("push", "shop/_tcp")
	return p
}

func (s *site) login(p *process, name string) *client {
	c := s.dial(p.addrs["default"], "")
	c.ask("login "+name, "ok")
	return c
}

func listed[T any](s *site, args ...string) (rows []T) {
	s.Helper()
	s.must(json.Unmarshal([]byte(s.run(append(args, "--json")...)), &rows))
	return rows
}

func TestConnsFindsADevice(t *testing.T) {
	s := newSite(t)
	p := s.startNaming()
	a, b := s.login(p, "a"), s.login(p, "b")
	a.ask("who", "a")
	s.dial(p.addrs["default"], "").ask("who", "nobody")

	found := listed[listener.ConnInfo](s, "conns", "--name", "a")
	if len(found) != 1 || found[0].Client != a.conn.LocalAddr().String() || found[0].Messages != 2 {
		t.Fatalf("found %+v", found)
	}
	for flags, want := range map[string]string{
		"--conn " + strings.ToUpper(found[0].ID):  "[a]",
		"--client " + b.conn.LocalAddr().String(): "[b]",
		"--client 127.0.0.1":                      "[a b ]",
		"--client 127.0.0.2":                      "[]",
		"--name b --conn " + found[0].ID:          "[]",
	} {
		rows := listed[listener.ConnInfo](s, strings.Fields("conns "+flags)...)
		if got := fmt.Sprint(namesOf(rows, connName)); got != want {
			t.Errorf("%s found %s, want %s", flags, got, want)
		}
	}
	if got := s.run("conns", "--name", "c"); !strings.Contains(got, `no open connections with name "c"`) {
		t.Errorf("got %s", got)
	}
	if got := s.run("__complete", "trace", "--name", ""); !strings.HasPrefix(got, "a\nb\n:") {
		t.Errorf("completed %s", got)
	}

	agent := s.command("conns")
	agent.Env = append(agent.Env, "TXCO_NAME=office")
	if got, err := agent.Output(); err != nil || strings.Count(string(got), "shop/_tcp") != 3 {
		t.Errorf("with the variable that names an agent: %s, %v", got, err)
	}
	mistyped := s.launch(s.command("conns", "--client", "truck"))
	mistyped.stderr.await("is not a client's address")
	if code := mistyped.exitCode(); code != 2 {
		t.Errorf("exit code %d", code)
	}

	s.must(b.conn.Close())
	p.stderr.await(`"connection closed".*"name":"b"`)
}

func TestErrorsFindsADeviceAfterOthersHadTheSame(t *testing.T) {
	s := newSite(t)
	p := s.startNaming()
	first := s.dial(p.addrs["default"], "")
	first.ask("bad", "no")
	first.ask("login a", "ok")
	second := s.login(p, "a")
	second.ask("bad", "no")
	for i := range 5 {
		s.login(p, strconv.Itoa(i)).ask("bad", "no")
	}
	for flags, want := range map[string]string{
		"": "[4 7]", "--name a": "[a 2]", "--client " + first.conn.LocalAddr().String(): "[a 1]", "--name z": "[]",
	} {
		rows := listed[errlog.Entry](s, strings.Fields("errors "+flags)...)
		if got := fmt.Sprint(namesOf(rows, func(e errlog.Entry) string { return fmt.Sprint(e.Name, " ", e.Count) })); got != want {
			t.Errorf("%q found %s, want %s", flags, got, want)
		}
	}
	s.run("tenant", "create", "acme")
	if rows := listed[errlog.Entry](s, "errors", "--tenant", "acme", "--name", "a"); len(rows) != 0 {
		t.Errorf("another tenant has %+v", rows)
	}
}

func TestTraceFollowsANameThroughReconnects(t *testing.T) {
	s := newSite(t)
	p := s.startNaming()
	other := s.login(p, "other")
	byName, byClient := s.trace("--name", "a", "--json"), s.trace("--client", other.conn.LocalAddr().String(), "--json")
	for range 2 {
		c := s.dial(p.addrs["default"], "")
		c.ask("who", "nobody")
		s.login(p, "b").ask("who", "b")
		s.dial(p.addrs["default"], "").ask("who", "nobody")
		other.ask("who", "other")
		c.ask("login a", "ok")
		c.ask("bad", "no")
		s.must(c.conn.Close())
	}
	p.stop(sigterm)
	for watcher, want := range map[*process][]string{
		byName:   slices.Repeat([]string{"a:", "a:who\n", "a:login a\n", "a:bad\n"}, 2),
		byClient: {"other:who\n", "other:who\n"},
	} {
		watcher.exitCode()
		var got []string
		for line := range strings.Lines(watcher.stdout.String()) {
			var run route.Trace
			s.must(json.Unmarshal([]byte(line), &run))
			got = append(got, run.Name+":"+run.Line)
		}
		if !slices.Equal(got, want) {
			t.Errorf("traced %q, want %q", got, want)
		}
	}
}

func TestANameStaysTextAndABadOneCostsNoReply(t *testing.T) {
	s := newSite(t)
	p := s.startNaming()
	const name = "x\x1b[2J\t<b>"
	watcher := s.trace("--name", name)
	c := s.login(p, name)
	c.ask("login "+strings.Repeat("y", 129), "ok")
	c.ask("login \xff", "ok")
	c.ask("who", name)
	watcher.stdout.await("who")
	watcher.stop(os.Interrupt)
	errors, conns := s.run("errors", "--name", name), s.run("conns")
	if !strings.Contains(errors, "over 128 bytes") || !strings.Contains(errors, "takes UTF-8") {
		t.Errorf("the errors are %s", errors)
	}
	p.stop(sigterm)
	for _, shown := range []string{errors, conns, watcher.stdout.String(), p.stderr.String()} {
		if strings.Contains(shown, "\x1b") || !strings.Contains(shown, `[2J\t`) {
			t.Errorf("shown as %q", shown)
		}
	}
}
