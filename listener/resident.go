package listener

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/txco/txco/channel/ending"
	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/processor"
)

var errNoStandIn = errors.New("the txco that took over at an upgrade has gone, or could not take the connection")

// resident is what a handler's connection has for a handover. A handler has its connection on its
// goroutine's stack, and so that stays in its process. Only the Session goes over, to a standIn, and
// from then on all that needs the Session is asked of that.
type resident struct {
	relay atomic.Pointer[movable] // nil unless it may go over whole
	// These are set for a relay that has come over whole.
	inherited *net.TCPConn // its destination
	resume    func()       // starts it

	mu      sync.Mutex
	changed sync.Cond
	users   int   // of the Session or the link
	resting bool  // whether it has been asked to
	link    *link // nil while the Session is here
	dialed  []dialed
}

func newResident() *resident {
	r := new(resident)
	r.changed.L = &r.mu
	return r
}

// enter keeps the Session where it is until exit, and returns the link to it, or nil if it is here.
// It waits out a rest. onWait may be nil.
func (r *resident) enter(onWait func()) *link {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.resting && onWait != nil {
		r.mu.Unlock()
		onWait()
		r.mu.Lock()
	}
	for r.resting {
		r.changed.Wait()
	}
	r.users++
	return r.link
}

// enterBriefly is enter for what a handler may do from within an event, for which a rest is waiting.
func (r *resident) enterBriefly() *link {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.resting && r.users == 0 {
		r.changed.Wait()
	}
	r.users++
	return r.link
}

func (r *resident) exit() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.users--
}

// setResting holds events back or lets them go, and reports whether none is under way.
func (r *resident) setResting(resting bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.resting = resting
	r.changed.Broadcast()
	return r.users == 0
}

func (c *conn) handlerRests() bool {
	if c.standIn != nil {
		return c.standIn.rests()
	}
	relay := c.resident.relay.Load()
	parked := relay == nil || relay.rests()
	if !c.resident.setResting(true) || !parked {
		return false
	}
	if c.session().Mailbox().IsOpen() { // which cannot be served from afar
		c.endForUpgrade()
		c.handlerProceeds()
		return false
	}
	return true
}

// endForUpgrade ends the connection as a shutdown would.
func (c *conn) endForUpgrade() { c.shutDown(max(c.listener.server.opts.DrainTimeout, drainGrace)) }

func (c *conn) handlerProceeds() {
	if c.standIn != nil {
		c.standIn.proceed()
		return
	}
	c.resident.setResting(false)
	if relay := c.resident.relay.Load(); relay != nil {
		relay.proceed()
	}
	if resume := c.resident.resume; resume != nil {
		c.resident.resume = nil
		go resume() // which the roster waits for
	}
}

func (c *conn) handlerLeaves(pairs *pairs) (*Moving, error) {
	if c.standIn != nil {
		return c.standIn.leave()
	}
	defer c.handlerProceeds()
	if relay := c.resident.relay.Load(); relay != nil {
		if saved := relay.leave(); saved != nil {
			return saved.with(c.stream.socket.(*net.TCPConn), relay.far)
		}
	}
	near, far, err := pairs.take()
	if err != nil {
		return nil, err
	}
	// The bytes go on moving. Those that the snapshot lacks are the stand-in's to count.
	c.stream.counting.Lock()
	saved := c.save()
	c.stream.countedElsewhere = true
	c.stream.counting.Unlock()
	saved.Link, saved.Sustained = linkVersion, c.stream.long.Load() != nil
	saved.Channels = countChannels(c.resident.stillDialed())

	l := newLink(c, near)
	c.resident.mu.Lock()
	c.resident.link = l
	c.resident.mu.Unlock()
	return saved.with(far)
}

// link is a resident's end of one.
type link struct {
	conn    *conn
	socket  *net.TCPConn
	turn    sync.Mutex  // held from a request to its reply
	replies chan *reply // closed with the link
	closed  chan struct{}
	keepers sync.WaitGroup
	ending  atomic.Bool // whether the handler has returned
	stopped bool        // whether the stand-in has asked for the end; listen's until closed
}

func newLink(c *conn, socket *net.TCPConn) *link {
	l := &link{conn: c, socket: socket, replies: make(chan *reply, 1), closed: make(chan struct{})}
	l.keepers.Go(l.listen)
	l.keepers.Go(l.keepCurrent)
	return l
}

// listen takes what the stand-in says, and resets the connection if that is lost.
func (l *link) listen() {
	c := l.conn
	defer close(l.closed)
	defer close(l.replies)
	defer l.socket.Close()
	defer context.AfterFunc(c.listener.server.ctx, func() { ending.Abort(l.socket) })()
	for {
		r := new(reply)
		if readFrame(l.socket, new(bytes.Buffer), r) != nil {
			break
		}
		if r.Stop == nil {
			l.replies <- r
			continue
		}
		l.stopped = true
		switch {
		case errors.Is(r.Stop, errKilled):
			c.kill(r.Stop)
		case errors.Is(r.Stop, tcp.ErrShutdown):
			c.stream.drain()
		default:
			c.stream.stopReading(r.Stop)
		}
	}
	if !l.ending.Load() {
		c.stream.stopReading(errNoStandIn)
		c.stream.reset()
	}
}

// keepCurrent has the meter and the destinations looked at when no Sustain does.
func (l *link) keepCurrent() {
	tick := time.NewTicker(lookEvery)
	defer tick.Stop()
	for {
		select {
		case <-l.closed:
			return
		case <-tick.C:
			if l.conn.stream.long.Load() == nil {
				_ = l.check() // the next event will find a route that has fallen
			}
		}
	}
}

// ask waits for the reply, which the stand-in's own timeouts bound.
func (l *link) ask(req request) (*reply, error) {
	l.turn.Lock()
	defer l.turn.Unlock()
	meter := &l.conn.stream.meter
	req.BytesIn, req.BytesOut, req.FuelCharged = meter.in.Load(), meter.out.Load(), meter.charged.Load()
	req.Sustained = l.conn.stream.long.Load() != nil
	err := writeFrame(l.socket, &req)
	if errors.Is(err, errLongFrame) {
		return new(reply), err
	}
	if err != nil {
		ending.Abort(l.socket)
	}
	r, ok := <-l.replies
	if !ok {
		return new(reply), errNoStandIn
	}
	meter.carried.Store(r.FuelCarried)
	return r, r.Error.orNil()
}

func (l *link) run(ev route.Event) (processor.Result, error) {
	remote, err := ev.Remote()
	if err != nil {
		return processor.Result{}, err
	}
	if ev.OnWait != nil {
		ev.OnWait()
	}
	r, err := l.ask(request{Event: remote})
	res, unreadable := r.Result.Result()
	return res, cmp.Or(err, unreadable)
}

// run runs a handler's event, wherever the Session is.
func (c *conn) run(ctx context.Context, ev route.Event) (processor.Result, error) {
	if c.stream.ended.Load() {
		return processor.Result{}, net.ErrClosed
	}
	l := c.resident.enter(ev.OnWait)
	defer c.resident.exit()
	if l != nil {
		return l.run(ev)
	}
	return c.runHere(ctx, ev)
}

// checkRoute is Session.Check, wherever the Session is.
func (c *conn) checkRoute() error {
	l := c.resident.enterBriefly()
	defer c.resident.exit()
	if l != nil {
		return l.check()
	}
	if far := c.resident.inherited; far != nil && !c.stream.gone.Load() && !c.mayReach(canonicalAddr(far.RemoteAddr())) {
		ending.Abort(far)
	}
	return c.session().Check()
}

// tellStandIn lets a stand-in know at once that Sustain has begun or ended.
func (c *conn) tellStandIn() {
	l := c.resident.enterBriefly()
	defer c.resident.exit()
	if l != nil {
		_ = l.check() // whose verdict the next look or event gets again
	}
}

// tellTenant is RoutedConn.Report.
func (c *conn) tellTenant(kind errlog.Kind, cause, detail string) {
	l := c.resident.enterBriefly()
	defer c.resident.exit()
	if l != nil {
		_, _ = l.ask(request{Report: &reportRequest{kind, cause, detail}}) // the loss of the link has its own close line
	} else {
		c.session().Report(kind, cause, detail)
	}
}

// finish is the rest of conn.finish, for a connection whose Session has gone over.
func (l *link) finish(end streamEnd) {
	c, server := l.conn, l.conn.listener.server
	why, detail := explain(cmp.Or(c.err, end.stopped, end.eof()), end, server.ctx.Err() != nil)
	var lost bool
	select {
	case <-l.closed:
		lost = true
	default:
	}
	l.ending.Store(true)
	last := &endRequest{Reason: why, Detail: newRemoteError(detail), Unread: c.inputAmong(c.stream.countUnread()), Notes: c.encodeNotes()}
	_, _ = l.ask(request{End: last}) // whose reply is the link's end
	_ = l.socket.Close()
	l.keepers.Wait()
	if lost && !l.stopped && server.ctx.Err() == nil {
		c.logClose(reasonError, errNoStandIn)
	}
	c.session().Close() // for what its Hold has taken since it left
	end.broken = end.write != nil || why == reasonStore
	ending.ResetOnClose(c.stream.socket, end.broken)
	c.stream.hangUp(end)
	server.roster.remove(c)
}

func (c *conn) encodeNotes() map[string]json.RawMessage {
	c.notesMu.Lock()
	defer c.notesMu.Unlock()
	fields := zapcore.NewMapObjectEncoder()
	for _, note := range c.notes {
		note.AddTo(fields)
	}
	notes := map[string]json.RawMessage{}
	for key, note := range fields.Fields {
		if text, err := json.Marshal(note); err == nil {
			notes[key] = text
		}
	}
	return notes
}

// noMailbox is what a handler gets that asks for its first only after a handover.
type noMailbox struct{}

func (noMailbox) Join(context.Context, string) error                   { return tcp.ErrShutdown }
func (noMailbox) Leave(string)                                         {}
func (noMailbox) SetTimer(string, time.Duration) error                 { return tcp.ErrShutdown }
func (noMailbox) Send(context.Context, processor.Message) (int, error) { return 0, tcp.ErrShutdown }
func (noMailbox) Ready() bool                                          { return false }
func (noMailbox) Next() (processor.Mail, error)                        { return processor.Mail{}, tcp.ErrShutdown }
