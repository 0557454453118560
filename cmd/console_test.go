//go:build unix

package cmd

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

const (
	loginRules = `SCOPE 100
RULE login WHEN exists @client.json.name
  EMIT @tcp.res.name = @client.json.name, .hello = @client.json.name
RULE divide WHEN exists @client.json.by
  EMIT .share = 1 / @client.json.by
RULE answer WHEN exists @client.json.answer
  EMIT @tcp.res.answer = @client.json.answer, .thanks = true
`
)

// lasting gives a client the time for a test of many steps, of which each may take patience.
func (c *client) lasting() *client {
	c.Helper()
	c.must(c.conn.SetDeadline(time.Now().Add(10 * patience)))
	return c
}

func (p *process) login(listener, name string) *client {
	p.Helper()
	c := p.dial(p.addrs[listener], "").lasting()
	c.send(fmt.Sprintf("{\"name\":%q}\n", name))
	_, err := c.r.ReadString('\n')
	p.must(err)
	return c
}

func (b *tab) watch(url string) {
	b.Helper()
	b.do(chromedp.Navigate(url))
	b.visit("Traffic")
	b.see("#liveness", "Live")
}

func TestConsoleLightsAFieldsBytes(t *testing.T) {
	s, b := newTab(t)
	s.must(os.CopyFS(s.dir, os.DirFS("../docs/examples/gps")))
	p := s.dev()
	b.watch(p.consoleURL())
	b.see(".messages .state", "nc "+strings.Replace(p.addrs["default"], ":", " ", 1))
	b.inspect("traffic-empty")

	tracker := s.dial(p.addrs["default"], "")
	tracker.send("noise" + s.unhex(gt06Login+gt06Alarm) + "\x78\x78\x1f")
	b.see(".entry", "waiting")
	b.click(".entry", "skipped")
	b.expectText(".detail .digits span", "6e 6f 69 73 65")
	b.click(".entry", "78 78 1f 16")
	b.see(".detail h2", "490154203237518")
	b.point("[data-field=lat]", "")
	b.expectText(".digits .lit", "03 a1 fe 20")
	b.point(".digits [data-at='16']", "94")
	b.expectText(".field.lit b", "lon")
	b.expectText(".digits .lit", "07 94 75 d0")

	b.click("[data-rule=gt06_position] summary", "")
	b.see(".listing", "RULE gt06_position PRIORITY 1")
	b.see(".listing", "gt06.txcl:")
	b.point("nav", "")
	b.do(chromedp.Focus(chromedp.CSS("[data-field=lon]")), chromedp.KeyEvent(kb.ArrowUp))
	b.expectText(".digits .lit", "03 a1 fe 20")
	b.inspect("traffic")

	s.write("OPS/gps/_tcp/saved.txtest", b.download("Save transcript"))
	s.expectOutput(true, "", "test")
	s.edit("OPS/gps/_tcp/gt06.txcl", "1800000, -1800000", "1800000, -1800001")
	s.expectOutput(false, "saved.txtest", "test")

	b.do(chromedp.Focus(chromedp.CSS(".entries")), chromedp.KeyEvent(kb.End))
	b.see(".detail header", "connect")
}

func TestConsoleShowsWhyNoRuleMatchedUntilThatIsMended(t *testing.T) {
	s, b := newTab(t)
	const rules = "SCOPE 100\nRULE open WHEN @tcp.phase == \"connect\"\n  EMIT @tcp.res.raw = true\nRULE ping WHEN @client.text == %q\n  EMIT @tcp.res.send = \"pong\\n\"\n"
	s.write(appenderFile, fmt.Sprintf(rules, "ping"))
	p := s.dev()
	b.watch(p.consoleURL())
	c := s.dial(p.addrs["default"], "").lasting()
	c.send("PING\n")
	b.see(".entry .badge", "no rule")
	b.see("[data-rule=ping] .says", `@client.text is "PING"`)
	b.click("[data-rule=ping] summary", "")
	b.see(".listing", `@client.text == "ping"`)
	b.inspect("traffic-unmatched")

	s.save(appenderFile, fmt.Sprintf(rules, "PING"))
	p.stdout.await("applied shop/_tcp")
	c.ask("PING", "pong")
	b.see(".entry .out", `pong\n`)
	b.see(".fired .listing", `@client.text == "PING"`)

	b.click("button", "Pause")
	c.ask("PING", "pong")
	b.see("#tally", "3 events · 1 skipped")
	b.click("button", "Resume")
	c.ask("PING", "pong")
	b.see(".entry .badge", "1 skipped before")
}

func TestConsoleFiltersByKeyboardForANewStack(t *testing.T) {
	s, b := newTab(t)
	s.start(serveShop()...)
	b.watch(s.console())
	s.pushShop(`EMIT .ok = true`)
	b.see("[aria-label=Stack]", "shop/_tcp")
	b.do(chromedp.Focus(chromedp.CSS("[aria-label=Stack]")), chromedp.KeyEvent(kb.ArrowDown))
	b.await(`document.activeElement.querySelector(":scope > [selected]")?.text === "shop/_tcp"`)
	b.do(chromedp.SendKeys(chromedp.CSS("[aria-label=Device]"), "meter\r"))
	b.see(".messages .state", "Waiting for this device")
	b.await(`document.activeElement.value === "meter"`)
}

func TestConsoleFindsAndControlsAConnection(t *testing.T) {
	s, b := newTab(t)
	p := s.start(serveShop()...)
	b.do(chromedp.Navigate(s.console()))
	b.see(".state", "No stack is deployed")
	b.inspect("overview-empty")
	s.write(appenderFile, loginRules)
	s.run("push", "shop/_tcp")
	for i := range 150 {
		p.login("default", fmt.Sprintf("meter-%d", i))
	}
	p.login("default", "noisy").chatter("{}", 20*time.Millisecond)
	b.see(".busiest [role=rowgroup] > :first-child", "noisy")
	b.see(".busiest a", "shop/_tcp")
	b.see(".chart .readout", "151")
	b.await(`document.querySelector(".chart .line").getBBox().height > 10`)
	b.inspect("overview")

	b.visit("Connections")
	b.see("#total", "151 connections")
	b.await(`document.querySelectorAll("[role=rowgroup] > *").length < 50`)
	b.inspect("connections")
	b.click("[role=columnheader] button", "Name")
	b.see("[role=rowgroup] > :nth-child(11)", "meter-10")
	b.do(chromedp.Evaluate[chromedp.Void](`document.querySelector(".scroller").scrollTop = 1e6`))
	b.see("[role=rowgroup] > :last-child", "noisy")
	b.do(chromedp.SendKeys(chromedp.CSS("input[type=search]"), "METER-149"))
	b.expectText("[role=cell].name", "meter-149")

	called := p.login("default", "meter-1490")
	b.do(chromedp.KeyEvent("0"))
	b.expectText("[role=cell].name", "meter-1490")
	b.click("[role=row] button", "Send")
	b.click("dialog [name=wait]", "")
	b.do(chromedp.SendKeys(chromedp.CSS("dialog [name=message]"), "battery?\r"))
	called.expect("battery?")
	called.ask(`{"answer":9007199254740993}`, `{"thanks":true}`)
	b.see(".outcome", "The answer: 9007199254740993")
	b.inspect("send")
	b.do(chromedp.Evaluate[chromedp.Void](`Object.assign(document.querySelector("dialog [name=form]"), {value: "hex"}).form.message.value = "0x1, 0x2"`))
	b.click("dialog button", "Send")
	b.see(".outcome", "two of the digits") // and not the one byte 12
	b.do(chromedp.KeyEvent(kb.Escape))

	b.click("[role=row] a", "Watch")
	b.see("#liveness", "Live")
	p.login("default", "bystander").ask(`{"other":1}`, "{}")
	called.ask(`{"own":1}`, "{}")
	b.see(".entry .in", `{"own":1}`)
	b.lacks("bystander", "other")

	b.visit("Connections")
	b.do(chromedp.SendKeys(chromedp.CSS("input[type=search]"), "meter-1490"))
	b.expectText("[role=cell].name", "meter-1490")
	b.click("[role=row] button", "Kill")
	b.click("dialog button", "Kill")
	called.expectClose()
	b.see(".state", "No connection matches")
}

func TestConsoleShowsStreamsAndRetries(t *testing.T) {
	s, b := newTab(t)
	api := s.orderAPI(http.StatusForbidden)
	p := s.start(serveShop("--egress-allow-cidrs", "127.0.0.1/32")...)
	b.do(chromedp.Navigate(s.console()))
	b.visit("Streams")
	b.see(".state", "There is no stream yet")
	s.write(appenderFile, appenderRules+`SINK api WITH stream = "orders" EXEC "`+api.url+`"`)
	s.run("push", "shop/_tcp")
	c := s.dial(p.addrs["default"], "")
	for _, order := range []string{`"tea"`, `"bad"`, "9007199254740993"} {
		c.ask(`{"item":`+order+`}`, `{"ok":true}`)
	}
	b.see("#records > :first-child", `{"item":9007199254740993}`)
	b.see(".sink", "3 records pending")
	b.see(".sink .notice", "403")
	b.visit("Overview")
	b.click(".behind a", "api")

	api.picky.Store(true)
	api.status.Store(http.StatusOK)
	b.click(".rejected summary", "1 record rejected")
	b.see(".rejected .record", "no such")
	b.inspect("streams")
	api.picky.Store(false)
	b.click("button", "Retry")
	b.await(`document.querySelector(".rejected").hidden`)
	b.see(".sink", "Nothing is pending")
}

func TestConsoleKeepsHostileTextAsText(t *testing.T) {
	s, b := newTab(t)
	const name = `<img src=x onerror=alert(1)></b><script>alert(2)</script>`
	p := s.start(serveShop()...)
	s.write(appenderFile, loginRules+"SCOPE 200\nRULE keep WHEN exists @client.json.name\n  WITH stream = \"names\", value = @client.json EXEC \"txco://stream/append\"\n")
	s.run("push", "shop/_tcp")
	b.watch(s.console())
	c := p.login("default", name)
	b.see(".entry .in", name)
	c.send(`{"by":"<h1>` + "\u202e" + `"}` + "\n")
	b.see(".entry .in", `<h1>\u{202e}`)
	c.send("\vMSH|^~&|LAB|EAST|EHR\r\x1c\r\n")
	b.see(".entry .in", `\u000bMSH|^~&|LAB|EAST|EHR\r\u001c`)
	for _, screen := range []string{"Traffic", "Overview", "Connections", "Streams", "Errors"} {
		b.visit(screen)
		b.see("#screen", name)
		b.await(`document.querySelector("#screen :is(img, script, h1 ~ * h1)") === null`)
	}

	b.click(".error summary", "divide")
	b.see(".listing", "EMIT .share = 1 / @client.json.by")
	b.inspect("errors")
	b.click(".error a", "Watch")
	b.see("#liveness", "Live")
	p.login("default", name)
	b.see(".detail h2", name)
}

func TestConsoleShowsATenantOnlyItsOwn(t *testing.T) {
	s, b := newTab(t)
	p := s.startHosting()
	for _, tenant := range []string{"acme", "zeta"} {
		s.write(tenant+"/"+shopRule, "")
		s.write(tenant+"/"+appenderFile, strings.Replace(loginRules, "SCOPE 100", "SCOPE 200", 1)+"SCOPE 300\nRULE keep WHEN exists @client.json.name\n  WITH stream = \"names\", value = @client.json EXEC \"txco://stream/append\"\n")
		s.run(p.as(tenant, "apply", tenant)...)
	}
	url := s.console(p.as("acme")...)
	b.watch(url)
	for _, tenant := range []string{"zeta", "acme"} {
		c := p.login(tenant, tenant+"-device")
		c.send("{\"by\":0}\n")
		_, err := c.r.ReadString('\n')
		s.must(err)
	}
	for _, screen := range []string{"Traffic", "Overview", "Connections", "Streams", "Errors"} {
		b.visit(screen)
		b.see("#screen", "acme-device")
		b.lacks("zeta")
	}
	b.do(chromedp.Evaluate[chromedp.Void](`location.hash = "#/traffic?tenant=zeta"`))
	b.see(".state.bad", "could not be loaded")

	// The operator's console, once it is given a tenant, is held to that too.
	for _, url := range []string{url, s.console("--tenant", "acme")} {
		for _, path := range []string{"v1/conns?tenant=zeta", "v1/errors?tenant=*", "v1/streams/read?tenant=zeta&stream=names", "v1/activity?tenant=*"} {
			if _, body := s.askConsole(url, "GET", "api/"+path, nil); strings.Contains(body, "zeta-device") || strings.Contains(body, `"zeta"`) {
				t.Errorf("%s gave %s", path, body)
			}
		}
	}
	b.do(chromedp.Navigate(s.console()))
	b.see("#screen", "zeta-device")

	b.watch(url)
	s.run("tenant", "token", "acme", "--revoke")
	b.see("#banner", "revoked")
	b.see("#liveness", "Connecting")
}

// askConsole makes a request with the key of a console's URL, after change has had its way.
func (s *site) askConsole(url, method, path string, change func(*http.Request)) (status int, body string) {
	s.Helper()
	base, key, _ := strings.Cut(url, "#key=")
	request, err := http.NewRequestWithContext(s.Context(), method, base+path, nil)
	s.must(err)
	request.Header.Set("Authorization", "Bearer "+key)
	if change != nil {
		change(request)
	}
	response, err := http.DefaultClient.Do(request)
	s.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	s.must(err)
	if !strings.Contains(response.Header.Get("Content-Security-Policy"), "default-src 'none'") {
		s.Errorf("%s has the headers %v", path, response.Header)
	}
	return response.StatusCode, string(text)
}

func TestConsoleAnswersOnlyItsOwnPage(t *testing.T) {
	s := newSite(t)
	s.refused("no daemon is running", "console")
	s.start(serveShop()...)
	s.refused("not a loopback address", "console", "--addr", "0.0.0.0:0")
	url := s.console()
	s.refused("choose another with --addr", "console", "--addr", strings.Split(url, "/")[2])
	noKey := func(r *http.Request) { r.Header.Del("Authorization") }
	for _, tt := range []struct {
		method, path string
		change       func(*http.Request)
		want         int
	}{
		{"GET", "api/v1/status", nil, http.StatusOK},
		{"GET", "", noKey, http.StatusOK},
		{"GET", "main.js", noKey, http.StatusOK},
		{"GET", "api/v1/status", noKey, http.StatusUnauthorized},
		{"GET", "api/history", noKey, http.StatusUnauthorized},
		{"POST", "api/transcript", func(r *http.Request) { r.Header.Set("Authorization", "Bearer wrong") }, http.StatusUnauthorized},
		{"POST", "api/v1/conns/kill", func(r *http.Request) { r.Header.Set("Origin", "https://example.com") }, http.StatusForbidden},
		{"GET", "api/v1/status", func(r *http.Request) { r.Header.Set("Origin", "http://127.0.0.1:1") }, http.StatusForbidden},
		{"GET", "", func(r *http.Request) { r.Host = "example.com:5040" }, http.StatusForbidden},
		{"GET", "", func(r *http.Request) { r.Host = "example.com" }, http.StatusForbidden},
		{"GET", "", func(r *http.Request) { r.Host = "localhost" }, http.StatusOK}, // a browser leaves out port 80
		{"GET", "", func(r *http.Request) { r.Host = "[::1]" }, http.StatusOK},
		{"GET", "api/v1/backup", nil, http.StatusNotFound},
		{"POST", "api/v1/stacks/push", nil, http.StatusNotFound},
		{"GET", "api/v1/status/%2e%2e/backup", nil, http.StatusNotFound},
		{"GET", "api/debug/pprof/", nil, http.StatusNotFound},
	} {
		if status, body := s.askConsole(url, tt.method, tt.path, tt.change); status != tt.want {
			t.Errorf("%s /%s: %d %.200s; want %d", tt.method, tt.path, status, body, tt.want)
		}
	}
}

func TestConsoleRecoversWhenTheDaemonIsBack(t *testing.T) {
	s, b := newTab(t)
	p := s.start(serveShop()...)
	s.write(appenderFile, loginRules)
	s.run("push", "shop/_tcp")
	url := s.console()
	withoutKey, _, _ := strings.Cut(url, "#")
	b.do(chromedp.Navigate(withoutKey))
	b.see("#banner", "lacks the console's key")
	b.do(chromedp.Navigate("about:blank"))
	b.watch(url)
	p.login("default", "before")
	b.see(".entry", "before")

	p.stop(os.Kill)
	b.see("#banner", "no daemon is running")
	b.see("#liveness", "Connecting")
	b.inspect("disconnected")
	p = s.start(serveShop()...)
	b.see("#liveness", "Live")
	b.await(`document.querySelector("#banner").hidden`)
	p.login("default", "after")
	b.see(".entry b", "after")
	b.see(".entry b", "before")
	b.expectText(".entry .badge", "after a break")
}

func TestConsoleStaysBoundedUnderAFlood(t *testing.T) {
	s, b := newTab(t)
	p := s.start(serveShop("--usage-log", "off")...)
	s.pushShop(`EMIT .size = &len(@client.text)`)
	b.watch(s.console())
	conn, err := net.Dial("tcp", p.addrs["default"])
	s.must(err)
	var flood sync.WaitGroup
	defer flood.Wait()
	defer conn.Close()
	flood.Go(func() {
		burst, reply := []byte(strings.Repeat(strings.Repeat("x", 30000)+"\n", 8)), make([]byte, 8*len(`{"size":30000}`+"\n"))
		for err := error(nil); err == nil; {
			if _, err = conn.Write(burst); err == nil {
				_, err = io.ReadFull(conn, reply)
			}
		}
	})
	// How soon the page is full depends on the machine, so each wait is only for the next events.
	end := time.Now().Add(10 * patience)
	for tally := ""; !strings.Contains(tally, "older dropped"); tally = b.text("#tally") {
		if time.Now().After(end) {
			t.Fatalf("the page drops nothing: %s", tally)
		}
		b.await(fmt.Sprintf(`document.querySelector("#tally").innerText !== %q`, tally))
	}
	b.see("#tally", "skipped")
	b.see(".entry .badge", "skipped before")
	b.await(`document.querySelectorAll("*").length < 4000`)
	b.click("button", "Pause")
	b.see("#liveness", "Paused")
}
