// Package tcp is all that a protocol handler sees of the TCP head.
//
// The head accepts a connection, ends TLS or reads the edge's header, routes it
// and runs the connect event. What is spoken afterwards belongs to the
// listener's Handler.
package tcp

import (
	"context"
	"errors"
	"net"

	"go.uber.org/zap"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/processor"
)

// A Handler speaks one protocol. One Handler serves all of a listener's
// connections at once.
type Handler interface {
	// ServeConn speaks to one client. When it returns, the head closes the
	// connection and logs the reason that the error stands for, so return read,
	// write and Emit errors as they are or wrapped, and nil to hang up. A panic
	// costs this connection alone. Goroutines that use rc must end first. The tenant
	// is shown the first line of any other error.
	//
	// At shutdown, reads fail with ErrShutdown while writes and Emit go on
	// working. ctx is cancelled only when the drain timeout has passed.
	ServeConn(ctx context.Context, rc RoutedConn) error
}

// A Refuser is a Handler whose clients cannot read the head's status line.
type Refuser interface {
	// Refusal returns what to send a client that is turned away before ServeConn.
	Refusal(*DeniedError) []byte
}

// RoutedConn is a connection that has been routed, admitted and greeted. It
// holds only what the head observed or the router decided. A handler's tests
// may fill one in themselves.
type RoutedConn struct {
	// Conn is the decrypted stream, and every byte through it is metered. It
	// comes with no deadlines, and also has a CloseWrite() error method. Behind
	// an edge, its addresses are those that the edge reported.
	Conn net.Conn

	// ID is the conn field of this connection's log and usage lines.
	ID string
	// Tenant and Stack are the pinned route. Host is the canonical hostname, or
	// "" if the client named none.
	Tenant, Stack, Host string

	// Emit runs an event in the pinned stack, if that route still stands. It may
	// be called from several goroutines, whose runs take turns. Any error ends the connection, unless
	// the event has KeepOpen: reads fail with it from then on, and writes still
	// work, for a last word.
	Emit func(ctx context.Context, ev Event) (processor.Result, error)

	// Memory is the connection's share of --max-held-bytes. Grow it by what a client makes
	// the handler keep. What is left in it is given back at the close. Nil allows anything.
	Memory *held.Hold

	// AddFuel charges for work done outside a run. The next event carries it.
	AddFuel func(n int64)

	// Receive is Conn.Read without a buffer of the caller's: it waits for input
	// and lends what has arrived until the next call. It returns bytes or an
	// error, never both, and obeys Conn's read deadline. Only one goroutine may
	// call it at a time. Without TLS it holds no buffer while it waits.
	Receive func() ([]byte, error)

	// Mailbox returns the connection's topics, timers and messages. From the first call on,
	// others can send to it, and Receive returns ErrMail whenever there is any to take.
	Mailbox func() processor.Mailbox

	// Annotate adds fields to the log line written when the connection closes.
	Annotate func(fields ...zap.Field)

	// Report tells the tenant, in `txco errors`, of something lost or misread. The
	// cause says what happened and what to change, and is the same for each repeat;
	// detail is what varies, or "". Put a client's data only in double quotes, where it
	// is blotted out if the stack redacts anything.
	Report func(kind errlog.Kind, cause, detail string)

	// TLS returns what is known of the client's handshake.
	TLS func() TLS

	// Reset closes the connection so that the client sees an error, not an end.
	Reset func()

	// Sustain runs work, for a protocol that streams for long with no events of its
	// own. Meanwhile the head bills the connection's fuel with events whose
	// @NAME.phase is "tick", and when work returns it bills the rest.
	//
	// work's context ends when the connection must: in the last second of a shutdown's
	// drain timeout (reads work until then), on an error from Emit, or, with a Reset,
	// when its route falls, its tenant is suspended or nothing moves for the listener's
	// ;idle= (by default an hour). Sustain then returns why, and otherwise what work
	// did. Calls must not overlap.
	Sustain func(ctx context.Context, work func(context.Context) error) error

	// Relay carries bytes both ways between Conn and far, until both directions have
	// ended, and closes far. It passes on a half-close, for which far needs a
	// CloseWrite() error method. If either side fails or ctx ends, it resets both. It
	// returns the bytes from the client and to it. Call it within Sustain.
	Relay func(ctx context.Context, far net.Conn) (in, out int64, err error)
}

// TLS describes a client's handshake: with the head, with a trusted edge or, on a
// ;passthrough listener, with whoever is to answer it. What is not known is empty.
type TLS struct {
	Enabled            bool
	SNI, ALPN, Version string
	// Postgres is set on a listener with ;passthrough and ;postgres. The stream begins at the
	// ClientHello, and the server that is to answer it expects an SSLRequest first.
	Postgres bool
}

// Event is what a handler asks its stack about.
type Event struct {
	// Body becomes @client.body. It is not kept after Emit returns.
	Body []byte
	// Facts appear under @NAME, where NAME is the handler's name. Values are
	// converted as encoding/json would.
	Facts map[string]any
	// OnWait, if set, is called on Emit's goroutine before the run waits for
	// anything. A handler that batches its replies flushes them there.
	OnWait func()
	// KeepOpen keeps an error from ending the connection, for an event about one of
	// several things that the connection carries.
	KeepOpen bool
}

// DeniedError is Emit's error when admission turns an event away. Whether and
// how to tell the client is the handler's choice.
type DeniedError = processor.DeniedError

// ErrShutdown is what reads return once the node has begun to shut down.
var ErrShutdown = errors.New("shutting down")

// ErrMail is what Receive returns for its caller to take what the Mailbox has, until
// processor.ErrNoMail. The connection goes on.
var ErrMail = errors.New("there is mail")

// ErrUnreachable is wrapped in ServeConn's error to say that a relay reached nobody.
var ErrUnreachable = errors.New("no destination could be reached")

// ErrFraming is wrapped in ServeConn's error to say that the client's bytes could not
// be cut into messages.
var ErrFraming = errors.New("the input does not fit the framing")
