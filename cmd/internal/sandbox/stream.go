package sandbox

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/txco/txco/listener/tcp"
)

// stream is the handler's end of a connection. It has no clock, so deadlines never pass.
type stream struct {
	facts Facts
	out   io.Writer

	reading context.Context // its cause is why reads fail
	stop    context.CancelCauseFunc
	hungry  chan struct{} // the handler has read all there is, and wants more
	input   chan []byte   // nil is the client's last word
	unread  []byte
}

func newStream(ctx context.Context, facts Facts, out io.Writer) *stream {
	s := &stream{facts: facts, out: out, hungry: make(chan struct{}), input: make(chan []byte)}
	s.reading, s.stop = context.WithCancelCause(ctx)
	return s
}

func (s *stream) receive() (data []byte, err error) {
	if err := context.Cause(s.reading); err != nil {
		return nil, err
	}
	if data, s.unread = s.unread, nil; len(data) > 0 {
		return data, nil
	}
	for hungry := s.hungry; ; hungry = nil {
		select {
		case hungry <- struct{}{}:
		case data := <-s.input:
			if data != nil {
				return data, nil
			}
			s.stop(io.EOF)
			return nil, io.EOF
		case <-s.reading.Done():
			return nil, context.Cause(s.reading)
		}
	}
}

func (s *stream) Read(p []byte) (int, error) {
	data, err := s.receive()
	n := copy(p, data)
	s.unread = data[n:]
	return n, err
}

func (s *stream) Write(p []byte) (int, error) { return s.out.Write(p) }

func (s *stream) Close() error {
	s.stop(net.ErrClosed)
	return nil
}

func (s *stream) reset() { s.stop(net.ErrClosed) }

func (s *stream) handshake() tcp.TLS {
	seen := s.facts.TLS
	return tcp.TLS{Enabled: seen.Enabled, SNI: seen.SNI, ALPN: seen.ALPN, Version: seen.Version}
}

// sustain runs no ticks, since bytes are free here.
func (*stream) sustain(ctx context.Context, work func(context.Context) error) error { return work(ctx) }

func (s *stream) LocalAddr() net.Addr            { return net.TCPAddrFromAddrPort(s.facts.Local) }
func (s *stream) RemoteAddr() net.Addr           { return net.TCPAddrFromAddrPort(s.facts.Client) }
func (*stream) CloseWrite() error                { return nil }
func (*stream) SetDeadline(time.Time) error      { return nil }
func (*stream) SetReadDeadline(time.Time) error  { return nil }
func (*stream) SetWriteDeadline(time.Time) error { return nil }
