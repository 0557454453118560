package cmd

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/txco/txco/cmd/internal/upgrade"
)

// upgradeWith runs a txco upgrade that must succeed. The successor ends with the test at the latest.
func (s *site) upgradeWith(c *exec.Cmd) (result upgrade.Result) {
	s.Helper()
	c.Args = append(c.Args, "--json")
	o := s.finish(c, "")
	if err := json.Unmarshal([]byte(o.stdout), &result); err != nil || o.code != 0 {
		s.Fatalf("exit code %d, stdout %q, stderr %q", o.code, o.stdout, o.stderr)
	}
	successor, err := os.FindProcess(result.To.PID)
	s.must(err)
	s.Cleanup(func() { _ = successor.Kill() }) // it may have ended already
	return result
}

// installed returns a command that runs another copy of the binary.
func (s *site) installed(args ...string) *exec.Cmd {
	c := s.command(args...)
	copied := filepath.Join(s.TempDir(), "txco")
	// Were this process to write it, another test's child could hold it open, and so keep it from running.
	s.must(exec.Command("cp", c.Path, copied).Run())
	c.Path = copied
	return c
}

// proc returns one of a process's files of NUL-terminated strings.
func (s *site) proc(pid int, name string) []string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	s.must(err)
	return strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00")
}

func TestUpgradeKeepsFlagsVariablesAndOutput(t *testing.T) {
	s := newSite(t)
	s.write("egress", "")
	first := s.startUpgradable("--egress-file", "egress")
	c := s.dial(first.addrs["default"], "")
	c.expect("hello")

	pid := first.cmd.Process.Pid
	environment := s.proc(pid, "environ")
	for i := range 3 {
		command := s.installed("upgrade")
		command.Dir, command.Env = "/", append(command.Env, "TXCO_TCP_MAX_CONNS=nonsense")
		result := s.upgradeWith(command)
		if result.From.PID != pid || result.To.PID == pid || result.To.Version != version() {
			t.Fatalf("the upgrade of %d gave %+v", pid, result)
		}
		pid = result.To.PID
		want := slices.Concat([]string{command.Path}, first.cmd.Args[1:], []string{"--takeover"})
		if args := s.proc(pid, "cmdline"); !slices.Equal(args, want) {
			t.Errorf("the successor runs %q, want %q", args, want)
		}
		if n := len(s.proc(pid, "environ")); n > len(environment)+1 { // its role
			t.Errorf("the successor has %d variables, and the daemon had %d", n, len(environment))
		}
		first.stderr.await(`"msg":"took over"`)
		c.ask("count", fmt.Sprint(i+1))
	}
	s.must(syscall.Kill(pid, syscall.SIGTERM))
	first.awaitExit() // which waits for every process that has its output
}

func TestAnUpgradeThatCannotStartChangesNothing(t *testing.T) {
	s := newSite(t)
	s.write("egress", "")
	p := s.startUpgradable("--egress-file", "egress")
	c := s.dial(p.addrs["default"], "")
	c.expect("hello")
	unchanged := fmt.Sprintf(".*nothing has changed: pid %d ", p.cmd.Process.Pid)

	s.write("egress", "nonsense")
	s.finish(s.command("upgrade"), "").failed("--egress-file: egress:1" + unchanged)
	s.write("egress", "")

	_, taken := s.heldSocket()
	reload := s.command("upgrade", "--reload")
	reload.Env = append(reload.Env, "TXCO_METRICS_ADDR="+taken)
	s.finish(reload, "").failed("address already in use.*stop what holds that port" + unchanged)

	s.write("text", "")
	_, err := upgrade.Ask(t.Context(), s.dataDir, upgrade.Request{Binary: s.path("text")})
	if err == nil || !strings.Contains(err.Error(), "install it where the daemon's user can") {
		t.Errorf("a file that cannot be run gave %v", err)
	}

	s.run(serveUpgradable("--takeover", "--check")...)
	if strings.Contains(p.stderr.String(), "handing over") {
		t.Error("the daemon began to hand over")
	}
	c.ask("count", "1")
	s.upgradeWith(s.command("upgrade"))
	c.ask("count", "2")
}

func TestUpgradeRefusals(t *testing.T) {
	t.Run("a pipe", func(t *testing.T) {
		s := newSite(t)
		c := s.command(serveShop("--egress-file", "/dev/stdin")...)
		c.Stdin = strings.NewReader("# nothing\n")
		s.launch(c).awaitReady()
		s.finish(s.command("upgrade"), "").failed("--egress-file names /dev/stdin, .*txco serve --takeover")
	})
	t.Run("dev", func(t *testing.T) {
		s := newSite(t)
		s.write(shopRule, "EMIT .v = 1")
		s.dev()
		s.finish(s.command("upgrade"), "").failed("is txco dev")
	})
	t.Run("a unit that hears nothing", func(t *testing.T) {
		s := newSite(t)
		c := exec.Command("/bin/sh", append([]string{"-c", `SYSTEMD_EXEC_PID=$$ exec txco "$@"`, "sh"}, serveShop()...)...)
		c.Env = s.command().Env
		s.launch(c).awaitReady()
		s.finish(s.command("upgrade"), "").failed("Type=notify")
	})
	t.Run("an older daemon", func(t *testing.T) {
		s := newSite(t)
		s.must(os.MkdirAll(s.dataDir, 0o700))
		socket, err := net.Listen("unix", filepath.Join(s.dataDir, "admin.sock"))
		s.must(err)
		defer socket.Close()
		routes := http.NewServeMux()
		routes.HandleFunc("GET /v1/status", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"pid": 7}`) })
		go func() { _ = http.Serve(socket, routes) }()
		s.finish(s.command("upgrade"), "").failed("restart it with this binary once.*nothing has changed")
	})
}

func TestReloadUnderAUnit(t *testing.T) {
	s := newSite(t)
	socket, addr := s.heldSocket()
	settings := []string{"TXCO_TCP_LISTEN_ADDRS=systemd:main;idle=0", "TXCO_INGRESS_LISTENERS=default=shop/_tcp"}
	// systemd starts both commands from the same settings. The shell stands for it, and adds the same to both.
	inUnit := func(own string, c *exec.Cmd, more ...string) *exec.Cmd {
		shell := exec.Command("/bin/sh", append([]string{"-c", own + ` exec "$@"`, "sh", c.Path}, c.Args[1:]...)...)
		shell.Dir, shell.Env = c.Dir, slices.Concat(c.Env, settings, more)
		return shell
	}
	reload := func(more ...string) *exec.Cmd { return inUnit("MAINPID=1", s.command("upgrade", "--reload"), more...) }

	serve := inUnit("LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES=main WATCHDOG_PID=$$ WATCHDOG_USEC=3600000000", s.command("serve"))
	serve.ExtraFiles = []*os.File{socket}
	next := s.manage(serve, "@txco-test-"+rand.Text())
	hear := func(states ...string) {
		t.Helper()
		for _, want := range states {
			if got := next(); !strings.HasPrefix(got, want) {
				t.Fatalf("systemd heard %q, want %q", got, want)
			}
		}
	}
	first := s.launch(serve)
	hear("READY=1", "WATCHDOG=1")
	s.pushShop("EMIT .v = 1")
	c := s.dial(addr, "")
	c.ask("x", `{"v":1}`)

	if result := s.upgradeWith(reload()); result.To.PID != first.cmd.Process.Pid {
		t.Fatalf("with nothing changed, the reload gave %+v", result)
	}
	hear("RELOADING=1", "READY=1")

	s.finish(s.command(serveShop("--takeover")...), "").failed("systemctl reload txco")
	s.finish(reload("TXCO_TCP_LISTEN_ADDRS=127.0.0.1:0"), "").failed("no address names systemd:main")
	hear("STATUS=could not upgrade: ")

	for _, changed := range []*exec.Cmd{
		reload("TXCO_TCP_MAX_CONNS=9"),
		inUnit("", s.installed("upgrade", "--reload"), "TXCO_TCP_MAX_CONNS=9"),
	} {
		result := s.upgradeWith(changed)
		hear("EXTEND_TIMEOUT_USEC=", fmt.Sprintf("MAINPID=%d\n", result.To.PID), "READY=1", "WATCHDOG=1")
		if !slices.Contains(s.proc(result.To.PID, "environ"), "TXCO_TCP_MAX_CONNS=9") {
			t.Error("the successor lacks the new variable")
		}
		c.ask("x", `{"v":1}`)
		s.dial(addr, "").ask("x", `{"v":1}`)
	}
}

func TestASuccessorIsNotTheChildOfADaemonThatLingers(t *testing.T) {
	s := newSite(t)
	first := s.startUpgradable()
	s.dial(first.addrs["tls"], "localhost").expect("hello")
	result := s.upgradeWith(s.command("upgrade"))
	if status := s.run("status"); !strings.Contains(status, "still carries connections") {
		t.Fatalf("the status is:\n%s", status)
	}
	if strings.Contains(s.proc(result.To.PID, "status")[0], fmt.Sprintf("\nPPid:\t%d\n", result.From.PID)) {
		t.Error("only the old daemon would learn of the successor's end")
	}
}
