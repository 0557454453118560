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
	"runtime"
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
	lent  []*net.TCPConn // in the order of their loans; nil once a connection has it
}

// Ask gets copies of a daemon's listening sockets, over a connection to its admin socket. The daemon
// goes on serving. The caller must Confirm or Fail.
func Ask(conn net.Conn, self Process) (*Daemon, Sockets, error) {
	d := &Daemon{link: link{conn.(*net.UnixConn)}}
	sockets, err := d.ask(self)
	if err != nil {
		d.closeUnclaimed()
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
	m, files, err := d.receive(talkTimeout, offer)
	defer closeAll(files)
	if err != nil {
		return nil, err
	}
	d.Process, d.Store = m.From, m.Store
	return takeSockets(m.Sockets, files)
}

// receive is link.receive, and keeps the sockets of any loans that come first.
func (d *Daemon) receive(timeout time.Duration, steps ...string) (message, []*os.File, error) {
	for {
		m, files, err := d.link.receive(timeout, append(steps, loan)...)
		if err != nil || m.Step != loan {
			return m, files, err
		}
		makeRoom(d.link.conn, m.Lent+4*maxFiles)
		if err := d.borrow(files); err != nil {
			return m, nil, err
		}
	}
}

func (d *Daemon) borrow(files []*os.File) error {
	defer closeAll(files)
	for _, file := range files {
		socket, err := connOf[*net.TCPConn](file)
		if err != nil {
			return err
		}
		d.lent = append(d.lent, socket)
	}
	return nil
}

// closeUnclaimed closes the sockets of connections that have ended since their loan, or whose
// snapshots have gone with the daemon. That resets the latter.
func (d *Daemon) closeUnclaimed() {
	for _, socket := range d.lent {
		if socket != nil {
			_ = socket.Close()
		}
	}
	d.lent = nil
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
	warmHeap(len(d.lent) * bytesPerConn)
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

// bytesPerConn is about what adopting a connection allocates.
const bytesPerConn = 10 << 10

// warmHeap spares the connections' wait the page faults and the collections that growing by so many
// bytes would cost.
func warmHeap(bytes int) {
	ballast := make([]byte, bytes) // takes no memory, since it is never touched, but puts off the next collection
	clear(make([]byte, bytes))
	runtime.GC()
	runtime.KeepAlive(ballast)
}

// takeSome adds the next message to e, and reports whether it was the last.
func (d *Daemon) takeSome(e *Estate, earlier *Predecessors) (done bool, _ error) {
	m, files, err := d.receive(0, connections, estate) // This needs no timeout, because the daemon bounds each of its own waits.
	defer closeAll(files)
	if err != nil {
		return false, err
	}
	if m.Step == connections {
		return false, d.takeConns(m.Conns, func(conns []listener.Moving) { e.Conns = append(e.Conns, conns...) })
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

// takeConns gives keep the connections of a message with their sockets, and then sends the receipt.
func (d *Daemon) takeConns(sent []sentConn, keep func([]listener.Moving)) error {
	conns := make([]listener.Moving, len(sent))
	for n, c := range sent {
		conns[n].Snapshot = c.snapshot
		for _, i := range c.Sockets {
			if i < 0 || i >= len(d.lent) || d.lent[i] == nil {
				(&Estate{Conns: conns}).Close()
				return errors.New("a connection came without its sockets")
			}
			conns[n].Sockets = append(conns[n].Sockets, d.lent[i])
			d.lent[i] = nil
		}
	}
	keep(conns)
	_ = d.link.send(message{Step: receipt}) // the next receive meets any failure again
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

// Confirm commits the handover, completes the estate, and adds the daemon to earlier. It calls adopt
// with the connections that come only now. It fails if the daemon has given up and resumed. If the
// daemon has died, it succeeds, since nobody else has the connections.
func (d *Daemon) Confirm(e *Estate, earlier *Predecessors, adopt func([]listener.Moving)) error {
	err := d.link.send(message{Step: confirmation})
	if err == nil || errors.Is(err, ErrGone) {
		err = d.awaitFarewell(e, adopt)
	}
	if err != nil && !errors.Is(err, ErrGone) {
		return err
	}
	d.closeUnclaimed()
	earlier.add(d.Process, d.link.conn)
	return nil
}

// awaitFarewell has each late connection adopted as it comes, since nobody measures its pauses until then.
func (d *Daemon) awaitFarewell(e *Estate, adopt func([]listener.Moving)) error {
	for {
		m, _, err := d.receive(0, farewell, connections)
		if err != nil || m.Step == farewell {
			e.Missed = m.Missed
			return err
		}
		if err := d.takeConns(m.Conns, adopt); err != nil {
			return err
		}
	}
}

// Release follows Confirm, and tells the daemon that its connections are served again.
func (d *Daemon) Release() { _ = d.link.send(message{Step: receipt}) } // which fails if it has ended

// Fail tells the daemon why the handover is off, so that it resumes. The caller must have closed the store.
func (d *Daemon) Fail(why error) {
	d.closeUnclaimed()
	d.link.refuse(why)
}
