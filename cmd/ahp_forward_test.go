//go:build unix

package cmd

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

func TestAHPForward(t *testing.T) {
	s := newSite(t)
	late, rude, closed, other := s.server(echoAtEnd), s.server(resetAtFirstByte), s.closedPort(), s.server(echoBack)
	_, url := s.host("--allow", late+","+rude, "--allow", closed)
	p := s.forward(url, "-L", "0:localhost:"+portOf(late), "-L", "127.0.0.1:0:"+rude, "-L", "0:"+closed, "-L", "0:"+other)
	ports := p.logs("listening")
	if !strings.HasPrefix(ports[0].Addr, "127.0.0.1:") {
		t.Errorf("bound %s", ports[0].Addr)
	}

	c := s.dial(ports[0].Addr, "")
	request := strings.Repeat("0123456789", 1<<17)
	c.send(request)
	s.must(c.conn.(*net.TCPConn).CloseWrite())
	if reply := c.rest(); reply != request {
		t.Errorf("got %d bytes after a half-close; want %d", len(reply), len(request))
	}

	c = s.dial(ports[1].Addr, "")
	c.send("x")
	c.expectReset()
	s.expectRefusal(ports[2].Addr)
	p.stderr.await("tunnel failed.*host could not open.*is listening")
	s.expectRefusal(ports[3].Addr)
	p.stderr.await("tunnel failed.*host does not allow.*--allow")
}

// socks asks for a loopback address by the name localhost, with early data
// behind the request, and returns the reply code.
func (c *client) socks(addr, early string) byte {
	c.Helper()
	port := binary.BigEndian.AppendUint16(nil, netip.MustParseAddrPort(addr).Port())
	c.send("\x05\x01\x00" + "\x05\x01\x00\x03\x09localhost" + string(port) + early)
	answer := make([]byte, 2+10)
	_, err := io.ReadFull(c.r, answer)
	c.must(err)
	return answer[3]
}

func TestAHPSOCKS(t *testing.T) {
	s := newSite(t)
	echo, closed, other := s.server(echoBack), s.closedPort(), s.server(echoBack)
	host, url := s.host("--allow", echo+" "+closed)
	p := s.forward(url, "-D", "0")
	for addr, want := range map[string]byte{echo: 0, other: 2, closed: 4} {
		c := s.dial(p.addrs["socks"], "")
		switch got := c.socks(addr, "early\n"); {
		case got != want:
			t.Errorf("reply %d; want %d", got, want)
		case got == 0:
			c.expect("early")
			c.ask("later", "later")
		default:
			c.expectClose()
		}
	}
	host.stderr.await(`"destination":"localhost:`)

	s.dial(p.addrs["socks"], "").send("\x05") // a handshake does not hold up the exit
	if code := p.stop(os.Interrupt); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestAHPForwardWithoutAHost(t *testing.T) {
	s := newSite(t)
	echo := s.server(echoBack)
	p := s.forward("ws://"+s.closedPort(), "-L", "0:"+echo, "-D", "0", "--connect-timeout", "500ms")
	stalled := s.dial(p.addrs["socks"], "")
	stalled.send("\x05")
	s.expectRefusal(p.addrs["forward"])
	p.stderr.await("tunnel failed.*not connected to the host.*host is running")
	stalled.expectClose()
	if code := s.dial(p.addrs["socks"], "").socks(echo, ""); code != 3 {
		t.Errorf("reply %d; want 3", code)
	}
	if code := p.stop(os.Interrupt); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestAHPForwardOutlivesItsHost(t *testing.T) {
	s := newSite(t)
	echo := s.server(echoBack)
	// The front keeps one address for hosts that come and go.
	var current atomic.Pointer[process]
	front := s.server(func(conn *net.TCPConn) {
		if host := current.Load(); host != nil {
			relayTo(host.addrs["ahp"], conn)
		}
	})
	p := s.forward("ws://"+front, "-L", "0:"+echo, "--connect-timeout", "1h")
	for range 2 {
		p.stderr.await("cannot connect to the host")
		waiting := s.dial(p.addrs["forward"], "")
		waiting.send("waited\n")
		host, _ := s.host() // the first mints a token that forward has not seen
		current.Store(host)
		waiting.expect("waited")
		current.Store(nil)
		host.stop(os.Kill)
		waiting.expectReset()
		p.stderr.await(`"disconnected"`)
	}
	waiting := s.dial(p.addrs["forward"], "")
	p.stderr.await("cannot connect to the host")
	if code := p.stop(os.Interrupt); code != 0 {
		t.Errorf("exit code %d", code)
	}
	waiting.expectReset()
}

func TestAHPInterruptResetsBothEnds(t *testing.T) {
	s := newSite(t)
	ended := make(chan error, 1)
	far := s.server(func(conn *net.TCPConn) {
		_, _ = io.WriteString(conn, "hello\n")
		_, err := io.ReadAll(conn)
		ended <- err
	})
	_, url := s.host()
	p := s.forward(url, "-L", "0:"+far, "--linger-timeout", "1h")
	c := s.dial(p.addrs["forward"], "")
	c.expect("hello")
	if code := p.stop(os.Interrupt); code != 0 {
		t.Errorf("exit code %d", code)
	}
	c.expectReset()
	if err := <-ended; !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the destination got %v; want a reset", err)
	}
}

func TestAHPExec(t *testing.T) {
	s := newSite(t)
	echo := s.server(echoBack)
	p := s.forward("--exec", "echo $$ > pid; exec txco ahp serve --stdio", "-L", "0:"+echo)
	child := func() int {
		s.dial(p.addrs["forward"], "").ask("hi", "hi")
		text, err := os.ReadFile(s.path("pid"))
		s.must(err)
		pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
		s.must(err)
		return pid
	}
	first := child()
	p.stderr.await(`"client":"stdio"`) // the child's own log
	s.must(syscall.Kill(first, syscall.SIGKILL))
	p.stderr.await(`"disconnected"`)
	second := child()
	if code := p.stop(os.Interrupt); code != 0 || second == first || syscall.Kill(second, 0) == nil {
		t.Errorf("exit code %d; children %d and %d, which must differ and be gone", code, first, second)
	}
}

func TestAHPExecEndsAStubbornCommand(t *testing.T) {
	s := newSite(t)
	c := s.command("ahp", "forward", "-D", "0", "--linger-timeout", "1h", "--connect-timeout", "1h",
		"--exec", `trap '' TERM; { echo started >&2; sleep 60; } | cat`)
	c.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from any terminal
	log, logEnd, err := os.Pipe()
	s.must(err)
	defer log.Close()
	c.Stderr = logEnd
	p := s.launch(c)
	logEnd.Close()
	s.must(log.SetReadDeadline(time.Now().Add(patience)))
	lines := bufio.NewReader(log)
	for line := ""; line != "started\n"; {
		line, err = lines.ReadString('\n')
		s.must(err)
	}
	if code := p.stop(sigterm); code != 0 {
		t.Errorf("exit code %d", code)
	}
	_, err = io.ReadAll(lines) // ends once every process that shares the log has
	s.must(err)
}

func TestAHPInterruptDoesNotWaitForAFrozenHost(t *testing.T) {
	s := newSite(t)
	sink := s.server(func(conn *net.TCPConn) {
		_ = conn.CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
	})
	host, url := s.host()
	p := s.forward(url, "-L", "0:"+sink, "--linger-timeout", "1h", "--keepalive", "1h", "--log-level", "debug")
	c := s.dial(p.addrs["forward"], "")
	c.expectClose()
	s.must(host.cmd.Process.Signal(syscall.SIGSTOP))
	c.send("never acknowledged")
	c.conn.Close()
	p.stderr.await("tunnel closed")
	if code := p.stop(os.Interrupt); code != 0 {
		t.Errorf("exit code %d", code)
	}
}
