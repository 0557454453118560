package channel

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testToken = "secret"
	// patience bounds every wait. Only a failing test reaches it.
	patience = 30 * time.Second
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T, address string) *net.TCPListener {
	t.Helper()
	l, err := net.Listen("tcp", address)
	check(t, err)
	t.Cleanup(func() { l.Close() })
	return l.(*net.TCPListener)
}

// serve handles and closes each connection to a new listener, whose address it returns.
func serve(t *testing.T, handle func(*net.TCPConn)) string {
	l := listen(t, "127.0.0.1:0")
	var all sync.WaitGroup
	all.Go(func() {
		for {
			conn, err := l.AcceptTCP()
			if err != nil {
				return
			}
			all.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(t.Context(), func() { conn.Close() })()
				handle(conn)
			})
		}
	})
	t.Cleanup(func() { l.Close(); all.Wait() })
	return l.Addr().String()
}

// echo hides the socket from io.Copy, whose splicing keeps pipes open.
func echo(conn *net.TCPConn) { _, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}) }

func newHost(t *testing.T, options HostOptions) *Host {
	t.Helper()
	options.Token = testToken
	host, err := NewHost(options)
	check(t, err)
	return host
}

func startHost(t *testing.T, options HostOptions) (address string) {
	host := newHost(t, options)
	return serve(t, func(conn *net.TCPConn) { _ = host.ServeConn(t.Context(), conn) })
}

func startClient(t *testing.T, options ClientOptions) *Client {
	t.Helper()
	client, err := NewClient(options)
	check(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func clientOf(t *testing.T, address string, limits Limits) *Client {
	return startClient(t, ClientOptions{URL: "ws://" + address, Token: testToken, Limits: limits})
}

func tunnel(t *testing.T, limits Limits) *Client {
	return clientOf(t, startHost(t, HostOptions{Limits: limits}), limits)
}

// streamTo returns a ClientOptions.Open that leads to host.
func streamTo(t *testing.T, host *Host) func(context.Context) (io.ReadWriteCloser, error) {
	var served sync.WaitGroup
	t.Cleanup(served.Wait)
	return func(context.Context) (io.ReadWriteCloser, error) {
		near, far := net.Pipe()
		served.Go(func() { _ = host.ServeStream(t.Context(), far) })
		return near, nil
	}
}

func dial(t *testing.T, client *Client, address string) *Conn {
	t.Helper()
	conn, err := client.Dial(t.Context(), address)
	check(t, err)
	t.Cleanup(conn.Reset)
	_ = conn.SetDeadline(time.Now().Add(patience))
	return conn
}

func accept(t *testing.T, l *net.TCPListener) *net.TCPConn {
	t.Helper()
	conn, err := l.AcceptTCP()
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return conn
}

// ends returns both ends of a new channel.
func ends(t *testing.T, client *Client) (*Conn, *net.TCPConn) {
	t.Helper()
	l := listen(t, "127.0.0.1:0")
	defer l.Close()
	return dial(t, client, l.Addr().String()), accept(t, l)
}

// forwarded is ends with a local socket joined to the channel.
func forwarded(t *testing.T, client *Client) (near, far *net.TCPConn) {
	t.Helper()
	conn, far := ends(t, client)
	l := listen(t, "127.0.0.1:0")
	defer l.Close()
	local, err := net.Dial("tcp", l.Addr().String())
	check(t, err)
	var joined sync.WaitGroup
	joined.Go(func() { _ = conn.Join(local) })
	t.Cleanup(func() { conn.Reset(); joined.Wait() })
	return accept(t, l), far
}

// background runs work that must have returned by the end of the test.
func background(t *testing.T, work func()) {
	var worker sync.WaitGroup
	worker.Go(work)
	t.Cleanup(worker.Wait)
}

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(data)
	return data
}

var zeros = make([]byte, 32<<10)

// flood writes until that fails.
func flood(w io.Writer) (err error) {
	for err == nil {
		_, err = w.Write(zeros)
	}
	return err
}

// stuff writes until a write stalls.
func stuff(conn net.Conn) {
	for err := error(nil); err == nil; _, err = conn.Write(zeros) {
		_ = conn.SetWriteDeadline(time.Now().Add(300 * time.Millisecond))
	}
}

func wantAll(t *testing.T, r io.Reader, want []byte) {
	t.Helper()
	if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, want) {
		t.Errorf("read %d bytes and then %v, which are not the %d wanted", len(got), err, len(want))
	}
}

func wantReset(t *testing.T, r io.Reader) {
	t.Helper()
	if _, err := io.Copy(io.Discard, struct{ io.Reader }{r}); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("reading ended with %v, want a reset", err)
	}
}

func wantEcho(t *testing.T, conn *Conn, data []byte) {
	t.Helper()
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() { _, _ = conn.Write(data); _ = conn.CloseWrite() })
	wantAll(t, conn, data)
}
