package listener

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/channel/ending"
	"github.com/txco/txco/listener/socket"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/processor"
)

// maxBridgeDial bounds a resident's dial whose context has no deadline.
const maxBridgeDial = time.Minute

var loopback = net.IPv4(127, 0, 0, 1)

// connKey finds a handler's conn in the context that ServeConn is given.
type connKey struct{}

// dial is Unit.Dial. After a handover the egress policy and the agents are the successor's, and so a
// stand-in dials, and carries the bytes over a bridge: one more connection on loopback.
func (s *Server) dial(ctx context.Context, to processor.Destination) (net.Conn, error) {
	c, _ := ctx.Value(connKey{}).(*conn)
	if c == nil || c.stream.ended.Load() || c.target().Tenant != to.Tenant {
		select {
		case <-s.handedOver:
		default:
			return s.opts.Dial(ctx, to)
		}
		if c = s.anyResident(to.Tenant); c == nil {
			return nil, errors.New("this process has been upgraded, and dials only for the connections that it still has")
		}
	}
	l := c.resident.enterBriefly()
	c.resident.exit()
	if l != nil {
		return l.dial(ctx, to)
	}
	far, err := s.opts.Dial(ctx, to)
	if err == nil {
		c.resident.noteDialed(far, to.Via)
		return far, nil
	}
	// A handover may have taken the agents away meanwhile.
	l = c.resident.enterBriefly()
	c.resident.exit()
	if l != nil && to.Via != "" && ctx.Err() == nil {
		return l.dial(ctx, to)
	}
	return nil, err
}

func (s *Server) anyResident(tenant string) *conn {
	for _, c := range s.roster.list() {
		if c.resident != nil && !c.stream.ended.Load() && c.target().Tenant == tenant {
			return c
		}
	}
	return nil
}

// dialed is a connection that this Server has allowed, and that a successor may not.
type dialed struct {
	conn net.Conn
	via  string         // the agent or upstream that carries it
	to   netip.AddrPort // if there is none
}

func (d dialed) isClosed() bool {
	switch conn := d.conn.(type) {
	case interface{ Ended() bool }: // a channel
		return conn.Ended()
	case syscall.Conn:
		return socket.IsClosed(conn)
	}
	return true // it cannot be watched
}

func (r *resident) noteDialed(conn net.Conn, via string) {
	d := dialed{conn: conn, via: via}
	if via == "" {
		d.to = canonicalAddr(conn.RemoteAddr())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dialed = append(slices.DeleteFunc(r.dialed, dialed.isClosed), d)
}

func (r *resident) stillDialed() []dialed {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dialed = slices.DeleteFunc(r.dialed, dialed.isClosed)
	return slices.Clone(r.dialed)
}

// countChannels counts the channels among open connections, by their agent or upstream. Bridges are left out, since a successor's link carries them.
func countChannels(open []dialed) map[string]int {
	counts := map[string]int{}
	for _, d := range open {
		if _, isBridge := d.conn.(bridged); d.via != "" && !isBridge {
			counts[d.via]++
		}
	}
	return counts
}

// check is Session.Check. It also resets the dialed connections that are no longer allowed.
func (l *link) check() error {
	open := l.conn.resident.stillDialed()
	req := &checkRequest{Channels: countChannels(open)}
	for _, d := range open {
		if d.via == "" {
			req.Destinations = append(req.Destinations, d.to)
		} else if !slices.Contains(req.Vias, d.via) {
			req.Vias = append(req.Vias, d.via)
		}
	}
	r, err := l.ask(request{Check: req})
	for _, d := range open {
		if slices.Contains(r.Forbidden, d.to) || slices.Contains(r.Gone, d.via) {
			ending.Abort(d.conn)
		}
	}
	return err
}

// bridged is a resident's end of a bridge.
type bridged struct {
	*net.TCPConn
	remote net.Addr
}

func (b bridged) RemoteAddr() net.Addr { return b.remote }

// channelAddr is the address of a destination that is reached through an agent or an upstream.
type channelAddr string

func (channelAddr) Network() string  { return "ahp" }
func (a channelAddr) String() string { return string(a) }

func (l *link) dial(ctx context.Context, to processor.Destination) (net.Conn, error) {
	socket, err := l.awaitBridge(ctx, to)
	if err != nil {
		return nil, err
	}
	var outcome dialOutcome
	stop := context.AfterFunc(ctx, func() { ending.Abort(socket) })
	err = readFrame(socket, new(bytes.Buffer), &outcome)
	switch {
	case !stop():
		err = ctx.Err()
	case err == nil:
		err = outcome.Error.orNil()
	}
	if err != nil {
		ending.Abort(socket)
		return nil, err
	}
	far := bridged{socket, channelAddr(outcome.Remote)}
	if remote, err := netip.ParseAddrPort(outcome.Remote); to.Via == "" && err == nil {
		far.remote = net.TCPAddrFromAddrPort(remote)
	}
	l.conn.resident.noteDialed(far, to.Via)
	return far, nil
}

func (l *link) awaitBridge(ctx context.Context, to processor.Destination) (*net.TCPConn, error) {
	port, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: loopback})
	if err != nil {
		return nil, err
	}
	defer port.Close()
	req := &dialRequest{Port: port.Addr().(*net.TCPAddr).Port, Timeout: maxBridgeDial, Address: to.Address, Via: to.Via, Asked: to.Asked}
	if end, ok := ctx.Deadline(); ok {
		req.Timeout = time.Until(end)
	}
	r, err := l.ask(request{Dial: req})
	if err != nil {
		return nil, err
	}
	_ = port.SetDeadline(time.Now().Add(time.Second)) // it is in the queue by now
	return acceptFrom(port, r.DialedFrom)
}

// openBridge connects to the resident, and returns from where. The bridge stays in this Server for good.
func (s *standIn) openBridge(req *dialRequest) (string, error) {
	server := s.listener.server
	near, err := net.DialTimeout("tcp4", (&net.TCPAddr{IP: loopback, Port: req.Port}).String(), time.Second)
	if err != nil {
		return "", fmt.Errorf("connect to the earlier txco on loopback: %w", err)
	}
	ending.ResetOnClose(near, true)
	to := processor.Destination{Tenant: s.target().Tenant, Address: req.Address, Via: req.Via, Asked: req.Asked}
	server.roster.addBridges(1)
	go func() {
		defer server.roster.addBridges(-1)
		server.bridge(near, to, req.Timeout)
	}()
	return near.LocalAddr().String(), nil
}

func (s *Server) bridge(near net.Conn, to processor.Destination, timeout time.Duration) {
	defer near.Close()
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	far, err := s.opts.Dial(ctx, to)
	cancel()
	if err != nil {
		ending.ResetOnClose(near, false)
		_ = writeFrame(near, &dialOutcome{Error: newRemoteError(err)}) // the resident may have given up
		return
	}
	ending.ResetOnClose(far, true)
	abort := func() {
		ending.Abort(near)
		ending.Abort(far)
	}
	defer context.AfterFunc(s.ctx, abort)()
	if writeFrame(near, &dialOutcome{Remote: far.RemoteAddr().String()}) != nil || !join(near, far, abort) {
		abort()
		return
	}
	ending.ResetOnClose(near, false)
	ending.ResetOnClose(far, false)
	_ = far.Close() // nobody is left to tell
}

// join carries a bridge's bytes both ways, and reports whether both ended well. It calls abort if one does not.
func join(near, far net.Conn, abort func()) bool {
	goodbye := new(ending.Goodbye)
	resident, destination := &side{near, ending.Side{Socket: near}, goodbye}, &side{far, ending.Side{Socket: far}, goodbye}
	var carriers sync.WaitGroup
	defer carriers.Wait()
	ended := make(chan error, 2)
	for _, f := range []flow{newFlow(resident, destination, maxBulkTime), newFlow(destination, resident, maxBulkTime)} {
		carriers.Go(func() {
			_, err := f.run()
			ended <- err
		})
	}
	err := <-ended
	// After its half-close nothing reads from the resident, and the destination may never write to it.
	look := time.NewTicker(lookEvery)
	defer look.Stop()
	for err == nil {
		select {
		case err = <-ended:
			if err == nil {
				return true
			}
		case <-look.C:
			_, err = resident.Judge()
		}
	}
	abort()
	return false
}

// mayReach reports whether the egress policy allows what an earlier Server has dialed, and tells if not.
func (c *conn) mayReach(to netip.AddrPort) bool {
	tenant, opts := c.target().Tenant, &c.listener.server.opts
	err := opts.CheckEgress(tenant, to)
	if err != nil {
		c.listener.log.Info("destination no longer allowed", zap.String("tenant", tenant), zap.Stringer("to", to), zap.Error(err))
		c.session().Report(errlog.Unreachable, "a relay or a channel was reset, because the operator no longer allows its destination", err.Error())
	}
	return err == nil
}
