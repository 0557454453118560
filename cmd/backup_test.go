//go:build unix

package cmd

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
)

func TestRestoringABackupTakenWhileServing(t *testing.T) {
	s := newSite(t)
	flags := []string{"--tcp-listen-addrs", "127.0.0.1:0;self-signed", "--egress-allow-cidrs", "127.0.0.0/8"}
	p := s.startHosting(flags[2:]...)
	for name, text := range map[string]string{
		"110/a":   `WHEN @client.text == "count" WITH key = "a", into = ".a" EXEC "txco://kv/incr"`,
		"120/b":   `WHEN @client.text == "count" WITH key = "b", into = ".b" EXEC "txco://kv/incr"`,
		"130/key": `WHEN @client.text == "key" WITH secrets.headers.Key.secret = "KEY" EXEC "` + s.keyedService() + `"`,
	} {
		s.write("acme/OPS/shop/_tcp/"+name+".txcl", text)
	}
	s.run("apply", "acme", "--tenant", "acme")
	s.run("hostnames", "add", "acme.localhost", "--stack", "shop", "--tenant", "acme")
	s.pipe("hunter2", "secrets", "set", "KEY", "--tenant", "acme")

	var (
		writer   errgroup.Group
		answered atomic.Int64
		enough   atomic.Bool
	)
	c := s.dial(p.addrs["acme"], "")
	writer.Go(func() (err error) {
		for err == nil && !enough.Load() {
			_, err = io.WriteString(c.conn, "count\n")
			if err == nil {
				_, err = c.r.ReadString('\n')
				answered.Add(1)
			}
		}
		return err
	})
	s.refused("only the operator", p.as("acme", "backup", "saved.db")...)
	s.refused("daemon's own file", "backup", filepath.Join(s.dataDir, "txco.db"))
	s.run("backup", "saved.db")
	before := answered.Load()
	out := s.run(p.as("operator", "backup", "saved.db")...)
	enough.Store(true)
	s.must(writer.Wait())
	if info, err := os.Stat(s.path("saved.db")); err != nil || info.Mode() != 0o600 || !strings.Contains(out, "are not in it") {
		t.Fatalf("wrote %v, %v, and said:\n%s", info, err, out)
	}
	p.stop(sigterm)

	restored := &site{TB: t, dir: s.dir, dataDir: t.TempDir()}
	s.must(os.Rename(s.path("saved.db"), filepath.Join(restored.dataDir, "txco.db")))
	s.must(os.Rename(filepath.Join(s.dataDir, "secret.key"), filepath.Join(restored.dataDir, "secret.key")))
	p = restored.start(append([]string{"serve", "--admin-addr", "127.0.0.1:0;self-signed", "--admin-token-file", "operator.token"}, flags...)...)
	restored.run(p.as("acme", "versions", "shop/_tcp")...)

	c = restored.dial(p.addrs["default"], "acme.localhost")
	var got struct {
		A, B int64
		OK   bool
	}
	c.send("count\nkey\n")
	replies := json.NewDecoder(c.r)
	s.must(replies.Decode(&got))
	s.must(replies.Decode(&got))
	if !got.OK || got.B <= before || got.A > answered.Load()+1 || got.A != got.B && got.A != got.B+1 {
		t.Errorf("restored %+v, of a count that went from %d to %d", got, before, answered.Load())
	}
}

func TestAPartialBackupIsNotKept(t *testing.T) {
	s := newSite(t)
	s.write("token", "any")
	s.write("out/saved.db", "the last good one")
	for want, finish := range map[string]func(){"broke off": func() { panic(http.ErrAbortHandler) }, "checksum": func() {}} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(make([]byte, 64<<10))
			finish()
		}))
		s.refused(want, "backup", "out/saved.db", "--target", server.URL, "--token-file", "token")
		server.Close()
		files, _ := os.ReadDir(s.path("out"))
		if kept, _ := os.ReadFile(s.path("out/saved.db")); len(files) != 1 || string(kept) != "the last good one" {
			t.Errorf("%s: left %v, with %.20q", want, files, kept)
		}
	}
}
