package channel

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func TestOneLogLineForEachChannel(t *testing.T) {
	t.Parallel()
	core, logs := observer.New(zap.InfoLevel)
	address, closed := serve(t, echo), listen(t, "127.0.0.1:0")
	denied := serve(t, echo)
	host := newHost(t, HostOptions{Allow: []string{address, closed.Addr().String()}, Logger: zap.New(core)})
	t.Run("client", func(t *testing.T) {
		client := clientOf(t, serve(t, func(conn *net.TCPConn) { _ = host.ServeConn(context.Background(), conn) }), Limits{})
		wantEcho(t, dial(t, client, address), noise(7))
		closed.Close()
		for to, want := range map[string]error{denied: ErrDenied, closed.Addr().String(): ErrUnreachable} {
			if _, err := client.Dial(t.Context(), to); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		}
		client.Close()
	})
	want := map[any]string{address: "eof 7 7", denied: "denied 0 0", closed.Addr().String(): "unreachable 0 0"}
	for _, line := range logs.FilterMessage("channel closed").All() {
		f := line.ContextMap()
		if fmt.Sprint(f["reason"], " ", f["bytes_in"], f["bytes_out"]) != want[f["destination"]] {
			t.Errorf("logged %v", f)
		}
		delete(want, f["destination"])
	}
	if len(want) > 0 {
		t.Errorf("no line for %v", want)
	}
}

func TestHostWithoutTokenAdmitsNobody(t *testing.T) {
	t.Parallel()
	host, err := NewHost(HostOptions{})
	check(t, err)
	address := serve(t, func(conn *net.TCPConn) { _ = host.ServeConn(t.Context(), conn) })
	if _, err := startClient(t, ClientOptions{URL: "ws://" + address}).Dial(t.Context(), "localhost:1"); !errors.Is(err, ErrUnauthorized) {
		t.Errorf("got %v", err)
	}
}

func TestHandshakesAreBounded(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		host, start := newHost(t, HostOptions{}), time.Now()
		took := make(chan time.Duration)
		for range maxHandshakes + 1 {
			go func() {
				conn, _ := net.Pipe()
				_ = host.ServeConn(t.Context(), conn)
				took <- time.Since(start)
			}()
		}
		for want, n := refusalTime, 0; n <= maxHandshakes; want, n = DefaultLimits().ConnectTimeout, n+1 {
			if got := <-took; got != want {
				t.Errorf("connection %d ended after %v, want %v", n, got, want)
			}
		}
	})
}

// liveHeap collects twice, which empties the pools too.
func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// rawClient writes lines to a host, and reads only when told to.
type rawClient struct {
	net.Conn
	lines  *bufio.Reader
	served chan error
}

func newRawClient(t *testing.T, limits Limits) rawClient {
	near, far := net.Pipe()
	_ = near.SetDeadline(time.Now().Add(patience))
	c, host := rawClient{near, bufio.NewReader(near), make(chan error, 1)}, newHost(t, HostOptions{Limits: limits})
	background(t, func() { c.served <- host.ServeStream(t.Context(), far) })
	c.call(t, "initialize", `"ahp-root://","protocolVersions":["1.0.0"]`)
	return c
}

// call takes the params from the channel's value on.
func (c rawClient) call(t *testing.T, method, params string) {
	fmt.Fprintf(c, `{"jsonrpc":"2.0","id":1,"method":%q,"params":{"channel":%s}}`+"\n", method, params)
	for line := ""; !strings.Contains(line, `"result"`); {
		var err error
		line, err = c.lines.ReadString('\n')
		check(t, err)
	}
}

func TestSpoiltDataResetsItsChannel(t *testing.T) {
	for _, spoilt := range []string{
		`{"method":"tcp/data","params":{"channel":"ahp-tcp:/a","data":"QkJC"}}`,
		`{"jsonrpc":"2.0","method":"tcp/data","params":{"channel":"ahp-tcp:/a","data":"Qk` + "\t" + `JC"}}`,
	} {
		c, l := newRawClient(t, Limits{}), listen(t, "127.0.0.1:0")
		c.call(t, "createTcpConnection", fmt.Sprintf(`"ahp-tcp:/a","host":"127.0.0.1","port":%d`, l.Addr().(*net.TCPAddr).Port))
		c.call(t, "subscribe", `"ahp-tcp:/a","flowControl":{"receive":{"windowBytes":4096,"maximumFrameBytes":4096}}`)
		fmt.Fprintln(c, spoilt)
		fmt.Fprintln(c, `{"jsonrpc":"2.0","method":"tcp/eof","params":{"channel":"ahp-tcp:/a"}}`)
		wantReset(t, accept(t, l))
	}
}

// The tests of memory measure the whole process, and so run alone.
const testBufferBytes = 2 << 20

func wantWithinBuffer(t *testing.T, before int64) {
	t.Helper()
	if grown := liveHeap() - before; grown > testBufferBytes {
		t.Fatalf("the heap grew by %d bytes, past the limit of %d", grown, testBufferBytes)
	}
}

func TestMemoryWhenClientNeverReads(t *testing.T) {
	c, l := newRawClient(t, Limits{MaxBufferBytes: testBufferBytes}), listen(t, "127.0.0.1:0")
	var destinations []net.Conn
	for i := range 32 {
		c.call(t, "createTcpConnection", fmt.Sprintf(`"ahp-tcp:/%d","host":"127.0.0.1","port":%d`, i, l.Addr().(*net.TCPAddr).Port))
		c.call(t, "subscribe", fmt.Sprintf(`"ahp-tcp:/%d","flowControl":{"receive":{"windowBytes":1e12,"maximumFrameBytes":1e12}}`, i))
		destinations = append(destinations, accept(t, l))
	}
	before := liveHeap()
	var all sync.WaitGroup
	for _, far := range destinations {
		all.Go(func() { stuff(far) })
	}
	all.Wait()
	wantWithinBuffer(t, before)

	// Nor does it help to send, blind to the window, to destinations that do not read.
	data := strings.Repeat("A", 16<<10)
	for i := range 3 {
		line := fmt.Appendf(nil, `{"jsonrpc":"2.0","method":"tcp/data","params":{"channel":"ahp-tcp:/%d","data":"%s"}}`+"\n", i, data)
		for range 512 {
			_, err := c.Write(line)
			check(t, err)
		}
		wantWithinBuffer(t, before)
	}
}

func TestMemoryWhenDestinationsNeverRead(t *testing.T) {
	client := clientOf(t, startHost(t, HostOptions{Limits: Limits{MaxBufferBytes: testBufferBytes}}), Limits{})
	var conns []*Conn
	for range 3 { // each must first fill the kernel's buffers
		conn, _ := ends(t, client)
		conns = append(conns, conn)
	}
	before := liveHeap()
	var all sync.WaitGroup
	for _, conn := range conns {
		all.Go(func() { stuff(conn) })
	}
	all.Wait()
	wantWithinBuffer(t, before)
}

func TestUnreadAnswersEndTheConnection(t *testing.T) {
	t.Parallel()
	c := newRawClient(t, Limits{})
	request := `{"jsonrpc":"2.0","id":"` + strings.Repeat("x", 1000) + `","method":"ping","params":{"channel":"ahp-root://"}}` + "\n"
	for range 6000 {
		_, _ = io.WriteString(c, request)
	}
	if err := <-c.served; err == nil || !strings.Contains(err.Error(), "does not read") {
		t.Errorf("the host ended with %v", err)
	}
}
