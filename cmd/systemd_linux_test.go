package cmd

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

// activated returns a command that is passed socket as systemd would pass it.
func (s *site) activated(socket *os.File, name string, argv ...string) *exec.Cmd {
	c := exec.Command("/bin/sh", append([]string{"-c", `LISTEN_PID=$$ exec "$@"`, "sh"}, argv...)...)
	c.Dir, c.Env, c.ExtraFiles = s.dir, s.command().Env, []*os.File{socket}
	c.Env = append(c.Env, "LISTEN_FDS=1", "LISTEN_FDNAMES="+name)
	return c
}

func TestRestartRefusesNoConnection(t *testing.T) {
	s := newSite(t)
	socket, addr := s.heldSocket()
	serve := func() *process {
		p := s.launch(s.activated(socket, "main", "txco", "serve", "--tcp-listen-addrs", "systemd:main;idle=0", "--ingress-listeners", "default=shop/_tcp"))
		p.awaitReady()
		return p
	}
	old := serve()
	s.pushShop("EMIT .v = 1")
	first := s.dial(addr, "")
	first.ask("x", `{"v":1}`)
	s.must(old.cmd.Process.Signal(sigterm))
	first.expectClose()

	during := s.dial(addr, "")
	if code := old.exitCode(); code != 0 || old.addrs["default"] != addr {
		t.Errorf("exit code %d, and it listened on %s", code, old.addrs["default"])
	}
	between := s.dial(addr, "")
	between.send("x\n")
	serve()
	during.ask("x", `{"v":1}`)
	between.expect(`{"v":1}`)
}

func TestPassedSocketMustBeNamed(t *testing.T) {
	s := newSite(t)
	socket, addr := s.heldSocket()
	s.finish(s.activated(socket, "main", "txco", "serve", "--tcp-listen-addrs", addr), "").failed("write systemd:main")
	s.finish(s.activated(socket, "ahp", "txco", "ahp", "serve", "--listen", addr), "").failed("write systemd:ahp")
}

func TestSystemdSocketActivate(t *testing.T) {
	activate := program(t, "systemd-socket-activate")
	// start returns the address, at whose first connection the daemon is started.
	start := func(s *site, args ...string) (*process, string) {
		socket, addr := s.heldSocket()
		c := s.activated(socket, "", append([]string{activate, "--fdname=main", "-E", "TXCO_DATA_DIR", "txco"}, args...)...)
		c.Env = append(c.Env, "SYSTEMD_LOG_LEVEL=err")
		return s.launch(c), addr
	}
	t.Run("serve", func(t *testing.T) {
		s := newSite(t)
		p, addr := start(s, "serve", "--tcp-listen-addrs", "systemd:main", "--ingress-listeners", "default=shop/_tcp")
		s.dial(addr, "").expectClose()
		p.stderr.await(`"reason":"unrouted"`)
		s.pushShop("EMIT .v = 1")
		s.dial(addr, "").ask("x", `{"v":1}`)
	})
	t.Run("ahp", func(t *testing.T) {
		s := newSite(t)
		s.write("token", operatorToken)
		_, addr := start(s, "ahp", "serve", "--listen", "systemd:main", "--token-file", "token")
		s.ahpDial("hi", "ws://"+addr, s.server(echoBack), "--token-file", "token").printed("hi")
	})
}

func TestNotifyAndWatchdog(t *testing.T) {
	for _, args := range [][]string{serveShop(), {"ahp", "serve", "--listen", "127.0.0.1:0"}} {
		t.Run(args[0], func(t *testing.T) {
			s := newSite(t)
			c := s.command(args...)
			c.Env = append(c.Env, "WATCHDOG_USEC=60000")
			next := s.manage(c, "@txco-test-"+rand.Text())
			p := s.launch(c)
			for _, want := range []string{"READY=1", "WATCHDOG=1", "WATCHDOG=1"} {
				if got := next(); got != want {
					t.Fatalf("got %q, want %q", got, want)
				}
			}
			s.must(p.cmd.Process.Signal(sigterm))
			for next() != "STOPPING=1" {
				continue
			}
			if code := p.exitCode(); code != 0 {
				t.Errorf("exit code %d", code)
			}
		})
	}
}

func TestUnits(t *testing.T) {
	analyze := program(t, "systemd-analyze")
	s := newSite(t)
	binary, err := exec.LookPath("txco")
	s.must(err)
	for unit, kinds := range map[string][]string{"txco": {".service", ".socket"}, "txco-ahp": {".service", ".socket"}, "txco-expose": {".service"}} {
		service, verify := unit+".service", []string{"verify"}
		for _, kind := range kinds {
			text, err := os.ReadFile(filepath.Join("../scripts/systemd", unit+kind))
			s.must(err)
			s.write(unit+kind, strings.ReplaceAll(string(text), "/usr/local/bin/txco", binary))
			verify = append(verify, s.path(unit+kind))
		}
		// A misspelt setting is only a warning, which names the unit.
		if out, err := exec.Command(analyze, verify...).CombinedOutput(); err != nil || strings.Contains(string(out), unit) {
			t.Errorf("systemd-analyze verify: %v\n%s", err, out)
		}
		const mostExposure = 20 // of 100
		if out, err := exec.Command(analyze, "security", "--offline=true", fmt.Sprint("--threshold=", mostExposure), s.path(service)).CombinedOutput(); err != nil {
			t.Errorf("systemd-analyze security: %v\n%s", err, out)
		}
	}
}

func TestUnitsReloadAndRestart(t *testing.T) {
	s := newSite(t)
	for _, unit := range []string{"txco", "txco-ahp"} {
		text, err := os.ReadFile("../scripts/systemd/" + unit + ".service")
		s.must(err)
		for pattern, want := range map[string]bool{
			`ExecReload=.*(kill -HUP|txco upgrade --reload$)`: true, `LimitCORE=0$`: true, `StartLimitIntervalSec=0$`: true,
			`LogRateLimitIntervalSec=[1-9]`: true, `LogRateLimitBurst=[1-9]\d{6}`: true, `RestartPreventExitStatus=`: false,
			`WorkingDirectory=-/etc/txco$`: true, // for the production guide's relative paths
		} {
			if regexp.MustCompile(`(?m)^`+pattern).Match(text) != want {
				t.Errorf("%s: having %s should be %t", unit, pattern, want)
			}
		}
	}
}

func TestTheUnitsUsageLogIsWritableAndRotated(t *testing.T) {
	s := newSite(t)
	unit, err := os.ReadFile("../scripts/systemd/txco.service")
	s.must(err)
	rotation, err := os.ReadFile("../scripts/systemd/txco.logrotate")
	s.must(err)
	log := regexp.MustCompile(`(?m)^Environment=TXCO_USAGE_LOG=(/var/log/(\w+)/.+)$`).FindStringSubmatch(string(unit))
	if log == nil || !strings.Contains(string(unit), "\nLogsDirectory="+log[2]+"\n") {
		t.Fatalf("the unit writes no usage lines to its LogsDirectory: %q", log)
	}
	if !strings.Contains(string(rotation), "\n"+log[1]+" {") || !strings.Contains(string(rotation), "--signal=HUP txco\n") {
		t.Errorf("txco.logrotate does not rotate %s and send SIGHUP", log[1])
	}
}

func TestSystemdHearsOfAReload(t *testing.T) {
	s := newSite(t)
	s.write("egress", "")
	c := s.command(serveShop("--egress-file", "egress")...)
	next := s.manage(c, "@txco-test-"+rand.Text())
	p := s.launch(c)
	next()
	s.write("egress", "nonsense")
	p.reloadRefusing("--egress-file")
	for _, want := range []string{"RELOADING=1\nMONOTONIC_USEC=", "READY=1\nSTATUS=could not reload --egress-file"} {
		if got := next(); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLinesForTheJournalCarryTheirPriority(t *testing.T) {
	s := newSite(t)
	// The daemon warns of the route, and then fails for want of a certificate.
	logged := func(stream func(*syscall.Stat_t) string) string {
		file, err := os.Create(s.path("journal"))
		s.must(err)
		defer file.Close()
		info, err := file.Stat()
		s.must(err)
		c := s.command("serve", "--check", "--ingress-listeners", "raw=shop/_tcp", "--tcp-listen-addrs", "127.0.0.1:0;tls")
		c.Stderr, c.Env = file, append(c.Env, "JOURNAL_STREAM="+stream(info.Sys().(*syscall.Stat_t)))
		if c.Run() == nil {
			t.Error("the check passed")
		}
		text, err := os.ReadFile(file.Name())
		s.must(err)
		return string(text)
	}
	text := logged(func(file *syscall.Stat_t) string { return fmt.Sprintf("%d:%d", file.Dev, file.Ino) })
	if !regexp.MustCompile(`^<4>\{"level":"warn".*\n<3>txco: .*\n<3>give --tls-cert.*\n$`).MatchString(text) {
		t.Errorf("the journal gets:\n%s", text)
	}
	// A unit's script may send stderr elsewhere, and leave the variable set.
	text = logged(func(*syscall.Stat_t) string { return "1:1" })
	if !regexp.MustCompile(`^\{"level":"warn".*\ntxco: `).MatchString(text) {
		t.Errorf("a file gets:\n%s", text)
	}
}
