package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/cmd/internal/datadir"
	"github.com/txco/txco/cmd/internal/handover"
	"github.com/txco/txco/cmd/internal/systemd"
	"github.com/txco/txco/cmd/internal/upgrade"
	"github.com/txco/txco/listener"
	"github.com/txco/txco/route/control"
)

// Run runs a daemon in dataDir, which also holds its secrets key unless o has one. It serves until
// ctx ends and then drains, or until a successor has taken over and the last connection that stayed
// in this process has ended. The end of abort cuts the drain short.
func Run(ctx, abort context.Context, dataDir string, o Options) error {
	if err := Check(dataDir, o); err != nil {
		return err
	}
	if err := systemd.CheckAllNamed(o.addrs()); err != nil {
		return err
	}
	p := &process{ctx: ctx, abort: abort, dataDir: dataDir, logger: o.Logs.Logger}
	defer p.predecessors.Close()
	o.predecessors = &p.predecessors
	o.starter = upgrade.NewStarter(ctx, p.logger, o.self())
	defer o.starter.Wait()
	boot := p.boot
	if o.Takeover {
		boot = p.takeOver
	}
	node, err := boot(o)
	if errors.Is(err, context.Canceled) {
		return nil
	}
	if err != nil {
		return err
	}
	o.Reporter.Serving(o.self())
	return p.serve(node)
}

// process holds what outlasts a Node. A daemon that has stopped its Node for an upgrade starts
// another if the successor fails.
type process struct {
	ctx, abort   context.Context
	dataDir      string
	logger       *zap.Logger
	predecessors handover.Predecessors
}

// boot holds the data directory, and starts a node in it.
func (p *process) boot(o Options) (node *Node, err error) {
	dir, err := datadir.Hold(p.dataDir)
	if errors.Is(err, datadir.ErrHeld) {
		return nil, fmt.Errorf("%w\nstop it (`txco status` shows its pid), take its place with --takeover, or name another directory with --data-dir", err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nname a directory that you can write with --data-dir", err)
	}
	unlock := dir.Close
	if o.Takeover { // Close would remove the admin socket, which the old daemon still needs.
		unlock = dir.Release
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, unlock())
		}
	}()

	o.Dir, o.CertDir, o.Route.DataDir = dir, dir.Path, dir.Path
	inFleet, keyAlone := o.Route.Postgres != nil, false
	if !inFleet {
		keyAlone, err = checkStoreBesideKey(dir.Path)
		if err != nil {
			return nil, err
		}
	}
	keyFile, minted := filepath.Join(dir.Path, secretKeyName), false
	if o.Route.SecretKey == nil {
		o.Route.SecretKey, minted, err = ownSecretKey(keyFile)
		if err != nil {
			return nil, err
		}
	}
	if inFleet && !o.Takeover { // a successor must not keep connections waiting for PostgreSQL
		node, err = startInFleet(p.ctx, o)
	} else {
		node, err = startAlone(p.ctx, o, keyAlone)
	}
	// A key that this failed start made has encrypted nothing. Left behind, it could be mistaken for
	// the store's real key.
	if err != nil && minted && !errors.Is(err, context.Canceled) && (!inFleet || errors.Is(err, control.ErrWrongKey)) {
		err = errors.Join(err, os.Remove(keyFile))
	}
	return node, err
}

// takeOver replaces the daemon that holds the data directory. If none does, it starts as boot does.
func (p *process) takeOver(o Options) (*Node, error) {
	conn, err := datadir.Dial(p.ctx, p.dataDir)
	if err != nil && o.Reporter != nil {
		return nil, fmt.Errorf("cannot reach the daemon that started this successor: %w", err)
	}
	if err != nil {
		o.Takeover = false
		return p.boot(o)
	}
	old, sockets, err := handover.Ask(conn, o.self())
	if err != nil {
		return nil, fmt.Errorf("cannot take over: %w", err)
	}
	defer sockets.Close() // Start removes those that it uses, which leaves the addresses that were dropped.
	o.sockets = sockets
	node, err := p.replace(old, o)
	if err != nil {
		err = cmp.Or(p.ctx.Err(), err)
		old.Fail(err)
		return nil, fmt.Errorf("cannot take over: %w", err)
	}
	return node, nil
}

// replace is the successor's side of a handover, once it has the listening sockets. After an error,
// it holds neither the data directory nor any connection, so the old daemon can go on.
func (p *process) replace(old *handover.Daemon, o Options) (*Node, error) {
	if err := checkSameStore(old.Store, p.dataDir, o); err != nil {
		return nil, err
	}
	if err := o.bindMissing(o.sockets); err != nil {
		return nil, err
	}
	estate, err := old.Take(p.ctx, &p.predecessors)
	if errors.Is(err, handover.ErrGone) {
		p.logger.Warn("the daemon ended during the handover, and its connections with it")
	} else if err != nil {
		return nil, err
	}
	if err := p.ctx.Err(); err != nil {
		estate.Close()
		return nil, err
	}
	stopHeartbeat := old.StartHeartbeat()
	node, err := p.bootToAdopt(o, estate.Tenants)
	stopHeartbeat()
	if err == nil {
		err = p.ctx.Err() // A successor that was told to stop must not confirm: it would drain every connection.
	}
	conns := len(estate.Conns)
	if err == nil {
		err = old.Confirm(&estate, &p.predecessors, func(late []listener.Moving) {
			conns += len(late)
			node.head.Adopt(late)
		})
	}
	if err != nil {
		estate.Close()
		if node != nil {
			err = errors.Join(err, node.Close(), node.options.Dir.Release())
		}
		return nil, err
	}
	p.logger.Info("took over", zap.Int("predecessor", old.PID), zap.String("version", old.Version), zap.Int("connections", conns))
	node.adopt(estate)
	old.Release()
	return node, nil
}

// bootToAdopt is boot, for a node that is to adopt connections. It waits for the data directory's lock,
// which a killed process holds until it has exited, and has the node keep other nodes' messages to tenants.
func (p *process) bootToAdopt(o Options, tenants []string) (*Node, error) {
	const lockTimeout, poll = 10 * time.Second, 2 * time.Millisecond
	for giveUp := time.Now().Add(lockTimeout); ; time.Sleep(poll) {
		node, err := p.boot(o)
		if err == nil {
			node.Control.Topics.Expect(tenants)
		}
		if !errors.Is(err, datadir.ErrHeld) || time.Now().After(giveUp) {
			return node, err
		}
	}
}

// serve runs node until it has drained or handed over. After a failed handover, it runs the node
// that replaces it.
func (p *process) serve(node *Node) error {
	var serving atomic.Pointer[Node]
	serving.Store(node)
	// Draining takes the lock that every accept needs, so the watchdog notices if that is stuck.
	defer systemd.Supervise(p.ctx, p.logger, func() { serving.Load().head.Draining() })()

	var retired sync.WaitGroup // nodes that have handed over, and may still carry connections
	defer retired.Wait()
	lingering, stopLingering := context.WithCancel(p.ctx)
	defer stopLingering()
	for {
		s, err := node.serve(p.ctx, p.abort)
		if s == nil {
			return errors.Join(err, node.Close(), node.options.Dir.Close())
		}
		old := node
		retired.Go(func() { old.linger(lingering, p.abort) })
		node, err = p.handOver(old, s)
		if err != nil {
			return err
		}
		if node == nil {
			retired.Wait()
			s.successor.Close()
			return nil
		}
		serving.Store(node)
	}
}

// handOver closes the store and sends the connections to the successor. It returns no node if that
// succeeds. Otherwise it opens the store again, and returns a new node that has the connections.
func (p *process) handOver(old *Node, s *succession) (*Node, error) {
	defer s.sockets.Close()
	if err := errors.Join(old.Control.Close(), old.options.Dir.Release()); err != nil {
		p.logger.Error("cannot close the store", zap.Error(err))
	}
	err := s.successor.Give(&s.estate, &p.predecessors)
	if err == nil {
		systemd.HandOver(p.ctx, p.logger, s.successor.PID)
		s.estate.Missed = old.Control.Topics.Missed()
		s.successor.Farewell(&s.estate)
		p.logger.Info("handed over", zap.Int("successor", s.successor.PID), zap.Int("connections", len(s.estate.Conns)), zap.Duration("paused", time.Since(s.stopped)))
		s.successor.AwaitRelease() // Closing so many sockets would take a processor from it.
		s.estate.Close()
		p.predecessors.Close()
		return nil, nil
	}

	p.logger.Warn("upgrade failed, and this process goes on", zap.Error(err))
	o := *old.options
	o.Takeover, o.resuming, o.sockets = false, true, s.sockets
	node, err := p.bootToAdopt(o, s.estate.Tenants)
	s.estate.Missed = old.Control.Topics.Missed()
	if err != nil {
		s.estate.Close()
		return nil, fmt.Errorf("the upgrade failed, and this process cannot go on either: %w", err)
	}
	node.adopt(s.estate)
	return node, nil
}
