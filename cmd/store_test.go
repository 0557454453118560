//go:build unix

package cmd

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"
)

func (s *site) dataFile(name string) string { return filepath.Join(s.dataDir, name) }

func (s *site) setKey(key string) error {
	return s.api().SetEntry(context.Background(), "n", key, json.RawMessage(`"`+strings.Repeat("v", 30000)+`"`), 0)
}

const countRule = `WHEN @tcp.phase == "line" WITH key = "n", into = ".n" EXEC "txco://kv/incr"`

// startOnFilledStore starts a daemon that counts lines, on a store of many pages.
func (s *site) startOnFilledStore() *process {
	args := serveShop("--metrics-addr", "127.0.0.1:0", "--usage-log", "off")
	p := s.start(args...)
	s.write("OPS/shop/_tcp/200/failed.txcl", `WHEN @error != null EMIT .failed = true`)
	s.pushShop(countRule)
	for _, key := range strings.Fields("a b c d") {
		s.must(s.setKey(key))
	}
	p.stop(sigterm) // which moves the log into txco.db
	return s.start(args...)
}

// overwrite changes bytes of the database in place. An offset below 0 is from its end.
func (s *site) overwrite(offset int64, text []byte) {
	f, err := os.OpenFile(s.dataFile("txco.db"), os.O_WRONLY, 0)
	s.must(err)
	defer f.Close()
	info, err := f.Stat()
	s.must(err)
	if offset < 0 {
		offset += info.Size()
	}
	_, err = f.WriteAt(text, offset)
	s.must(err)
}

var garbage = bytes.Repeat([]byte{0xa5}, 4096)

func TestAStoreThatFailsWhileServing(t *testing.T) {
	t.Parallel()
	moveAway := func(name string) func(*site) func() {
		return func(s *site) func() {
			s.must(os.Rename(s.dataFile(name), s.path("away")))
			return func() { s.must(os.Rename(s.path("away"), s.dataFile(name))) }
		}
	}
	inPlace := func(harm func(*site)) func(*site) func() {
		return func(s *site) func() {
			whole, err := os.ReadFile(s.dataFile("txco.db"))
			s.must(err)
			harm(s)
			return func() { s.overwrite(0, whole) }
		}
	}
	for name, c := range map[string]struct {
		harm   func(*site) (mend func())
		cause  string
		atOnce bool // the very next write is refused
	}{
		"the directory goes": {moveAway(""), "deleted or replaced", true},
		"the file goes":      {moveAway("txco.db"), "deleted or replaced", true},
		"the log goes":       {moveAway("txco.db-wal"), "deleted or replaced", true},
		"the file is replaced": {func(s *site) func() {
			mend := moveAway("txco.db")(s)
			s.must(os.WriteFile(s.dataFile("txco.db"), garbage, 0o600))
			return mend
		}, "deleted or replaced", true},
		"the file is emptied": {inPlace(func(s *site) { s.must(os.Truncate(s.dataFile("txco.db"), 0)) }), "damaged", true},
		"the file is cut":     {inPlace(func(s *site) { s.must(os.Truncate(s.dataFile("txco.db"), 8192)) }), "damaged", true},
		"the header is lost":  {inPlace(func(s *site) { s.overwrite(0, garbage) }), "damaged", true},
		"a page is lost":      {inPlace(func(s *site) { s.overwrite(-8192, garbage) }), "damaged", false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			p := s.startOnFilledStore()
			s.must(p.exchange("x", `{"n":1}`))
			mend := c.harm(s)
			if c.atOnce { // by a reset, unless the fault is known by then
				if err := p.exchange("x", `{"failed":true}`); !errors.Is(err, syscall.ECONNRESET) {
					s.must(err)
				}
			}
			p.stderr.await(`"level":"error".*"store failing".*` + c.cause)
			p.expectHealth(http.StatusServiceUnavailable)
			for range 5 {
				s.must(p.exchange("x", `{"failed":true}`))
			}
			mend()
			p.stderr.await("store recovered")
			p.expectHealth(http.StatusOK)
			s.must(p.exchange("x", `{"n":2}`))
			if lines := p.logs("store failing"); len(lines) != 1 {
				t.Errorf("the fault was logged %d times", len(lines))
			}
			p.stop(os.Kill)
			s.must(s.start(serveShop()...).exchange("x", `{"n":3}`))
		})
	}
}

func TestADeletedStoreCanStillBeBackedUp(t *testing.T) {
	s := newSite(t)
	p := s.startOnFilledStore()
	s.must(p.exchange("x", `{"n":1}`))
	s.must(os.Remove(s.dataFile("txco.db")))
	p.stderr.await("store failing")
	if out := s.run("status"); !strings.Contains(out, "deleted or replaced") {
		t.Errorf("status hides the fault:\n%s", out)
	}
	s.run("backup", "saved.db")
	p.stop(sigterm)
	s.must(os.RemoveAll(s.dataDir))
	s.must(os.Mkdir(s.dataDir, 0o700))
	s.must(os.Rename(s.path("saved.db"), s.dataFile("txco.db")))
	s.must(s.start(serveShop()...).exchange("x", `{"n":2}`))
}

func TestAReplacedDirectoryIsLeftAlone(t *testing.T) {
	s := newSite(t)
	old := s.startOnFilledStore()
	s.must(os.RemoveAll(s.dataDir))
	next := s.start(serveShop()...)
	s.pushShop(countRule)
	old.stop(sigterm)
	s.must(s.setKey("a"))
	next.stop(os.Kill)
	s.must(s.start(serveShop()...).exchange("x", `{"n":1}`))
}

func TestTheDaemonAndOtherProgramsTakeTurnsAtTheStore(t *testing.T) {
	s := newSite(t)
	p := s.startOnFilledStore()
	if _, err := os.Stat(s.dataFile("txco.db-shm")); err == nil {
		t.Error("the index of the log is in a mapped file, so a disk that hangs can stop the whole node")
	}
	db, err := sql.Open("sqlite", s.dataFile("txco.db"))
	s.must(err)
	defer db.Close()
	if _, err := db.Exec(`DELETE FROM kv`); err == nil || !strings.Contains(err.Error(), "locked") {
		t.Errorf("another program's write gave %v", err)
	}
	s.must(p.exchange("x", `{"n":1}`))
	p.stop(os.Kill)

	_, err = db.Exec(`VACUUM`)
	s.must(err)
	s.refused("another program has locked", serveShop()...)
	s.must(db.Close())
	s.must(s.start(serveShop()...).exchange("x", `{"n":2}`))
}

func TestALostStoreIsNotBegunAgain(t *testing.T) {
	t.Parallel()
	remove := func(s *site, names ...string) {
		for _, name := range names {
			s.must(os.RemoveAll(s.dataFile(name)))
		}
	}
	for name, c := range map[string]struct {
		harm  func(*site)
		cause string
	}{
		"deleted":              {func(s *site) { remove(s, "txco.db", "txco.db-wal", "txco.db-shm") }, "txco.db is missing"},
		"deleted with its key": {func(s *site) { remove(s, "txco.db", "txco.db-wal", "secret.key") }, "txco.db is missing"},
		"only its log is left": {func(s *site) { remove(s, "txco.db", "txco.created") }, "txco.db is missing"},
		"its log is deleted":   {func(s *site) { remove(s, "txco.db-wal") }, "has no tables"},
		"cut to a byte":        {func(s *site) { s.must(os.Truncate(s.dataFile("txco.db"), 1)) }, "txco.db is empty"},
		"emptied, with no marker": {func(s *site) {
			remove(s, "txco.created", "txco.db-wal")
			s.must(os.Truncate(s.dataFile("txco.db"), 0))
		}, "txco.db is empty"},
		"overwritten": {func(s *site) {
			remove(s, "txco.db-wal")
			s.overwrite(0, garbage)
		}, "txco.db is damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.start(serveShop()...).stop(os.Kill)
			c.harm(s)
			s.refused(c.cause, serveShop()...)
			s.refused("restore a backup", serveShop()...)
			remove(s, "txco.db", "txco.db-wal", "txco.db-shm", "txco.created")
			s.start(serveShop()...)
		})
	}
}

func TestDamageBetweenRunsIsFound(t *testing.T) {
	s := newSite(t)
	s.startOnFilledStore().stop(sigterm)
	s.overwrite(-8192, garbage)
	p := s.start(serveShop("--metrics-addr", "127.0.0.1:0")...)
	p.stderr.seen = 0 // it may be found before the daemon is ready
	p.stderr.await("store failing.*damaged")
	p.expectHealth(http.StatusServiceUnavailable)
}

func TestAKeyMayComeBeforeTheStore(t *testing.T) {
	s := newSite(t)
	s.must(os.Mkdir(s.dataDir, 0o700))
	s.must(os.WriteFile(s.dataFile("secret.key"), []byte(strings.Repeat("A", 43)+"=\n"), 0o600))
	for _, warned := range []bool{true, false} {
		p := s.start(serveShop()...)
		p.stop(sigterm)
		if strings.Contains(p.stderr.String(), "beside an existing key") != warned {
			t.Errorf("want a warning: %v", warned)
		}
	}
}

func TestTheWaitForPostgreSQL(t *testing.T) {
	s := newSite(t)
	dir, err := os.MkdirTemp("", "txco") // short enough for a socket
	s.must(err)
	defer os.RemoveAll(dir)
	manager, err := net.ListenPacket("unixgram", filepath.Join(dir, "notify"))
	s.must(err)
	defer manager.Close()
	s.must(manager.SetDeadline(time.Now().Add(patience)))

	c := s.command(serveShop("--store", "postgres://txco@"+s.closedPort()+"/txco")...)
	c.Env = append(c.Env, "NOTIFY_SOCKET="+manager.LocalAddr().String())
	p := s.launch(c)
	for range 2 {
		state := make([]byte, 4096)
		n, _, err := manager.ReadFrom(state)
		s.must(err)
		if !regexp.MustCompile(`^EXTEND_TIMEOUT_USEC=\d+\nSTATUS=waiting for PostgreSQL.*refused.*$`).Match(state[:n]) {
			t.Errorf("systemd was told %q", state[:n])
		}
	}
	if code := p.stop(sigterm); code != 0 || len(p.logs("waiting for PostgreSQL")) != 1 {
		t.Errorf("exit code %d", code)
	}
}
