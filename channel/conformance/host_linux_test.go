package conformance

import (
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/txco/txco/channel"
)

const brief = 300 * time.Millisecond

// stalledPort returns a loopback port whose backlog is full, so that a dial hangs.
func stalledPort(t *testing.T) int {
	l := listen(t)
	raw, err := l.SyscallConn()
	if err != nil {
		t.Fatal(err)
	}
	_ = raw.Control(func(fd uintptr) { err = syscall.Listen(int(fd), 0) })
	for i := 0; err == nil && i < 16; i++ {
		conn, err := net.DialTimeout("tcp", l.Addr().String(), brief)
		if err != nil && i > 0 {
			return port(l)
		}
		if err == nil {
			t.Cleanup(func() { conn.Close() })
		}
	}
	t.Skip("this kernel does not stall dials to a full backlog")
	return 0
}

func TestHostSlowDial(t *testing.T) {
	t.Parallel()
	stalled := stalledPort(t)

	// The host's end of the test returns only if leaving cancels this dial.
	c := newClient(t, channel.Limits{ConnectTimeout: time.Hour})
	slow := c.stream("ahp-tcp:/slow", true)
	id := c.start("createTcpConnection", destination(slow.uri, stalled))
	c.ping()
	wantCode(t, c.call("createTcpConnection", destination(slow.uri, stalled)), -32010)
	c.create("ahp-tcp:/quick", echoPort(t)).subscribe(tiny).wantEcho(noise(1000))
	c.update(func() {
		if m := c.responses[id]; m != nil {
			t.Errorf("the dial was not slow: %+v", m)
		}
	})
	c.start("createTcpConnection", destination("ahp-tcp:/slower", stalled))
	slow.signal("unsubscribe")
	wantCode(t, c.response(id), -32012)

	c = newClient(t, channel.Limits{ConnectTimeout: time.Second})
	wantCode(t, c.call("createTcpConnection", destination(slow.uri, stalled)), -32012)
}

func TestHostLingerTimeout(t *testing.T) {
	t.Parallel()
	_, far, _ := stuff(t, brief)
	raw, err := far.SyscallConn()
	if err != nil {
		t.Fatal(err)
	}
	// Reading would let the host finish, so watch for the reset without it.
	if err := raw.Read(func(fd uintptr) bool {
		code, _ := syscall.GetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_ERROR)
		return code != 0
	}); err != nil {
		t.Errorf("no reset: %v", err)
	}
}

func TestHostResetsAtAFullWindow(t *testing.T) {
	t.Parallel()
	s, far := newClient(t, channel.Limits{}).createHeld("ahp-tcp:/a")
	s.subscribe(limits{3000, 1024})
	_, _ = far.Write(noise(20000))
	s.await("a full window", func() bool { return s.received >= 3000 })
	_ = far.SetLinger(0)
	far.Close()
	s.awaitReset()
}
