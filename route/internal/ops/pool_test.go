package ops

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/txco/txco/route/egress"
)

// lossyListener can silence the connections that it has accepted so far, as a
// NAT does when it forgets them.
type lossyListener struct {
	net.Listener
	accepted, silenced atomic.Int32
}

func (l *lossyListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &lossyConn{conn, l, l.accepted.Add(1)}, nil
}

func (l *lossyListener) silence() { l.silenced.Store(l.accepted.Load()) }

type lossyConn struct {
	net.Conn
	listener *lossyListener
	number   int32
}

func (c *lossyConn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if err != nil || c.number > c.listener.silenced.Load() {
			return n, err
		}
	}
}

// lossyServer returns a tenant's pool, and a function that asks the server through it.
func lossyServer(t *testing.T, http2 bool, handler http.HandlerFunc) (*lossyListener, *http.Transport, func(timeout time.Duration) error) {
	server := httptest.NewUnstartedServer(handler)
	listener := &lossyListener{Listener: server.Listener}
	server.Listener, server.EnableHTTP2 = listener, http2
	server.StartTLS()
	t.Cleanup(server.Close)
	policy, err := egress.New(egress.Options{Loopback: true})
	if err != nil {
		t.Fatal(err)
	}
	o := &Ops{Egress: policy}
	t.Cleanup(o.Close)
	pool := o.pool("acme").transport.(*http.Transport)
	pool.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	pool.TLSClientConfig.RootCAs.AddCert(server.Certificate())
	r := &request{tenant: "acme", method: http.MethodPost, header: http.Header{}, url: &url.URL{Scheme: "https", Host: listener.Addr().String()}}
	return listener, pool, func(timeout time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		_, err := o.exchange(ctx, r, nil, NewAllowance(1<<20, nil))
		return err
	}
}

func TestASilentHTTP2ConnectionIsReplaced(t *testing.T) {
	listener, pool, ask := lossyServer(t, true, func(http.ResponseWriter, *http.Request) {})
	pool.HTTP2.SendPingTimeout /= 10
	pool.HTTP2.PingTimeout /= 10
	if err := ask(time.Minute); err != nil {
		t.Fatal(err)
	}
	listener.silence()
	if err := ask(time.Minute); errors.Is(err, context.DeadlineExceeded) {
		t.Fatal("no ping ended the silent connection")
	}
	if err := ask(time.Minute); err != nil || listener.accepted.Load() != 2 {
		t.Errorf("got %v, after %d connections", err, listener.accepted.Load())
	}
}

func TestASilentHTTP1PoolCostsOneOp(t *testing.T) {
	const pooled = 4
	var arrived atomic.Int32
	full := make(chan struct{})
	listener, _, ask := lossyServer(t, false, func(http.ResponseWriter, *http.Request) {
		if arrived.Add(1) == pooled {
			close(full)
		}
		<-full
	})
	var wg sync.WaitGroup
	for range pooled {
		wg.Go(func() {
			if err := ask(time.Minute); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	listener.silence()
	if err := ask(200 * time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v, want a timeout", err)
	}
	if err := ask(time.Minute); err != nil {
		t.Error(err)
	}
}
