package handover

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/txco/txco/listener/socket"
)

const (
	// maxFiles is how many descriptors go with one message. Linux takes 253.
	maxFiles = 200
	// maxMessageBytes leaves room for one connection's longest message and fullest queue.
	maxMessageBytes = 1 << 30
)

// ErrGone reports that the other process has ended, or hung up.
var ErrGone = errors.New("the other process has gone")

// link carries messages, each as JSON after its length.
type link struct{ conn *net.UnixConn }

func (l link) send(m message, sockets ...syscall.Conn) error {
	_, err := l.sendOpen(m, sockets)
	return err
}

// sendOpen sends a message with those of the sockets that are open, and returns which they were.
func (l link) sendOpen(m message, sockets []syscall.Conn) (sent []syscall.Conn, _ error) {
	text, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	length := binary.BigEndian.AppendUint32(nil, uint32(len(text)))
	parts := net.Buffers{text}
	for _, c := range m.Conns {
		parts = append(parts, c.snapshot)
	}
	_ = l.conn.SetWriteDeadline(time.Now().Add(talkTimeout)) // on a closed socket, the write will say so
	var open descriptors
	open.keep(sockets, func() { err = writeWith(l.conn, length, open.numbers) })
	if err == nil {
		_, err = parts.WriteTo(l.conn)
	}
	if err == nil && OnStep != nil {
		OnStep("sent " + m.Step)
	}
	return open.sockets, orGone(err)
}

// descriptors are those of some sockets.
type descriptors struct {
	sockets []syscall.Conn
	numbers []int
}

// keep adds the sockets that are open, and calls use. A number cannot come to mean another file before
// that returns, even if its socket is closed.
func (d *descriptors) keep(sockets []syscall.Conn, use func()) {
	if len(sockets) == 0 {
		use()
		return
	}
	err := socket.Control(sockets[0], func(fd int) {
		d.sockets, d.numbers = append(d.sockets, sockets[0]), append(d.numbers, fd)
		d.keep(sockets[1:], use)
	})
	if err != nil {
		d.keep(sockets[1:], use)
	}
}

// receive reads a message, which must be one of steps. A timeout of 0 is none. The caller must close the files.
func (l link) receive(timeout time.Duration, steps ...string) (m message, files []*os.File, err error) {
	var deadline time.Time
	if timeout > 0 {
		deadline = time.Now().Add(timeout)
	}
	_ = l.conn.SetReadDeadline(deadline) // on a closed socket, the read will say so
	var length [4]byte
	files, err = readWith(l.conn, length[:])
	if err == nil {
		m, err = readMessage(l.conn, binary.BigEndian.Uint32(length[:]))
	}
	switch {
	case err != nil:
		err = orGone(err)
	case m.Error != "":
		err = errors.New(m.Error)
	case !slices.Contains(steps, m.Step):
		err = fmt.Errorf("the other process sent %.40q in place of %q", m.Step, steps[0])
	}
	if err != nil {
		closeAll(files)
		return m, nil, err
	}
	if OnStep != nil {
		OnStep("received " + m.Step)
	}
	return m, files, nil
}

func readMessage(r io.Reader, length uint32) (m message, _ error) {
	text, err := readBytes(r, int64(length))
	if err != nil {
		return m, err
	}
	if err := json.Unmarshal(text, &m); err != nil {
		return m, err
	}
	var total int64
	for _, c := range m.Conns {
		total += int64(c.Bytes)
	}
	snapshots, err := readBytes(r, total)
	for i := 0; i < len(m.Conns) && err == nil; i++ {
		c := &m.Conns[i]
		c.snapshot, snapshots = snapshots[:c.Bytes], snapshots[c.Bytes:]
	}
	return m, err
}

func readBytes(r io.Reader, length int64) ([]byte, error) {
	if length > maxMessageBytes {
		return nil, fmt.Errorf("a message of %d bytes is too long", length)
	}
	data := make([]byte, length)
	_, err := io.ReadFull(r, data)
	return data, err
}

// orGone returns ErrGone for an error that means that the peer has hung up, and any other as it is.
func orGone(err error) error {
	for _, end := range []error{io.EOF, io.ErrUnexpectedEOF, syscall.EPIPE, syscall.ECONNRESET} {
		if errors.Is(err, end) {
			return ErrGone
		}
	}
	return err
}

// refuse tells the other process why the handover ends, if it is there to hear.
func (l link) refuse(why error) {
	_ = l.send(message{Error: why.Error()})
	_ = l.conn.Close()
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// connOf duplicates f as a connection of the given type. The caller still closes f.
func connOf[Conn net.Conn](f *os.File) (typed Conn, _ error) {
	conn, err := net.FileConn(f)
	if err != nil {
		return typed, err
	}
	typed, ok := conn.(Conn)
	if !ok {
		return typed, errors.Join(fmt.Errorf("a %T came in place of a %T", conn, typed), conn.Close())
	}
	return typed, nil
}
