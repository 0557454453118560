package handover

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/txco/txco/listener"
)

// ErrTooOld reports a daemon that knows nothing of handovers.
var ErrTooOld = errors.New("the running daemon is of a version that cannot hand over, and has been left as it is\n" +
	"restart it with this binary once; from then on upgrades keep connections")

// Daemon is the process that is being taken over, as its successor sees it.
type Daemon struct {
	Process
	Store Store
	link  link
}

// Ask gets copies of a daemon's listening sockets, over a connection to its admin socket. The daemon
// goes on serving. The caller must Confirm or Fail.
func Ask(conn net.Conn, self Process) (*Daemon, Sockets, error) {
	d := &Daemon{link: link{conn.(*net.UnixConn)}}
	sockets, err := d.ask(self)
	if err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	return d, sockets, nil
}

func (d *Daemon) ask(self Process) (Sockets, error) {
	conn := d.link.conn
	_ = conn.SetDeadline(time.Now().Add(talkTimeout)) // on a closed socket, the write will say so
	if _, err := io.WriteString(conn, "POST "+Path+" HTTP/1.1\r\nHost: txco\r\nConnection: Upgrade\r\nUpgrade: txco\r\n\r\n"); err != nil {
		return nil, orGone(err)
	}
	answer, err := http.ReadResponse(bufio.NewReader(conn), nil) // The buffer can be dropped: the daemon sends no more until the hello.
	if err != nil {
		return nil, orGone(err)
	}
	defer answer.Body.Close()
	if answer.StatusCode != http.StatusSwitchingProtocols {
		return nil, ErrTooOld
	}
	if err := d.link.send(message{Step: hello, From: self}); err != nil {
		return nil, err
	}
	m, files, err := d.link.receive(talkTimeout, offer)
	defer closeAll(files)
	if err != nil {
		return nil, err
	}
	d.Process, d.Store = m.From, m.Store
	makeRoom(conn, 2*m.Open+2*maxFiles)
	return takeSockets(m.Sockets, files)
}

// takeSockets makes a listener of each file, under the key at the same index.
func takeSockets(keys []string, files []*os.File) (Sockets, error) {
	if len(files) != len(keys) {
		return nil, fmt.Errorf("the daemon named %d listening sockets, but sent %d", len(keys), len(files))
	}
	sockets := Sockets{}
	for i, file := range files {
		socket, err := net.FileListener(file)
		if err != nil {
			sockets.Close()
			return nil, err
		}
		sockets[keys[i]] = socket
	}
	return sockets, nil
}

// Take asks the daemon to pause its connections and close the store, and returns its estate. The
// daemon's own predecessors are added to earlier.
func (d *Daemon) Take(ctx context.Context, earlier *Predecessors) (e Estate, err error) {
	defer context.AfterFunc(ctx, func() { _ = d.link.conn.Close() })()
	err = d.link.send(message{Step: ready})
	if errors.Is(err, ErrGone) { // A daemon that has hung up may have left its reason to be read.
		err = nil
	}
	for done := false; err == nil && !done; {
		done, err = d.takeSome(&e, earlier)
	}
	if err != nil {
		e.Close()
	}
	return e, err
}

// takeSome adds the next message to e, and reports whether it was the last.
func (d *Daemon) takeSome(e *Estate, earlier *Predecessors) (done bool, _ error) {
	m, files, err := d.link.receive(0, connections, estate) // This needs no timeout, because the daemon bounds each of its own waits.
	defer closeAll(files)
	if err != nil {
		return false, err
	}
	if m.Step == connections {
		return false, takeConns(e, m.Conns, files)
	}
	if m.Estate == nil || len(files) != len(m.Predecessors) {
		return false, errors.New("the daemon's estate is incomplete")
	}
	m.Estate.Conns = e.Conns
	*e = *m.Estate
	for i, process := range m.Predecessors {
		conn, err := connOf[*net.UnixConn](files[i])
		if err != nil {
			return false, err
		}
		earlier.add(process, conn)
	}
	return true, nil
}

func takeConns(e *Estate, sent []sentConn, files []*os.File) error {
	for _, c := range sent {
		if c.Sockets < 0 || c.Sockets > len(files) {
			return errors.New("a connection came without its sockets")
		}
		e.Conns = append(e.Conns, listener.Moving{Snapshot: c.Snapshot})
		m := &e.Conns[len(e.Conns)-1]
		for _, f := range files[:c.Sockets] {
			socket, err := connOf[*net.TCPConn](f)
			if err != nil {
				return err
			}
			m.Sockets = append(m.Sockets, socket)
		}
		files = files[c.Sockets:]
	}
	return nil
}

// StartHeartbeat tells the daemon each second that this process is still working, until stop is called.
func (d *Daemon) StartHeartbeat() (stop func()) {
	done := make(chan struct{})
	var sender sync.WaitGroup
	sender.Go(func() {
		for {
			select {
			case <-time.After(workingEvery):
				_ = d.link.send(message{Step: working}) // Confirm meets any failure again
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		sender.Wait()
	}
}

// Confirm commits the handover, completes the estate, and adds the daemon to earlier. It fails if the
// daemon has given up and resumed. If the daemon has died, it succeeds, since nobody else has the connections.
func (d *Daemon) Confirm(e *Estate, earlier *Predecessors) error {
	err := d.link.send(message{Step: confirmation})
	if err == nil || errors.Is(err, ErrGone) {
		err = d.awaitFarewell(e)
	}
	if err != nil && !errors.Is(err, ErrGone) {
		return err
	}
	e.dropIncomplete()
	earlier.add(d.Process, d.link.conn)
	return nil
}

func (d *Daemon) awaitFarewell(e *Estate) error {
	for rest := e.Conns; ; {
		m, _, err := d.link.receive(0, farewell, connections)
		if err != nil || m.Step == farewell {
			e.Missed = m.Missed
			return err
		}
		for _, late := range m.Conns {
			if i := slices.IndexFunc(rest, isIncomplete); i >= 0 {
				rest[i].Snapshot = late.Snapshot
				rest = rest[i+1:]
			}
		}
	}
}

func isIncomplete(m listener.Moving) bool { return m.Snapshot == nil }

// dropIncomplete closes the connections whose last input has gone with the daemon. That resets them.
func (e *Estate) dropIncomplete() {
	var lost Estate
	for _, m := range e.Conns {
		if isIncomplete(m) {
			lost.Conns = append(lost.Conns, m)
		}
	}
	lost.Close()
	e.Conns = slices.DeleteFunc(e.Conns, isIncomplete)
}

// Fail tells the daemon why the handover is off, so that it resumes. The caller must have closed the store.
func (d *Daemon) Fail(why error) { d.link.refuse(why) }
