package handover

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/txco/txco/listener"
	"github.com/txco/txco/listener/socket"
)

const (
	// batchBytes is the size of snapshots at which a message of connections is sent.
	batchBytes = 1 << 20
	// lateBatch is how many connections whose pauses matter are sent at once. Two batches go unread at a time.
	lateBatch = 16
)

// Successor is a process that is taking over, as the daemon sees it.
type Successor struct {
	Process
	link link
	late []*listener.Moving   // had no snapshot yet at Give
	lent map[syscall.Conn]int // the index of each socket that it has been sent
	owed int                  // the receipts that it has yet to send
}

// Greet hijacks a successor's request, and reads its hello. The caller must Offer or Refuse.
func Greet(w http.ResponseWriter) (*Successor, error) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	s := &Successor{link: link{conn.(*net.UnixConn)}, lent: map[syscall.Conn]int{}}
	_, err = conn.Write([]byte("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: txco\r\n\r\n"))
	var m message
	if err == nil {
		m, _, err = s.link.receive(talkTimeout, hello)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	if err := checkPeer(s.link.conn, m.From.PID); err != nil { // With a false pid, kill would hit another process.
		s.Refuse(err)
		return nil, err
	}
	s.Process = m.From
	return s, nil
}

// Refuse tells the successor why it may not take over, and hangs up. It must come before Give.
func (s *Successor) Refuse(why error) { s.link.refuse(why) }

// Offer lends the listening sockets and those of connections, and waits until the successor is ready for the rest.
func (s *Successor) Offer(ctx context.Context, self Process, store Store, sockets Sockets, conns []*net.TCPConn) error {
	defer context.AfterFunc(ctx, func() { _ = s.link.conn.CloseRead() })()
	return s.killIfFrozen(s.offer(self, store, sockets, conns))
}

func (s *Successor) offer(self Process, store Store, sockets Sockets, conns []*net.TCPConn) error {
	if err := s.lend(conns); err != nil {
		return err
	}
	m := message{Step: offer, From: self, Store: store}
	var lent []syscall.Conn
	for key, socket := range sockets {
		m.Sockets = append(m.Sockets, key)
		lent = append(lent, socket.(syscall.Conn))
	}
	if err := s.link.send(m, lent...); err != nil {
		return err
	}
	_, _, err := s.link.receive(talkTimeout, ready)
	return err
}

// Give sends the estate, and returns nil once the successor has confirmed. After an error, the
// estate is still the caller's, and the successor has failed or been killed.
func (s *Successor) Give(e *Estate, earlier *Predecessors) error {
	var sockets []*net.TCPConn
	var complete []*listener.Moving
	for i := range e.Conns {
		c := &e.Conns[i]
		sockets = append(sockets, c.Sockets...)
		if c.Snapshot == nil {
			s.late = append(s.late, c)
		} else {
			complete = append(complete, c)
		}
	}
	err := s.lend(sockets)
	if err == nil {
		err = s.sendConns(complete, frozenAfter)
	}
	if err == nil {
		err = s.awaitReceipts(0, frozenAfter)
	}
	if err == nil {
		err = earlier.with(func(processes []Process, links []syscall.Conn) error {
			return s.link.send(message{Step: estate, Estate: e, Predecessors: processes}, links...)
		})
	}
	if err == nil || errors.Is(err, ErrGone) { // A successor that has hung up may have left its reason to be read.
		err = s.awaitConfirmation()
	}
	err = s.killIfFrozen(err)
	if err != nil {
		s.link.refuse(err)
	}
	return err
}

func (s *Successor) awaitConfirmation() error {
	for giveUp := time.Now().Add(startTimeout); time.Now().Before(giveUp); {
		if m, _, err := s.link.receive(frozenAfter, confirmation, working, receipt); err != nil || m.Step == confirmation {
			return err
		}
	}
	return os.ErrDeadlineExceeded
}

// lend sends the sockets that are still open, and that the successor lacks.
func (s *Successor) lend(sockets []*net.TCPConn) error {
	var lacking []syscall.Conn
	for _, socket := range sockets {
		if _, lent := s.lent[socket]; !lent {
			lacking = append(lacking, socket)
		}
	}
	total := len(s.lent) + len(lacking)
	for some := range slices.Chunk(lacking, maxFiles) {
		sent, err := s.link.sendOpen(message{Step: loan, Lent: total}, some)
		if err != nil {
			return err
		}
		for _, socket := range sent {
			s.lent[socket] = len(s.lent)
		}
	}
	return nil
}

// sendConns sends connections whose sockets have been lent. It stays one message ahead of the
// successor, so that both work at once.
func (s *Successor) sendConns(conns []*listener.Moving, timeout time.Duration) error {
	m, bytes := message{Step: connections}, 0
	for i, c := range conns {
		if !slices.ContainsFunc(c.Sockets, socket.IsClosed) { // A connection can be evicted after its snapshot was taken.
			sent := sentConn{Bytes: uint32(len(c.Snapshot)), snapshot: c.Snapshot}
			for _, socket := range c.Sockets {
				sent.Sockets = append(sent.Sockets, s.lent[socket])
			}
			m.Conns = append(m.Conns, sent)
			bytes += len(c.Snapshot)
		}
		if i == len(conns)-1 || bytes >= batchBytes {
			if err := s.link.send(m); err != nil {
				return err
			}
			s.owed++
			if err := s.awaitReceipts(1, timeout); err != nil {
				return err
			}
			m.Conns, bytes = nil, 0
		}
	}
	return nil
}

// awaitReceipts waits until the successor owes no more than left.
func (s *Successor) awaitReceipts(left int, timeout time.Duration) error {
	for ; s.owed > left; s.owed-- {
		if _, _, err := s.link.receive(timeout, receipt); err != nil {
			return err
		}
	}
	return nil
}

// killIfFrozen kills the successor if err is a timeout. Otherwise it would keep the sockets open that
// it has been lent, and could still confirm after this process has resumed.
func (s *Successor) killIfFrozen(err error) error {
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	process, failure := os.FindProcess(s.PID)
	if failure == nil {
		failure = process.Kill()
	}
	return errors.Join(fmt.Errorf("the successor took too long: %w", err), failure)
}

// Farewell sends what the estate has gained since Give, and lets the successor serve. The link then
// stays open until Close, which tells the successor that this process has ended.
func (s *Successor) Farewell(e *Estate) {
	// The handover is committed, so a successor that fails now has simply crashed.
	for some := range slices.Chunk(s.late, lateBatch) {
		for _, c := range some {
			c.Complete()
		}
		if s.sendConns(some, startTimeout) != nil {
			s.Close()
			return
		}
	}
	_ = s.link.send(message{Step: farewell, Missed: e.Missed})
	s.owed++
}

// AwaitRelease follows Farewell, and returns once the successor serves the connections or has failed.
func (s *Successor) AwaitRelease() { _ = s.awaitReceipts(0, frozenAfter) }

// Close ends the link after Farewell, once this process carries no more connections.
func (s *Successor) Close() { _ = s.link.conn.Close() }
