package sink

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"time"

	"github.com/txco/txco/route/internal/stream"
	"github.com/txco/txco/route/internal/txcl"
)

// Destination is where one sink delivers. It sends one batch at a time. After any
// error but a Refusal or an Ahead it is closed, and a new one opened.
//
// Its errors are for the tenant: each names the cause and the fix.
type Destination interface {
	// Prepare encodes a batch, in its tenant's turn at the processors, and so must not wait for anything.
	// It may be called while the batch before is being sent, and its Send may never be.
	Prepare(*Batch) (Send, error)
	// Close ends its connections and goroutines, and waits for them.
	Close()
}

// Send delivers a batch, connecting first if need be. It succeeds once the destination has
// acknowledged every record, and returns soon after ctx has ended.
type Send func(ctx context.Context) error

// Open returns a Destination that has yet to connect.
type Open func(Config) (Destination, error)

// Config is all that a Destination may use. It takes nothing from the process's environment or files.
type Config struct {
	// Sink is as it was declared, but with each secret in place of its name, and put into its header.
	txcl.Sink
	// ID tells the sink from any other that has the same destination: "tenant/stack/name".
	ID string
	// Target is the URL in force, whose scheme is one of the Kind's. Its password is that of the secrets.
	Target *url.URL
	// TLS has the sink's CA and client certificate, if it has them, and no ServerName.
	TLS *tls.Config
	// Dial connects to "host:port" by TCP, if the egress policy allows that.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// Warn tells the tenant of something that does not keep records from being delivered.
	Warn      func(cause string)
	UserAgent string
}

// Batch is records whose positions follow one another. A retry has the same ones.
type Batch struct {
	// Epoch is what the positions count in. Within one, they never go back, except for a retry.
	// It is the stream's own, or that and "-PASS" for records that are sent again on purpose.
	Epoch   string
	Records []stream.Record
	// Trial says that the batch comes out of turn, to learn whether any record is accepted, and will
	// come again. A Destination that can, finds that out and keeps nothing.
	Trial bool

	epochEnd int64 // the last position in Epoch, if the stream has a later one; or else 0
	send     Send  // if it has been prepared ahead of its turn
}

// First returns the batch's first record.
func (b *Batch) First() stream.Record { return b.Records[0] }

// Last returns the batch's last record.
func (b *Batch) Last() stream.Record { return b.Records[len(b.Records)-1] }

// Refusal reports that the content of some record in a batch cannot be delivered, however often
// that is tried. Any other error is taken for a mistake or a fault that will be mended.
type Refusal struct{ Answer string }

func (r *Refusal) Error() string { return r.Answer }

// Refuse returns a Refusal.
func Refuse(format string, args ...any) error { return &Refusal{fmt.Sprintf(format, args...)} }

// Busy is a failure after which the destination wants a rest.
type Busy struct {
	Err   error
	After time.Duration
}

func (b *Busy) Error() string { return b.Err.Error() }
func (b *Busy) Unwrap() error { return b.Err }

// Ahead reports that the destination has the records of the batch's epoch up to one that is not
// before the batch, and that none after it was acknowledged. It remembers them from an earlier try,
// or has taken just the start of this one. Time is that record's.
type Ahead struct {
	Position int64
	Time     time.Time
}

func (a *Ahead) Error() string {
	return fmt.Sprintf("the destination has had the records up to position %d", a.Position)
}
