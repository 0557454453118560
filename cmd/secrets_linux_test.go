package cmd

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// openTerminal returns the two ends of a new pseudo-terminal: the user's and the program's.
func (s *site) openTerminal() (keyboard, tty *os.File) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		s.Skipf("no terminals here: %v", err)
	}
	keyboard = os.NewFile(uintptr(fd), "/dev/ptmx")
	s.Cleanup(func() { _ = keyboard.Close() })
	s.must(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	s.must(err)
	tty, err = os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	s.must(err)
	s.Cleanup(func() { _ = tty.Close() })
	return keyboard, tty
}

func TestATypedSecretIsNotEchoed(t *testing.T) {
	s := newSite(t)
	keyboard, tty := s.openTerminal()

	daemon := s.start(serveShop("--egress-policy", "open")...)
	for _, try := range []struct {
		keys string
		code int
	}{{"hunter2\r", 0}, {"hunter3\x03", 1}} {
		c := s.command("secrets", "set", "KEY")
		c.Stdin, c.Stderr = tty, tty
		p := s.launch(c)
		for screen, b := "", []byte{0}; !strings.HasSuffix(screen, "Value of KEY: "); screen += string(b) {
			_, err := keyboard.Read(b)
			s.must(err)
			if strings.Contains(screen, "hunter") {
				t.Fatalf("echoed %q", screen)
			}
		}
		_, err := keyboard.WriteString(try.keys)
		s.must(err)
		if code := p.exitCode(); code != try.code {
			t.Errorf("%q: exit code %d", try.keys, code)
		}
		if mode, err := unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS); err != nil || mode.Lflag&unix.ECHO == 0 {
			t.Errorf("%q left the echo off: %v", try.keys, err)
		}
	}
	s.must(tty.Close())
	if screen, _ := io.ReadAll(keyboard); strings.Contains(string(screen), "hunter") {
		t.Errorf("echoed %q", screen)
	}

	s.writeFetcher()
	s.run("apply")
	s.dial(daemon.addrs["default"], "").ask(s.keyedService(), `{"ok":true}`)
}
