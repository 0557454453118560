package conformance

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/coder/websocket"

	"github.com/txco/txco/channel"
)

func TestClientSendsTextToAHostThatAgreesToAnySubprotocol(t *testing.T) {
	t.Parallel()
	conns := make(chan *websocket.Conn, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: r.Header.Values("Sec-WebSocket-Protocol")})
		if err == nil {
			conns <- conn
		}
	}))
	t.Cleanup(server.Close)
	client, err := channel.NewClient(channel.ClientOptions{URL: "ws://" + server.Listener.Addr().String(), Token: token})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	socket := <-conns
	if socket.Subprotocol() == "" {
		t.Fatal("the client offered no subprotocol")
	}
	s, conn := host{newPeer(t, socketCarrier{socket}), client}.welcome().open(limits{5000, 2000})
	wantEcho(s, conn, noise(8000))
}
