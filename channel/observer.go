package channel

import (
	"errors"
	"net/http"

	"github.com/txco/txco/channel/internal/transport"
)

// A HostObserver is told what a Host does, so that it can count. It is called
// from many goroutines at once, and must not block.
type HostObserver interface {
	// Refused is called for a client that was not admitted. The reason is "token",
	// "origin", "busy" or "handshake".
	Refused(reason string)
	// Connected is called for one that was, and what it returns when that has left.
	Connected() (disconnected func())
	// Opened is called for each channel that a client asks for, and what it returns
	// with the reason in that channel's log line. bytes may be called at any time,
	// and gives the data so far from and to the client.
	Opened(bytes func() (in, out int64)) (closed func(reason string))
}

type unobserved struct{}

func (unobserved) Refused(string)                                   {}
func (unobserved) Connected() func()                                { return func() {} }
func (unobserved) Opened(func() (int64, int64)) func(reason string) { return func(string) {} }

func refusalReason(err error) string {
	refusal, refused := errors.AsType[*transport.Refusal](err)
	switch {
	case refused && refusal.Status == http.StatusUnauthorized:
		return "token"
	case refused && refusal.Status == http.StatusForbidden:
		return "origin"
	case refused && (refusal.Status == http.StatusTooManyRequests || refusal.Status == http.StatusServiceUnavailable):
		return "busy"
	}
	return "handshake"
}
