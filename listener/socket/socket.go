// Package socket owns how every port of txco's is bound and accepted from.
package socket

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
)

const (
	minBackoff    = 5 * time.Millisecond
	maxBackoff    = time.Second
	complainEvery = 30 * time.Second
)

// Listen binds HOST:PORT. An IPv4 host, even 0.0.0.0, opens IPv4 alone.
func Listen(address string) (*net.TCPListener, error) {
	addr, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	if addr.IP.To4() != nil {
		return net.ListenTCP("tcp4", addr)
	}
	return net.ListenTCP("tcp", addr)
}

// Accept calls handle with each connection that next gives, until next's listener
// is closed or its deadline passes. Any other error passes, as a shortage of descriptors does, so Accept
// waits and tries again, unless ctx has ended.
func Accept(ctx context.Context, next func() (*net.TCPConn, error), log *zap.Logger, handle func(*net.TCPConn)) {
	complain := rate.Sometimes{Interval: complainEvery}
	for backoff := minBackoff; ; {
		conn, err := next()
		if err == nil {
			backoff = minBackoff
			handle(conn)
			continue
		}
		if errors.Is(err, net.ErrClosed) || errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		complain.Do(func() {
			log.Error("cannot accept; retrying. If descriptors ran out, raise ulimit -n or cap the connections", zap.Error(err))
		})
		select {
		case <-time.After(backoff):
			backoff = min(2*backoff, maxBackoff)
		case <-ctx.Done():
			return
		}
	}
}
