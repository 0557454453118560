package processor

import (
	"time"

	"github.com/txco/txco/route/framing"
)

// Batch runs messages that a client sent together, one after another, as lines: what
// is the same for them all is paid for once. It is for one goroutine, which should
// End it before waiting for anything.
type Batch interface {
	// Admit takes a turn for work that is not a run, such as cutting input, and bills its time.
	// It fails if the route has fallen or the tenant is suspended.
	Admit() error
	// Run runs one message, which must not change until the next Run or End. Its
	// errors are those of a RoutedConn's Emit.
	Run(message []byte) (Verdict, error)
	// AppendMail is a faster Deliver for the messages that no rule is to see. It takes those
	// that come next, for as long as dst is to hold no more than limit.
	AppendMail(dst []byte, limit int) []byte
	// Deliver takes the next of the connection's mail, and fails as Mailbox.Next does. If that
	// is a message for the client, it returns the bytes to write. Otherwise it is like Run,
	// which must not follow it in one Batch.
	Deliver() (data string, _ Verdict, _ error)
	// AppendReply appends the bytes that answer the latest run, which must have
	// succeeded. It reports false, and appends none, if @tcp.res.write is not base64. It may
	// write to the spare capacity of what it returns.
	AppendReply(dst []byte) (_ []byte, ok bool)
	// End bills the runs. The Batch must not be used again.
	End()
}

// Verdict is what a run has decided, apart from its reply.
type Verdict struct {
	// Close asks for the connection to be closed after the reply.
	Close bool
	// StartTLS asks for TLS to begin after the reply.
	StartTLS bool
	// Passed says that Deliver has run nothing, and returns a message as it was sent.
	Passed bool
	// Settings are the connection's from now on, or nil if the run has changed none.
	Settings *Settings
	// Took is how long the run took.
	Took time.Duration
}

// Settings are what a stack has chosen for a connection. The zero value is lines that
// are answered in JSON.
type Settings struct {
	// Framing cuts the messages. Nil is lines.
	Framing *framing.Framing
	// Raw forbids writing anything but what the rules send.
	Raw bool
	// Idle, if not zero, is the idle timeout that the stack asks for.
	Idle time.Duration
	// MessageEvents and CloseEvent say that the stack wants runs of those phases.
	MessageEvents, CloseEvent bool
}
