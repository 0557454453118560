package conformance

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/txco/txco/channel"
)

const token = "s3cret+/="

// tiny holds less than one message.
var tiny = limits{Window: 100, Frame: 1024}

func listen(t *testing.T) *net.TCPListener {
	t.Helper()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func port(l net.Listener) int { return l.Addr().(*net.TCPAddr).Port }

// serve handles each connection to a new listener until the test ends.
func serve(t *testing.T, handle func(*net.TCPConn)) net.Listener {
	l := listen(t)
	var all sync.WaitGroup
	all.Go(func() {
		for {
			conn, err := l.AcceptTCP()
			if err != nil {
				return
			}
			all.Go(func() { handle(conn) })
		}
	})
	t.Cleanup(func() { l.Close(); all.Wait() })
	return l
}

func echoPort(t *testing.T) int {
	return port(serve(t, func(conn *net.TCPConn) {
		defer conn.Close()
		defer context.AfterFunc(t.Context(), func() { conn.Close() })()
		_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn})
	}))
}

// startHost returns the address of the host under test.
func startHost(t *testing.T, options channel.HostOptions) string {
	t.Helper()
	options.Token, options.Version = token, "1.2.3"
	host, err := channel.NewHost(options)
	if err != nil {
		t.Fatal(err)
	}
	return serve(t, func(conn *net.TCPConn) { _ = host.ServeConn(t.Context(), conn) }).Addr().String()
}

func upgrade(t *testing.T, address string) *websocket.Conn {
	t.Helper()
	conn, _, err := websocket.Dial(t.Context(), "ws://"+address+"/any/path?tkn=s3cret%2B%2F%3D", nil) //nolint:bodyclose // Dial owns it
	if err != nil {
		t.Fatal(err)
	}
	conn.SetReadLimit(-1)
	t.Cleanup(func() { _ = conn.CloseNow() })
	return conn
}

// client plays the client against the host under test.
type client struct{ *peer }

func connect(t *testing.T, address string) client {
	t.Helper()
	return client{newPeer(t, socketCarrier{upgrade(t, address)})}
}

// newClient returns an initialized client of a new host.
func newClient(t *testing.T, l channel.Limits) client {
	t.Helper()
	return connect(t, startHost(t, channel.HostOptions{Limits: l})).initialize()
}

func hello(versions ...string) object {
	return object{"channel": root, "protocolVersions": versions, "clientId": "c1"}
}

func (c client) initialize() client {
	c.t.Helper()
	wantCode(c.t, c.call("initialize", hello("1.0.0")), 0)
	return c
}

func destination(uri string, port any) object {
	return object{"channel": uri, "host": "127.0.0.1", "port": port}
}

func windowed(uri string, offer limits) object {
	return object{"channel": uri, "flowControl": object{"receive": offer.object()}}
}

func (c client) create(uri string, port int) *stream {
	c.t.Helper()
	s := c.stream(uri, true)
	m := c.call("createTcpConnection", destination(uri, port))
	wantCode(c.t, m, 0)
	wantJSON(c.t, m.Result, "null")
	return s
}

// createHeld also returns the destination's end.
func (c client) createHeld(uri string) (*stream, *net.TCPConn) {
	c.t.Helper()
	l := listen(c.t)
	s := c.create(uri, port(l))
	far, err := l.AcceptTCP()
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(func() { far.Close() })
	_ = far.SetDeadline(time.Now().Add(patience))
	return s, far
}

func (s *stream) subscribe(offer limits) *stream {
	s.t.Helper()
	s.update(func() { s.offer = offer })
	wantCode(s.t, s.call("subscribe", windowed(s.uri, offer)), 0)
	return s
}

// wantAborted reads to the end, which must not be an orderly one.
func wantAborted(t *testing.T, r io.Reader) {
	t.Helper()
	if _, err := io.Copy(io.Discard, r); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("reading ended with %v, want a reset", err)
	}
}
