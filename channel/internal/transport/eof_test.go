package transport

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
)

// Both peers here send the first fragment of a message, and then end TLS in good order.

func expectNoMessage(t *testing.T, link Transport, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	defer link.Close()
	defer link.Abort()
	if message, err := link.Read(); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("read %q, %v", message, err)
	}
}

func trusting(server *httptest.Server) *tls.Config {
	return server.Client().Transport.(*http.Transport).TLSClientConfig
}

func TestClientDropsAMessageCutShort(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		ws, err := websocket.Accept(&response{conn: conn, in: bufio.NewReader(conn), header: http.Header{}}, r, nil)
		if err != nil {
			t.Error(err)
			return
		}
		_, _ = io.WriteString(conn, "\x01\x02{}")
		_ = ws.CloseNow()
	}))
	defer server.Close()
	link, _, err := Dial(t.Context(), url.URL{Scheme: "wss", Host: server.Listener.Addr().String()}, DialOptions{TLS: trusting(server), Keepalive: time.Minute})
	expectNoMessage(t, link, err)
}

func TestHostDropsAMessageCutShort(t *testing.T) {
	t.Parallel()
	certified := httptest.NewTLSServer(nil)
	defer certified.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var client sync.WaitGroup
	defer client.Wait()
	client.Go(func() {
		conn, err := tls.Dial("tcp", listener.Addr().String(), trusting(certified))
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
			"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n\x01\x82\x00\x00\x00\x00{}")
		_ = conn.CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
	})
	conn, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	link, err := Accept(conn, AcceptOptions{
		TLS: certified.TLS, Timeout: time.Minute, Keepalive: time.Minute,
		Admit: func(*http.Request) *Refusal { return nil },
	})
	expectNoMessage(t, link, err)
}
