package conformance

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/txco/txco/channel"
)

func TestHostCarriesData(t *testing.T) {
	t.Parallel()
	for _, uri := range []string{"ahp-tcp:/t1", "ahp-tcp:/é😀\u2028", `ahp-tcp:/"<\>`} {
		for _, l := range []limits{{1, 1024}, {700, 1025}, {5000, 2000}, {1 << 40, 1 << 40}} {
			t.Run(fmt.Sprint(uri, l), func(t *testing.T) {
				t.Parallel()
				c := newClient(t, channel.Limits{WindowBytes: int64(min(l.Window, 9000)), MaxFrameBytes: 4096})
				s := c.create(uri, echoPort(t)).subscribe(l)
				if s.out.Window > 9000 || s.out.Frame > 4096 {
					t.Errorf("hostReceive is %v, above the host's limits", s.out)
				}
				s.wantEcho(noise(6000))
			})
		}
	}
}

func TestHostWaitsForSubscriptionAndCredit(t *testing.T) {
	t.Parallel()
	c := newClient(t, channel.Limits{})
	s, far := c.createHeld("ahp-tcp:/a")
	data := noise(20000)
	_, _ = far.Write(data)
	_ = far.CloseWrite()
	c.ping()
	s.subscribe(limits{3000, 1024})
	c.await("a full window", func() bool { return s.received >= 3000 })
	c.create("ahp-tcp:/b", echoPort(t)).subscribe(tiny).wantEcho(noise(1000))
	s.wantAll(data)

	// The other direction goes on.
	s.sendAll(data[:99])
	if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, data[:99]) {
		t.Errorf("the destination read %d bytes, then %v", len(got), err)
	}
}

func TestHostSecondSubscribe(t *testing.T) {
	t.Parallel()
	s := newClient(t, channel.Limits{}).create("ahp-tcp:/é", echoPort(t)).subscribe(limits{20000, 8000})
	data := noise(40000)
	var sender sync.WaitGroup
	defer sender.Wait()
	sender.Go(func() { s.sendAll(data) })
	for i, offer := range []limits{tiny, {9000, 4000}, {1, 1024}, {3000, 1100}} {
		s.receive("data", func() bool { return len(s.data) > i*5000 })
		s.subscribe(offer)
		s.receive("a new snapshot", func() bool { return s.snapshots == i+2 })
	}
	s.wantAll(data)
}

func TestHostLongURI(t *testing.T) {
	t.Parallel()
	c, echo := newClient(t, channel.Limits{}), echoPort(t)
	// Whatever the length, subscribe either fails or leads to a channel that works.
	for n := 100; n <= 500; n += 25 {
		s := c.create("ahp-tcp:/"+strings.Repeat("x", n), echo)
		s.update(func() { s.offer = tiny })
		switch m := c.call("subscribe", windowed(s.uri, tiny)); {
		case m.code() == 0 && n < 500:
		case m.code() == -32602 && n > 100:
			s.subscribe(limits{100, 4096})
		default:
			t.Fatalf("length %d: got %s, %+v", n, m.Result, m.Error)
		}
		s.wantEcho(noise(200))
	}
}

func TestHostResetsOnlyTheOffender(t *testing.T) {
	t.Parallel()
	for name, offend := range offences {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newClient(t, channel.Limits{WindowBytes: 2000, MaxFrameBytes: 1024})
			bystander := c.create("ahp-tcp:/other", echoPort(t)).subscribe(tiny)
			s, far := c.createHeld("ahp-tcp:/a")
			offend(s.subscribe(tiny))
			s.awaitReset()
			if name != "data after eof" { // there, the destination may have had its end
				wantAborted(t, far)
			}
			s.write(s.dataText(noise(1)))
			s.signal("unsubscribe")
			bystander.wantEcho(noise(500))
		})
	}
}

func TestHostCapsJoinedMessage(t *testing.T) {
	t.Parallel()
	c := newClient(t, channel.Limits{MaxFrameBytes: 1 << 18})
	s := c.create("ahp-tcp:/a", echoPort(t)).subscribe(tiny)
	const piece = 1 << 16
	text := `{"jsonrpc":"2.0","method":"channel/frame","params":{"channel":"ahp-tcp:/a","data":"` + strings.Repeat(" ", piece) + `"}}`
	sent := 0
	for sent < 17<<20 && s.send(text) {
		sent += piece
	}
	s.awaitReset()
	if sent < 8<<20 {
		t.Errorf("reset after only %d bytes", sent)
	}
	c.ping()
}

func TestHostAborts(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*stream){
		"tcp/reset":                    func(s *stream) { s.subscribe(tiny).signal("tcp/reset") },
		"unsubscribe":                  func(s *stream) { s.subscribe(tiny).signal("unsubscribe") },
		"unsubscribe before subscribe": func(s *stream) { s.signal("unsubscribe") },
		"data before subscribe":        func(s *stream) { s.write(s.dataText(noise(1))) },
		"lost connection":              func(s *stream) { s.subscribe(tiny).carrier.close() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, far := newClient(t, channel.Limits{SubscribeTimeout: time.Hour}).createHeld("ahp-tcp:/a")
			end(s)
			wantAborted(t, far)
		})
	}
}

func TestHostPassesOnResetAtFullWindow(t *testing.T) {
	t.Parallel()
	s, far := newClient(t, channel.Limits{}).createHeld("ahp-tcp:/a")
	s.subscribe(tiny).await("the snapshot", func() bool { return s.snapshots == 1 })
	_ = far.SetLinger(0)
	far.Close()
	// The host is not reading its socket, so it takes a write to find out.
	for s.send(s.dataText(noise(1))) {
		s.ping()
	}
	s.awaitReset()
}

// stuff ends both directions and unsubscribes, with more accepted than the
// destination's socket can hold. It returns how much that is.
func stuff(t *testing.T, linger time.Duration) (client, *net.TCPConn, int64) {
	c := newClient(t, channel.Limits{WindowBytes: 32 << 20, MaxBufferBytes: 1 << 30, MaxFrameBytes: 1 << 18, LingerTimeout: linger})
	s, far := c.createHeld("ahp-tcp:/a")
	_ = far.SetReadBuffer(64 << 10)
	_ = far.CloseWrite()
	s.subscribe(tiny).wantAll(nil)
	const piece, pieces = 48 << 10, 128
	text := `{"jsonrpc":"2.0","method":"tcp/data","params":{"channel":"ahp-tcp:/a","data":"` + strings.Repeat("A", piece/3*4) + `"}}`
	for range pieces {
		s.send(text)
	}
	s.send(s.text("tcp/eof"))
	s.signal("unsubscribe")
	c.ping()
	return c, far, piece * pieces
}

func TestHostFinishesWritingAfterUnsubscribe(t *testing.T) {
	t.Parallel()
	c, far, want := stuff(t, time.Hour)
	c.carrier.close()
	if got, err := io.Copy(io.Discard, far); err != nil || got != want {
		t.Errorf("the destination read %d of %d bytes, then %v", got, want, err)
	}
}

func TestHostSubscribeTimeout(t *testing.T) {
	t.Parallel()
	c := newClient(t, channel.Limits{SubscribeTimeout: time.Second})
	prompt := c.create("ahp-tcp:/a", echoPort(t)).subscribe(tiny)
	late, far := c.createHeld("ahp-tcp:/b")
	wantAborted(t, far)
	if m := c.call("subscribe", windowed(late.uri, tiny)); m.code() != -32008 {
		t.Errorf("a late subscribe got %s, %+v", m.Result, m.Error)
	}
	prompt.wantEcho(noise(10))
}

func TestHostHandshakeTimeout(t *testing.T) {
	t.Parallel()
	address := startHost(t, channel.HostOptions{Limits: channel.Limits{ConnectTimeout: time.Second}})
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	start := time.Now()
	_ = conn.SetDeadline(start.Add(patience))
	fmt.Fprint(conn, "GET / HTTP/1.1\r\n")
	if _, _ = io.Copy(io.Discard, conn); time.Since(start) >= patience {
		t.Error("the host waits for ever for the rest of the request")
	}
}

func TestHostKeepalive(t *testing.T) {
	t.Parallel()
	address := startHost(t, channel.HostOptions{Limits: channel.Limits{Keepalive: time.Second}})
	idle := connect(t, address).initialize()

	// A WebSocket that is not read answers no pings.
	deaf, l := socketCarrier{upgrade(t, address)}, listen(t)
	_ = deaf.write(idle.spell(object{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello("1.0.0")}))
	_ = deaf.write(idle.spell(object{"jsonrpc": "2.0", "id": 2, "method": "createTcpConnection", "params": destination("ahp-tcp:/a", port(l))}))
	far, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer far.Close()
	_ = far.SetDeadline(time.Now().Add(channel.DefaultLimits().SubscribeTimeout - time.Second))
	wantAborted(t, far)
	idle.ping()
}
