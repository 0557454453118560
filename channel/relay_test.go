package channel

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/txco/txco/channel/internal/mux"
	"github.com/txco/txco/channel/internal/transport"
	"github.com/txco/txco/channel/internal/wire"
)

// relay is a link that can be slow, freeze or break.
type relay struct {
	address string
	frozen  atomic.Bool
	broken  context.Context
	cut     context.CancelFunc
}

// startRelay carries bytesPerSecond each way, or all it can for 0.
func startRelay(t *testing.T, target string, bytesPerSecond int) *relay {
	r := new(relay)
	r.broken, r.cut = context.WithCancel(t.Context())
	carry := func(to, from *net.TCPConn) {
		for buffer := make([]byte, 4<<10); ; {
			n, err := from.Read(buffer)
			if r.frozen.Load() {
				<-r.broken.Done()
			}
			if bytesPerSecond > 0 {
				time.Sleep(time.Duration(n) * time.Second / time.Duration(bytesPerSecond))
			}
			if _, writeErr := to.Write(buffer[:n]); err != nil || writeErr != nil {
				return
			}
		}
	}
	r.address = serve(t, func(near *net.TCPConn) {
		conn, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		far := conn.(*net.TCPConn)
		both := func() { near.Close(); far.Close() }
		defer context.AfterFunc(r.broken, both)()
		var back sync.WaitGroup
		defer back.Wait()
		back.Go(func() { carry(near, far); both() })
		carry(far, near)
		both()
	})
	return r
}

func relayed(t *testing.T, limits Limits, bytesPerSecond int) (*Client, *relay) {
	r := startRelay(t, startHost(t, HostOptions{Limits: limits}), bytesPerSecond)
	return clientOf(t, r.address, limits), r
}

func TestLinkDiesMidDownload(t *testing.T) {
	t.Parallel()
	client, link := relayed(t, Limits{}, 0)
	near, far := forwarded(t, client)
	_, idleFar := ends(t, client)
	background(t, func() { _ = flood(far) })
	_, err := io.CopyN(io.Discard, near, 100<<10)
	check(t, err)
	link.cut()
	wantReset(t, near)
	wantReset(t, idleFar)
}

// It counts the process's descriptors, and so runs alone.
func TestLinkDropWakesWriterAndLeavesNothing(t *testing.T) {
	descriptors := func() int {
		entries, _ := os.ReadDir("/dev/fd")
		return len(entries)
	}
	listen(t, "127.0.0.1:0") // the poller has descriptors of its own
	before := descriptors()
	host := newHost(t, HostOptions{Limits: Limits{WindowBytes: 10000}})
	t.Run("drop", func(t *testing.T) {
		served := make(chan error, 1)
		link := startRelay(t, serve(t, func(conn *net.TCPConn) { served <- host.ServeConn(context.Background(), conn) }), 0)
		client := clientOf(t, link.address, Limits{WindowBytes: 10000})
		conn, far := ends(t, client)
		background(t, func() { stuff(far) })
		stuff(conn)
		_ = conn.SetDeadline(time.Now().Add(patience))
		time.AfterFunc(20*time.Millisecond, link.cut)
		if err := flood(conn); !errors.Is(err, ErrReset) {
			t.Errorf("the write ended with %v", err)
		}
		client.Close()
		if err := <-served; err == nil {
			t.Error("the host took the drop for an orderly end")
		}
	})
	if after := descriptors(); after > before {
		t.Errorf("%d descriptors are open, and %d were before", after, before)
	}
}

func TestFrozenLinkIsNoticed(t *testing.T) {
	t.Parallel()
	client, link := relayed(t, Limits{Keepalive: time.Second}, 0)
	conn, far := ends(t, client)
	busy, busyFar := ends(t, client)
	link.frozen.Store(true)
	background(t, func() { _ = flood(busy) })
	background(t, func() { _ = flood(busyFar) })
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, ErrReset) {
		t.Errorf("the read ended with %v", err)
	}
	wantReset(t, far)
}

func TestShutdownWithFrozenClient(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	host, served := newHost(t, HostOptions{Limits: Limits{Keepalive: time.Hour}}), make(chan error, 1)
	link := startRelay(t, serve(t, func(conn *net.TCPConn) { served <- host.ServeConn(ctx, conn) }), 0)
	_, far := ends(t, clientOf(t, link.address, Limits{Keepalive: time.Hour}))
	link.frozen.Store(true)
	stuff(far)
	stop()
	check(t, <-served)
	wantReset(t, far)
}

// Each message takes longer to cross than the keep-alive time.
func TestSaturatedLinkIsAlive(t *testing.T) {
	t.Parallel()
	for _, direction := range []string{"up", "down"} {
		t.Run(direction, func(t *testing.T) {
			t.Parallel()
			client, _ := relayed(t, Limits{Keepalive: time.Second}, 200_000)
			var from interface {
				net.Conn
				CloseWrite() error
			}
			var to net.Conn
			if conn, far := ends(t, client); direction == "up" {
				from, to = conn, far
			} else {
				from, to = far, conn
			}
			data := noise(400 << 10)
			background(t, func() { _, _ = from.Write(data); _ = from.CloseWrite() })
			wantAll(t, to, data)
		})
	}
}

func TestClientCloseReportsDataThatMayBeLost(t *testing.T) {
	t.Parallel()
	client, link := relayed(t, Limits{LingerTimeout: time.Second}, 0)
	conn, far := ends(t, client)
	check(t, far.CloseWrite())
	wantAll(t, conn, nil)
	link.frozen.Store(true)
	_, err := conn.Write(noise(1000))
	check(t, errors.Join(err, conn.Close()))
	if client.Close() == nil {
		t.Error("Close vouched for data that never left")
	}
}

func TestClientCloseDeliversOverSlowLink(t *testing.T) {
	t.Parallel()
	client, _ := relayed(t, Limits{MaxFrameBytes: 16 << 10, WindowBytes: 2 << 20}, 80_000)
	conn, far := ends(t, client)
	check(t, far.CloseWrite())
	wantAll(t, conn, nil)
	data := noise(200 << 10)
	background(t, func() { _, _ = conn.Write(data); conn.Close(); client.Close() })
	wantAll(t, far, data)
}

// delay carries one direction of a link, all of it late by the same time.
func delay(all *sync.WaitGroup, to, from net.Conn, by time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	flight := make(chan packet, 1<<16)
	all.Go(func() {
		defer close(flight)
		for buffer := make([]byte, 256<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			flight <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(by)}
		}
	})
	all.Go(func() {
		defer to.Close()
		for p := range flight {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data)
		}
	})
}

// The clock is synctest's, so the time taken is a count of round trips.
func TestLongLinkStaysFull(t *testing.T) {
	t.Parallel()
	const roundTrip, windows = 100 * time.Millisecond, 3
	for _, window := range []int64{64 << 10, DefaultLimits().WindowBytes} {
		synctest.Test(t, func(t *testing.T) {
			limits, err := Limits{WindowBytes: window}.complete()
			check(t, err)
			var all sync.WaitGroup
			defer all.Wait()
			open := func(client bool) (*mux.Link, *mux.Stream, net.Conn) {
				inner, outer := net.Pipe()
				link := mux.NewLink(transport.Lines(inner, 0), limits.link(client, nil, func(*wire.Message) {}))
				all.Go(func() { _ = link.Run() })
				s := link.Open("ahp-tcp:/a")
				s.Start(s.Offer(), s.Offer(), nil)
				return link, s, outer
			}
			clientLink, receiver, a := open(true)
			defer clientLink.Close(nil)
			hostLink, sender, b := open(false)
			defer hostLink.Close(nil)
			delay(&all, a, b, roundTrip/2)
			delay(&all, b, a, roundTrip/2)

			source, far := net.Pipe()
			all.Go(func() { _ = sender.Join(source) })
			all.Go(func() { _ = flood(far) })
			start := time.Now()
			_, err = io.CopyN(io.Discard, receiver, windows*window*3/8)
			check(t, err)
			if trips := time.Since(start) / roundTrip; trips > windows {
				t.Errorf("%d windows of %d bytes took %d round trips", windows, window, trips)
			}
		})
	}
}
