package cmd

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/txco/txco/cmd/internal/admin"
)

// awaitScreen reads a terminal until it has drawn a frame that matches pattern, and returns that frame's rows.
func (s *site) awaitScreen(keyboard *os.File, pattern string) []string {
	s.Helper()
	var (
		want     = regexp.MustCompile(pattern)
		rowStart = regexp.MustCompile(`\x1b\[\d+H\x1b\[2K`)
		styles   = strings.NewReplacer("\x1b[1m", "", "\x1b[m", "")
		output   string
	)
	stuck := time.AfterFunc(patience, func() { _ = keyboard.Close() })
	defer stuck.Stop()
	for buffer := make([]byte, 64<<10); ; {
		n, err := keyboard.Read(buffer)
		if err != nil {
			s.Fatalf("never drew %q: %v\n%q", pattern, err, output)
		}
		output += string(buffer[:n])
		output = output[max(strings.LastIndex(output, "\x1b[1H"), 0):]
		if rows := rowStart.Split(styles.Replace(output), -1); want.MatchString(strings.Join(rows, "\n")) {
			return rows[1:]
		}
	}
}

func TestTopInATerminal(t *testing.T) {
	s := newSite(t)
	keyboard, tty := s.openTerminal()
	resize := func(cells, rows uint16) {
		s.must(unix.IoctlSetWinsize(int(tty.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Col: cells, Row: rows}))
	}
	press := func(key string) {
		_, err := keyboard.WriteString(key)
		s.must(err)
	}
	daemon := s.start(serveShop()...)
	s.pushTop(topRules)
	daemon.named("noisy").chatter("hi", time.Millisecond)
	daemon.named(`\u001b]0;`+strings.Repeat("温", 30)).chatter(strings.Repeat("x", 100_000), 50*time.Millisecond)
	for range 20 {
		daemon.named("idle")
	}

	resize(160, 40)
	c := s.command("top", "--interval", "200ms")
	c.Stdin, c.Stdout, c.Env = tty, tty, append(c.Env, "TERM=xterm")
	s.must(c.Start())
	t.Cleanup(func() { _ = c.Process.Kill() })
	s.awaitScreen(keyboard, `(?s)22 connections.*CLIENT +AGE +ID\nnoisy [^\n]*\n\\x1b\]0;温+….*q quit`)

	resize(40, 12)
	press("b")
	rows := s.awaitScreen(keyboard, `(?s)CONNECTION \(\d of 22\) [^\n]*\n\\x1b\]0;温+….*sort by messages`)
	for _, row := range rows {
		if cells := len([]rune(row)) + strings.Count(row, "温"); cells > 40 || len(rows) != 12 {
			t.Errorf("of %d rows, one takes %d cells: %q", len(rows), cells, row)
		}
	}
	press(" ")
	s.awaitScreen(keyboard, `paused`)
	press(" ")

	daemon.stop(os.Kill)
	s.awaitScreen(keyboard, `out of date`)
	s.start(serveShop()...)
	s.awaitScreen(keyboard, `(?s) 0 connections.*q quit`)

	press("q")
	s.awaitScreen(keyboard, `\x1b\[\?1049l`)
	s.must(c.Wait())
	modes, err := unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS)
	if err != nil || modes.Lflag&unix.ECHO == 0 {
		t.Errorf("the terminal was left without its echo: %v", err)
	}
}

func TestActivityStartsAgainAtAnUpgrade(t *testing.T) {
	s := newSite(t)
	first := s.start(serveShop()...)
	s.pushTop(topRules)
	c := first.named("pump")
	before := s.activity("")
	s.start(serveShop("--takeover")...)
	first.awaitExit()
	c.ask("abc", "ok")
	s.awaitActivity(admin.StackActivity{Tenant: "default", Stack: "shop/_tcp", Messages: 1, BytesIn: 4, BytesOut: 3, Conns: 1})
	if after := s.activity(""); !after.Started.After(before.Started) {
		t.Errorf("the counts started at %v, and then at %v", before.Started, after.Started)
	}
}
