// Package forward relays each connection to where its stack says. Importing it
// registers the handler "forward".
package forward

import (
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
	tcp.RegisterHandler("forward", func(pu *processor.Unit) tcp.Handler { return &handler{pu} })
}

const (
	maxDestinations = 16
	dialTimeout     = 10 * time.Second // for each
)

type handler struct{ unit *processor.Unit }

func (h *handler) ServeConn(ctx context.Context, rc tcp.RoutedConn) error {
	res, err := rc.Emit(ctx, tcp.Event{Facts: map[string]any{"phase": "open"}})
	if err != nil {
		rc.Reset() // a status line would pass for the destination's words
		return err
	}
	verdict := res.Payload.Get("@forward.res")
	if len(verdict.Get("to").List()) == 0 {
		rc.Annotate(zap.String("note", "the stack did not set @forward.res.to"))
		if rc.Report != nil {
			rc.Report(errlog.Unreachable, "a connection was closed, because no rule set @forward.res.to", "")
		}
		return nil
	}

	var in, out int64
	err = rc.Sustain(ctx, func(ctx context.Context) error {
		far, err := h.connect(ctx, rc, verdict)
		if err != nil {
			rc.Reset()
			return err
		}
		in, out, err = rc.Relay(ctx, far)
		return err
	})
	// The connection is over, so nothing depends on how this event fares.
	_, _ = rc.Emit(ctx, tcp.Event{Facts: map[string]any{"phase": "close", "bytes_in": in, "bytes_out": out, "reason": reason(err)}})
	if err == nil {
		return io.EOF
	}
	return err
}

// connect returns the first destination that answers, ready for the client's bytes.
func (h *handler) connect(ctx context.Context, rc tcp.RoutedConn, verdict processor.Payload) (net.Conn, error) {
	var header []byte
	if verdict.Get("proxy").Bool() {
		var err error
		if header, err = proxyHeader(rc); err != nil {
			return nil, err
		}
	}
	list := verdict.Get("to").List()
	if len(list) > maxDestinations {
		return nil, fmt.Errorf("%w: @forward.res.to may list %d, and lists %d", tcp.ErrUnreachable, maxDestinations, len(list))
	}
	failure := tcp.ErrUnreachable
	for _, to := range list {
		far, err := h.dial(ctx, processor.Destination{Tenant: rc.Tenant, Address: to.String(), Via: verdict.Get("via").String()}, header)
		if err == nil {
			return far, nil
		}
		failure = fmt.Errorf("%w; %.100q: %.300s", failure, to.String(), dialFailure(err))
	}
	return nil, failure
}

func (h *handler) dial(ctx context.Context, to processor.Destination, header []byte) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	far, err := h.unit.Dial(ctx, to)
	if err != nil || header == nil {
		return far, err
	}
	// Sent at once: a server that speaks first is waiting for it.
	defer context.AfterFunc(ctx, func() { far.Close() })()
	if _, err := far.Write(header); err != nil {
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
