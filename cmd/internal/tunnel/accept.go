// Package tunnel is the ends of an AHP tunnel as a process has them: ports,
// standard input and output, a child process, and the files with its secrets.
// Package channel does all that lies between.
package tunnel

import (
	"context"
	"net"
	"sync"

	"go.uber.org/zap"

	"github.com/txco/txco/listener/socket"
)

// accept gives each connection to handle, on a goroutine of its own, until ctx
// ends. Then it closes ln and waits for the handlers, which must heed ctx too.
func accept(ctx context.Context, ln *net.TCPListener, log *zap.Logger, handle func(*net.TCPConn)) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer context.AfterFunc(ctx, func() { ln.Close() })()
	socket.Accept(ctx, ln.AcceptTCP, log, func(conn *net.TCPConn) { handlers.Go(func() { handle(conn) }) })
}
