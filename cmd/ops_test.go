//go:build unix

package cmd

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route/control"
)

// pipe runs a command that must succeed, with text on its stdin.
func (s *site) pipe(text string, args ...string) {
	s.Helper()
	c := s.command(args...)
	c.Stdin = strings.NewReader(text)
	if out, err := c.CombinedOutput(); err != nil {
		s.Fatalf("txco %q: %v\n%s", args, err, out)
	}
}

// writeFetcher writes a stack that fetches the URL on each line, with the secret KEY.
func (s *site) writeFetcher() {
	s.write(shopRule, `WHEN @tcp.phase == "line" WITH url = @client.text, secrets.headers.Key.secret = "KEY", into = "._got" EXEC "http://localhost/" EMIT .ok = ._got.ok`)
	s.write("OPS/shop/_tcp/200/failed.txcl", `WHEN @error != null EMIT .failed = @error.message`)
}

// keyedService returns the URL of a server that says whether it was sent the key hunter2.
func (s *site) keyedService() string {
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"ok":%t}`, r.Header.Get("Key") == "hunter2" && strings.HasPrefix(r.UserAgent(), "txco/") && !strings.Contains(r.UserAgent(), "("))
	}))
	s.Cleanup(service.Close)
	return service.URL
}

func TestEgressFlags(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]string{
		"":                          "not in --egress-allow-cidrs",
		"--egress-policy=open":      `{"ok":true}`,
		"--egress-allow-cidrs=ADDR": `{"ok":true}`,
		"--egress-allow-cidrs=ADDR --egress-allow-cidrs=::1": `{"ok":true}`,
		"--egress-allow-cidrs=acme=ADDR":                     "not in --egress-allow-cidrs",
		"--egress-policy=open --egress-deny-cidrs=ADDR":      "is in --egress-deny-cidrs",
		"--egress-policy=open --op-payload-max=5":            "over --op-payload-max",
	} {
		t.Run(flags, func(t *testing.T) {
			s := newSite(t)
			url := s.keyedService()
			p := s.start(serveShop(strings.Fields(strings.ReplaceAll(flags, "ADDR", strings.TrimPrefix(url, "http://")))...)...)
			s.writeFetcher()
			s.run("apply")
			s.pipe("hunter2", "secrets", "set", "KEY")

			c := s.dial(p.addrs["default"], "")
			for url, want := range map[string]string{url: want, "http://" + p.addrs["default"]: "this node listens there"} {
				c.send(url + "\n")
				if got, err := c.r.ReadString('\n'); !strings.Contains(got, want) {
					t.Errorf("%s: read %q, %v; want %q", url, got, err, want)
				}
			}
		})
	}
}

func TestSecretsNeedTheirKey(t *testing.T) {
	s := newSite(t)
	url, keyFile := s.keyedService(), filepath.Join(s.dataDir, "secret.key")
	serve := serveShop("--egress-policy", "open")
	p := s.start(serve...)
	s.writeFetcher()
	s.run("apply")
	s.pipe("\ufeffhunter2\r\n", "secrets", "set", "KEY")
	p.stop(os.Kill)
	if info, err := os.Stat(keyFile); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the key: %v, %v", info, err)
	}
	stores, _ := filepath.Glob(filepath.Join(s.dataDir, "txco.db*"))
	seen := []byte(p.stderr.String())
	for _, file := range stores {
		text, err := os.ReadFile(file)
		s.must(err)
		seen = append(seen, text...)
	}
	if stores == nil || bytes.Contains(seen, []byte("hunter2")) {
		t.Errorf("the secret is in the log or in %v", stores)
	}

	p = s.start(serve...)
	s.dial(p.addrs["default"], "").ask(url, `{"ok":true}`)
	p.stop(os.Kill)

	key, err := os.ReadFile(keyFile)
	s.must(err)
	s.must(os.Remove(keyFile))
	p = s.launch(s.command(serve...))
	p.stderr.await("another key.*--secret-key-file")
	p.stop(sigterm)
	if _, err := os.Stat(keyFile); err == nil {
		t.Error("a useless key took the place of the lost one")
	}

	s.write("copy.key", "\ufeff"+strings.TrimSpace(string(key))+"\r\n")
	p = s.start(append(serve, "--secret-key-file", "copy.key")...)
	s.dial(p.addrs["default"], "").ask(url, `{"ok":true}`)
}

func TestKVListPagesThroughAnyKeys(t *testing.T) {
	s := newSite(t)
	p := s.start(serveShop()...)
	s.pushShop(`WHEN @tcp.phase == "line" WITH key = @client.text, value = &substr(@client.text, 1, 4) EXEC "txco://kv/set"`)
	c := s.dial(p.addrs["default"], "")
	var want, got []string
	for i := range 210 {
		c.ask(fmt.Sprintf("\xff%03d", i), "{}")
		want = append(want, fmt.Sprintf(`"%03d"`, i))
	}
	var entries []control.Entry
	s.must(json.Unmarshal([]byte(s.run("kv", "list", "--json")), &entries))
	for _, e := range entries {
		got = append(got, string(e.Value))
	}
	if !slices.Equal(got, want) {
		t.Errorf("listed %v", got)
	}
}

func TestDevKeepsKVAndSecretsUntilItExits(t *testing.T) {
	s := newSite(t)
	url := s.keyedService()
	s.writeFetcher()
	p := s.dev()
	s.pipe("hunter2\n", "secrets", "set", "KEY")
	s.run("kv", "set", "stock", "12")

	s.save("OPS/shop/_tcp/300/more.txcl", "")
	p.stdout.await(`applied shop/_tcp \(3 rules\)`)
	s.save("OPS/shop/_echo/100/empty.txcl", "")
	p.stdout.await("restarting the listeners")
	p.awaitReady()
	c := s.dial(p.addrs["default"], "")
	c.ask(url, `{"ok":true}`)
	c.ask("http://"+p.addrs["echo"], `{"failed":"refused by the egress policy: this node listens there"}`)
	if got := s.run("kv", "get", "stock", "--namespace", "shop/_tcp"); got != "12\n" {
		t.Errorf("got %q", got)
	}

	p.stop(os.Kill)
	p = s.dev()
	if got := s.run("kv", "list", "--namespace", "shop/_tcp") + s.run("secrets", "list"); !strings.Contains(got, "no keys") || !strings.Contains(got, "no secrets") {
		t.Errorf("the next dev has:\n%s", got)
	}
	p.stop(sigterm)
	if left, _ := filepath.Glob(filepath.Join(s.dataDir, "*")); len(left) != 2 { // the lock and the certificate
		t.Errorf("dev left %v", left)
	}
}
