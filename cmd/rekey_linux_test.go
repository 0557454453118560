package cmd

import (
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/txco/txco/cmd/internal/daemon"
	"github.com/txco/txco/scripts/pgtest"
)

func (s *site) writeKey(name string) {
	s.write(name, "\ufeff"+base64.StdEncoding.EncodeToString(daemon.NewSecretKey())+"\r\n")
}

func (s *site) rekey(flags ...string) (done daemon.Rekeyed) {
	s.Helper()
	o := s.finish(s.command(append([]string{"secrets", "rekey", "--json"}, flags...)...), "")
	if err := json.Unmarshal([]byte(o.stdout), &done); err != nil || o.code != 0 {
		s.Fatalf("rekey %q exited with %d\n%s%s", flags, o.code, o.stdout, o.stderr)
	}
	return done
}

// serveSecret starts a daemon, and checks that its rules can use the secret KEY.
func (s *site) serveSecret(flags ...string) *process {
	s.Helper()
	p := s.start(serveShop(append(flags, "--egress-policy", "open")...)...)
	s.dial(p.addrs["default"], "").ask(s.keyedService(), `{"ok":true}`)
	return p
}

func (s *site) storeSecrets() {
	s.writeFetcher()
	s.run("apply")
	s.pipe("hunter2", "secrets", "set", "KEY")
	s.pipe("other", "secrets", "set", "OTHER", "--stack", "shop/_tcp")
}

func TestRekey(t *testing.T) {
	s := newSite(t)
	rekey := []string{"secrets", "rekey", "--new-key-file"}
	s.writeKey("second.key")
	s.writeKey("third.key")
	s.refused("there is no store", append(rekey, "second.key")...)
	p := s.start(serveShop()...)
	s.storeSecrets()
	s.refused("stop it first", append(rekey, "second.key")...)
	p.stop(os.Kill)

	s.write("short.key", "AAAA\n")
	s.must(syscall.Mkfifo(s.path("pipe"), 0o600))
	s.refused("missing --new-key-file", "secrets", "rekey")
	s.refused("32 bytes", append(rekey, "short.key")...)
	s.refused("save it in a file", append(rekey, "pipe")...)
	s.refused("nothing was changed", append(rekey, "second.key", "--secret-key-file", "third.key")...)

	done := s.rekey("--new-key-file", "second.key")
	if done.Secrets != 2 || done.KeyFile != s.dataFile("secret.key") {
		t.Errorf("%+v", done)
	}
	s.serveSecret().stop(os.Kill)
	s.refused("another key", serveShop("--secret-key-file", done.OldKeyFile)...)
	s.refused("holds that key already", append(rekey, "second.key")...)

	// This is what a kill leaves between the commit and the replacement of secret.key.
	s.must(os.Rename(done.OldKeyFile, s.dataFile("secret.key")))
	s.serveSecret("--secret-key-file", "second.key").stop(os.Kill)
	s.rekey("--new-key-file", "second.key")
	s.serveSecret().stop(os.Kill)

	// A key that is kept elsewhere is the operator's to replace.
	s.rekey("--secret-key-file", "second.key", "--new-key-file", "third.key")
	s.refused("another key", serveShop("--secret-key-file", "second.key")...)
	s.serveSecret("--secret-key-file", "third.key")
}

func TestRekeyAFleet(t *testing.T) {
	f := newFleet(t)
	url := f.store[1]
	with := func(key string, flags ...string) []string {
		return append(append(flags, "--secret-key-file", key), f.store...)
	}
	f.writeKey("new.key")
	rekey := with("fleet.key", "secrets", "rekey", "--new-key-file", "new.key")
	f.refused("no node has ever started", rekey...)

	// An import is the short way to a sealed file.
	p := f.start(serveShop("--secret-key-file", "fleet.key")...)
	f.storeSecrets()
	p.stop(sigterm)
	account := filepath.Join(f.dataDir, "tls", "acme", "account.key")
	f.must(os.MkdirAll(filepath.Dir(account), 0o700))
	f.must(os.WriteFile(account, []byte("private"), 0o600))
	f.run(with("fleet.key", "import")...)

	p = f.serveSecret(with("fleet.key")...)
	f.refused("still connected to the database (1)", rekey...)
	p.stop(sigterm)

	// A secret that will not open, and comes last, undoes all before it.
	pgtest.Exec(t, url, `INSERT INTO secrets VALUES ('default', '', 'ZZZ', 'damaged', 0)`)
	f.refused("cannot open the secret ZZZ", rekey...)
	pgtest.Exec(t, url, `DELETE FROM secrets WHERE name = 'ZZZ'`)
	p = f.serveSecret(with("fleet.key")...)

	// A node that is cut off cannot be counted, so it must store nothing under the old key when it is back.
	f.must(p.cmd.Process.Signal(syscall.SIGSTOP))
	pgtest.Exec(t, url, `SELECT pg_terminate_backend(pid, 10000) FROM pg_locks WHERE locktype = 'advisory'`)
	// Nor does another fleet in the same database count.
	neighbour := &fleet{f.site, f.db, []string{"--store", f.db.NewSchema(t), "--store-password-file", "db.password"}}
	neighbour.join("--tcp-listen-addrs", "127.0.0.1:0").awaitReady()
	if done := f.rekey(rekey[2:]...); done.Secrets != 2 || done.CertificateFiles != 1 {
		t.Errorf("%+v", done)
	}
	f.must(p.cmd.Process.Signal(syscall.SIGCONT))
	for {
		o := f.finish(f.command("secrets", "set", "KEY"), "lost")
		if strings.Contains(o.stderr, "restart this node") {
			break
		}
		if !strings.Contains(o.stderr, "PostgreSQL") { // which it may not have reached again yet
			t.Fatalf("exit code %d: %s", o.code, o.stderr)
		}
	}
	p.stop(sigterm)

	f.refused("a fleet's nodes share one", serveShop(with("fleet.key")...)...)
	f.serveSecret(with("new.key")...).stop(sigterm)
	f.writeKey("third.key")
	f.rekey(with("new.key", "--new-key-file", "third.key")...) // which opens every file under new.key
}
