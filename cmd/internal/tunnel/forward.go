package tunnel

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/txco/txco/channel/ending"

	"go.uber.org/zap"

	"github.com/txco/txco/channel"
)

// Forward binds every port or none, and carries their connections through the
// host until ctx ends. It fails if the host can never be used.
func Forward(ctx context.Context, o RemoteOptions, ports []Port) error {
	bound, err := bindPorts(ports)
	if err != nil {
		return err
	}
	defer closePorts(bound)
	host, err := connect(ctx, o)
	if err != nil {
		return err
	}
	defer func() { _ = host.close() }() // its connections were reset, and have nothing to deliver

	var loops sync.WaitGroup
	for _, port := range bound {
		f := &forwarder{host: host, destination: port.Destination, handshakeTimeout: o.Limits.ConnectTimeout}
		name, handle, target := "forward", f.serveFixed, zap.String("destination", f.destination)
		if f.destination == "" {
			name, handle, target = "socks", f.serveSOCKS, zap.Skip()
		}
		f.log = o.Logger.With(zap.String("listener", name))
		ipv6 := zap.Skip()
		if port.ipv6 != nil {
			ipv6 = zap.Stringer("addr6", port.ipv6.Addr())
		}
		f.log.Info("listening", zap.Stringer("addr", port.socket.Addr()), ipv6, target)
		for _, socket := range port.sockets() {
			loops.Go(func() { accept(host.alive, socket, f.log, handle) })
		}
	}
	o.Logger.Info("ready")
	host.watch()
	loops.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(host.alive)
}

// forwarder serves the connections to one local port.
type forwarder struct {
	host             *remote
	destination      string
	handshakeTimeout time.Duration
	log              *zap.Logger
}

func (f *forwarder) serveFixed(local *net.TCPConn) {
	far, err := f.open(local, f.destination)
	if err != nil {
		ending.Abort(local)
		return
	}
	f.relay(local, far)
}

func (f *forwarder) serveSOCKS(local *net.TCPConn) {
	defer local.Close()
	defer context.AfterFunc(f.host.alive, func() { ending.Abort(local) })()

	_ = local.SetDeadline(time.Now().Add(f.handshakeTimeout)) // fails only if closed, as the read will
	destination, err := readSOCKS(local)
	if err != nil {
		f.log.Log(socksLevel(err), "SOCKS request refused", zap.Stringer("client", local.RemoteAddr()), zap.Error(err))
		awaitClose(local)
		return
	}
	_ = local.SetDeadline(time.Time{})

	far, err := f.open(local, destination)
	_ = replySOCKS(local, socksCode(err)) // if the client is gone, the relay finds out
	if err != nil {
		awaitClose(local)
		return
	}
	f.relay(local, far)
}

func (f *forwarder) open(local net.Conn, destination string) (*channel.Conn, error) {
	far, err := f.host.dial(destination)
	if err != nil && f.host.alive.Err() == nil {
		f.log.Warn("tunnel failed", zap.Stringer("client", local.RemoteAddr()), zap.String("destination", destination), zap.Error(err))
	}
	if errors.Is(err, channel.ErrIncompatible) { // every other connection would fail too
		f.host.giveUp(err)
	}
	return far, err
}

func (f *forwarder) relay(local net.Conn, far *channel.Conn) {
	defer context.AfterFunc(f.host.alive, far.Reset)()
	level, err := zap.DebugLevel, far.Join(local)
	if err != nil && f.host.alive.Err() == nil {
		level = zap.InfoLevel
	}
	f.log.Log(level, "tunnel closed", zap.Stringer("client", local.RemoteAddr()), zap.Stringer("destination", far.RemoteAddr()), zap.Error(err))
}
