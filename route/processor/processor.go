// Package processor owns what the rule processor hands to a protocol handler:
// the services it may use, and the outcome of a run.
package processor

import (
	"context"
	"fmt"
	"net"
	"time"

	"go.uber.org/zap"
)

// Unit holds the services that a handler is given, one Unit for each listener.
// It cannot run an event: only a routed connection can.
type Unit struct {
	// Logger writes to the node's log. Keep payloads and secrets out of it.
	Logger *zap.Logger
	// Limits are the operator's limits for this listener.
	Limits Limits
	// Dial connects under the egress policy. Every dial that a tenant can steer must
	// go through it. The result has a CloseWrite() error method.
	Dial func(ctx context.Context, to Destination) (net.Conn, error)
}

// Destination is where a handler wants a connection to, on a tenant's behalf.
type Destination struct {
	// Tenant is the connection's, from RoutedConn.
	Tenant string
	// Address is host:port. With Via it may be empty, for the one port that an agent exposes.
	Address string
	// Via, if not empty, names the operator's AHP upstream or the tenant's agent that is to
	// make the connection. That host then judges the address, not the egress policy.
	Via string
	// Asked stands in for an empty Address if Via has no one port.
	Asked string
}

// Limits are the bounds that a handler is expected to keep.
type Limits struct {
	// IdleTimeout bounds the wait for a client's next message. Zero is no bound.
	IdleTimeout time.Duration
	// MaxStackIdleTimeout is how far a stack may raise IdleTimeout. Zero is not at all.
	MaxStackIdleTimeout time.Duration
	// RespTimeout bounds writing a reply. Zero is no bound.
	RespTimeout time.Duration
	// MaxLineBytes bounds one message, its terminator not counted.
	MaxLineBytes int
}

// Result is the outcome of one run.
type Result struct {
	// Payload is what the rules wrote, verdicts included, less their private
	// top-level keys, which start with "_". After a run that exhausted a budget it
	// is the budget reply instead.
	Payload Payload
	// Status, Fuel and Duration are as on the run's usage line. They are set even
	// beside an error, and Status is empty if there was no run to bill.
	Status   string
	Fuel     int64
	Duration time.Duration
}

// DeniedError reports that admission turned an event or a connection away.
type DeniedError struct {
	Status int    // such as 429
	Reason string // such as "rate_limited"
	// Suspended says that the operator has suspended the tenant, and may have chosen both of those.
	Suspended bool
}

// Error returns the status line that a client is told, without its newline.
func (e *DeniedError) Error() string { return fmt.Sprintf("%d %s", e.Status, e.Reason) }
