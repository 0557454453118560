package processor

import (
	"context"
	"errors"
	"time"
)

// Mailbox is what reaches a connection from anywhere but its client: messages from the
// tenant's other connections, and its own timers. Next is for the goroutine that reads the
// connection, and the other methods are for any.
type Mailbox interface {
	// Join makes the connection a member of a topic, which is a name of 1 to 256 bytes.
	Join(ctx context.Context, topic string) error
	// Leave undoes Join.
	Leave(topic string)
	// SetTimer starts or restarts the named timer, or with 0 cancels it.
	SetTimer(name string, after time.Duration) error
	// Send sends a message to others, and returns how many of this node it was queued for.
	// It lets them catch up first, unless their sockets are full.
	Send(ctx context.Context, m Message) (int, error)
	// Ready reports whether Next may have anything.
	Ready() bool
	// Next returns the next mail, or ErrNoMail. Any other error ends the connection.
	Next() (Mail, error)
}

// Message is something for a tenant's connections.
type Message struct {
	// Either Topic or Conn, a connection's id, says whom it is for.
	Topic, Conn string
	// Data is the bytes to write.
	Data string
	// JSON says that Data is a line of JSON, which rules are to see as a value.
	JSON bool
	// Self includes the sender, if that is among the receivers.
	Self bool
	// Close, in place of Data, closes the receivers after what is queued for them.
	Close bool
}

// Mail is a timer that is due, or else a message.
type Mail struct {
	Timer string
	// These are as in Message.
	Topic, Data string
	JSON        bool
}

var (
	// ErrNoMail reports an empty Mailbox.
	ErrNoMail = errors.New("no mail")
	// ErrDismissed reports that a Message has closed the connection.
	ErrDismissed = errors.New("another connection closed this one")
	// ErrSlow reports that too much was waiting for a connection.
	ErrSlow = errors.New("the client did not keep up with its messages")
)

// Clock stands in for real time, when rules are tested.
type Clock interface {
	Now() time.Time
	// AfterFunc calls f after d, unless stop is called first.
	AfterFunc(d time.Duration, f func()) (stop func() bool)
}

// RealClock is the Clock of package time.
type RealClock struct{}

// Now is time.Now.
func (RealClock) Now() time.Time { return time.Now() }

// AfterFunc is time.AfterFunc.
func (RealClock) AfterFunc(d time.Duration, f func()) func() bool { return time.AfterFunc(d, f).Stop }
