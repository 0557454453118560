// Package tunnel is the ends of an AHP tunnel as a process has them: ports,
// standard input and output, a child process, and the files with its secrets.
// Package channel does all that lies between.
package tunnel

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"
)

const (
	minAcceptBackoff = 5 * time.Millisecond
	maxAcceptBackoff = time.Second
	acceptLogEvery   = 30 * time.Second
)

type acceptor interface {
	AcceptTCP() (*net.TCPConn, error)
	Close() error
}

// accept gives each connection to handle, on a goroutine of its own, until ctx
// ends. Then it closes ln and waits for the handlers, which must heed ctx too.
func accept(ctx context.Context, ln acceptor, log *zap.Logger, handle func(*net.TCPConn)) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer context.AfterFunc(ctx, func() { ln.Close() })()

	complain := rate.Sometimes{Interval: acceptLogEvery}
	for backoff := minAcceptBackoff; ; {
		conn, err := ln.AcceptTCP()
		if err == nil {
			backoff = minAcceptBackoff
			handlers.Go(func() { handle(conn) })
			continue
		}
		if errors.Is(err, net.ErrClosed) {
			return
		}
		// Any other error passes, as a shortage of descriptors does.
		complain.Do(func() { log.Error("cannot accept; retrying. If descriptors ran out, raise ulimit -n", zap.Error(err)) })
		select {
		case <-time.After(backoff):
			backoff = min(2*backoff, maxAcceptBackoff)
		case <-ctx.Done():
			return
		}
	}
}
