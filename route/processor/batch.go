package processor

import "time"

// Batch runs messages that a client sent together, one after another, as lines: what
// is the same for them all is paid for once. It is for one goroutine, which should
// End it before waiting for anything.
type Batch interface {
	// Run runs one message, which must not change until the next Run or End. Its
	// errors are those of a RoutedConn's Emit.
	Run(message []byte) (Verdict, error)
	// AppendReply appends the bytes that answer the latest message, whose Run must have
	// succeeded. It reports false, and appends none, if @tcp.res.write is not base64.
	AppendReply(dst []byte) (_ []byte, ok bool)
	// End bills the runs. The Batch must not be used again.
	End()
}

// Verdict is what a run has decided, apart from its reply.
type Verdict struct {
	// Close asks for the connection to be closed after the reply.
	Close bool
	// Took is how long the runs took since the last Verdict that said so. Quick runs
	// are timed together, so it is mostly zero.
	Took time.Duration
}
