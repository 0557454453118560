package cmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestFullDisk(t *testing.T) {
	const inside = "IN_MOUNT_NAMESPACE"
	if os.Getenv(inside) == "" {
		t.Parallel()
		rerunInMountNamespace(t, inside)
		return
	}
	s := newSite(t)
	s.must(os.Mkdir(s.dataDir, 0o700))
	if err := unix.Mount("tmpfs", s.dataDir, "tmpfs", 0, "size=16m,mode=700"); err != nil {
		t.Skipf("cannot mount a small file system: %v", err)
	}
	t.Cleanup(func() { s.must(unix.Unmount(s.dataDir, unix.MNT_DETACH)) })
	ballast := filepath.Join(s.dataDir, "ballast")
	s.runOutOfRoom("its disk is full; free some space", func(*process) {
		s.run("tenant", "create", "filler")
		s.run("tenant", "token", "filler")
		for _, urgent := range [][]string{{"suspend", "filler"}, {"token", "filler", "--revoke"}, {"delete", "filler", "--yes"}, {"list"}} {
			if err := os.WriteFile(ballast, make([]byte, 16<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
				t.Fatalf("the disk did not fill: %v", err)
			}
			s.run(append([]string{"tenant"}, urgent...)...)
		}
	}, func(*process) { s.must(os.Remove(ballast)) })
}

// rerunInMountNamespace runs the test again, as root of new namespaces and with a variable set.
func rerunInMountNamespace(t *testing.T, variable string) {
	c := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$")
	var out strings.Builder
	c.Env, c.Stdout, c.Stderr = append(os.Environ(), variable+"=1"), &out, &out
	c.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if err := c.Start(); err != nil {
		t.Skipf("no user namespaces here: %v", err)
	}
	switch err := c.Wait(); {
	case err == nil && strings.Contains(out.String(), "--- SKIP"):
		t.Skip(out.String())
	case err != nil || !strings.Contains(out.String(), "--- PASS"):
		t.Fatalf("%v\n%s", err, &out)
	}
}

func TestFileSizeLimit(t *testing.T) {
	s := newSite(t)
	s.must(os.Mkdir(s.dataDir, 0o700))
	var usual unix.Rlimit
	s.must(unix.Getrlimit(unix.RLIMIT_FSIZE, &usual))
	limit := func(size uint64) func(*process) {
		return func(p *process) {
			s.must(unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: usual.Max}, nil))
		}
	}
	s.runOutOfRoom("check the disk of the data directory, and its free space", limit(10_000), limit(usual.Cur))
}

// runOutOfRoom checks a daemon before, while and after it can write nothing more.
func (s *site) runOutOfRoom(advice string, fill, free func(*process)) {
	usageLog := filepath.Join(s.dataDir, "usage.log")
	args, series := serveShop("--usage-log", usageLog, "--metrics-addr", "127.0.0.1:0"), newSeries()
	p := s.start(args...)
	advanceAll := func() {
		for _, w := range series {
			s.must(w.advance(p))
		}
	}
	checkAll := func() {
		for _, w := range series {
			s.must(w.holds(p, w.acknowledged))
		}
	}
	advanceAll()
	open := s.dial(p.addrs["default"], "")
	talk := func(lines int) {
		for range lines {
			open.ask("version", fmt.Sprintf(`{"v0":%d,"v1":%[1]d,"v2":%[1]d}`, series[0].acknowledged))
		}
	}
	talk(1)

	fill(p)
	for _, w := range series {
		err := w.advance(p)
		for tries := 0; err == nil && tries < 100; tries++ { // the last page may have room
			err = w.advance(p)
		}
		if err == nil || !strings.Contains(err.Error(), advice) {
			s.Fatalf("%s: got %v; want an error that says %q", w.name, err, advice)
		}
	}
	s.refused(advice, "tenant", "create", "acme")
	s.refused(advice, "backup", "saved.db")
	talk(200)
	p.stderr.await("cannot write usage lines")
	checkAll()
	p.expectHealth(http.StatusServiceUnavailable)
	if lines := p.logs("store failing"); len(lines) != 1 {
		s.Errorf("the fault was logged %d times", len(lines))
	}

	free(p)
	p.stderr.await("store recovered")
	advanceAll()
	talk(1)
	checkAll()
	s.run("tenant", "create", "acme")
	s.run("backup", "saved.db")
	s.must(open.conn.Close())
	if code := p.stop(sigterm); code != 0 {
		s.Errorf("exit code %d", code)
	}
	usage, err := os.ReadFile(usageLog)
	s.must(err)
	for line := range strings.Lines(string(usage)) {
		if !json.Valid([]byte(line)) {
			s.Errorf("the usage log has a torn line: %s", line)
		}
	}

	// A crash while there is no room does not keep the daemon from serving again.
	p = s.start(args...)
	advanceAll()
	fill(p)
	p.stop(os.Kill)
	p = s.start(args...)
	checkAll()
	failing := len(p.logs("store failing")) > 0
	free(p)
	if failing {
		p.stderr.await("store recovered")
	}
	advanceAll()
	p.stop(os.Kill)
	s.checkIntegrity()
}
