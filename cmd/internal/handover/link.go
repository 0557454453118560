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
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	_ = l.conn.SetWriteDeadline(time.Now().Add(talkTimeout)) // on a closed socket, the write will say so
	err = writeWith(l.conn, binary.BigEndian.AppendUint32(nil, uint32(len(text))), sockets)
	if err == nil {
		_, err = l.conn.Write(text)
	}
	if err == nil && OnStep != nil {
		OnStep("sent " + m.Step)
	}
	return orGone(err)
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
	if length > maxMessageBytes {
		return m, fmt.Errorf("a message of %d bytes is too long", length)
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(r, text); err != nil {
		return m, err
	}
	return m, json.Unmarshal(text, &m)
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
