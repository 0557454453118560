//go:build unix

package cmd

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
)

func (s *site) dev(args ...string) *process {
	s.Helper()
	return s.start(append([]string{"dev", "--addr=0", "--tls-addr=:0", "--echo-addr=localhost:0", "--console-addr=0"}, args...)...)
}

func TestDevServesTheExample(t *testing.T) {
	s := newSite(t)
	s.must(os.CopyFS(s.dir, os.DirFS("../docs/examples/shop")))
	p := s.dev()
	p.stdout.await("nc " + strings.Replace(p.addrs["default"], ":", " ", 1))
	p.stdout.await("-connect " + p.addrs["tls"] + " -servername shop.localhost")
	p.stdout.await("-connect " + p.addrs["echo"] + " -servername shop.localhost")

	for _, c := range []*client{s.dial(p.addrs["default"], ""), s.dial(p.addrs["tls"], "shop.localhost")} {
		c.expect("hello")
		c.ask("PING\r", "pong")
		c.ask(`{"item":"tea","qty":2}`, `{"added":"tea","basket":2}`)
		c.ask(`{"item":"jam","qty":1}`, `{"added":"jam","basket":3}`)
		c.ask("", `try ping, quit, or an order such as {"item":"tea","qty":2}`)
		c.ask("quit", "bye")
		c.expectClose()
	}
	echo := s.dial(p.addrs["echo"], "shop.localhost")
	echo.expect("echo ready")
	echo.ask("abc", "abc")
	s.must(echo.conn.Close())

	if out := s.run("status"); !strings.Contains(out, "txco dev") || !strings.Contains(out, "shop/_echo") {
		t.Errorf("status printed:\n%s", out)
	}
	if out := s.run("push", "shop/_tcp"); !strings.Contains(out, "keeps nothing") {
		t.Errorf("push printed:\n%s", out)
	}
	if code := p.stop(os.Interrupt); code != 0 {
		t.Errorf("exit code %d", code)
	}
	if stores, _ := filepath.Glob(filepath.Join(s.dataDir, "txco.db*")); stores != nil {
		t.Errorf("dev made %v", stores)
	}
}

// save writes a file as careful editors do: whole, then renamed into place.
func (s *site) save(name, text string) {
	s.Helper()
	s.write(name+"~", text)
	s.must(os.Rename(s.path(name+"~"), s.path(name)))
}

func TestDevFollowsSaves(t *testing.T) {
	s := newSite(t)
	s.write(shopRule, "EMIT .v = 1")
	p := s.dev()
	p.stdout.await("Watching")
	c := s.dial(p.addrs["default"], "")
	c.ask("x", `{"v":1}`)

	// In place, without the moment of emptiness that would be a save of its own.
	f, err := os.OpenFile(s.path(shopRule), os.O_WRONLY, 0)
	s.must(err)
	_, err = f.WriteString("EMIT .v = 2")
	s.must(err)
	s.must(f.Close())
	p.stdout.await("applied shop/_tcp")
	c.ask("x", `{"v":2}`)

	s.save(shopRule, "EMIT .v = &ad(1, 2)")
	p.stdout.await(`(?s)say.txcl:1:\d+: .*previous rules stay live`)
	c.ask("x", `{"v":2}`)

	s.save(shopRule, "EMIT .v = 3")
	p.stdout.await("applied shop/_tcp")
	c.ask("x", `{"v":3}`)

	s.save("OPS/shop/_tcp/200/new/more.txcl", "EMIT .w = 1")
	p.stdout.await(`applied shop/_tcp \(2 rules\)`)
	c.ask("x", `{"v":3,"w":1}`)

	s.must(os.Rename(s.path("OPS/shop/_tcp/200"), s.path("OPS/shop/_tcp/300")))
	p.stdout.await("applied shop/_tcp")
	s.save("OPS/shop/_tcp/300/new/more.txcl", "EMIT .w = 2")
	p.stdout.await("applied shop/_tcp")
	c.ask("x", `{"v":3,"w":2}`)

	s.must(os.Rename(s.path("OPS/shop"), s.path("shop")))
	p.stdout.await("deactivated shop/_tcp")
	c.send("x\n")
	c.expectClose()

	s.must(os.Rename(s.path("shop"), s.path("OPS/shop")))
	p.stdout.await("applied shop/_tcp")
	s.dial(p.addrs["default"], "").ask("x", `{"v":3,"w":2}`)
}

func TestDevOpensPortsForNewInlets(t *testing.T) {
	s := newSite(t)
	s.write("OPS/shop/100/broken.txcl", "EMIT")
	p := s.dev()
	p.stdout.await(`(?s)waiting for a fix.*leads nowhere`)
	plain := p.addrs["default"]

	s.save(shopRule, "EMIT .v = 1")
	s.save("OPS/shop/_echo/100/empty.txcl", "")
	s.save("OPS/shop/100/broken.txcl", "")
	p.awaitReady()
	s.dial(plain, "").ask("x", `{"v":1}`)
	s.dial(p.addrs["echo"], "shop.localhost").ask("abc", "abc")
}

func TestDevChoosesAmongInlets(t *testing.T) {
	s := newSite(t)
	s.write(shopRule, "EMIT .v = 1")
	s.write("OPS/My_Till/_tcp/100/say.txcl", "EMIT .v = 2")
	p := s.dev()
	p.stdout.await("leads nowhere.*--stack")
	s.dial(p.addrs["default"], "").expectClose()
	s.dial(p.addrs["tls"], "my-till.localhost").ask("x", `{"v":2}`)

	s.dial(s.dev("--stack", "shop").addrs["default"], "").ask("x", `{"v":1}`)
}

func TestDevBesideADaemon(t *testing.T) {
	s := newSite(t)
	s.start(serveShop()...)
	s.write(shopRule, "EMIT .v = 1")
	p := s.dev()
	p.stdout.await("carrying on in another directory")
	s.dial(p.addrs["default"], "").ask("x", `{"v":1}`)
	p.stop(sigterm)

	if out := s.run("status"); !regexp.MustCompile(`(?s)^txco serve.*no stacks`).MatchString(out) {
		t.Errorf("status printed:\n%s", out)
	}
}

func TestDevTellsOfAFailingSinkOnce(t *testing.T) {
	// The sixth try comes after dev has looked for errors several times.
	var tries atomic.Int32
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if tries.Add(1) < 6 {
			http.Error(w, "first cause", http.StatusInternalServerError)
		} else {
			http.Error(w, "second cause", http.StatusInternalServerError)
		}
	}))
	defer service.Close()
	s := newSite(t)
	s.write(shopRule, `WHEN @tcp.phase == "line" WITH stream = "lines", value = 1 EXEC "txco://stream/append" EMIT .v = 1`)
	s.write("OPS/shop/_tcp/sink.txcl", `SINK api WITH stream = "lines" EXEC "`+service.URL+`"`)
	p := s.dev()
	p.stdout.await("Watching")
	s.dial(p.addrs["default"], "").ask("x", `{"v":1}`)
	p.stdout.await("second cause")
	if out := p.stdout.String(); strings.Count(out, "first cause") != 1 {
		t.Errorf("dev printed:\n%s", out)
	}
}
