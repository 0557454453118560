package listener

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/txco/txco/listener/internal/line"
	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/processor"
)

// reason is the one word in which a close line says why. Operators match on it.
type reason string

const (
	reasonEOF       reason = "eof"
	reasonReset     reason = "reset"
	reasonIdle      reason = "idle"
	reasonStalled   reason = "stalled"
	reasonSlow      reason = "slow"
	reasonStore     reason = "store"
	reasonClosed    reason = "closed"
	reasonDenied    reason = "denied"
	reasonUnrouted  reason = "unrouted"
	reasonRerouted  reason = "rerouted"
	reasonTimeout   reason = "timeout"
	reasonExhausted reason = "exhausted"
	reasonFraming   reason = "framing"
	reasonShutdown  reason = "shutdown"
	reasonKilled    reason = "killed"
	reasonRevoked   reason = "revoked"
	reasonChallenge reason = "acme"
	reasonUntrusted reason = "untrusted"
	reasonHandshake reason = "handshake"
	reasonProbe     reason = "probe"
	reasonPanic     reason = "panic"
	reasonError     reason = "error"
)

var (
	errUntrusted = errors.New("the peer is not in this listener's ;proxy= networks")
	errHandshake = errors.New("handshake failed")
	errProbe     = errors.New("health probe")
	errChallenge = errors.New("a TLS-ALPN-01 challenge")
	errKilled    = errors.New("the connection was killed")
	errRevoked   = fmt.Errorf("%w: its certificate is from no authority in ;client-ca=", errKilled)
	errPanic     = errors.New("panic")
)

// explain gives the reason that err stands for, and the error to log with it if
// the word does not say it all. Socket errors count only if they are the
// client's: a handler's own sockets fail in the same ways. cancelled says that
// the server has closed the socket itself.
func explain(err error, client streamEnd, cancelled bool) (reason, error) {
	is := func(target error) bool { return errors.Is(err, target) }
	if end, ok := errors.AsType[*endRequest](err); ok { // which a resident has explained
		return end.Reason, end.Detail.orNil()
	}
	var denied *tcp.DeniedError
	switch {
	case is(errPanic):
		return reasonPanic, err
	case is(route.ErrUnsaved), errors.Is(client.stopped, route.ErrUnsaved):
		return reasonStore, err
	case errors.Is(client.stopped, errRevoked), is(errRevoked):
		return reasonRevoked, nil
	case errors.Is(client.stopped, errKilled):
		return reasonKilled, nil
	case errors.Is(client.stopped, processor.ErrSlow), is(processor.ErrSlow):
		return reasonSlow, nil
	case err == nil, is(line.ErrHungUp), is(processor.ErrDismissed):
		return reasonClosed, nil
	case errors.As(err, &denied):
		return reasonDenied, err
	case is(tcp.ErrShutdown):
		return reasonShutdown, nil
	case cancelled, client.draining && (is(client.write) || is(errHandshake)):
		return reasonShutdown, err
	case is(route.ErrUnrouted):
		return reasonUnrouted, err
	case is(route.ErrRerouted):
		return reasonRerouted, err
	case is(route.ErrTimeout):
		return reasonTimeout, err
	case is(route.ErrExhausted):
		return reasonExhausted, err
	case is(tcp.ErrFraming):
		return reasonFraming, err
	case is(errUntrusted):
		return reasonUntrusted, err
	case is(errProbe):
		return reasonProbe, nil
	case is(errChallenge):
		return reasonChallenge, nil
	case is(errHandshake) && is(os.ErrDeadlineExceeded):
		return reasonHandshake, fmt.Errorf("%w; the peer must speak first, and finish within --tcp-handshake-timeout", err)
	case is(errHandshake):
		return reasonHandshake, err
	case is(errIdle), is(line.ErrIdle):
		return reasonIdle, nil
	case is(errBroken):
		return reasonReset, err
	case client.eof() != nil && (is(io.EOF) || is(io.ErrUnexpectedEOF)):
		return reasonEOF, nil
	case is(client.read) && is(os.ErrDeadlineExceeded):
		return reasonIdle, nil
	case is(client.write) && is(os.ErrDeadlineExceeded):
		return reasonStalled, err
	case is(client.read), is(client.write):
		return reasonReset, err
	}
	return reasonError, err
}

// peerLeft reports whether err is a peer's FIN or RST.
func peerLeft(err error) bool {
	var failedCall *os.SyscallError
	return errors.Is(err, io.EOF) || errors.As(err, &failedCall)
}
