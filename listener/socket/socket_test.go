package socket

import (
	"net"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
)

// flakyListener fails each Accept but its tenth, and closes at its twelfth.
type flakyListener struct {
	last  time.Time
	waits []int64 // before each Accept, in milliseconds
}

func (l *flakyListener) AcceptTCP() (*net.TCPConn, error) {
	l.waits, l.last = append(l.waits, time.Since(l.last).Milliseconds()), time.Now()
	switch len(l.waits) {
	case 10:
		return new(net.TCPConn), nil
	case 12:
		return nil, net.ErrClosed
	}
	return nil, syscall.EMFILE
}

func TestAcceptBacksOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ln, handled := &flakyListener{last: time.Now()}, false
		Accept(t.Context(), ln.AcceptTCP, zap.NewNop(), func(*net.TCPConn) { handled = true })
		if want := []int64{0, 5, 10, 20, 40, 80, 160, 320, 640, 1000, 0, 5}; !slices.Equal(ln.waits, want) || !handled {
			t.Errorf("waited %v, handled %v; want %v, true", ln.waits, handled, want)
		}
	})
}
