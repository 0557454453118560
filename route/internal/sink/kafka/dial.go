package kafka

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/txco/txco/route/internal/sink"
	"github.com/txco/txco/route/internal/sink/broker"
)

const (
	// dialTimeout leaves time to try another broker.
	dialTimeout = 5 * time.Second
	// maxConns bounds a sink's sockets, since a cluster may advertise any number of brokers.
	maxConns = 256
)

// dialer makes all of a client's connections.
type dialer struct {
	config *sink.Config
	secure bool
	open   atomic.Int32
}

func (d *dialer) dial(ctx context.Context, _, address string) (net.Conn, error) {
	release := sync.OnceFunc(func() { d.open.Add(-1) })
	if d.open.Add(1) > maxConns {
		release()
		return nil, fmt.Errorf("a sink may have %d connections to brokers; use a topic whose partitions have fewer leaders", maxConns)
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := broker.Dial(ctx, d.config, address, d.secure)
	if err != nil {
		release()
		return nil, err
	}
	return countedConn{conn, release}, nil
}

// countedConn is one of a dialer's open connections.
type countedConn struct {
	net.Conn
	release func()
}

func (c countedConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// connectFailure has the latest failure to connect to a broker, which the client leaves out of a record's error.
type connectFailure struct{ atomic.Pointer[error] }

func (f *connectFailure) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil {
		f.Store(&err)
	}
}
