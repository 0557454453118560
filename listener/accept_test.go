package listener

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/listener/socket"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/tlsmgr"
)

func eachHandshakeDoor(t *testing.T, test func(t *testing.T, options string)) {
	t.Helper()
	for _, name := range []string{"tls", "edge"} {
		t.Run(name, func(t *testing.T) { test(t, doors[name]) })
	}
}

func TestListenBindsAllOrNone(t *testing.T) {
	n := start(t, setup{name: "unmapped"})
	fields(n.awaitLog("listening", 0).ContextMap()).want(t, fields{"listener": "unmapped", "addr": n.addr})

	spare := must(socket.Listen("127.0.0.1:0"))
	free := spare.Addr().String()
	check(t, spare.Close())
	for entry, want := range map[string]string{
		"taken=" + n.addr:         "listener taken=" + n.addr,
		"127.0.0.1:0;tls":         ";self-signed",
		"127.0.0.1:0;self-signed": "Options.GetSelfSigned",
	} {
		_, err := Listen(Options{Router: n.router, Logger: n.server.opts.Logger, Specs: must(ParseSpecs([]string{free, entry}))})
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
	check(t, must(socket.Listen(free)).Close())
	if lines := n.logs.FilterMessage("listening").Len(); lines != 1 {
		t.Errorf("%d listeners were announced", lines)
	}
}

func TestSilentSocketsDoNotStallAccept(t *testing.T) {
	eachHandshakeDoor(t, func(t *testing.T, options string) {
		n := start(t, setup{options: options})
		for range 20 {
			n.dial()
		}
		n.enter("").expect("hello\n")
	})
}

func TestHandshakeTimeout(t *testing.T) {
	eachHandshakeDoor(t, func(t *testing.T, options string) {
		t.Parallel()
		n := start(t, setup{options: options + ";idle=0", tune: func(o *Options, _ *control.Options) {
			o.HandshakeTimeout, o.MaxConns = time.Second, 2
		}})
		older := n.enter("").expect("hello\n")
		n.dial().expectSilence()
		n.closed(reasonHandshake).mentions(t, "--tcp-handshake-timeout")
		older.send("a\n").expect("a\n") // it has outlived its own handshake deadline
		n.enter("").expect("hello\n")   // the silent one's slot is back
	})
}

func TestProbesAreQuiet(t *testing.T) {
	eachHandshakeDoor(t, func(t *testing.T, options string) {
		n := start(t, setup{options: options})
		n.dial().finishSending().expectSilence()
		n.closed(reasonProbe)
		c := n.dial()
		n.enter("").expect("hello\n") // so c has been accepted
		c.reset()
		n.closed(reasonProbe)
		if w := n.warnings(); len(w) > 0 {
			t.Errorf("logged %v", w)
		}
	})
}

func TestRefusalsInProgressAreBounded(t *testing.T) {
	n := start(t, setup{options: ";self-signed", tune: func(o *Options, _ *control.Options) { o.MaxConns = 1 }})
	open := n.enter("").expect("hello\n")
	var last *client
	for range maxLeaving {
		last = n.dial()
		n.awaitTracked(last)
	}
	n.dial().expectSilence()
	n.closed(reasonDenied)

	last.handshake(last.socket, &tls.Config{})
	last.expectLast("503 too many connections\n")
	open.send("a\n").expect("a\n")
}

// awaitTracked waits until the node has accepted c.
func (n *node) awaitTracked(c *client) {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	defer cancel()
	for !n.tracks(c) {
		check(n.t, ctx.Err())
		<-time.After(100 * time.Microsecond) // an accept gives no sign
	}
}

func (n *node) tracks(c *client) bool {
	r := &n.server.roster
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conns := range []map[*conn]struct{}{r.open, r.leaving} {
		for conn := range conns {
			if canonicalAddr(conn.stream.socket.RemoteAddr()) == canonicalAddr(c.socket.LocalAddr()) {
				return true
			}
		}
	}
	return false
}

// choppyConn sends the ClientHello as two records, a byte at a time.
type choppyConn struct {
	net.Conn
	done bool
}

func (c *choppyConn) Write(p []byte) (int, error) {
	if c.done {
		return c.Conn.Write(p)
	}
	c.done = true
	head, hello := string(p[:3]), string(p[5:])
	for _, b := range []byte(sized(head, hello[:40]) + sized(head, hello[40:])) {
		if _, err := c.Conn.Write([]byte{b}); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func TestClientHellos(t *testing.T) {
	n := start(t, setup{name: "unmapped", options: ";self-signed", rules: []string{factsRule}})
	n.bind("shop.example", "shop", true)
	c := n.dial()
	c.handshake(&choppyConn{Conn: c.socket}, &tls.Config{ServerName: "SHOP.EXAMPLE"})
	c.send("\n").reply().want(t, fields{"host": "shop.example"})

	c = n.dial()
	c.handshake(c.socket, &tls.Config{ServerName: "shop.example", NextProtos: []string{"postgresql"}, MaxVersion: tls.VersionTLS12})
	c.send("\n").reply().want(t, fields{"alpn": nil, "version": "TLS 1.2"})

	n.dial().send("this is not TLS\n").expectSilence()
	n.closed(reasonHandshake).mentions(t, "TLS")
}

func TestTLSAsksItsSourceAndKeepsItsTickets(t *testing.T) {
	cert := must(tlsmgr.SelfSigned(t.TempDir()))
	asked := make(chan string, 3)
	n := start(t, setup{options: ";tls,127.0.0.1:0;tls", tune: func(o *Options, _ *control.Options) {
		o.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			asked <- hello.ServerName
			return cert, nil
		}
	}})
	config := &tls.Config{ServerName: "shop.localhost", ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	for i, step := range []struct {
		listener int
		resumes  bool
	}{{0, false}, {0, true}, {1, false}} {
		n.addr = n.server.Listeners()[step.listener].Addr
		c := n.dial()
		c.handshake(c.socket, config)
		if got := c.expect("hello\n").conn.(*tls.Conn).ConnectionState().DidResume; got != step.resumes {
			t.Errorf("connection %d: resumed = %t", i, got)
		}
	}
	if name := await(t, asked); name != "shop.localhost" {
		t.Errorf("asked for %q", name)
	}
}
