package conformance

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/channel"
)

// rawSocket returns an upgraded connection, for frames that no library would send.
func rawSocket(t *testing.T) (*net.TCPConn, io.Reader) {
	t.Helper()
	conn, err := net.Dial("tcp", startHost(t, channel.HostOptions{Limits: channel.Limits{Keepalive: time.Hour}}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer "+token+"\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
	in := bufio.NewReader(conn)
	if reply, err := http.ReadResponse(in, nil); err != nil || reply.Body.Close() != nil || reply.StatusCode != http.StatusSwitchingProtocols {
		t.Fatalf("got %v, %v", reply, err)
	}
	return conn.(*net.TCPConn), in
}

const noMask = "\x00\x00\x00\x00"

func TestHostIgnoresUnfinishedMessage(t *testing.T) {
	t.Parallel()
	const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	for name, frame := range map[string]string{
		"no last fragment": "\x01" + string([]byte{0x80 | byte(len(ping))}) + noMask + ping,
		"no payload":       "\x81\x89" + noMask,
	} {
		conn, in := rawSocket(t)
		_, _ = io.WriteString(conn, frame)
		_ = conn.CloseWrite()
		if got, _ := io.ReadAll(in); strings.Contains(string(got), "jsonrpc") {
			t.Errorf("%s: answered with %q", name, got)
		}
	}
}

func TestHostDoesNotWaitOutABinaryFrame(t *testing.T) {
	t.Parallel()
	conn, in := rawSocket(t)
	_, _ = io.WriteString(conn, "\x82\x89"+noMask)
	if got, err := io.ReadAll(in); err != nil || !strings.Contains(string(got), "text frames") {
		t.Errorf("got %q, then %v", got, err)
	}
}
