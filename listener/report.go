package listener

import (
	"errors"
	"fmt"
	"strings"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route/errlog"
)

// closeCauses explains to a tenant each abnormal end that needs no error's text.
var closeCauses = map[reason]string{
	reasonReset:     "the connection was reset, so replies may not have reached the client; a client should read them, or half-close, before it closes",
	reasonStalled:   "the connection was closed because the client did not read its replies within --tcp-resp-timeout; if it never reads, set @tcp.res.write to an empty string",
	reasonSlow:      "the connection was closed, and its messages dropped, because it did not take them as fast as they were sent; send less, or raise --tcp-max-queue-bytes or --max-held-bytes",
	reasonRerouted:  "the connection was closed because its stack was deactivated or its hostname rebound; its last message was not run",
	reasonTimeout:   "the connection was closed because a run passed its timeout; give slow ops a shorter timeout, have its loops and DEF functions compute less, or raise --tcp-resp-timeout or --tcp-connect-resp-timeout",
	reasonHandshake: "the connection was closed because the client did not complete its handshake after STARTTLS; check that it trusts the certificate",
	reasonStore:     "the connection was reset, and its latest replies dropped, because a write that it made or read was not saved; the client must send its unanswered messages again",
	reasonKilled:    "the connection was killed with txco conns kill",
	reasonRevoked:   "the connection was closed because the CA of its client's certificate was removed from the listener's ;client-ca= file",
	reasonPanic:     "the connection was closed by a panic in its handler; the operator has the details in the log",
}

// reportEnd tells the tenant of an abnormal end, or the operator if there is no tenant.
func (c *conn) reportEnd(why reason, detail error) {
	session := c.session()
	if session == nil {
		c.reportUnrouted(why, detail)
		return
	}
	switch {
	case why == reasonReset && c.stream.meter.in.Load() == 0: // how health checks leave
	case errors.Is(detail, errBroken) && why == reasonReset: // whose text has addresses that the tenant may not know
		session.Report(errlog.Closed, "a relay broke at its client or its destination, so the last data may not have arrived; the operator's log says which", "")
	case closeCauses[why] != "":
		session.Report(errlog.Closed, closeCauses[why], "")
	case why == reasonDenied:
		session.Report(errlog.Refused, fmt.Sprintf("a client was turned away with %v", detail), "")
	case errors.Is(detail, tcp.ErrUnreachable):
		session.Report(errlog.Unreachable, detail.Error(), "")
	case why == reasonError:
		firstLine, _, _ := strings.Cut(detail.Error(), "\n")
		session.Report(errlog.Closed, "the connection was closed by an error", firstLine)
	}
}

func (c *conn) reportUnrouted(why reason, detail error) {
	report := errlog.Report{Kind: errlog.Refused, Conn: c.id, Client: c.stream.client}
	switch why {
	case reasonHandshake:
		report.Kind, report.Detail = errlog.Protocol, detail.Error()
		report.Cause = "a client of listener " + c.listener.spec.Name + " did not complete its TLS handshake or PROXY header; check that it speaks what the listener expects"
	case reasonUntrusted, reasonDenied, reasonTimeout, reasonExhausted:
		report.Cause = fmt.Sprintf("a client of listener %s was turned away: %v", c.listener.spec.Name, detail)
	default: // the router reports a missing route itself
		return
	}
	c.listener.server.opts.Errors.Add(report)
}

// alertBytes is the most that TLS's closing alert takes on the wire.
const alertBytes = 31

// inputAmong returns how many of n bytes on the wire may be the client's data.
func (c *conn) inputAmong(n int) int {
	if n <= alertBytes && c.stream.isSecured() {
		return 0
	}
	return n
}

// reportUnread tells the tenant of n bytes that have reached the node and will never
// be read, and reports whether there are any.
func (c *conn) reportUnread(n int) bool {
	session := c.session()
	_, refused := errors.AsType[*tcp.DeniedError](c.err)
	if session == nil || n <= 0 {
		return false
	}
	if !refused || c.stream.meter.in.Load() > 0 { // or the refusal says it all
		session.Report(errlog.Dropped, "input was never read, because the connection was closed first; the client must send it again", fmt.Sprintf("%d bytes", n))
	}
	return true
}

// reportEarly tells the tenant of n bytes that came between a request for TLS and its answer.
func (c *conn) reportEarly(n int64) {
	if n > 0 {
		c.session().Report(errlog.Dropped, "input was discarded, because it came before the answer to STARTTLS; the client must wait for that", fmt.Sprintf("%d bytes", n))
	}
}
