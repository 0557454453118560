package listener

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/channel/ending"
	"github.com/txco/txco/listener/internal/line"
	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/processor"
)

// maxLoggedName is the longest that a real hostname can be.
const maxLoggedName = 253

// lineSource is the @src of the line handler's events.
const lineSource = "tcp"

// conn is one connection, from accept to its close line.
type conn struct {
	listener *listener
	id       string
	started  int64 // Unix nanoseconds: a third of a time.Time
	stream   stream
	abort    context.CancelCauseFunc // ends the runs in progress
	aborted  context.Context
	resident *resident // nil unless a handler in this Server has the connection
	standIn  *standIn  // nil unless one in an earlier Server has

	// These belong to whoever is serving the connection.
	lines      *line.Session // nil for a handler's connection
	err        error         // why it ends; a refusal is known from the start, and the close line's error at the end
	mailRounds uint8         // how often in a row a handler has been told of mail

	counted bool        // against its client's address; under the roster's lock
	serving atomic.Bool // whether it has been greeted, and its protocol has it

	certificates atomic.Pointer[[]*x509.Certificate] // the client's; nil until it has shown any

	notesMu sync.Mutex
	notes   []zap.Field // for the close line
}

func newConn(l *listener, socket transport) *conn {
	c := &conn{listener: l, id: fmt.Sprintf("%016x", rand.Uint64()), started: time.Now().UnixNano()}
	c.aborted, c.abort = context.WithCancelCause(context.Background())
	if l.handler != nil {
		c.resident = newResident()
	}
	c.stream.socket = socket
	c.stream.client = canonicalAddr(socket.RemoteAddr())
	c.stream.local = canonicalAddr(socket.LocalAddr())
	return c
}

// serve takes a connection from accept to its handler's return, or else until its line.Session has it.
func (c *conn) serve() {
	handedOn := false
	defer func() {
		if !handedOn {
			c.finish(recover())
		}
	}()
	c.err = c.open(c.err)
	switch {
	case c.err != nil:
	case c.lines != nil:
		c.lines.Serve(c.session(), c.batchOptions())
		handedOn = true
		c.serving.Store(true)
	default:
		c.serving.Store(true)
		c.err = c.listener.handler.ServeConn(context.WithValue(c.listener.server.ctx, connKey{}, c), c.routed())
	}
}

// open takes the connection as far as its greeting, or its refusal.
func (c *conn) open(refusal error) error {
	conn, observed, err := c.identify()
	if err != nil {
		return err
	}
	if draining := c.stream.start(conn); draining && refusal == nil {
		refusal = errDraining
	}
	if l := c.listener; refusal == nil && len(l.spec.Proxy) > 0 {
		refusal = l.server.roster.countPeer(c)
	}
	err = refusal
	if err == nil {
		err = c.connect(observed)
	}
	if denied, ok := errors.AsType[*tcp.DeniedError](err); ok && !c.listener.spec.Passthrough {
		_ = c.say(c.refusal(denied)) // the denial is the reason, heard or not
	}
	return err
}

// refusal words a denial in the handler's protocol, or else as a status line.
func (c *conn) refusal(denied *tcp.DeniedError) []byte {
	if handler, ok := c.listener.handler.(tcp.Refuser); ok {
		return handler.Refusal(denied)
	}
	if c.listener.spec.Postgres {
		return postgresError(postgresRejected, denied)
	}
	return []byte(denied.Error() + "\n")
}

// identify learns who the client is, and returns the stream that follows.
func (c *conn) identify() (net.Conn, route.TLS, error) {
	l, socket := c.listener, c.stream.socket
	if l.secure != nil && !l.spec.StartTLS {
		return l.secure(c)
	}
	var observed route.TLS
	if len(l.spec.Proxy) > 0 {
		report, err := readEdgeReport(socket)
		if err != nil {
			return nil, observed, err
		}
		c.stream.client, c.stream.local, observed = report.client, report.local, report.tls
	}
	var err error
	if l.spec.Passthrough {
		c.stream.replay, observed, err = c.peek()
	}
	return socket, observed, err
}

// connect routes the connection, runs its connect event and acts on the verdict.
func (c *conn) connect(observed route.TLS) error {
	l, opts := c.listener, &c.listener.server.opts
	c.stream.meter.add(opts.ConnFuel)
	var reader route.Reader
	if l.handler == nil {
		c.lines, reader = line.Open(lineConn{c}, &l.lines), mailReader{c}
	}
	session, res, err := opts.Router.Connect(l.server.ctx, c.describe(observed, reader), opts.ConnectRespTimeout)
	c.stream.session.Store(session)
	if session != nil && opts.Observer != nil {
		c.stream.observer = opts.Observer.Routed(l.spec.Name, session.Target().Tenant)
		c.observeRun(&res)
	}
	verdict := res.Payload.Get("@tcp.res")

	if errors.Is(err, route.ErrUnrouted) {
		if sni := observed.SNI; sni != "" {
			c.annotate(zap.String("sni", sni[:min(len(sni), maxLoggedName)]))
		}
		_ = c.greet(verdict) // the boot stack's parting words, if it refused with any
	}
	if err != nil {
		return err
	}
	action := verdict.Get("action").String()
	if action == "starttls" {
		return c.lines.StartTLS(func() error { return c.greet(verdict) })
	}
	// A client that has sent its messages and left is served without its greeting.
	err = c.greet(verdict)
	if err != nil && !peerLeft(err) {
		return err
	}
	if action == "close" {
		return line.ErrHungUp
	}
	return nil
}

func (c *conn) describe(observed route.TLS, reader route.Reader) route.Conn {
	return route.Conn{
		ID:       c.id,
		Listener: c.listener.spec.Name,
		Inlet:    c.listener.inlet,
		Client:   c.stream.client,
		Local:    c.stream.local,
		TLS:      observed,
		Meter:    &c.stream.meter,
		Abort:    c.aborted,
		Reader:   reader,
		Standing: c.listener.standing,

		MayStartTLS: c.listener.spec.StartTLS,
	}
}

func (c *conn) greet(verdict processor.Payload) error {
	greeting, err := verdict.Reply()
	if err != nil {
		const cause = "no greeting sent: @tcp.res.write is not base64; wrap the value in &b64encode(...)"
		target := c.target()
		c.listener.log.Warn(cause, zap.String("conn", c.id), zap.String("tenant", target.Tenant), zap.String("stack", target.Stack))
		if session := c.session(); session != nil {
			session.Report(errlog.Verdict, cause, "")
		}
		return nil
	}
	if len(greeting) == 0 {
		return nil
	}
	return c.say(greeting)
}

// say writes for the head, and leaves no deadline behind for the handler.
func (c *conn) say(text []byte) error {
	_ = c.stream.SetWriteDeadline(deadline(c.listener.server.opts.RespTimeout))
	_, err := c.stream.Write(text)
	_ = c.stream.SetWriteDeadline(time.Time{})
	return err
}

// target returns the route, which is zero if there is none.
func (c *conn) target() route.Target {
	if session := c.session(); session != nil {
		return session.Target()
	}
	return route.Target{}
}

func (c *conn) routed() tcp.RoutedConn {
	target := c.target()
	return tcp.RoutedConn{
		Conn:     &c.stream,
		ID:       c.id,
		Tenant:   target.Tenant,
		Stack:    target.Stack,
		Host:     c.session().Host(),
		Emit:     c.emit,
		Memory:   c.session().Hold(),
		AddFuel:  c.stream.meter.add,
		Receive:  c.receive,
		Mailbox:  c.mailbox,
		Annotate: c.annotate,
		Report:   c.tellTenant,
		TLS:      c.tls,
		Reset:    c.stream.reset,
		Sustain:  c.sustain,
		Relay:    c.relay,
	}
}

func (c *conn) batchOptions() route.BatchOptions {
	options := route.BatchOptions{Timeout: c.listener.server.opts.RespTimeout}
	if observer := c.stream.observer; observer != nil {
		options.OnRuns = observer.Ran
	}
	return options
}

// session returns nil until the connection is routed.
func (c *conn) session() *route.Session { return c.stream.session.Load() }

// kill ends the connection and its runs, for a reason that matches errKilled. It
// reports false if that was done already.
func (c *conn) kill(why error) bool {
	killed := c.stream.kill(why)
	if killed {
		c.abort(why)
	}
	return killed
}

func (c *conn) tls() tcp.TLS {
	seen, spec := c.session().TLS(), &c.listener.spec
	return tcp.TLS{Enabled: seen.Enabled, SNI: seen.SNI, ALPN: seen.ALPN, Version: seen.Version, Postgres: spec.Postgres && spec.Passthrough}
}

func (c *conn) emit(ctx context.Context, ev tcp.Event) (processor.Result, error) {
	res, err := c.run(ctx, route.Event{Body: ev.Body, Facts: ev.Facts, OnWait: ev.OnWait})
	if err != nil && (!ev.KeepOpen || errors.Is(err, route.ErrUnsaved)) {
		c.stream.stopReading(err)
	}
	return res, err
}

func (c *conn) runHere(ctx context.Context, ev route.Event) (processor.Result, error) {
	ev.Source, ev.Timeout = c.listener.source, c.listener.server.opts.RespTimeout
	res, err := c.session().Run(ctx, ev)
	if c.stream.observer != nil {
		c.observeRun(&res)
	}
	return res, err
}

func (c *conn) observeRun(res *processor.Result) {
	if res.Status != "" {
		c.stream.observer.Ran(1, res.Status, res.Fuel, res.Duration)
	}
}

func (c *conn) annotate(fields ...zap.Field) {
	c.notesMu.Lock()
	defer c.notesMu.Unlock()
	c.notes = append(c.notes, fields...)
}

// finish ends the connection, whatever happened. By the time that the client
// sees the end, its slots are free and its close line is written.
func (c *conn) finish(panicked any) {
	if panicked != nil {
		c.err = fmt.Errorf("%w: %v", errPanic, panicked)
		c.listener.log.Error("panic while serving a connection", zap.String("conn", c.id), zap.Error(c.err), zap.Stack("trace"))
	}
	if c.resident != nil {
		link := c.resident.enter(nil) // with no exit, since nothing is to go over now
		if c.stream.gone.Load() {
			return
		}
		if link != nil {
			link.finish(c.stream.end())
			return
		}
	}
	end := c.stream.end()
	readAhead := 0
	if c.lines != nil {
		readAhead = c.lines.StopReading()
	}
	unread := c.stream.countUnread()
	if lost := readAhead + c.inputAmong(unread); c.reportUnread(lost) {
		c.annotate(zap.Int("unread_bytes", lost))
	}
	server := c.listener.server
	why, detail := explain(cmp.Or(c.err, end.stopped, end.eof()), end, server.ctx.Err() != nil)
	var unsaved error
	if session := c.session(); session != nil {
		c.closeMailbox(session)
		if why != reasonStore {
			unsaved = session.AwaitDurable(server.ctx, server.opts.RespTimeout) // which a handler or a panic may have skipped
		}
		if why != reasonStore && unsaved == nil {
			unsaved = c.runClose(session, why, end)
		}
		session.Close()
	}
	if unsaved != nil {
		why, detail = reasonStore, unsaved
	}
	end.broken = end.write != nil || why == reasonStore || server.ctx.Err() != nil
	ending.ResetOnClose(c.stream.socket, end.broken)
	roster := &server.roster
	roster.vacate(c)
	c.report(why, detail)
	discarded := c.stream.hangUp(end)
	c.reportUnread(c.inputAmong(int(discarded) - unread))
	roster.remove(c)
	if ended := c.listener.ended; ended != nil {
		ended <- detail
	}
}

// turnAway closes a connection that gets no goroutine, and tells it nothing.
func (c *conn) turnAway(why error) {
	c.report(explain(why, streamEnd{}, false))
	_ = c.stream.socket.Close()
}

// report tells the observer, the tenant and the log how the connection ended.
func (c *conn) report(why reason, detail error) {
	if observer := c.listener.server.opts.Observer; observer != nil {
		denial, _ := errors.AsType[*tcp.DeniedError](detail)
		observer.Closed(Closing{Listener: c.listener.spec.Name, Tenant: c.target().Tenant, Reason: string(why), Denial: denial})
	}
	c.reportEnd(why, detail)
	c.logClose(why, detail)
}

func (c *conn) logClose(why reason, detail error) {
	level := zap.InfoLevel
	if why == reasonProbe {
		level = zap.DebugLevel
	}
	entry := c.listener.log.Check(level, "connection closed")
	if entry == nil {
		return
	}
	target, meter := c.target(), &c.stream.meter
	name := zap.Skip()
	if session := c.session(); session != nil && session.Name() != "" {
		name = zap.String("name", session.Name())
	}
	c.notesMu.Lock()
	defer c.notesMu.Unlock()
	entry.Write(append([]zap.Field{
		zap.String("conn", c.id),
		name,
		zap.Stringer("client", c.stream.client),
		zap.String("tenant", target.Tenant),
		zap.String("stack", target.Stack),
		zap.String("reason", string(why)),
		zap.Error(detail),
		zap.Int64("bytes_in", meter.in.Load()),
		zap.Int64("bytes_out", meter.out.Load()),
		zap.Int64("conn_fuel", meter.total()),
		zap.Int64("conn_fuel_unbilled", meter.owed()),
	}, c.notes...)...)
}
