package transport

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"time"

	"github.com/txco/txco/channel/internal/wire"
)

const lineBufferBytes = 256 << 10

type lines struct {
	monitor *monitor
	in      *bufio.Scanner
	out     *bufio.Writer
}

// Lines carries one message on each line of a stream, whose Close must make its
// Read and Write return. It ends after silence, unless that is 0.
func Lines(stream io.ReadWriteCloser, silence time.Duration) Transport {
	l := &lines{monitor: watch(stream, silence), out: bufio.NewWriterSize(stream, lineBufferBytes)}
	l.in = bufio.NewScanner(l.monitor)
	l.in.Buffer(make([]byte, lineBufferBytes), wire.MaxMessageBytes+len("\r\n"))
	return l
}

func (l *lines) Read() ([]byte, error) {
	for l.in.Scan() {
		if line := l.in.Bytes(); len(bytes.TrimSpace(line)) > 0 {
			return line, nil
		}
	}
	if errors.Is(l.in.Err(), bufio.ErrTooLong) {
		return nil, errTooLarge
	}
	return nil, l.monitor.explain(cmp.Or(l.in.Err(), io.EOF))
}

func (l *lines) Write(message []byte) error {
	_, _ = l.out.Write(message) // an error stays for the next call
	return l.monitor.explain(l.out.WriteByte('\n'))
}

func (l *lines) Flush() error { return l.monitor.explain(l.out.Flush()) }

func (l *lines) Close() {
	l.monitor.stop()
	l.Abort()
}

func (l *lines) Abort() { l.monitor.stream.Close() }

func (*lines) Binary() bool { return false }
