package listener

import (
	"time"

	"github.com/txco/txco/listener/tcp"
)

// An Observer is told what connections do, so that it can count. It is called
// from many goroutines at once, and must not block.
type Observer interface {
	// Routed is called when a connection has found its tenant, admitted or not. It
	// returns what is to be told of that connection's work.
	Routed(listener, tenant string) WorkObserver
	// Closed is called once for every accepted connection.
	Closed(Closing)
}

// A WorkObserver is on the path of every event, read and write. Any number of
// connections may share one.
type WorkObserver interface {
	// Ran is given what the usage lines of count runs have in common.
	Ran(count int, status string, fuel int64, took time.Duration)
	// Moved is given the bytes from the client and to it, counted after decryption.
	Moved(in, out int64)
}

// Closing is how a connection ended.
type Closing struct {
	Listener string
	Tenant   string           // "" if it was never routed
	Reason   string           // as on the close line
	Denial   *tcp.DeniedError // nil unless Reason is "denied"
}
