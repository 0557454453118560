package endpoint

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
)

// tellingListener says when it has accepted a connection, and when it is closed.
type tellingListener struct {
	net.Listener
	accepted, closed func()
}

func (l tellingListener) Accept() (net.Conn, error) {
	defer l.accepted()
	return l.Listener.Accept()
}

func (l tellingListener) Close() error {
	defer l.closed()
	return l.Listener.Close()
}

func TestAConnectionThatWasAcceptedIsAnsweredAtAStop(t *testing.T) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	serving, stop := context.WithCancel(t.Context())
	open, closed := context.WithCancel(t.Context())
	h := &HTTP{Name: "admin", Socket: tellingListener{socket, stop, closed}, Server: NewServer(http.NotFoundHandler())}
	served := make(chan error, 1)
	go func() { served <- h.Serve(serving, t.Context(), zap.NewNop()) }()

	conn, err := net.Dial("tcp", socket.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	<-open.Done()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n") // the read will say so
	if reply, err := io.ReadAll(conn); !strings.Contains(string(reply), "404") {
		t.Errorf("got %q, %v", reply, err)
	}
	if err := <-served; err != nil {
		t.Error(err)
	}
}

func TestASlowRequestOutlastsTheStartOfAnUpgrade(t *testing.T) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	serving, stop := context.WithCancelCause(t.Context())
	h := &HTTP{Name: "admin", Socket: socket, Server: NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		stop(ErrUpgrading)
		time.Sleep(stopGrace * 3 / 2)
	}))}
	served := make(chan error, 1)
	go func() { served <- h.Serve(serving, t.Context(), zap.NewNop()) }()

	answer, err := http.Get("http://" + socket.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	answer.Body.Close()
	if err := <-served; err != nil {
		t.Error(err)
	}
}
