package daemon

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/cmd/internal/handover"
	"github.com/txco/txco/cmd/internal/systemd"
	"github.com/txco/txco/cmd/internal/upgrade"
)

// maxStaleness is how far behind its fleet a node may be and still hand over.
const maxStaleness = 5 * time.Second

// succession is a handover whose successor has passed its checks, and waits for the connections.
type succession struct {
	successor *handover.Successor
	sockets   handover.Sockets // copies of the node's listening sockets, which outlast it
	estate    handover.Estate  // filled by detach
	stopped   time.Time        // when the connections were paused
}

func (o *Options) self() handover.Process {
	return handover.Process{PID: os.Getpid(), Version: o.Version}
}

func (o *Options) store() handover.Store {
	digest := hmac.New(sha256.New, o.Route.SecretKey)
	digest.Write([]byte("txco handover"))
	return handover.Store{Fleet: o.Route.Postgres != nil, KeyDigest: digest.Sum(nil)}
}

// checkSameStore refuses a successor that has another secrets key or another kind of store. With the
// wrong key, it would migrate the store and then fail, and the old daemon could not open it again.
// The other kind of store would lack the connections' stacks.
func checkSameStore(daemon handover.Store, dataDir string, o Options) error {
	if o.Route.SecretKey == nil {
		o.Route.SecretKey, _ = ReadSecretKey(filepath.Join(dataDir, secretKeyName)) // Check has read it, if it is there
	}
	switch own := o.store(); {
	case daemon.Fleet && !own.Fleet:
		return errors.New("the daemon is a node of a fleet; give its successor the same --store")
	case !daemon.Fleet && own.Fleet:
		return errors.New("the daemon has a store of its own; leave out --store, or stop the daemon to move it to a fleet")
	case !hmac.Equal(daemon.KeyDigest, own.KeyDigest):
		return errors.New("the daemon has another secrets key; give its successor the same --secret-key-file")
	}
	return nil
}

// greetSuccessor answers txco serve --takeover, on the admin socket.
func (n *Node) greetSuccessor(w http.ResponseWriter, _ *http.Request) {
	successor, err := handover.Greet(w)
	if err == nil {
		err = n.offer(successor)
	}
	if err == nil {
		return
	}
	n.logger.Warn("upgrade failed, and nothing has changed", zap.Error(err))
	if successor != nil {
		successor.Refuse(err)
	}
}

// offer lends a successor the listening sockets, and passes it to serve once it is ready for the
// connections. The node serves as usual meanwhile, so an error changes nothing.
func (n *Node) offer(successor *handover.Successor) (err error) {
	if err := n.mayHandOver(); err != nil {
		return err
	}
	if err := n.options.starter.Admit(successor.PID); err != nil {
		return err
	}
	if !n.offering.TryLock() {
		return upgrade.ErrUnderWay
	}
	defer n.offering.Unlock()
	s := &succession{successor: successor}
	s.sockets, err = n.copySockets()
	var conns []*net.TCPConn
	if err == nil {
		n.upstreams.AwaitExpected(n.serving) // Agents that are relinking after the last upgrade need the admin port, which is about to stop.
		conns, err = n.head.PrepareHandOver()
	}
	if err == nil {
		err = successor.Offer(n.serving, n.options.self(), n.options.store(), s.sockets, conns)
	}
	if err == nil {
		select {
		case n.successions <- s:
			return nil
		case <-n.serving.Done():
			err = errStopping
		}
	}
	s.sockets.Close()
	if n.serving.Err() != nil {
		return errStopping
	}
	n.head.CancelHandOver()
	return err
}

var errStopping = errors.New("the daemon is stopping, or has another successor; see txco status, and try again")

// mayHandOver returns the reason to refuse an upgrade, or nil. If a successor fails, the node must
// start again, so its files and its store have to be in order.
func (n *Node) mayHandOver() error {
	if err := n.options.checkFiles(); err != nil {
		return fmt.Errorf("the daemon could not go on if its successor failed, so put its files back until the upgrade is over: %w", err)
	}
	store := n.Control.Store
	switch err := store.Health(); {
	case n.options.Throwaway:
		return errors.New("the daemon is txco dev, which keeps nothing; stop it instead")
	case n.serving.Err() != nil:
		return errStopping
	case n.head.Closing() && n.head.OpenConns() > 0:
		return errors.New("txco drain --wait is closing the connections; wait for that, or stop it with txco drain --resume")
	case err != nil:
		return fmt.Errorf("the daemon's store is failing; mend that first, or restart the daemon: %w", err)
	case store.Staleness() > maxStaleness:
		return errors.New("the daemon cannot reach PostgreSQL; upgrade once it can")
	}
	return cmp.Or(handover.Possible(), systemd.MayHandOver())
}

// detach pauses the node's connections, and moves them into s.estate. The admin API must have stopped,
// so that no command changes them. If ctx ends first, it reports false, and the node keeps them.
func (n *Node) detach(ctx context.Context, s *succession) bool {
	n.logger.Info("handing over", zap.Int("successor", s.successor.PID), zap.String("version", s.successor.Version))
	systemd.Waiting(ctx, n.logger, "upgrading") // which takes long if a client stalls, or the store must be migrated
	n.Control.Settle()
	runtime.GC() // so that none is due while the connections wait
	s.estate.Draining = n.head.Draining()
	var detached bool
	s.estate.Conns, s.stopped, detached = n.head.HandOver(ctx, func() { s.estate.Tenants = n.Control.Topics.Detach() })
	if detached {
		s.estate.Agents = n.upstreams.HandOver()
	}
	return detached
}

// adopt gives a node the connections that another has detached. It must follow bootToAdopt, and come before serve.
func (n *Node) adopt(estate handover.Estate) {
	n.upstreams.Expect(estate.Agents)
	n.head.SetDraining(estate.Draining)
	n.head.Adopt(estate.Conns)
	n.head.Proceed()
	n.Control.Topics.Resume(estate.Missed)
}

// linger waits for the connections that could not move in a handover, such as those under TLS. Once
// ctx ends, they have the drain timeout to finish. The end of abort closes them at once.
func (n *Node) linger(ctx, abort context.Context) {
	defer context.AfterFunc(abort, func() { _ = n.head.Close() })()
	n.head.Linger(ctx)
	n.upstreams.Linger(ctx)
	n.upstreams.Close()
}
