package listener

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/processor"
)

// A link is the loopback connection between a resident and its stand-in. The resident sends one
// request at a time, and the stand-in replies to each. Both are JSON, after a length of four bytes.
//
// They are a stored format, since a resident may outlive many releases. Fields may be added. Any
// other change raises linkVersion, and a stand-in must go on speaking the earlier ones.
const (
	linkVersion = 1

	frameHeaderBytes = 4
	maxFrameBytes    = 256 << 20
)

var errLongFrame = fmt.Errorf("an event or its result is over %d MiB, which cannot go between the processes of an upgrade", maxFrameBytes>>20)

// request has the totals of the resident's meter, and one thing to do.
type request struct {
	BytesIn     int64 `json:"bytes_in"`
	BytesOut    int64 `json:"bytes_out"`
	FuelCharged int64 `json:"fuel_charged"`
	Sustained   bool  `json:"sustained,omitempty"` // whether the handler is in Sustain

	Event  *route.RemoteEvent `json:"event,omitempty"`
	Check  *checkRequest      `json:"check,omitempty"`
	Report *reportRequest     `json:"report,omitempty"`
	Dial   *dialRequest       `json:"dial,omitempty"`
	End    *endRequest        `json:"end,omitempty"`
}

// checkRequest asks whether the route stands, and which of its destinations are no longer allowed.
type checkRequest struct {
	Destinations []netip.AddrPort `json:"destinations,omitempty"`
	Vias         []string         `json:"vias,omitempty"` // the agents and upstreams that carry the others
	// Channels counts, by agent or upstream, the channels on the links of the resident's own process.
	Channels map[string]int `json:"channels,omitempty"`
}

type reportRequest struct {
	Kind   errlog.Kind `json:"kind"`
	Cause  string      `json:"cause"`
	Detail string      `json:"detail,omitempty"`
}

// dialRequest asks for a connection to Port on loopback, which gives a dialOutcome and then the bytes.
type dialRequest struct {
	Port    int           `json:"port"`
	Timeout time.Duration `json:"timeout"`
	Address string        `json:"address,omitempty"`
	Via     string        `json:"via,omitempty"`
	Asked   string        `json:"asked,omitempty"`
}

type dialOutcome struct {
	Remote string       `json:"remote,omitempty"`
	Error  *remoteError `json:"error,omitempty"`
}

// endRequest is the last. The stand-in writes the close line, and closes the link for a reply.
type endRequest struct {
	Reason reason                     `json:"reason"`
	Detail *remoteError               `json:"detail,omitempty"`
	Unread int                        `json:"unread,omitempty"`
	Notes  map[string]json.RawMessage `json:"notes,omitempty"`
}

func (e *endRequest) Error() string { return string(e.Reason) }

type reply struct {
	// Stop comes unasked and alone. It says why the connection must end.
	Stop *remoteError `json:"stop,omitempty"`

	FuelCarried int64              `json:"fuel_carried"`
	Error       *remoteError       `json:"error,omitempty"`
	Result      route.RemoteResult `json:"result,omitzero"`
	Forbidden   []netip.AddrPort   `json:"forbidden,omitempty"` // of a check
	Gone        []string           `json:"gone,omitempty"`      // of its Vias
	DialedFrom  string             `json:"dialed_from,omitempty"`
}

func writeFrame[T request | reply | dialOutcome](w io.Writer, message *T) error {
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if len(text) > maxFrameBytes {
		return errLongFrame
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(text))), text...))
	return err
}

// readFrame reads no further than one frame. After a timeout, partial has what has come of that.
func readFrame[T request | reply | dialOutcome](r io.Reader, partial *bytes.Buffer, message *T) error {
	fill := func(n int64) error {
		_, err := io.CopyN(partial, r, n-int64(partial.Len()))
		return err
	}
	if err := fill(frameHeaderBytes); err != nil {
		return err
	}
	length := int64(binary.BigEndian.Uint32(partial.Bytes()))
	if length > maxFrameBytes {
		return errLongFrame
	}
	if err := fill(frameHeaderBytes + length); err != nil {
		return err
	}
	text := partial.Bytes()[frameHeaderBytes:]
	*partial = bytes.Buffer{}
	return json.Unmarshal(text, message)
}

// remoteKinds are the errors that errors.Is still finds on the other side of a link.
var remoteKinds = map[string]error{
	"broken":      errBroken,
	"cancelled":   context.Canceled,
	"deadline":    context.DeadlineExceeded,
	"egress":      egress.ErrDenied,
	"io_deadline": os.ErrDeadlineExceeded,
	"killed":      errKilled,
	"rerouted":    route.ErrRerouted,
	"revoked":     errRevoked,
	"shutdown":    tcp.ErrShutdown,
	"timeout":     route.ErrTimeout,
	"unreachable": tcp.ErrUnreachable,
	"unsaved":     route.ErrUnsaved,
}

// remoteError is an error that has crossed a link.
type remoteError struct {
	Text  string   `json:"text"`
	Kinds []string `json:"kinds,omitempty"`
	// These are a DeniedError's.
	Status    int    `json:"status,omitempty"`
	Reason    string `json:"reason,omitempty"`
	Suspended bool   `json:"suspended,omitempty"`
	// Network is what went wrong in a dial, less the addresses, which a tenant is not shown.
	Network string `json:"network,omitempty"`
}

func newRemoteError(err error) *remoteError {
	if err == nil {
		return nil
	}
	e := &remoteError{Text: err.Error()}
	for name, kind := range remoteKinds {
		if errors.Is(err, kind) {
			e.Kinds = append(e.Kinds, name)
		}
	}
	if denied, ok := errors.AsType[*processor.DeniedError](err); ok {
		e.Status, e.Reason, e.Suspended = denied.Status, denied.Reason, denied.Suspended
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		e.Network = lookup.Err
	} else if dial, ok := errors.AsType[*net.OpError](err); ok {
		e.Network = dial.Err.Error()
	}
	return e
}

// orNil keeps a nil pointer from passing for an error.
func (e *remoteError) orNil() error {
	if e == nil {
		return nil
	}
	return e
}

func (e *remoteError) Error() string { return e.Text }

func (e *remoteError) Unwrap() (causes []error) {
	for _, name := range e.Kinds {
		if kind := remoteKinds[name]; kind != nil {
			causes = append(causes, kind)
		}
	}
	if e.Status != 0 {
		causes = append(causes, &processor.DeniedError{Status: e.Status, Reason: e.Reason, Suspended: e.Suspended})
	}
	if e.Network != "" {
		causes = append(causes, &net.OpError{Op: "dial", Net: "tcp", Err: errors.New(e.Network)})
	}
	return causes
}
