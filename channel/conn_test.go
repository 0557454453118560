package channel

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/txco/txco/channel/ending"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/net/nettest"
)

func TestNetConn(t *testing.T) {
	t.Parallel()
	client := tunnel(t, Limits{})
	nettest.TestConn(t, func() (c1, c2 net.Conn, stop func(), err error) {
		conn, far := ends(t, client)
		return conn, far, func() { conn.Close(); far.Close() }, nil
	})
}

// fitful reads and writes in pieces of any size, and now and then pauses.
type fitful struct {
	conn   net.Conn
	random *rand.Rand
}

func (f fitful) piece(p []byte) []byte {
	if f.random.IntN(32) == 0 {
		time.Sleep(time.Duration(f.random.IntN(2000)) * time.Microsecond)
	}
	return p[:min(len(p), 1+f.random.IntN(1<<f.random.IntN(17)))]
}

func (f fitful) Read(p []byte) (int, error) { return f.conn.Read(f.piece(p)) }

func (f fitful) send(data []byte) error {
	for len(data) > 0 {
		n, err := f.conn.Write(f.piece(data))
		data = data[n:]
		if err != nil {
			return err
		}
	}
	return f.conn.(interface{ CloseWrite() error }).CloseWrite()
}

func TestAnyPaceGivesTheSameBytes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			r := rand.New(rand.NewPCG(seed, 0))
			limits := func() Limits {
				return Limits{
					WindowBytes: 1 + r.Int64N(1<<r.IntN(21)), MaxFrameBytes: 1024 + r.Int64N(1<<r.IntN(19)),
					MaxBufferBytes: 16 << 10 << r.IntN(12),
				}
			}
			var client *Client
			if options := (HostOptions{Limits: limits()}); seed%3 == 0 {
				client = startClient(t, ClientOptions{Open: streamTo(t, newHost(t, options)), Limits: limits()})
			} else {
				client = clientOf(t, startHost(t, options), limits())
			}
			var all sync.WaitGroup
			defer all.Wait()
			carry := func(from, to net.Conn) {
				data := noise(r.IntN(1 << (10 + r.IntN(9))))
				sender, receiver := fitful{from, rand.New(rand.NewPCG(seed, r.Uint64()))}, fitful{to, rand.New(rand.NewPCG(seed, r.Uint64()))}
				all.Go(func() { wantAll(t, receiver, data) })
				all.Go(func() {
					if err := sender.send(data); err != nil {
						t.Error(err)
					}
				})
			}
			for i := range 4 {
				var near, far net.Conn
				if i%2 == 0 {
					near, far = ends(t, client)
				} else {
					near, far = forwarded(t, client)
				}
				carry(near, far)
				carry(far, near)
			}
		})
	}
}

func TestLateReplyAfterHalfClose(t *testing.T) {
	t.Parallel()
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	// The reply comes later than any timeout.
	limits := Limits{LingerTimeout: 100 * time.Millisecond, SubscribeTimeout: 1500 * time.Millisecond, Keepalive: 1500 * time.Millisecond}
	address := startHost(t, HostOptions{Limits: limits, TLS: &tls.Config{Certificates: certified.TLS.Certificates}})
	trust := certified.Client().Transport.(*http.Transport).TLSClientConfig

	var all sync.WaitGroup
	defer all.Wait()
	for _, options := range []ClientOptions{
		{URL: "wss://" + address, Token: testToken, TLS: trust, Limits: limits},
		{Open: streamTo(t, newHost(t, HostOptions{Limits: limits})), Limits: limits},
	} {
		near, far := forwarded(t, startClient(t, options))
		fmt.Fprint(near, "request")
		check(t, near.CloseWrite())
		wantAll(t, far, []byte("request"))
		time.AfterFunc(2*time.Second, func() { fmt.Fprint(far, "reply"); far.Close() })
		all.Go(func() { wantAll(t, near, []byte("reply")) })
	}

	_, err := startClient(t, ClientOptions{URL: "wss://" + address, Token: testToken}).Dial(t.Context(), "localhost:1")
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); !untrusted {
		t.Errorf("an unknown certificate gave %v", err)
	}
}

func TestResetIsNeverEOF(t *testing.T) {
	t.Parallel()
	client := tunnel(t, Limits{})
	near, far := forwarded(t, client)
	ending.Abort(far)
	wantReset(t, near)
	near, far = forwarded(t, client)
	ending.Abort(near)
	wantReset(t, far)
}

// resetSocket plays a socket whose reset has gone to a write that is slow to
// return, which leaves the read with an end of input.
type resetSocket struct {
	net.Conn
	writing chan struct{}
}

func (s resetSocket) Read([]byte) (int, error) {
	<-s.writing
	return 0, io.EOF
}

func (s resetSocket) Write([]byte) (int, error) {
	close(s.writing)
	time.Sleep(5 * time.Millisecond)
	return 0, errors.New("connection reset by peer")
}

func TestResetTakenByAWriteIsNeverEOF(t *testing.T) {
	conn, far := ends(t, tunnel(t, Limits{}))
	pipe, _ := net.Pipe()
	background(t, func() { _ = conn.Join(resetSocket{pipe, make(chan struct{})}) })
	fmt.Fprint(far, "x")
	wantReset(t, far)
}

type slowReader struct{ io.Reader }

func (r slowReader) Read(p []byte) (int, error) {
	time.Sleep(time.Millisecond)
	return r.Reader.Read(p[:min(len(p), 32<<10)])
}

func TestSlowReaderGetsAllOfAClosedStream(t *testing.T) {
	t.Parallel()
	near, far := forwarded(t, tunnel(t, Limits{LingerTimeout: 10 * time.Millisecond}))
	check(t, near.CloseWrite())
	data := noise(8 << 20)
	background(t, func() { _, _ = far.Write(data); far.Close() })
	wantAll(t, slowReader{near}, data)
}

// The destination reads only after the client has gone.
func TestClientCloseKeepsWhatWasWritten(t *testing.T) {
	t.Parallel()
	host, served := newHost(t, HostOptions{}), make(chan error, 1)
	client := clientOf(t, serve(t, func(conn *net.TCPConn) { served <- host.ServeConn(t.Context(), conn) }), Limits{LingerTimeout: 3 * time.Second})
	conn, far := ends(t, client)
	data := noise(256 << 10)
	_, err := conn.Write(data)
	check(t, err)
	conn.Close()
	client.Close()
	check(t, <-served)
	wantAll(t, far, data)
}

func TestCloseResetsWhatCannotFinish(t *testing.T) {
	t.Parallel()
	client := tunnel(t, Limits{LingerTimeout: 50 * time.Millisecond, MaxChannels: 1})
	conn, far := ends(t, client)
	fmt.Fprint(far, "unread")
	_, err := conn.Read(make([]byte, 1))
	check(t, err)
	conn.Close()
	wantReset(t, far)

	// A destination that never ends its direction holds the only channel, for a time.
	conn, far = ends(t, client)
	conn.Close()
	wantAll(t, far, nil)
	<-conn.stream.Ended().Done()
	wantEcho(t, dial(t, client, serve(t, echo)), noise(10))
}

func TestStuckAndAbortedStreamsDisturbNoOther(t *testing.T) {
	t.Parallel()
	client, address := tunnel(t, Limits{WindowBytes: 256 << 10, MaxChannels: 3}), serve(t, echo)
	stuck, stuckFar := ends(t, client)
	background(t, func() { stuff(stuckFar) })
	stuff(stuck)
	steady, reply := dial(t, client, address), make([]byte, 100)
	for i := range 200 {
		aborted, request := dial(t, client, address), bytes.Repeat([]byte{byte(i)}, len(reply))
		_, _ = aborted.Write(zeros)
		_, _ = steady.Write(request)
		if _, err := io.ReadFull(steady, reply); err != nil || !bytes.Equal(reply, request) {
			t.Fatalf("exchange %d: %v", i, err)
		}
		aborted.Reset()
		if i == 0 {
			aborted = dial(t, client, address)
			if _, err := client.Dial(t.Context(), address); err == nil {
				t.Error("a dial past the channel limit succeeded")
			}
			aborted.Reset()
		}
	}
}

func TestResetAfterACarriedTLSSessionIsNoFailure(t *testing.T) {
	t.Parallel()
	core, logs := observer.New(zap.InfoLevel)
	host, served := newHost(t, HostOptions{Logger: zap.New(core)}), make(chan struct{})
	alert := append([]byte("\x17\x03\x03\x00\x13"), noise(19)...)
	address := serve(t, func(conn *net.TCPConn) {
		_ = host.ServeConn(t.Context(), conn)
		served <- struct{}{}
	})
	for _, c := range []struct {
		last     []byte
		byClient bool
		want     string
	}{{alert, true, "eof"}, {alert, false, "eof"}, {noise(24), true, "reset"}, {noise(24), false, "aborted"}} {
		client, l := clientOf(t, address, Limits{}), listen(t, "127.0.0.1:0")
		conn, other := ends(t, client)
		local, err := net.Dial("tcp", l.Addr().String())
		check(t, err)
		joined := make(chan error, 1)
		go func() { joined <- conn.Join(local) }()
		quitter := accept(t, l)
		if !c.byClient {
			quitter, other = other, quitter
		}
		_, err = quitter.Write(c.last)
		check(t, err)
		_, err = io.ReadFull(other, make([]byte, len(c.last)))
		check(t, err)
		check(t, errors.Join(quitter.SetLinger(0), quitter.Close()))
		wantReset(t, other)
		err = <-joined
		client.Close()
		<-served
		lines := logs.FilterMessage("channel closed").All()
		if got := lines[len(lines)-1].ContextMap()["reason"]; got != c.want || (err == nil) != (c.want == "eof") {
			t.Errorf("the host logged %v and Join gave %v, want %s", got, err, c.want)
		}
	}
}
