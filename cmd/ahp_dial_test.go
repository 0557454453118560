//go:build unix

package cmd

import (
	"io"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

const quietHost = "txco ahp serve --stdio --log-level error"

func TestAHPDial(t *testing.T) {
	s := newSite(t)
	late, rude, closed, other := s.server(echoAtEnd), s.server(resetAtFirstByte), s.closedPort(), s.server(echoBack)
	_, url := s.host("--allow", strings.Join([]string{late, rude, closed}, ","))
	bulk := strings.Repeat("\x00\xff\r\n0123456", 1<<17)

	s.ahpDial(bulk, url, late).printed(bulk)
	s.ahpDial("", url, late).printed("")
	s.ahpDial(bulk, "--exec", quietHost, late).printed(bulk)
	s.ahpDial("x", url, rude).failed("reset by the other end")
	s.ahpDial("", url, closed).failed("host could not open.*is listening")
	s.ahpDial("", url, other).failed("host does not allow.*--allow")
	s.ahpDial("", "ws://"+closed, late, "--connect-timeout", "50ms").failed("not connected to the host.*check the URL")
	s.ahpDial("", "--exec", "./missing", late, "--connect-timeout", "1h").failed("missing.*could not be started")
}

func TestAHPDialUploadsAfterTheFarEndHalfCloses(t *testing.T) {
	s := newSite(t)
	received := make(chan int64, 1)
	sink := s.server(func(conn *net.TCPConn) {
		_ = conn.CloseWrite()
		n, err := io.Copy(io.Discard, conn)
		if err != nil {
			t.Errorf("the destination got %v after %d bytes", err, n)
		}
		received <- n
	})
	_, url := s.host()
	bulk := strings.Repeat("x", 3<<20)
	for _, host := range []string{url, "--exec=" + quietHost} {
		s.ahpDial(bulk, host, sink).printed("")
		if n := <-received; n != int64(len(bulk)) {
			t.Errorf("%s: delivered %d bytes of %d", host, n, len(bulk))
		}
	}
}

// As ssh does, the test keeps the input open until it has seen the output end.
func TestAHPDialAsProxyCommand(t *testing.T) {
	s := newSite(t)
	brief := s.server(func(conn *net.TCPConn) { _, _ = io.WriteString(conn, "bye\n") })
	_, url := s.host()

	stdin, input, err := os.Pipe()
	s.must(err)
	output, stdout, err := os.Pipe()
	s.must(err)
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	syscall.ForkLock.RUnlock()
	s.must(err)
	ours, theirs := os.NewFile(uintptr(pair[0]), "ours"), os.NewFile(uintptr(pair[1]), "theirs")

	for name, f := range map[string]struct{ stdin, stdout, input, output *os.File }{
		"pipes":      {stdin, stdout, input, output},
		"one socket": {theirs, theirs, ours, ours},
	} {
		c := s.command("ahp", "dial", url, brief)
		c.Stdin, c.Stdout = f.stdin, f.stdout
		s.must(c.Start())
		watchdog := time.AfterFunc(patience, func() { _ = c.Process.Kill() })
		f.stdin.Close()
		f.stdout.Close()
		got, readErr := io.ReadAll(f.output)
		f.input.Close()
		if err := c.Wait(); string(got) != "bye\n" || readErr != nil || err != nil {
			t.Errorf("%s: read %q, %v; exit %v", name, got, readErr, err)
		}
		watchdog.Stop()
		f.output.Close()
	}
}

func TestAHPDialEndsWithItsInputOpen(t *testing.T) {
	s := newSite(t)
	echo := s.server(echoBack)
	host, url := s.host()
	start := func() *process {
		c := s.command("ahp", "dial", url, echo)
		input, err := c.StdinPipe()
		s.must(err)
		p := s.launch(c)
		_, err = io.WriteString(input, "hi\n")
		s.must(err)
		p.stdout.await("hi")
		return p
	}
	if code := start().stop(os.Interrupt); code != 1 {
		t.Errorf("exit code %d when interrupted", code)
	}
	p := start()
	host.stop(os.Kill)
	p.stderr.await("AHP connection was lost")
	if code := p.exitCode(); code != 1 {
		t.Errorf("exit code %d when the host died", code)
	}
}
