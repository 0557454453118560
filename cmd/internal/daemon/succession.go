package daemon

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/cmd/internal/handover"
	"github.com/txco/txco/cmd/internal/systemd"
	"github.com/txco/txco/cmd/internal/upgrade"
)

// maxStaleness is how far behind its fleet a node may be and still hand over.
const maxStaleness = 5 * time.Second

// succession is a handover whose successor is ready.
type succession struct {
	successor *handover.Successor
	sockets   handover.Sockets // copies of the node's
	estate    handover.Estate  // once the node has stopped serving
	stopped   time.Time
}

func (o *Options) self() handover.Process {
	return handover.Process{PID: os.Getpid(), Version: o.Version}
}

func (o *Options) store() handover.Store {
	digest := hmac.New(sha256.New, o.Route.SecretKey)
	digest.Write([]byte("txco handover"))
	return handover.Store{Fleet: o.Route.Postgres != nil, KeyDigest: digest.Sum(nil)}
}

// checkSameStore keeps a successor from a store that it would migrate and then fail on, after which
// the daemon could not go on. It also keeps it from one that has none of the connections' stacks.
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
	if err != nil {
		n.logger.Warn("upgrade failed, and nothing has changed", zap.Error(err))
	}
	if err != nil && successor != nil {
		successor.Refuse(err)
	}
}

// offer passes a successor on to Serve, once that has all that it needs but the store and the connections.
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
	if err == nil {
		err = successor.Offer(n.serving, n.options.self(), n.options.store(), s.sockets, len(n.head.Conns()))
	}
	if err == nil {
		n.upstreams.AwaitExpected(n.serving) // while the admin port still takes them
		err = n.head.PrepareHandOver()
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
	return err
}

var errStopping = errors.New("the daemon is stopping, or has another successor; see txco status, and try again")

// mayHandOver returns why the node must keep what it has, or nil. If the successor failed, it would
// have to open the store again itself.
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

// leave takes the node's connections from it. It comes after the admin API has stopped, so that nothing
// changes them. If ctx ends first, it reports false, and they are still the node's.
func (n *Node) leave(ctx context.Context, s *succession) bool {
	n.logger.Info("handing over", zap.Int("successor", s.successor.PID), zap.String("version", s.successor.Version))
	n.Control.Settle()
	s.estate.Draining = n.head.Draining()
	var left bool
	s.estate.Conns, s.stopped, left = n.head.HandOver(ctx)
	if left {
		s.estate.Agents = n.upstreams.HandOver()
	}
	return left
}

// inherit has a node that has yet to serve go on with an estate.
func (n *Node) inherit(estate handover.Estate) {
	n.upstreams.Expect(estate.Agents)
	n.head.SetDraining(estate.Draining)
	n.head.Adopt(estate.Conns)
}

// linger follows a handover and the closing of the store. It waits for what has stayed behind, or
// once ctx has ended for as long as a drain.
func (n *Node) linger(ctx, abort context.Context) {
	defer context.AfterFunc(abort, func() { _ = n.head.Close() })()
	n.head.Linger(ctx)
	n.upstreams.Linger(ctx)
	n.upstreams.Close()
}
