//go:build unix

package cmd

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/txco/txco/cmd/internal/activity"
	"github.com/txco/txco/cmd/internal/admin"
)

const topRules = `SCOPE 100
RULE name WHEN @client.json.name != null EMIT @tcp.res.name = @client.json.name
RULE divide WHEN @client.json.by != null EMIT .x = &div(1, @client.json.by)
RULE answer WHEN @tcp.phase == "line" EMIT @tcp.res.send = "ok\n"
`

const divisionFailed = `{"error":{"message":"\u0026div: division by zero"}}`

func (s *site) pushTop(rules string) {
	s.Helper()
	s.write("OPS/shop/_tcp/shop.txcl", rules)
	s.run("push", "shop/_tcp")
}

func (s *site) activity(tenant string) admin.Activity {
	s.Helper()
	a, err := admin.NewClient(admin.ClientOptions{DataDir: s.dataDir, Tenant: tenant}).Activity(s.Context())
	s.must(err)
	return a
}

// awaitActivity waits until these are the counts of the stacks.
func (s *site) awaitActivity(want ...admin.StackActivity) {
	s.Helper()
	for end := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		got := s.activity("").Stacks
		if slices.Equal(got, want) {
			return
		}
		if time.Now().After(end) {
			s.Fatalf("the activity is %+v; want %+v", got, want)
		}
	}
}

func (s *site) top(args ...string) (sample activity.Sample) {
	s.Helper()
	s.must(json.Unmarshal([]byte(s.run(append(args, "--json", "--interval", "300ms")...)), &sample))
	return sample
}

// chatter sends a line again and again, each time that it has been answered, until the test or the connection ends.
func (c *client) chatter(line string, pause time.Duration) {
	c.lasting()
	var sending sync.WaitGroup
	sending.Go(func() {
		for err := error(nil); err == nil; time.Sleep(pause) {
			_, _ = io.WriteString(c.conn, line+"\n") // the read fails too
			_, err = c.r.ReadString('\n')
		}
	})
	c.Cleanup(func() {
		_ = c.conn.Close()
		sending.Wait()
	})
}

// named returns a client that topRules have given a name, which is written as in JSON.
func (p *process) named(name string) *client {
	c := p.dial(p.addrs["default"], "")
	c.ask(`{"name":"`+name+`"}`, "ok")
	return c
}

func TestActivityCountsOpenAndClosedConnectionsOnce(t *testing.T) {
	s := newSite(t)
	p := s.start(serveShop()...)
	s.pushTop(topRules)
	c := p.dial(p.addrs["default"], "")
	c.ask("abc", "ok")
	s.awaitActivity(admin.StackActivity{Tenant: "default", Stack: "shop/_tcp", Messages: 1, BytesIn: 4, BytesOut: 3, Conns: 1})

	const clients = 200
	var leaving sync.WaitGroup
	defer leaving.Wait()
	leaving.Go(func() {
		for range clients {
			if conn, err := net.Dial("tcp", p.addrs["default"]); err == nil { // or the count falls short
				_, _ = io.WriteString(conn, "abc\n")
				_, _ = io.ReadFull(conn, make([]byte, 3))
				_ = conn.Close()
			}
		}
	})
	for last, end := int64(0), time.Now().Add(patience); last <= clients && time.Now().Before(end); {
		now := s.activity("").Stacks[0].Messages
		if now < last {
			t.Fatalf("the messages fell from %d to %d", last, now)
		}
		last = now
	}
	c.ask(`{"by":0}`, divisionFailed)
	s.must(c.conn.Close())
	s.awaitActivity(admin.StackActivity{
		Tenant: "default", Stack: "shop/_tcp", Messages: clients + 2,
		BytesIn: 4*clients + 13, BytesOut: 3*clients + 4 + int64(len(divisionFailed)), Errors: 1,
	})
}

func TestActivityCountsAnOpenRelay(t *testing.T) {
	const size = 1 << 20 // enough to be spliced
	s := newSite(t)
	s.write("OPS/db/_forward/db.txcl", `SCOPE 100 RULE relay EMIT @forward.res.to = "`+s.server(echoBack)+`"`)
	p := s.start("serve", "--tcp-listen-addrs", "127.0.0.1:0;handler=forward", "--ingress-listeners", "default=db/_forward", "--egress-allow-cidrs", "127.0.0.0/8")
	s.run("push", "db/_forward")
	c, line := p.dial(p.addrs["default"], ""), strings.Repeat("x", 16<<10-1)
	for range size / (len(line) + 1) {
		c.ask(line, line)
	}
	s.awaitActivity(admin.StackActivity{Tenant: "default", Stack: "db/_forward", BytesIn: size, BytesOut: size, Conns: 1})
}

func TestTopShowsATenantOnlyItsOwn(t *testing.T) {
	s := newSite(t)
	p := s.startHosting()
	for _, tenant := range []string{"acme", "zeta"} {
		p.dial(p.addrs[tenant], "").ask("hi", `{"tenant":"`+tenant+`"}`)
	}
	if all := s.top("top"); len(all.Tenants) != 2 || all.Total.Conns != 2 {
		t.Errorf("the operator sees %+v", all)
	}
	for _, args := range [][]string{p.as("acme", "top"), {"top", "--tenant", "acme"}} {
		if out := s.run(append(args, "--json", "--interval", "100ms")...); strings.Contains(out, "zeta") || strings.Contains(out, "sinks_error") || !strings.Contains(out, `"acme"`) {
			t.Errorf("%q printed %s", args, out)
		}
	}
	s.refused("acts for no other", p.as("acme", "top", "--all-tenants")...)
	s.refused("acne", "top", "--tenant", "acne")

	// A new tenant with an old one's slug inherits nothing, even from connections that end after the deletion.
	old := s.top("top", "--tenant", "zeta").Conns[0].ID
	s.run("tenant", "delete", "zeta", "--yes")
	s.run("tenant", "create", "zeta")
	if conns := s.top("top", "--tenant", "zeta").Conns; len(conns) > 0 {
		t.Errorf("the new tenant has %+v", conns)
	}
	s.refused("no open connection", "conns", "kill", old, "--tenant", "zeta")
	s.run("conns", "kill", old)
	for _, row := range s.activity("zeta").Stacks {
		if row.Messages+row.BytesIn > 0 {
			t.Errorf("the new tenant has %+v", row)
		}
	}
}

func TestTopPrintsOneSampleToAPipe(t *testing.T) {
	s := newSite(t)
	s.refused("no daemon is running", "top")
	s.refused("choose messages or bytes", "top", "--sort", "name")
	s.refused("give 100ms or more", "top", "--interval", "0")
	p := s.start(serveShop("--egress-allow-cidrs", "127.0.0.0/8")...)
	s.expectOutput(true, "no client has connected yet", "top", "--interval", "100ms")

	down := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	t.Cleanup(down.Close)
	s.pushTop(`SINK api WITH stream = "events" EXEC "` + down.URL + "\"\n" + topRules +
		`RULE keep WHEN @client.text == "keep" WITH stream = "events", value = 1 EXEC "txco://stream/append"`)
	quiet := p.named(`\u001b[2Jquiet`)
	quiet.ask("keep", "ok")
	quiet.ask(`{"by":0}`, divisionFailed)
	p.named("bulky").chatter(strings.Repeat("x", 100_000), 50*time.Millisecond)
	p.named("noisy").chatter("1234567", time.Millisecond)

	// A busy machine can hold a client up for the whole of a sample, so samples are taken until one has both.
	sampleWith := func(args ...string) activity.Sample {
		for end := time.Now().Add(patience); ; {
			sample := s.top(args...)
			rates := map[string]activity.Rates{}
			for _, conn := range sample.Conns {
				rates[conn.Name] = conn.Rates
			}
			bulky, noisy := rates["bulky"], rates["noisy"]
			if noisy.Messages > bulky.Messages && bulky.Messages > 0 && bulky.BytesIn > noisy.BytesIn+noisy.BytesOut || time.Now().After(end) {
				return sample
			}
		}
	}
	sample := sampleWith("top")
	noisy, idle := sample.Conns[0], sample.Conns[2]
	if noisy.Name != "noisy" || idle.Rates != (activity.Rates{}) || sample.Total.Conns != 3 || sample.Sinks[0].Pending != 1 {
		t.Errorf("the sample is %+v", sample)
	}
	// Each line has 8 bytes, and one may be on its way at either end of the sample.
	if lines, messages := noisy.Rates.BytesIn*sample.Seconds/8, noisy.Rates.Messages*sample.Seconds; messages < 1 || lines < messages-4 || lines > messages+4 {
		t.Errorf("%v messages, and the bytes of %v", messages, lines)
	}
	if first := sampleWith("top", "--sort", "bytes").Conns[0]; first.Name != "bulky" {
		t.Errorf("by bytes, the first is %+v", first)
	}
	out := s.run("top", "--interval", "300ms")
	for _, want := range []string{`3 connections`, `\nshop/_tcp +3 `, `\nnoisy `, `\nbulky `, `\n\\x1b\[2Jquiet +0 +0 B`, `\napi +1 `, `quiet +shop/_tcp/divide: .*division by zero`} {
		if !regexp.MustCompile(want).MatchString(out) || strings.Contains(out, "\x1b") {
			t.Errorf("want %q and no escapes in:\n%s", want, out)
		}
	}
}
