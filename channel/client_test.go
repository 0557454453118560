package channel

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/nettest"
)

func TestLocalhostOnEitherFamily(t *testing.T) {
	t.Parallel()
	client := tunnel(t, Limits{})
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		if address[0] == '[' && !nettest.SupportsIPv6() {
			t.Skip("there is no ::1")
		}
		l := listen(t, address)
		_, port, _ := net.SplitHostPort(l.Addr().String())
		conn := dial(t, client, "localhost:"+port)
		accept(t, l).Close()
		wantAll(t, conn, nil)
	}
}

func TestWrongTokenIsFinal(t *testing.T) {
	t.Parallel()
	client := startClient(t, ClientOptions{URL: "ws://" + startHost(t, HostOptions{}), Token: "mistaken"})
	_, err := client.Dial(t.Context(), "localhost:1")
	<-client.Done()
	if !errors.Is(err, ErrUnauthorized) || !errors.Is(client.Err(), ErrUnauthorized) || strings.Contains(err.Error(), "mistaken") {
		t.Errorf("Dial gave %v, and Err %v", err, client.Err())
	}
}

func TestClientStartsBeforeHost(t *testing.T) {
	t.Parallel()
	open, failures := streamTo(t, newHost(t, HostOptions{})), 2
	client := startClient(t, ClientOptions{Open: func(ctx context.Context) (io.ReadWriteCloser, error) {
		failures--
		if failures >= 0 {
			return nil, errors.New("not yet")
		}
		return open(ctx)
	}})
	wantEcho(t, dial(t, client, serve(t, echo)), noise(10))
}

func TestBackoff(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var attempts []time.Time
		client := startClient(t, ClientOptions{Open: func(context.Context) (io.ReadWriteCloser, error) {
			attempts = append(attempts, time.Now())
			return nil, errors.New("no route")
		}})
		start := time.Now()
		_, err := client.Dial(t.Context(), "localhost:1")
		if !errors.Is(err, ErrOffline) || !strings.Contains(err.Error(), "no route") || time.Since(start) != DefaultLimits().ConnectTimeout {
			t.Errorf("after %v, Dial gave %v", time.Since(start), err)
		}
		time.Sleep(time.Minute)
		start = time.Now()
		client.Close()
		if time.Since(start) != 0 {
			t.Errorf("Close took %v", time.Since(start))
		}

		waits := map[time.Duration]bool{}
		for i := 1; i < len(attempts); i++ {
			wait := attempts[i].Sub(attempts[i-1])
			waits[wait] = true
			if wait > 5*time.Second || i > 8 && wait < time.Second {
				t.Errorf("attempt %d came after %v", i, wait)
			}
		}
		if len(waits) < 15 {
			t.Errorf("only %d different waits in %d attempts", len(waits), len(attempts))
		}
	})
}

func TestSilentStreamIsNoticedInTime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		startClient(t, ClientOptions{Open: func(context.Context) (io.ReadWriteCloser, error) { return near, nil }})
		_, _ = io.WriteString(far, "\n")
		_, _ = far.Read(make([]byte, 4096))
		_, _ = io.WriteString(far, `{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"1.0.0","tcpConnections":{}}}`+"\n")
		start := time.Now()
		if pings, _ := io.ReadAll(far); !strings.Contains(string(pings), `"ping"`) || time.Since(start) != DefaultLimits().Keepalive {
			t.Errorf("the client left after %v, having sent %s", time.Since(start), pings)
		}
	})
}

func TestBadOptions(t *testing.T) {
	t.Parallel()
	for _, limits := range []Limits{{MaxChannels: -1}, {WindowBytes: -1}, {MaxFrameBytes: 1023}, {MaxFrameBytes: 1 << 30}, {MaxBufferBytes: 1}, {Keepalive: -1}} {
		if _, err := NewHost(HostOptions{Limits: limits}); err == nil {
			t.Errorf("%+v was accepted", limits)
		}
	}
	for _, url := range []string{"", "localhost:8765", "http://localhost", "ws://"} {
		if client, err := NewClient(ClientOptions{URL: url}); err == nil {
			client.Close()
			t.Errorf("%q was accepted", url)
		}
	}
}
