package listener

import "io"

const (
	minReadBuffer = 2 << 10
	maxReadBuffer = 16 << 10 // one TLS record
)

// receiver waits for input, and lends it until the next call of either method.
type receiver interface {
	receive() ([]byte, error)
	release()
}

// bufferedReceiver receives from any reader. Its buffer has to be held while it
// waits, so it starts small and grows only for a client that fills it.
type bufferedReceiver struct {
	r      io.Reader
	buf    []byte
	filled bool
	err    error // came with the last bytes, and is next to be returned
}

func (b *bufferedReceiver) receive() ([]byte, error) {
	if err := b.err; err != nil {
		b.err = nil
		return nil, err
	}
	if b.buf == nil || b.filled && len(b.buf) < maxReadBuffer {
		b.buf = make([]byte, max(minReadBuffer, 2*len(b.buf)))
	}
	n, err := b.r.Read(b.buf)
	b.filled = n == len(b.buf)
	if n == 0 {
		return nil, err
	}
	b.err = err
	return b.buf[:n], nil
}

func (*bufferedReceiver) release() {}
