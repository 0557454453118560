// Package echo writes a client's first 500 bytes straight back, which checks a
// listener, an edge and a hostname end to end. Importing it registers the
// handler "echo".
package echo

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route/processor"
)

// limit is how many bytes are echoed before the handler hangs up.
const limit = 500

func init() {
	tcp.RegisterHandler("echo", func(pu *processor.Unit) tcp.Handler { return &handler{pu.Limits} })
}

type handler struct{ limits processor.Limits }

func (h *handler) ServeConn(ctx context.Context, rc tcp.RoutedConn) error {
	echoed, reason, err := h.echo(rc)
	// The client need not wait for the rules to hear that it is over.
	if conn, ok := rc.Conn.(interface{ CloseWrite() error }); ok {
		_ = conn.CloseWrite() // the client may be gone already
	}
	_, emitErr := rc.Emit(ctx, tcp.Event{Facts: map[string]any{"bytes": echoed, "reason": reason}})
	return cmp.Or(emitErr, err)
}

// echo copies the client's bytes back, and says how many and why it stopped.
func (h *handler) echo(rc tcp.RoutedConn) (echoed int, reason string, err error) {
	for echoed < limit {
		// Setting a deadline fails only on a closed socket, as the next call will.
		_ = rc.Conn.SetReadDeadline(deadline(h.limits.IdleTimeout))
		data, err := rc.Receive()
		switch {
		case errors.Is(err, io.EOF):
			return echoed, "eof", err
		case errors.Is(err, os.ErrDeadlineExceeded):
			return echoed, "idle", err
		case err != nil:
			return echoed, "error", err
		}
		_ = rc.Conn.SetWriteDeadline(deadline(h.limits.RespTimeout))
		n, err := rc.Conn.Write(data[:min(len(data), limit-echoed)])
		echoed += n
		if err != nil {
			return echoed, "error", err
		}
	}
	return echoed, "limit", nil
}

func deadline(timeout time.Duration) time.Time {
	if timeout <= 0 {
		return time.Time{}
	}
	return time.Now().Add(timeout)
}
