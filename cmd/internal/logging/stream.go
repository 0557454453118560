package logging

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/txco/txco/channel/syserr"
	"github.com/txco/txco/cmd/internal/plain"
)

var newline = []byte("\n")

// stream is an output that log lines and usage lines share. It keeps each line whole.
type stream struct {
	out io.Writer

	mu   sync.Mutex
	rest []byte // of a line that a failure cut short
}

// Write takes whole lines. If it fails, n still ends a line: the stream finishes
// one that it has begun before it writes anything else.
func (s *stream) Write(lines []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.writeLocked(lines)
	if syserr.IsBrokenPipe(err) {
		err = fmt.Errorf("the reader of stderr has gone: %w", io.ErrClosedPipe)
	}
	return n, err
}

func (s *stream) writeLocked(lines []byte) (n int, err error) {
	if len(s.rest) > 0 {
		n, err = s.out.Write(s.rest)
		s.rest = s.rest[n:]
		if err != nil {
			return 0, err
		}
	}
	if len(lines) == 0 {
		return 0, nil
	}
	n, err = s.out.Write(lines)
	if n > 0 && lines[n-1] != '\n' {
		end := n + bytes.IndexByte(lines[n:], '\n') + 1
		s.rest, n = bytes.Clone(lines[n:end]), end
	}
	return n, err
}

// terminal escapes the control characters that zap lets through, since a
// client chooses some of what is logged. It takes one line at a time.
type terminal struct{ out io.Writer }

func (t terminal) Write(line []byte) (int, error) {
	n, err := io.WriteString(t.out, plain.Text(string(line)))
	if n == 0 {
		return 0, err
	}
	return len(line), nil // a stream finishes what it has begun
}
