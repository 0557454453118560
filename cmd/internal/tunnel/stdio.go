package tunnel

import (
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/term"
)

// stdio is standard input and output as a net.Conn without deadlines.
//
// A call on either file cannot be interrupted, short of a non-blocking mode that
// every process sharing the file would get too. So two goroutines make the calls,
// behind pipes that Close can break. One that is stuck ends with the process.
type stdio struct {
	in       *io.PipeReader
	endInput func() error
	out      *io.PipeWriter
}

func openStdio() *stdio {
	in, fromStdin := io.Pipe()
	toStdout, out := io.Pipe()
	go func() {
		_, err := io.Copy(fromStdin, os.Stdin)
		fromStdin.CloseWithError(err)
	}()
	go func() {
		_, err := io.Copy(os.Stdout, toStdout)
		toStdout.CloseWithError(err)
	}()
	return &stdio{in: in, endInput: fromStdin.Close, out: out}
}

func (s *stdio) Read(p []byte) (int, error) { return s.in.Read(p) }

// Write returns once p is in the file, so that exiting loses none of it.
func (s *stdio) Write(p []byte) (int, error) {
	n, err := s.out.Write(p)
	if err == nil {
		_, err = s.out.Write(nil) // taken only when the copy is back for more
	}
	return n, err
}

// CloseWrite shows the end to the reader of standard output. A person at a
// terminal would not see that and end their input, so it is ended for them.
func (s *stdio) CloseWrite() error {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		_ = s.endInput() // never fails
	}
	shutDownWrites(os.Stdout)
	return os.Stdout.Close()
}

func (s *stdio) Close() error {
	s.in.Close()
	return s.out.Close()
}

func (*stdio) LocalAddr() net.Addr              { return stdioAddr{} }
func (*stdio) RemoteAddr() net.Addr             { return stdioAddr{} }
func (*stdio) SetDeadline(time.Time) error      { return os.ErrNoDeadline }
func (*stdio) SetReadDeadline(time.Time) error  { return os.ErrNoDeadline }
func (*stdio) SetWriteDeadline(time.Time) error { return os.ErrNoDeadline }

type stdioAddr struct{}

func (stdioAddr) Network() string { return "stdio" }
func (stdioAddr) String() string  { return "stdio" }
