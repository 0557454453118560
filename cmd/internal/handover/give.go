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
)

// batchBytes is the size of snapshots at which a message of connections is sent, unless it reaches
// maxFiles first.
const batchBytes = 1 << 20

// Successor is a process that is taking over, as the daemon sees it.
type Successor struct {
	Process
	link link
	late []*listener.Moving // have been sent without their snapshots
}

// Greet hijacks a successor's request, and reads its hello. The caller must Offer or Refuse.
func Greet(w http.ResponseWriter) (*Successor, error) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	s := &Successor{link: link{conn.(*net.UnixConn)}}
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

// Offer lends the listening sockets, and waits until the successor is ready for the rest.
func (s *Successor) Offer(ctx context.Context, self Process, store Store, sockets Sockets, open int) error {
	defer context.AfterFunc(ctx, func() { _ = s.link.conn.CloseRead() })()
	m := message{Step: offer, From: self, Store: store, Open: open}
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
	err := s.sendConns(e.Conns)
	if err == nil {
		err = earlier.with(func(processes []Process, links []syscall.Conn) error {
			return s.link.send(message{Step: estate, Estate: e, Predecessors: processes}, links...)
		})
	}
	if err == nil || errors.Is(err, ErrGone) { // A successor that has hung up may have left its reason to be read.
		err = s.awaitConfirmation()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) { // Unless it is killed, it could still confirm after this process has resumed.
		err = errors.Join(fmt.Errorf("the successor took too long: %w", err), s.kill())
	}
	if err != nil {
		s.link.refuse(err)
	}
	return err
}

func (s *Successor) awaitConfirmation() error {
	for giveUp := time.Now().Add(startTimeout); time.Now().Before(giveUp); {
		if m, _, err := s.link.receive(frozenAfter, confirmation, working); err != nil || m.Step == confirmation {
			return err
		}
	}
	return os.ErrDeadlineExceeded
}

func (s *Successor) sendConns(conns []listener.Moving) error {
	m, bytes := message{Step: connections}, 0
	var sockets []syscall.Conn
	for i, c := range conns {
		if !slices.ContainsFunc(c.Sockets, isClosed) { // A connection can be evicted after its snapshot was taken.
			m.Conns = append(m.Conns, sentConn{c.Snapshot, len(c.Sockets)})
			bytes += len(c.Snapshot)
			if c.Snapshot == nil {
				s.late = append(s.late, &conns[i])
			}
			for _, socket := range c.Sockets {
				sockets = append(sockets, socket)
			}
		}
		if last := i == len(conns)-1; last || bytes >= batchBytes || len(sockets)+len(conns[i+1].Sockets) > maxFiles {
			if err := s.link.send(m, sockets...); err != nil {
				return err
			}
			m.Conns, sockets, bytes = nil, nil, 0
		}
	}
	return nil
}

func (s *Successor) kill() error {
	process, err := os.FindProcess(s.PID)
	if err != nil {
		return err
	}
	return process.Kill()
}

// Farewell sends what the estate has gained since Give, and lets the successor serve. The link then
// stays open until Close, which tells the successor that this process has ended.
func (s *Successor) Farewell(e *Estate) {
	listener.Complete(e.Conns)
	var late []listener.Moving
	for _, c := range s.late {
		late = append(late, listener.Moving{Snapshot: c.Snapshot})
	}
	if s.sendConns(late) == nil { // The handover is committed, so a successor that has gone has simply crashed.
		_ = s.link.send(message{Step: farewell, Missed: e.Missed})
	}
}

// Close ends the link after Farewell, once this process carries no more connections.
func (s *Successor) Close() { _ = s.link.conn.Close() }

func withDescriptor(socket syscall.Conn, use func(fd int)) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(func(fd uintptr) { use(int(fd)) })
}

func isClosed(socket *net.TCPConn) bool { return withDescriptor(socket, func(int) {}) != nil }
