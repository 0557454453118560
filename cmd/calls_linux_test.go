package cmd

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/route/errlog"
)

// callRules pass messages to the device, and take a line that starts with "=" for its answer.
const callRules = `SCOPE 100
RULE open WHEN @tcp.phase == "connect"
  EMIT @tcp.res.join = "d7", @tcp.res.raw = true, @tcp.res.send = f"{@tcp.session.id}\n"
RULE answer WHEN @client.text =~ /^=/ EMIT @tcp.res.answer = {said: @client.text}
RULE ping WHEN @client.text == "ping" EMIT @tcp.res.send = "pong\n"
RULE save WHEN @client.text == "save" WITH key = "saved", value = 1 EXEC "txco://kv/set"
SCOPE 200
RULE saved WHEN @client.text == "save" EMIT @tcp.res.answer = "saved"
`

func (p *process) pushCallRules() *process {
	p.write("OPS/shop/_tcp/shop.txcl", callRules)
	p.run("push", "shop/_tcp")
	return p
}

// call starts a txco send to the topic d7.
func (s *site) call(text, wait string) *process {
	return s.launch(s.command("send", "d7", text, "--wait", wait))
}

func (p *process) expectAnswer(said string) {
	p.Helper()
	p.awaitExit()
	if got, want := p.stdout.String(), fmt.Sprintf(`{"said":%q}`+"\n", said); got != want {
		p.Errorf("the answer is %q; want %q", got, want)
	}
}

func (p *process) expectNoAnswer(why string) {
	p.Helper()
	p.stderr.await(why)
	<-p.done
	if code := p.cmd.ProcessState.ExitCode(); code != 1 || p.stdout.String() != "" {
		p.Errorf("the call ended with %d, and printed %q", code, p.stdout)
	}
}

// expectNoCommand gives a call that has just been started the time to come, which it must not.
func (c *client) expectNoCommand() {
	c.Helper()
	c.must(c.conn.SetReadDeadline(time.Now().Add(300 * time.Millisecond)))
	if got, err := c.r.Peek(1); !os.IsTimeout(err) {
		c.Fatalf("the device read %q, %v", got, err)
	}
	c.lasting()
}

// expectCallUnsent makes a call that must time out before its turn. In a fleet, it calls again if
// the device's node was too slow to say that it has a receiver.
func (s *site) expectCallUnsent() {
	s.Helper()
	for end := time.Now().Add(patience); ; {
		call := s.call("unsent", "300ms")
		call.expectNoAnswer("it was not sent|no node has reported")
		if strings.Contains(call.stderr.String(), "it was not sent") {
			return
		}
		if time.Now().After(end) {
			s.Fatalf("the call ended with %s", call.stderr)
		}
	}
}

// tryCalls calls, through one node, devices that connect to another, or to the same.
func tryCalls(caller, host *process) {
	device, id := host.member()
	device.lasting()
	device.send("=unasked\n")
	device.ask("ping", "pong")
	call := caller.launch(caller.command("send", "--conn", id, "by id", "--wait", "20s"))
	device.expect("by id")
	device.send("=\x1b[2J\n")
	call.awaitExit()
	call.stdout.await(`^\{"said":"=\\u001b\[2J"\}\n$`)

	// Calls take turns: a second command would come before the pong.
	calls := map[string]*process{}
	for _, text := range []string{"a", "b", "c", "d"} {
		calls[text] = caller.call(text, "20s")
	}
	for range calls {
		text, err := device.r.ReadString('\n')
		caller.must(err)
		device.ask("ping", "pong")
		device.send("=" + text + "=again\n")
	}
	for text, call := range calls {
		call.expectAnswer("=" + text)
	}

	// A call that fails before its turn is never sent, and the answer to a caller that has left goes to nobody.
	call = caller.call("left", "1m")
	device.expect("left")
	caller.expectCallUnsent()
	call.stop(os.Kill)
	call = caller.call("next", "1m")
	device.expectNoCommand()
	device.send("=left\n")
	device.expect("next")
	device.send("=next\n")
	call.expectAnswer("=next")

	// So does the answer to a call that has timed out.
	slow := caller.call("slow", "3s")
	device.expect("slow")
	slow.expectNoAnswer("no answer within 3s: the message was sent")
	device.send("=slow\n")
	device.ask("ping", "pong")
	call = caller.call("after", "20s")
	device.expect("after")
	device.send("=after\n")
	call.expectAnswer("=after")
	host.expectError(errlog.Dropped, "an answer came after")

	// A device may answer as it leaves.
	call = caller.call("last", "20s")
	device.expect("last")
	device.send("=last\n")
	caller.must(device.conn.Close())
	call.expectAnswer("=last")

	device, _ = host.member()
	call = caller.call("closing", "1m")
	device.expect("closing")
	caller.must(device.conn.Close())
	absent := caller.launch(caller.command("send", "d8", "anyone", "--wait", "1m"))
	call.expectNoAnswer("the connection closed before it answered")
	absent.expectNoAnswer(`nobody got it: topic "d8" has no members`)
}

func TestCallsOnOneNode(t *testing.T) {
	s := newSite(t)
	p := s.start(serveUpgradable()...).pushCallRules()
	tryCalls(p, p)
	s.refused("up to 5m", "send", "d7", "a", "--wait", "1h")
	s.refused("above 0", "send", "d7", "a", "--wait", "0")
}

func TestCallsInAFleet(t *testing.T) {
	f := newFleet(t)
	caller, host := f.join(serveUpgradable()[1:]...), f.join(serveUpgradable()[1:]...)
	caller.awaitReady()
	host.awaitReady()
	host.pushCallRules()
	tryCalls(caller, host)

	caller.call("brief", "100ms").expectNoAnswer("no node has reported a receiver")

	// Calls outlast an upgrade of the device's node, be they sent or waiting.
	device, _ := host.member()
	device.lasting()
	first := caller.call("first", "5m")
	device.expect("first")
	second := caller.call("second", "5m")
	caller.expectCallUnsent()
	host.start(append(serveUpgradable("--takeover", "--secret-key-file", "fleet.key"), f.store...)...)
	host.awaitExit()
	device.send("=first\n")
	device.expect("second")
	device.send("=second\n")
	first.expectAnswer("=first")
	second.expectAnswer("=second")

	f.must(f.db.Stop())
	caller.call("cut off", "1m").expectNoAnswer("the other nodes cannot be reached")
}

func TestAnUpgradeEndsACallAndDropsItsAnswer(t *testing.T) {
	s := newSite(t)
	p := s.start(serveUpgradable()...).pushCallRules()
	device, _ := p.member()
	call := s.call("before", "1m")
	device.expect("before")
	s.start(serveUpgradable("--takeover")...)
	call.expectNoAnswer("being upgraded")
	call = s.call("after", "1m")
	device.expectNoCommand()
	device.send("=before\n")
	device.expect("after")
	device.send("=after\n")
	call.expectAnswer("=after")
}

func TestAnAnswerWaitsForTheDisk(t *testing.T) {
	s := newSite(t)
	p := s.launchWithFaults("hang", serveShop("--tcp-resp-timeout", "4s")...)
	p.awaitReady()
	device, _ := p.pushCallRules().member()
	call := s.call("one", "20s")
	device.expect("one")
	device.send("save\n")
	call.stdout.await(`^"saved"\n$`)

	call = s.call("two", "20s")
	device.expect("two")
	s.write(hangFile, "")
	device.send("save\n")
	call.expectNoAnswer("the connection closed before it answered")
}

func TestWhatADeviceSaidBeforeACallIsNoAnswer(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(entered)
		select {
		case <-release:
		case <-r.Context().Done():
		}
	}))
	t.Cleanup(service.Close)
	s := newSite(t)
	p := s.start(serveUpgradable("--egress-allow-cidrs", "127.0.0.0/8")...)
	s.write("OPS/shop/_tcp/fetch.txcl", fmt.Sprintf("SCOPE 100\nRULE fetch WHEN @client.text == \"fetch\" EXEC %q", service.URL))
	device, _ := p.pushCallRules().member()
	device.send("fetch\n")
	<-entered
	device.send("=stale\n")
	call := s.call("fresh", "20s")
	s.expectCallUnsent()
	close(release)
	device.expect("fresh")
	device.send("=fresh\n")
	call.expectAnswer("=fresh")
}

func TestTenantsCallsAreApart(t *testing.T) {
	s := newSite(t)
	p := s.startHosting()
	devices, ids := map[string]*client{}, map[string]string{}
	for _, tenant := range []string{"acme", "zeta"} {
		s.write(tenant+"/OPS/shop/_tcp/calls.txcl", callRules)
		s.run(p.as(tenant, "apply", tenant)...)
		p.addrs["default"] = p.addrs[tenant]
		devices[tenant], ids[tenant] = p.member()
	}
	s.refused("nobody got it", p.as("zeta", "send", "--conn", ids["acme"], "spy", "--wait", "20s")...)

	// More calls may wait than other requests may be in progress.
	var calls []*process
	for range 6 {
		calls = append(calls, s.launch(s.command(p.as("acme", "send", "d7", "ask", "--wait", "1m")...)))
	}
	s.refused("no answer within", p.as("zeta", "send", "d7", "own", "--wait", "2s")...)
	devices["zeta"].expect("own")
	devices["zeta"].send("=zeta\n")
	devices["zeta"].ask("ping", "pong")
	s.run(p.as("acme", "status")...)
	for range calls {
		devices["acme"].expect("ask")
		devices["acme"].send("=acme\n")
	}
	for _, call := range calls {
		call.expectAnswer("=acme")
	}
}

func TestCallsThroughTheAPI(t *testing.T) {
	s := newSite(t)
	token := strings.Repeat("operator", 4)
	s.write("operator.token", token)
	p := s.start(serveUpgradable("--admin-addr", "127.0.0.1:0", "--admin-token-file", "operator.token")...)
	s.write("OPS/shop/_tcp/shop.txcl", `SCOPE 100
RULE open WHEN @tcp.phase == "connect" EMIT @tcp.res.join = "d7", @tcp.res.events = "message", @tcp.res.send = f"{@tcp.session.id}\n"
RULE answer WHEN @tcp.phase == "message" EMIT @tcp.res.answer = @tcp.message.echo, @tcp.res.action = @tcp.message.action`)
	s.run("push", "shop/_tcp")
	_, id := p.member()
	for _, c := range []struct {
		body   string
		status int
		want   string
	}{
		{`"d7","wait":"20s","value":{"echo":false}`, 200, `{"sent":1,"conn":"` + id + `","answer":false}`},
		{`"d7","value":{"echo":1}`, 200, `{"sent":1}`},
		{`"d8","wait":"20s","text":"a"`, 404, "nobody got it"},
		{`"d7","wait":"10","text":"a"`, 400, "a duration with a unit"},
		{`"d7","wait":"2s","value":{"echo":"` + strings.Repeat("x", 1<<20) + `"}`, 504, "no answer within 2s"},
		{`"d7","wait":"20s","value":{"action":"close"}`, 502, "closed before it answered"},
	} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+p.addrs["admin"]+"/v1/conns/send", strings.NewReader(`{"topic":`+c.body+"}"))
		s.must(err)
		req.Header.Set("Authorization", "Bearer "+token)
		resp, err := http.DefaultClient.Do(req)
		s.must(err)
		var got json.RawMessage
		s.must(json.NewDecoder(resp.Body).Decode(&got))
		s.must(resp.Body.Close())
		if resp.StatusCode != c.status || !strings.Contains(string(got), c.want) {
			t.Errorf("%.60s got %d %.200s", c.body, resp.StatusCode, got)
		}
	}
	s.expectError(errlog.Verdict, "over 1 MiB")
}

func TestATranscriptChecksAnswers(t *testing.T) {
	s := newSite(t)
	s.write("OPS/shop/_tcp/shop.txcl", callRules)
	s.write("OPS/shop/_tcp/shop.txtest", `connect
< <any>
send d7 one --wait 10s
< one
wait 11s
send d7 --wait 10s two
silent
> =one
< two
> =two
answer {"said":"=one"}
`)
	s.refused(`answer {"said":"=two"}`, "test")
	s.edit("OPS/shop/_tcp/shop.txtest", `"=one"`, `"=two"`)
	s.run("test")
}

func TestARecordingHasCallsAndOutlastsAnUpgrade(t *testing.T) {
	s := newSite(t)
	p := s.start(serveUpgradable()...).pushCallRules()
	recorder := s.trace("--txtest")
	device, id := p.member()
	device.lasting()
	p = s.start(serveUpgradable("--takeover")...)
	recorder.stderr.await("(?s)taken over.*tracing ")
	for _, to := range [][]string{{"d7"}, {"--conn", id}} {
		call := s.launch(s.command(append(append([]string{"send"}, to...), "go --wait 1s", "--wait", "20s")...))
		device.expect("go --wait 1s")
		device.send("=done\n")
		call.expectAnswer("=done")
	}
	device.hangUp()
	text := s.keepRecording(p, recorder, "shop/_tcp")
	if got := strings.Count(text, `answer {"said":"=done"}`); got != 2 {
		t.Errorf("the transcript has %d answers, want 2", got)
	}
	s.run("test", "--only", "recorded")
}
