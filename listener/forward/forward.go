// Package forward relays each connection to where its stack says. Importing it
// registers the handler "forward".
package forward

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/processor"
)

func init() {
	tcp.RegisterHandler("forward", func(pu *processor.Unit) tcp.Handler { return &handler{pu, newFailures()} })
}

const (
	maxDestinations = 16
	dialTimeout     = 10 * time.Second // for each
)

var errOpenFailed = errors.New("the event open gave no destination, because a rule or an op failed, or a budget ran out")

type handler struct {
	unit     *processor.Unit
	failures *failures
}

func (h *handler) ServeConn(ctx context.Context, rc tcp.RoutedConn) error {
	res, err := rc.Emit(ctx, tcp.Event{Facts: map[string]any{"phase": "open"}})
	if err != nil {
		rc.Reset() // a status line would pass for the destination's words
		return err
	}
	verdict := res.Payload.Get("@forward.res")
	destinations := destinationsOf(rc.Tenant, verdict)
	if len(destinations) == 0 && res.Status != "ok" {
		rc.Reset()
		return errOpenFailed
	}
	if len(destinations) == 0 {
		rc.Annotate(zap.String("note", "the stack did not set @forward.res.to"))
		if rc.Report != nil {
			rc.Report(errlog.Unreachable, "a connection was closed, because no rule set @forward.res.to", "")
		}
		return nil
	}

	return relay(ctx, rc, func(ctx context.Context) (net.Conn, map[string]string, error) {
		far, served, err := h.connect(ctx, rc, destinations, verdict.Get("proxy").Bool())
		if err != nil {
			return nil, nil, err
		}
		return far, map[string]string{"to": cmp.Or(served.Address, far.RemoteAddr().String()), "via": served.Via}, nil
	})
}

// ResumeRelay goes on with a relay that an earlier process has handed over, with its annotations.
func (h *handler) ResumeRelay(ctx context.Context, rc tcp.RoutedConn, far net.Conn, notes map[string]string) error {
	return relay(ctx, rc, func(context.Context) (net.Conn, map[string]string, error) { return far, notes, nil })
}

// relay relays to what connect returns, and runs the close event. That and the close line get connect's notes.
func relay(ctx context.Context, rc tcp.RoutedConn, connect func(context.Context) (net.Conn, map[string]string, error)) error {
	closing := map[string]any{"phase": "close", "bytes_in": 0, "bytes_out": 0}
	err := rc.Sustain(ctx, func(ctx context.Context) error {
		far, notes, err := connect(ctx)
		if err != nil {
			rc.Reset()
			return err
		}
		for name, text := range notes {
			if text != "" {
				closing[name] = text
				rc.Annotate(zap.String(name, text))
			}
		}
		closing["bytes_in"], closing["bytes_out"], err = rc.Relay(ctx, far)
		return err
	})
	// The connection is over, so nothing depends on how this event fares.
	closing["reason"] = reason(err)
	_, _ = rc.Emit(ctx, tcp.Event{Facts: closing})
	if err == nil {
		return io.EOF
	}
	return err
}

// destinationsOf reads a verdict. With via alone, the one destination has no address.
func destinationsOf(tenant string, verdict processor.Payload) (destinations []processor.Destination) {
	via := verdict.Get("via").String()
	for _, to := range verdict.Get("to").List() {
		destinations = append(destinations, processor.Destination{Tenant: tenant, Address: to.String(), Via: via})
	}
	if via != "" && !verdict.Get("to").Exists() {
		return []processor.Destination{{Tenant: tenant, Via: via}}
	}
	return destinations
}

// connect returns the first destination that answers, ready for the client's bytes.
func (h *handler) connect(ctx context.Context, rc tcp.RoutedConn, destinations []processor.Destination, proxy bool) (far net.Conn, served processor.Destination, err error) {
	var header []byte
	if proxy {
		header, err = proxyHeader(rc)
	}
	if len(destinations) > maxDestinations {
		err = fmt.Errorf("%w: @forward.res.to may list %d, and lists %d", tcp.ErrUnreachable, maxDestinations, len(destinations))
	}
	if err != nil {
		return nil, served, err
	}
	postgres := rc.TLS != nil && rc.TLS().Postgres
	failure := tcp.ErrUnreachable
	for to := range h.failures.order(destinations) {
		far, err := h.dial(ctx, to, header, postgres)
		if len(destinations) > 1 && ctx.Err() == nil {
			h.failures.note(to, err)
		}
		if err == nil {
			return far, to, nil
		}
		failure = fmt.Errorf("%w; %.100q: %.300s", failure, cmp.Or(to.Address, to.Via), dialFailure(err))
	}
	return nil, served, failure
}

func (h *handler) dial(ctx context.Context, to processor.Destination, header []byte, postgres bool) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	far, err := h.unit.Dial(ctx, to)
	if err != nil || header == nil && !postgres {
		return far, err
	}
	defer context.AfterFunc(ctx, func() { far.Close() })()
	if header != nil {
		_, err = far.Write(header) // at once: a server that speaks first is waiting for it
	}
	if err == nil && postgres {
		err = requestPostgresTLS(far)
	}
	if err != nil {
		far.Close()
		return nil, err
	}
	return far, nil
}

// dialFailure says why a dial failed, less the addresses that net adds: the tenant is
// shown it, and may not have known what a name resolves to.
func dialFailure(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return lookup.Err
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok {
		return dial.Err.Error()
	}
	return err.Error()
}

// reason is @forward.reason.
func reason(err error) string {
	_, denied := errors.AsType[*tcp.DeniedError](err)
	switch {
	case err == nil:
		return "eof"
	case denied:
		return "denied"
	case errors.Is(err, tcp.ErrUnreachable):
		return "unreachable"
	case errors.Is(err, tcp.ErrShutdown):
		return "shutdown"
	case errors.Is(err, os.ErrDeadlineExceeded):
		return "idle"
	}
	return "reset"
}
