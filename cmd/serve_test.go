//go:build unix

package cmd

import (
	"encoding/json"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/txco/txco/cmd/internal/admin"
)

const (
	sigterm  = syscall.SIGTERM
	shopRule = "OPS/shop/_tcp/100/say.txcl"
)

func serveShop(flags ...string) []string {
	return append([]string{"serve", "--tcp-listen-addrs", "127.0.0.1:0;idle=0", "--ingress-listeners", "default=shop/_tcp"}, flags...)
}

func (s *site) pushShop(rule string) {
	s.Helper()
	s.write(shopRule, rule)
	s.run("push", "shop/_tcp")
}

func TestChangesReachAnOpenConnection(t *testing.T) {
	s := newSite(t)
	p := s.start(serveShop()...)
	s.pushShop("EMIT .v = 1")
	c := s.dial(p.addrs["default"], "")
	c.ask("x", `{"v":1}`)

	s.pushShop("EMIT .v = 2")
	c.ask("x", `{"v":2}`)

	s.run("activate", "shop/_tcp", "--to", "1")
	c.ask("x", `{"v":1}`)

	s.run("deactivate", "shop/_tcp")
	c.send("x\n")
	c.expectClose()
	p.stderr.await(`"reason":"rerouted"`)
}

func TestChangesSurviveKill(t *testing.T) {
	s := newSite(t)
	args := serveShop("--tcp-listen-addrs", "tls=127.0.0.1:0;self-signed")
	p := s.start(args...)
	s.run("hostnames", "add", "shop.localhost", "--stack", "shop")
	s.pushShop("EMIT .v = 1")
	p.stop(os.Kill)

	if _, err := os.Stat(p.addrs["admin"]); err != nil {
		t.Fatalf("no stale socket to replace: %v", err)
	}
	if out, err := s.command("status").CombinedOutput(); err == nil || !strings.Contains(string(out), "no daemon is running") {
		t.Errorf("status on a stale socket: %v, %s", err, out)
	}

	p = s.start(args...)
	s.dial(p.addrs["default"], "").ask("x", `{"v":1}`)
	s.dial(p.addrs["tls"], "shop.localhost").ask("x", `{"v":1}`)
	s.run("status")
}

func TestSignalDrainsAndFlushesEveryLine(t *testing.T) {
	const lines = 1000
	s := newSite(t)
	p := s.start(serveShop()...)
	s.pushShop("EMIT .v = 1")
	c := s.dial(p.addrs["default"], "")
	c.send(strings.Repeat("x\n", lines))
	for range lines {
		c.expect(`{"v":1}`)
	}

	if code := p.stop(sigterm); code != 0 {
		t.Errorf("exit code %d", code)
	}
	c.expectClose()
	if got := len(p.logs("usage")); got != lines+1 {
		t.Errorf("%d usage lines for a connect and %d lines", got, lines)
	}
	if closed := p.logs("connection closed"); len(closed) != 1 || closed[0].Reason != "shutdown" {
		t.Errorf("close lines: %+v", closed)
	}
	if _, err := os.Stat(p.addrs["admin"]); err == nil {
		t.Error("the admin socket was left behind")
	}
}

func TestSecondSignalCutsTheDrainShort(t *testing.T) {
	s := newSite(t)
	p := s.start(serveShop("--tcp-drain-timeout=1h", "--tcp-resp-timeout=1h", "--op-scope-ttl-max=0", "--max-fuel-per-request=0", "--max-run-bytes=0")...)
	s.pushShop(`WHEN @client.text == "spin" EMIT @goto = 100`)
	idle, busy := s.dial(p.addrs["default"], ""), s.dial(p.addrs["default"], "")
	busy.send("first\nspin\n")
	for range 3 { // two connects, and the line that was read along with "spin"
		p.stderr.await(`"msg":"usage"`)
	}

	s.must(p.cmd.Process.Signal(sigterm))
	idle.expectClose()
	s.dial(p.addrs["default"], "").expect("503 draining")
	if code := p.stop(os.Interrupt); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestClosedLogPipe(t *testing.T) {
	s := newSite(t)
	r, w, err := os.Pipe()
	s.must(err)
	c := s.command(serveShop()...)
	c.Stderr = w
	p := s.launch(c)
	s.must(w.Close())

	var addr string
	for dec, line := json.NewDecoder(r), (logLine{}); line.Msg != "ready"; {
		s.must(dec.Decode(&line))
		if line.Listener == "default" {
			addr = line.Addr
		}
	}
	s.must(r.Close())

	s.pushShop("EMIT .v = 1")
	s.dial(addr, "").ask("x", `{"v":1}`)
	if code := p.stop(sigterm); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestDeepDataDirectory(t *testing.T) {
	s := newSite(t)
	s.dataDir = filepath.Join(s.dataDir, strings.Repeat("deep ?#%/", 25))
	p := s.start(serveShop()...)
	s.pushShop("EMIT .v = 1")
	s.dial(p.addrs["default"], "").ask("x", `{"v":1}`)

	for name, want := range map[string]fs.FileMode{".": fs.ModeDir | 0o700, "admin.sock": fs.ModeSocket | 0o600} {
		info, err := os.Lstat(filepath.Join(s.dataDir, name))
		s.must(err)
		if info.Mode() != want {
			t.Errorf("%s has mode %v, want %v", name, info.Mode(), want)
		}
	}
}

// manage plays systemd for c, on the socket name. Each call of next waits for a state.
func (s *site) manage(c *exec.Cmd, name string) (next func() string) {
	manager, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: name})
	s.must(err)
	s.Cleanup(func() { _ = manager.Close() })
	s.must(manager.SetDeadline(time.Now().Add(patience)))
	c.Env = append(c.Env, "NOTIFY_SOCKET="+name)
	return func() string {
		message := make([]byte, 64)
		n, err := manager.Read(message)
		s.must(err)
		return string(message[:n])
	}
}

// startQuietly starts a daemon whose log does not say when it is ready.
func (s *site) startQuietly(args ...string) *process {
	dir, err := os.MkdirTemp("", "txco") // a socket's path must be short
	s.must(err)
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	c := s.command(args...)
	next := s.manage(c, filepath.Join(dir, "notify"))
	p := s.launch(c)
	next()
	return p
}

func TestUsageLines(t *testing.T) {
	for _, c := range []struct {
		flag           string
		stderr, inFile int
	}{
		{"--log-format=json", 2, 0},
		{"--log-format=console", 2, 0},
		{"--usage-log=usage.jsonl", 0, 2},
		{"--usage-log=off", 0, 0},
	} {
		t.Run(c.flag, func(t *testing.T) {
			s := newSite(t)
			p := s.startQuietly(serveShop("--log-level=warn", "--ingress-listeners=nowhere=a", c.flag)...)
			p.stderr.await("listener that does not exist.*nowhere")
			s.pushShop("EMIT .v = 1")
			var status admin.Status
			s.must(json.Unmarshal([]byte(s.run("status", "--json")), &status))
			s.dial(status.Listeners[0].Addr, "").ask("x", `{"v":1}`)
			p.stop(sigterm)

			log := p.stderr.String()
			file, _ := os.ReadFile(s.path("usage.jsonl"))
			if strings.Count(log, "duration_us") != c.stderr || strings.Count(log, "\n") != c.stderr+1 || strings.Count(string(file), "duration_us") != c.inFile {
				t.Errorf("want %d usage lines on stderr and %d in the file, which holds:\n%s", c.stderr, c.inFile, file)
			}
		})
	}
}

func TestFlagWinsOverItsTwin(t *testing.T) {
	s := newSite(t)
	c := s.command("serve", "--tcp-max-conns=1")
	c.Env = append(c.Env,
		"TXCO_TCP_LISTEN_ADDRS=a=127.0.0.1:0;idle=0 b=127.0.0.1:0",
		"TXCO_INGRESS_LISTENERS=a=shop/_tcp",
		"TXCO_TCP_MAX_CONNS=2")
	p := s.launch(c)
	p.awaitReady()
	s.pushShop("EMIT .v = 1")
	s.dial(p.addrs["a"], "").ask("x", `{"v":1}`)
	s.dial(p.addrs["b"], "").expect("503 too many connections")
}
