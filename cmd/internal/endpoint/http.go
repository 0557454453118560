package endpoint

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/errlog"
)

const (
	// stopGrace is how long shutdown waits for a request in flight.
	stopGrace = time.Second
	// upgradeGrace is longer, because devices are served meanwhile and a large push should not fail.
	// Commands that come later wait for it, and give up after a minute.
	upgradeGrace = 30 * time.Second
)

// ErrUpgrading gives requests in flight more time, if it is the cause of the end of Serve's context.
var ErrUpgrading = errors.New("the daemon is being upgraded")

// HTTP is a server and the socket that it is to serve.
type HTTP struct {
	Name   string // the listener field of its log lines
	Socket net.Listener
	TLS    *tls.Config // nil for none
	Server *http.Server
	Errors *errlog.Log // may be nil
}

// BindHTTP opens an address for a Server that is yet to be set. It returns nil
// for no address.
func BindHTTP(name, addr string) (*HTTP, error) {
	if addr == "" {
		return nil, nil
	}
	socket, err := Listen(addr)
	if err != nil {
		return nil, err
	}
	return &HTTP{Name: name, Socket: socket}, nil
}

// NewServer returns a server for small requests from anybody.
func NewServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:        handler,
		ReadTimeout:    5 * time.Second,
		WriteTimeout:   30 * time.Second,
		IdleTimeout:    5 * time.Second,
		MaxHeaderBytes: 16 << 10,
	}
}

// Announce writes the listening line.
func (h *HTTP) Announce(log *zap.Logger) {
	log.Info("listening", zap.String("listener", h.Name), zap.Stringer("addr", h.Socket.Addr()))
}

func (h *HTTP) report(client net.Addr) {
	h.Errors.Add(errlog.Report{
		Kind: errlog.Refused, Client: client.(*net.TCPAddr).AddrPort(),
		Cause: fmt.Sprintf("a client of the %s address was turned away: it has %d connections there already, or the node is short of file descriptors", h.Name, maxPerPeer),
	})
}

// Serve serves until ctx ends, and then gives requests in flight a moment, unless
// abort has ended too.
func (h *HTTP) Serve(ctx, abort context.Context, log *zap.Logger) error {
	var socket net.Listener = newPeerListener(h.Socket, h.report)
	var fresh freshConns
	h.Server.ConnContext = fresh.add
	h.Server.Handler = fresh.watch(h.Server.Handler)
	h.Server.ConnState = func(conn net.Conn, state http.ConnState) {
		releaseHijacked(conn, state)
		if state != http.StateNew && state != http.StateActive { // it has been answered, or has ended
			fresh.conns.Delete(conn)
		}
	}
	if h.TLS != nil {
		socket = tls.NewListener(socket, h.TLS)
	}
	if h.TLS != nil || h.Server.ErrorLog == nil {
		// Every health probe and port scan is a failed handshake. The level is valid.
		h.Server.ErrorLog, _ = zap.NewStdLogAt(log.With(zap.String("listener", h.Name)), zap.DebugLevel)
	}
	served := make(chan error, 1)
	go func() { served <- h.Server.Serve(socket) }()
	select {
	case err := <-served:
		return errors.Join(fmt.Errorf("listener %s: %w", h.Name, err), h.Server.Close())
	case <-ctx.Done():
	}
	patience := stopGrace
	if errors.Is(context.Cause(ctx), ErrUpgrading) {
		patience = upgradeGrace
	}
	grace, cancel := context.WithTimeout(abort, patience)
	defer cancel()
	_ = socket.Close()
	<-served //nolint:errcheck // it says only that the socket is closed
	fresh.await(grace)
	if h.Server.Shutdown(grace) != nil {
		log.Info("requests that were still running have been cut off", zap.String("listener", h.Name), zap.Duration("after", patience))
		_ = h.Server.Close()
	}
	return nil
}

// freshConns are connections whose first request has yet to reach the handler. Shutdown would drop that
// request unanswered, and so fail a command that comes just as an upgrade begins.
type freshConns struct{ conns sync.Map }

// add returns the context for a new connection's requests.
func (f *freshConns) add(ctx context.Context, conn net.Conn) context.Context {
	f.conns.Store(conn, nil)
	return context.WithValue(ctx, connKey{}, conn)
}

func (f *freshConns) watch(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.conns.Delete(r.Context().Value(connKey{}))
		handler.ServeHTTP(w, r)
	})
}

// await returns once each has been heard or has ended, or ctx has.
func (f *freshConns) await(ctx context.Context) {
	for conn := range f.conns.Range {
		for fresh := true; fresh && ctx.Err() == nil; _, fresh = f.conns.Load(conn) {
			time.Sleep(time.Millisecond)
		}
	}
}
