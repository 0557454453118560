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
	"github.com/txco/txco/route/control"
)

// Run is the life of a daemon that keeps everything in dataDir, its secret key too unless it is
// given one. It serves until ctx ends and then drains, or until a successor has taken over and
// nothing is left here. The end of abort cuts the drain short.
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

// process is a daemon's. It has one Node after another if upgrades fail.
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
	letGo := dir.Close
	if o.Takeover { // and so the admin socket is still the daemon's
		letGo = dir.Release
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, letGo())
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
	// A new key has sealed nothing, and could be taken for one that was lost.
	if err != nil && minted && !errors.Is(err, context.Canceled) && (!inFleet || errors.Is(err, control.ErrWrongKey)) {
		err = errors.Join(err, os.Remove(keyFile))
	}
	return node, err
}

// takeOver boots in the place of the daemon that has the data directory, if one has.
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
	defer sockets.Close() // those that no address names any more
	o.sockets = sockets
	node, err := p.succeed(old, o)
	if err != nil {
		err = cmp.Or(p.ctx.Err(), err)
		old.Fail(err)
		return nil, fmt.Errorf("cannot take over: %w", err)
	}
	return node, nil
}

func (p *process) succeed(old *handover.Daemon, o Options) (*Node, error) {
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
	done := old.Working()
	node, err := p.bootOnceFree(o)
	done()
	if err == nil {
		err = p.ctx.Err() // or else a signal to this process would drain the daemon's connections
	}
	if err == nil {
		err = old.Confirm(&p.predecessors)
	}
	if err != nil {
		estate.Close()
		if node != nil {
			err = errors.Join(err, node.Close(), node.options.Dir.Release())
		}
		return nil, err
	}
	p.logger.Info("took over", zap.Int("predecessor", old.PID), zap.String("version", old.Version), zap.Int("connections", len(estate.Conns)))
	node.inherit(estate)
	return node, nil
}

// bootOnceFree boots, and gives a process that is dying a moment to let go of the data directory.
func (p *process) bootOnceFree(o Options) (*Node, error) {
	const moment, poll = 10 * time.Second, 2 * time.Millisecond
	for giveUp := time.Now().Add(moment); ; time.Sleep(poll) {
		node, err := p.boot(o)
		if !errors.Is(err, datadir.ErrHeld) || time.Now().After(giveUp) {
			return node, err
		}
	}
}

// serve serves with a node, and with another whenever an upgrade has failed.
func (p *process) serve(node *Node) error {
	var serving atomic.Pointer[Node]
	serving.Store(node)
	// The probe takes the lock that every accept does.
	defer systemd.Supervise(p.ctx, p.logger, func() { serving.Load().head.Draining() })()

	var earlier sync.WaitGroup // nodes that have handed over
	defer earlier.Wait()
	lingering, stopLingering := context.WithCancel(p.ctx)
	defer stopLingering()
	for {
		s, err := node.serve(p.ctx, p.abort)
		if s == nil {
			return errors.Join(err, node.Close(), node.options.Dir.Close())
		}
		old := node
		earlier.Go(func() { old.linger(lingering, p.abort) })
		node, err = p.handOver(old, s)
		if err != nil {
			return err
		}
		if node == nil {
			defer s.successor.Close()
			earlier.Wait()
			return nil
		}
		serving.Store(node)
	}
}

// handOver lets go of the store, and gives the successor the rest. If that fails, it returns a new node
// that has taken the successor's place.
func (p *process) handOver(old *Node, s *succession) (*Node, error) {
	defer s.sockets.Close()
	if err := errors.Join(old.Control.Close(), old.options.Dir.Release()); err != nil {
		p.logger.Error("cannot close the store", zap.Error(err))
	}
	err := s.successor.Give(&s.estate, &p.predecessors)
	if err == nil {
		systemd.HandOver(p.ctx, p.logger, s.successor.PID)
		s.successor.Farewell()
		p.logger.Info("handed over", zap.Int("successor", s.successor.PID), zap.Int("connections", len(s.estate.Conns)), zap.Duration("paused", time.Since(s.stopped)))
		s.estate.Close()
		p.predecessors.Close()
		return nil, nil
	}

	p.logger.Warn("upgrade failed, and this process goes on", zap.Error(err))
	o := *old.options
	o.Takeover, o.resuming, o.sockets = false, true, s.sockets
	node, err := p.bootOnceFree(o)
	if err != nil {
		s.estate.Close()
		return nil, fmt.Errorf("the upgrade failed, and this process cannot go on either: %w", err)
	}
	node.inherit(s.estate)
	return node, nil
}
