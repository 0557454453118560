package conformance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/txco/txco/channel"
)

// host plays one connection of a host to the client under test.
type host struct {
	*peer
	client *channel.Client
}

// startClient returns a function that accepts the client's next connection.
func startClient(t *testing.T) (accept func() host) {
	conns := make(chan *websocket.Conn)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Other vendors' hosts look only here.
		if !r.URL.Query().Has("tkn") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		if got := r.URL.Query().Get("tkn"); got != token || r.URL.Path != "/path" {
			t.Errorf("the client asked for %s", r.URL)
		}
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		select {
		case conns <- conn:
		case <-t.Context().Done():
			_ = conn.CloseNow()
		}
	}))
	t.Cleanup(server.Close)
	client, err := channel.NewClient(channel.ClientOptions{URL: "ws://" + server.Listener.Addr().String() + "/path", Token: token, TokenInURL: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return func() host { return host{newPeer(t, socketCarrier{<-conns}), client} }
}

// expect returns the next request but for pings.
func (h host) expect(method string) (m *message) {
	h.t.Helper()
	h.await(method, func() bool {
		h.requests = slices.DeleteFunc(h.requests, func(m *message) bool { return m.Method == "ping" })
		if len(h.requests) > 0 {
			m, h.requests = h.requests[0], h.requests[1:]
		}
		return m != nil
	})
	if m.Method != method {
		h.t.Fatalf("got %s, want %s", m.Method, method)
	}
	return m
}

func (h host) answer(m *message, result any) {
	h.write(h.spell(object{"jsonrpc": "2.0", "id": m.ID, "result": result}))
}

func (h host) refuse(m *message, code int) {
	h.write(h.spell(object{"jsonrpc": "2.0", "id": m.ID, "error": object{"code": code, "message": "no"}}))
}

// chatter sends what a real agent host does, none of it for a TCP client.
func (h host) chatter() {
	h.write(h.notification("action", object{"channel": "ahp-session:/s", "data": object{"n": 1}, "final": "yes"}))
	h.write(h.notification("root/sessionAdded", object{"channel": root}))
	h.write(h.notification("tcp/data", object{"channel": "ahp-tcp:/unknown", "data": "!"}))
	h.write(h.notification("channel/frame", object{"channel": "ahp-terminal:/t", "data": "{"}))
	h.write(`{"jsonrpc":"2.0","id":"never asked","result":{}}`)
}

func (h host) welcome() host {
	h.t.Helper()
	m := h.expect("initialize")
	if p := m.Params; p.Channel != root || p.ClientID == "" || !slices.Contains(p.ProtocolVersions, "1.0.0") {
		h.t.Errorf("initialize has %+v", p)
	}
	h.chatter()
	h.answer(m, object{"protocolVersion": "1.0.0", "serverSeq": 41, "snapshots": []int{}, "tcpConnections": object{}})
	return h
}

// dial starts a dial, and returns its request and a function that waits for it.
func (h host) dial(ctx context.Context) (*message, func() (*channel.Conn, error)) {
	h.t.Helper()
	var conn *channel.Conn
	done := make(chan error, 1)
	go func() {
		var err error
		if conn, err = h.client.Dial(ctx, "[::1]:5432"); err == nil {
			_ = conn.SetDeadline(time.Now().Add(patience))
		}
		done <- err
	}()
	m := h.expect("createTcpConnection")
	if p := m.Params; !strings.HasPrefix(p.Channel, "ahp-tcp:") || p.Host != "::1" || p.Port != 5432 {
		h.t.Errorf("createTcpConnection has %+v", p)
	}
	return m, func() (*channel.Conn, error) { err := <-done; return conn, err }
}

// open plays a channel's opening, with l as the limits both ways.
func (h host) open(l limits) (*stream, *channel.Conn) {
	h.t.Helper()
	m, dialed := h.dial(h.t.Context())
	s := h.stream(m.Params.Channel, false)
	h.chatter()
	h.answer(m, nil)
	m = h.expect("subscribe")
	offer := m.Params.FlowControl.Receive
	if m.Params.Channel != s.uri || offer.Window < 1 || offer.Frame < 1024 {
		h.t.Fatalf("subscribe has %+v", m.Params)
	}
	h.update(func() { s.in, s.out = l, limits{min(l.Window, offer.Window), min(l.Frame, offer.Frame)} })
	h.answer(m, object{"flowControl": object{"clientReceive": s.out.object(), "hostReceive": l.object()}})
	s.sendPieces(s.text("channel/snapshot", "snapshot", s.snapshot()), 60)
	conn, err := dialed()
	if err != nil {
		h.t.Fatal(err)
	}
	h.t.Cleanup(conn.Reset)
	return s, conn
}

func (s *stream) awaitUnsubscribe() {
	s.t.Helper()
	s.await("unsubscribe", func() bool { return s.unsubscribed })
}

// wantEcho has the client return what it is sent, and see the channel to its end.
func wantEcho(s *stream, conn *channel.Conn, data []byte) {
	s.t.Helper()
	done := make(chan error, 1)
	go func() {
		_, err := io.Copy(conn, conn)
		done <- errors.Join(err, conn.Close())
	}()
	s.wantEcho(data)
	s.receive("unsubscribe", func() bool { return s.unsubscribed })
	if err := <-done; err != nil {
		s.t.Error(err)
	}
}

func TestClientCarriesData(t *testing.T) {
	t.Parallel()
	for _, l := range []limits{{1, 1024}, {700, 1025}, {5000, 2000}, {1 << 40, 1 << 40}} {
		t.Run(fmt.Sprint(l), func(t *testing.T) {
			t.Parallel()
			h := startClient(t)().welcome()
			s, conn := h.open(l)
			wantCode(t, h.call("resourceRead", object{"channel": root, "uri": "file:///x"}), -32601)
			h.ping()
			h.chatter()
			wantEcho(s, conn, noise(8000))
		})
	}
}

func TestClientDeliversAfterClose(t *testing.T) {
	t.Parallel()
	s, conn := startClient(t)().welcome().open(limits{1 << 20, 1024})
	data := noise(50000)
	if _, err := conn.Write(data); err != nil {
		t.Fatal(err)
	}
	conn.Close()
	s.wantAll(data)
	s.ping()
	// An unsubscribe before this would be an abort, which may discard the data.
	s.update(func() {
		if s.unsubscribed {
			t.Error("unsubscribed with one direction open")
		}
	})
	s.send(s.text("tcp/eof"))
	s.awaitUnsubscribe()
}

func TestClientResetsOnlyTheOffender(t *testing.T) {
	t.Parallel()
	for name, offend := range offences {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := startClient(t)().welcome()
			bystander, other := h.open(tiny)
			s, conn := h.open(limits{2000, 1024})
			offend(s)
			s.awaitReset()
			s.awaitUnsubscribe()
			wantAborted(t, conn)
			wantEcho(bystander, other, noise(500))
		})
	}
}

func TestClientResets(t *testing.T) {
	t.Parallel()
	h := startClient(t)().welcome()
	s, conn := h.open(limits{4000, 1024})
	s.send(s.dataText(noise(10)))
	s.signal("tcp/reset")
	s.awaitUnsubscribe()
	if n, err := conn.Read(make([]byte, 10)); n != 0 || !errors.Is(err, channel.ErrReset) || s.reset {
		t.Errorf("after a reset: read %d bytes and %v; reset in return: %t", n, err, s.reset)
	}

	s, conn = h.open(tiny)
	_, _ = conn.Write(noise(10))
	h.await("a full window", func() bool { return len(s.data) == 10 })
	conn.Reset()
	s.awaitReset()
	s.awaitUnsubscribe()
}

func TestClientDialFailures(t *testing.T) {
	t.Parallel()
	h := startClient(t)().welcome()
	for code, want := range map[int]error{-32009: channel.ErrDenied, -32012: channel.ErrUnreachable, -32601: channel.ErrIncompatible} {
		m, dialed := h.dial(t.Context())
		h.stream(m.Params.Channel, false)
		h.refuse(m, code)
		if _, err := dialed(); !errors.Is(err, want) {
			t.Errorf("code %d gave %v", code, err)
		}
	}

	flow := func(in, out limits) object {
		return object{"flowControl": object{"clientReceive": in.object(), "hostReceive": out.object()}}
	}
	for name, result := range map[string]object{
		"refusal":           nil,
		"ordinary delivery": {"snapshot": object{}},
		"above the offer":   flow(limits{1 << 50, 1024}, tiny),
		"small frames":      flow(tiny, limits{100, 100}),
		"no window":         flow(tiny, limits{0, 1024}),
	} {
		m, dialed := h.dial(t.Context())
		s := h.stream(m.Params.Channel, false)
		h.answer(m, nil)
		if m = h.expect("subscribe"); result == nil {
			h.refuse(m, -32602)
		} else {
			h.answer(m, result)
		}
		if _, err := dialed(); err == nil || errors.Is(err, channel.ErrIncompatible) != (name == "ordinary delivery") {
			t.Errorf("%s: the dial gave %v", name, err)
		}
		s.awaitUnsubscribe()
	}

	// A channel whose caller has left is given back, and its late answer ignored.
	ctx, cancel := context.WithCancel(t.Context())
	m, dialed := h.dial(ctx)
	s := h.stream(m.Params.Channel, false)
	cancel()
	if _, err := dialed(); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled dial gave %v", err)
	}
	s.awaitUnsubscribe()
	h.answer(m, nil)
	h.open(tiny)
}

func TestClientGivesUpOnIncompatibleHost(t *testing.T) {
	t.Parallel()
	for _, reply := range []string{
		`"result":{"protocolVersion":"1.0.0","serverSeq":0,"snapshots":[]}`,
		`"result":{"protocolVersion":"1.0.0","tcpConnections":null}`,
		`"result":{"protocolVersion":"7.0.0","tcpConnections":{}}`,
		`"error":{"code":-32005,"message":"no","data":{"supportedVersions":["7.0.0"]}}`,
		`"error":{"code":-32601,"message":"no"}`,
	} {
		h := startClient(t)()
		id, _ := json.Marshal(h.expect("initialize").ID)
		h.write(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%s}`, id, reply))
		if _, err := h.client.Dial(t.Context(), "localhost:1"); !errors.Is(err, channel.ErrIncompatible) {
			t.Errorf("%s gave %v", reply, err)
		}
		h.awaitClose()
		if len(h.requests) > 0 {
			t.Errorf("%s was followed by %s", reply, h.requests[0].Method)
		}
	}
}

func TestClientReconnectsWithoutResuming(t *testing.T) {
	t.Parallel()
	accept := startClient(t)
	h := accept().welcome()
	old, conn := h.open(tiny)
	h.carrier.close()
	wantAborted(t, conn)

	s, conn := accept().welcome().open(tiny)
	if s.uri == old.uri {
		t.Errorf("%s was used again", s.uri)
	}
	wantEcho(s, conn, noise(100))
}
