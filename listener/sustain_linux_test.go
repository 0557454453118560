package listener

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"
)

func TestSlowReaderIsNotIdle(t *testing.T) {
	eachDoorAtOnce(t, func(t *testing.T, options string) {
		n := startRelay(t, options+";idle=1s")
		near, far := n.pair()
		sip := strings.Repeat("x", 32<<10)
		far.flood(sip)
		for range 40 {
			near.expect(sip)
			time.Sleep(brief / 2)
		}
		if conns := n.server.roster.list(); len(conns) != 1 {
			t.Errorf("the relay has ended: %v", n.logs.All())
		}
	})
}

func TestClosingAlertWaitsForASlowReader(t *testing.T) {
	t.Parallel()
	n := startRelay(t, ";self-signed")
	near, far := n.pair()
	// Fill the kernel's buffers behind the relay's back, so that only the alert waits.
	stream, junk := &n.server.roster.list()[0].stream, 0
	for _, size := range []int{mib, mib, 1} {
		check(t, stream.socket.SetWriteDeadline(time.Now().Add(2*brief)))
		for err := error(nil); !errors.Is(err, os.ErrDeadlineExceeded); {
			var written int
			written, err = stream.socket.Write(make([]byte, size))
			junk += written
		}
	}
	check(t, stream.socket.SetWriteDeadline(time.Time{}))
	far.finishSending()
	time.Sleep(6 * time.Second) // past the limit of crypto/tls

	raw := near.conn.(*tls.Conn).NetConn().(*net.TCPConn)
	must(io.CopyN(io.Discard, raw, int64(junk)))
	near.finishSending()
	near.expectLast("")
	n.closed(reasonEOF)
}
