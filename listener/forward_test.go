package listener

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/processor"
	"github.com/txco/txco/tlsmgr"
)

func TestForwardTriesDestinationsInOrder(t *testing.T) {
	t.Parallel()
	dead, forbidden, first, second := deadAddr(t), newBackend(t), newBackend(t), newBackend(t)
	n := startRelay(t, "", reaching(dead, first.addr, second.addr))
	n.decide(`@forward.res.to = [%q, "no port", %q, %q, %q]`, forbidden.addr, dead, first.addr, second.addr)
	n.backend = first
	n.pair()

	for to, why := range map[string]string{
		fmt.Sprintf("%q", forbidden.addr):                                  "egress policy",
		fmt.Sprintf("%q", dead):                                            "refused",
		fmt.Sprintf("[%s%[2]q]", strings.Repeat(`"x", `, 16), second.addr): "may list 16",
	} {
		n.decide(`@forward.res.to = %s`, to)
		n.expectResetOnArrival()
		n.closed(reasonError).mentions(t, why)
		n.event("close").want(t, fields{"reason": "unreachable", "in": 0, "out": 0})
	}
}

func TestForwardPassesOverADestinationThatFailed(t *testing.T) {
	t.Parallel()
	first, second := newBackend(t), newBackend(t)
	var dials atomic.Int32
	n := startRelay(t, "", reaching(first.addr, second.addr), func(o *Options, _ *control.Options) {
		dial := o.Dial
		o.Dial = func(ctx context.Context, to processor.Destination) (net.Conn, error) {
			if to.Address != first.addr {
				return dial(ctx, to)
			}
			dials.Add(1)
			return nil, os.ErrDeadlineExceeded
		}
	})
	n.decide(`@forward.res.to = [%q, %q]`, first.addr, second.addr)
	n.backend = second
	for range 3 {
		near, far := n.pair()
		near.finishSending()
		far.finishSending()
		n.closed(reasonEOF).want(t, fields{"to": second.addr})
	}
	if dials.Load() != 1 {
		t.Errorf("the first destination was dialled %d times", dials.Load())
	}
}

// expectResetOnArrival allows for a reset so quick that it fails the dial.
func (n *node) expectResetOnArrival() {
	n.t.Helper()
	conn, err := (&net.Dialer{}).DialContext(n.t.Context(), "tcp", n.addr)
	if err == nil {
		defer conn.Close()
		check(n.t, conn.SetDeadline(time.Now().Add(patience)))
		_, err = io.ReadAll(conn)
	}
	if !peerLeft(err) {
		n.t.Fatalf("ended with error %v, want a reset", err)
	}
}

func TestQuietRelayIsBilledInTime(t *testing.T) {
	n := startRelay(t, "")
	near, far := n.pair()
	data := noise(mib / 50)
	far.send(data)
	near.expect(data)
	t.Parallel() // only now, so that the wait passes while other tests run
	n.event("tick")
	if owed := n.server.roster.list()[0].stream.meter.owed(); owed != 0 {
		t.Errorf("%d is still owed", owed)
	}
}

func TestForwardWithoutAVerdictCloses(t *testing.T) {
	eachDoorAtOnce(t, func(t *testing.T, options string) {
		n := startRelay(t, options)
		n.decide(`.nothing = 1`)
		n.enter("").send("unread").expectLast("")
		n.closed(reasonClosed).want(t, fields{"note": "the stack did not set @forward.res.to"})
	})
}

func TestForwardPassesOnHalfClose(t *testing.T) {
	eachDoorAtOnce(t, func(t *testing.T, options string) {
		n := startRelay(t, options)
		for _, clientFirst := range []bool{true, false} {
			first, second := n.pair()
			want := fields{"reason": "eof", "in": 8, "out": 6}
			if !clientFirst {
				first, second, want["in"], want["out"] = second, first, 6, 8
			}
			first.send("request").finishSending()
			if got := string(must(io.ReadAll(second.r))); got != "request" {
				t.Fatalf("read %q", got)
			}
			second.send("reply").finishSending()
			first.expectLast("reply")
			n.event("close").want(t, want)
			n.closed(reasonEOF).want(t, fields{"bytes_in": want["in"], "bytes_out": want["out"], "conn_fuel_unbilled": 0})
		}
	})
}

func TestForwardPassesOnReset(t *testing.T) {
	eachDoorAtOnce(t, func(t *testing.T, options string) {
		n := startRelay(t, options)
		for _, burst := range []string{"x", noise(mib)} { // the latter leaves it moving in bulk
			for _, byClient := range []bool{true, false} {
				quitter, other := n.pair()
				if !byClient {
					quitter, other = other, quitter
				}
				sent := make(chan error, 1)
				go func() { _, err := io.WriteString(quitter.conn, burst); sent <- err }()
				other.expect(burst)
				check(t, await(t, sent))
				quitter.reset()
				other.expectReset()
				n.event("close").want(t, fields{"reason": "reset"})
				n.closed(reasonReset)
			}
		}
	})
}

func TestResetThatAWriteConsumedIsNoEnd(t *testing.T) {
	eachDoorAtOnce(t, func(t *testing.T, options string) {
		for _, byClient := range []bool{true, false} {
			b, gone := newBackend(t), make(chan struct{})
			n := start(t, setup{options: options, custom: func(ctx context.Context, rc tcp.RoutedConn) error {
				far := must((&net.Dialer{}).DialContext(ctx, "tcp", b.addr))
				broken := far
				if byClient {
					broken = rc.Conn
				}
				_, _ = io.WriteString(far, "hello\n")
				<-gone
				for err := error(nil); err == nil; {
					_, err = io.WriteString(broken, "x")
				}
				return rc.Sustain(ctx, func(ctx context.Context) error {
					_, _, err := rc.Relay(ctx, far)
					return err
				})
			}})
			quitter, other := n.enter("").expect("hello\n"), b.accept().expect("hello\n")
			if !byClient {
				quitter, other = other, quitter
			}
			quitter.reset()
			close(gone)
			other.expectReset()
			n.closed(reasonReset)
		}
	})
}

// When a process dies, the kernel closes its sockets just as they are.
func TestRelaySocketsResetIfMerelyClosed(t *testing.T) {
	t.Parallel()
	dialled := make(chan net.Conn, 2)
	n := startRelay(t, "", func(o *Options, _ *control.Options) {
		dial := o.Dial
		o.Dial = func(ctx context.Context, to processor.Destination) (net.Conn, error) {
			conn, err := dial(ctx, to)
			dialled <- conn
			return conn, err
		}
	})
	near, _ := n.pair()
	<-dialled
	check(t, n.server.roster.list()[0].stream.socket.Close())
	near.expectReset()

	_, far := n.pair()
	check(t, (<-dialled).Close())
	far.expectReset()
}

func TestForwardToASlowReader(t *testing.T) {
	data := noise(8 * mib)
	eachDoorAtOnce(t, func(t *testing.T, options string) {
		n := startRelay(t, options)
		for _, download := range []bool{true, false} {
			reader, writer := n.pair()
			if !download {
				reader, writer = writer, reader
			}
			// With this direction over, the relay closes while its last bytes are still queued.
			reader.finishSending()
			sent := writer.upload(data)
			for rest := data; rest != ""; rest = rest[64<<10:] {
				reader.expect(rest[:64<<10])
				time.Sleep(time.Millisecond)
			}
			reader.expectLast("")
			check(t, await(t, sent))
			n.closed(reasonEOF)
		}
	})
}

func TestOutgoingHeaderSuitsOurOwnEdgeListener(t *testing.T) {
	eachDoorAtOnce(t, func(t *testing.T, options string) {
		inner := start(t, setup{options: doors["edge"], rules: []string{greetRule, factsRule}})
		n := startRelay(t, options, reaching(inner.addr))
		n.decide(`@forward.res.to = %q, @forward.res.proxy = true`, inner.addr)
		c := n.enter("shop.example").expect("hello\n") // the client has not spoken
		want := fields{"client": c.socket.LocalAddr(), "local": n.addr, "tls": true, "sni": "shop.example", "version": "TLS 1.3"}
		switch options {
		case doors["plain"]:
			want["tls"], want["sni"], want["version"] = false, nil, nil
		case doors["edge"]:
			want["client"], want["local"] = "192.0.2.1:40000", "198.51.100.1:6697"
			n.dial().send(mixedHeader).expect("hello\n").send("\n").reply().
				want(t, fields{"client": "2001:db8::1:40000", "local": "198.51.100.1:6697", "alpn": "irc"})
		}
		c.send("\n").reply().want(t, want)
	})
}

// mixedHeader tells of an IPv6 client at an IPv4 address.
var mixedHeader = sized(signature+"\x21\x21",
	string(net.ParseIP("2001:db8::1"))+string(net.ParseIP("198.51.100.1"))+ports+sized("\x01", "irc")+sized("\x02", "shop.example"))

func TestOutgoingHeaderSuitsHAProxy(t *testing.T) {
	t.Parallel()
	path, err := exec.LookPath("haproxy")
	if err != nil {
		path, err = exec.LookPath("/usr/sbin/haproxy")
	}
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal("haproxy is not installed, and CI must run this test")
	} else if err != nil {
		t.Skip("haproxy is not installed")
	}
	front, back := newBackend(t), newBackend(t)
	config := filepath.Join(t.TempDir(), "haproxy.cfg")
	check(t, os.WriteFile(config, []byte(`
listen relay
	mode tcp
	maxconn 10
	timeout connect 30s
	timeout client 30s
	timeout server 30s
	bind fd@3 accept-proxy
	tcp-request session reject unless { fc_pp_authority -m str shop.example }
	server back `+back.addr+" send-proxy\n"), 0o600))
	socket := must(front.socket.File())
	defer socket.Close()
	haproxy := exec.CommandContext(t.Context(), path, "-db", "-n", "10", "-f", config)
	haproxy.ExtraFiles, haproxy.Stderr = []*os.File{socket}, t.Output()
	check(t, haproxy.Start())
	t.Cleanup(func() { _ = haproxy.Wait() })

	n := startRelay(t, doors["edge"], reaching(front.addr))
	n.decide(`@forward.res.to = %q, @forward.res.proxy = true`, front.addr)
	for header, want := range map[string]string{
		edgeHeader("shop.example"): "PROXY TCP4 192.0.2.1 198.51.100.1 40000 6697\r\n",
		mixedHeader:                "PROXY TCP6 2001:db8::1 ::ffff:198.51.100.1 40000 6697\r\n",
	} {
		near := n.dial().send(header)
		far := back.accept().expect(want).send("banner")
		near.expect("banner").send("hi")
		far.expect("hi")
	}
}

// secured returns the two ends of a TLS session that runs through a relay.
func (n *relayNode) secured(version uint16) (near, far *client) {
	n.t.Helper()
	near, far = n.pair()
	server := tls.Server(far.conn, &tls.Config{Certificates: []tls.Certificate{*must(tlsmgr.SelfSigned(n.t.TempDir()))}})
	shaken := make(chan error, 1)
	go func() { shaken <- server.HandshakeContext(n.t.Context()) }()
	near.handshake(near.conn, &tls.Config{MaxVersion: version})
	check(n.t, await(n.t, shaken))
	far.conn, far.r = server, bufio.NewReader(server)
	return near, far
}

// psql and PostgreSQL end so: each sends its closing alert, and waits for no other.
func TestResetAfterACarriedTLSSessionIsNoFailure(t *testing.T) {
	eachDoorAtOnce(t, func(t *testing.T, options string) {
		n := startRelay(t, options)
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			for _, byClient := range []bool{true, false} {
				for _, want := range []reason{reasonEOF, reasonReset} {
					quitter, other := n.secured(version)
					if !byClient {
						quitter, other = other, quitter
					}
					data := noise(4 * idleRelayBytes) // which leaves both directions moving in bulk
					other.send(data)
					quitter.expect(data).send(data)
					other.expect(data)
					if want == reasonEOF {
						quitter.finishSending()
						if rest := must(io.ReadAll(other.r)); len(rest) > 0 {
							t.Fatalf("read %q", rest)
						}
					}
					quitter.reset()
					n.event("close").want(t, fields{"reason": string(want)})
					n.closed(want)
				}
			}
		}
	})
}

// A client that only sends leaves session tickets unread, and so its close is a reset.
func TestCloseNotifyEndsAClientsInput(t *testing.T) {
	t.Parallel()
	b, gone := newBackend(t), make(chan struct{})
	n := start(t, setup{options: doors["tls"], custom: func(ctx context.Context, rc tcp.RoutedConn) error {
		far := must((&net.Dialer{}).DialContext(ctx, "tcp", b.addr))
		<-gone
		return rc.Sustain(ctx, func(ctx context.Context) error {
			_, _, err := rc.Relay(ctx, far)
			return err
		})
	}})
	n.enter("").expect("hello\n").send("last words").finishSending().reset()
	close(gone)
	b.accept().expectLast("last words")
	n.closed(reasonEOF)
}
