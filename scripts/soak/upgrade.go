package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/txco/txco/scripts/internal/rig"
)

// daemon is a txco serve that goes on from process to process.
type daemon struct {
	name    string
	args    []string
	hear    func(*logLine)
	addrs   map[string]string // by listener; every process must keep them
	serving atomic.Pointer[process]
	former  []*process  // those that have handed over
	brisk   atomic.Bool // whether clients that block an upgrade are to stay away
}

func (s *soak) startDaemon(ctx context.Context, name string, awaited []string, hear func(*logLine), args ...string) (*daemon, error) {
	first, err := s.launch(ctx, name, awaited, hear, args...)
	if err != nil {
		return nil, err
	}
	d := &daemon{name: name, args: append(slices.Clip(args), "--takeover"), hear: hear, addrs: first.addrs}
	d.serving.Store(first)
	s.cleanup = append(s.cleanup, func() {
		for _, p := range append(d.former, d.serving.Load()) {
			s.stop(p)
		}
	})
	return d, nil
}

// mishap is a way for an upgrade to fail.
type mishap struct {
	name      string
	flags     []string
	complaint string // is in what the successor prints
	late      bool   // it comes once the daemon has let go of its store and its connections
}

func (s *soak) prepareMishaps() error {
	s.mishaps = []mishap{
		{name: "rules that the store refuses", flags: []string{"--rules", "large", "--max-rule-bytes-per-tenant", "1000000"}, complaint: "--max-rule-bytes-per-tenant", late: true},
		{name: "a taken port", flags: []string{"--tcp-listen-addrs", "taken=" + s.backend}, complaint: "in use"},
		{name: "a wrong key", flags: []string{"--secret-key-file", "wrong.key"}, complaint: "--secret-key-file"},
	}
	err := rig.Write(filepath.Join(s.dir, "wrong.key"), base64.StdEncoding.EncodeToString(make([]byte, 32)))
	for i := range 20 {
		rule := fmt.Sprintf("EMIT .a = %q", strings.Repeat("x", 60_000))
		err = cmp.Or(err, rig.Write(filepath.Join(s.dir, fmt.Sprintf("large/OPS/large/_tcp/%d/a.txcl", i+1)), rule))
	}
	return err
}

// upgradeAll upgrades both daemons for a time, and waits for the last upgrade.
func (s *soak) upgradeAll(ctx context.Context, span time.Duration) {
	going, stop := context.WithTimeout(ctx, span)
	defer stop()
	var all sync.WaitGroup
	for i, d := range s.daemons() {
		rng := rand.New(rand.NewPCG(s.seed, 2<<32+uint64(i)))
		all.Go(func() {
			if err := s.keepUpgrading(ctx, going, d, rng); err != nil && ctx.Err() == nil {
				s.violate("upgrades", "%v", err)
			}
		})
	}
	all.Wait()
}

// keepUpgrading upgrades a daemon until going ends, with a mishap after every second upgrade.
// The last process meets every mishap, so that what they leave behind shows in its baseline.
//
// Clients that block an upgrade come for one in nine, or there would be time for few upgrades.
func (s *soak) keepUpgrading(ctx, going context.Context, d *daemon, rng *rand.Rand) error {
	defer d.brisk.Store(false)
	for round := 0; round == 0 || going.Err() == nil; round++ {
		d.brisk.Store(round%9 != 4)
		pause(going, rng, 2*s.upgradeEvery)
		if err := s.upgrade(ctx, d); err != nil {
			return err
		}
		if round%2 == 1 {
			if err := s.failToUpgrade(ctx, d, s.mishaps[round/2%len(s.mishaps)]); err != nil {
				return err
			}
		}
	}
	d.brisk.Store(true)
	for _, m := range s.mishaps {
		if err := s.failToUpgrade(ctx, d, m); err != nil {
			return err
		}
	}
	return nil
}

// upgrade starts a successor, and returns once that serves.
func (s *soak) upgrade(ctx context.Context, d *daemon) error {
	old, began := d.serving.Load(), time.Now()
	name := fmt.Sprintf("%s %d", d.name, len(d.former)+2)
	next, err := s.launch(ctx, name, []string{"took over", "ready"}, func(line *logLine) {
		if line.Msg == "took over" {
			<-old.handedOver // so that a connection's lines are heard in order
			s.count("connections handed over", line.Connections)
		}
		d.hear(line)
	}, d.args...)
	if err != nil {
		return err
	}
	d.former = append(d.former, old)
	d.serving.Store(next)
	s.count("upgrades of the "+d.name, 1)
	s.peak("ms for the slowest upgrade of the "+d.name, time.Since(began).Milliseconds())
	if !maps.Equal(next.addrs, d.addrs) {
		return fmt.Errorf("the %s listens on %v, not on %v", name, next.addrs, d.addrs)
	}
	return nil
}

// failToUpgrade runs a successor that must give up, and say why.
func (s *soak) failToUpgrade(ctx context.Context, d *daemon, m mishap) error {
	ctx, cancel := context.WithTimeout(ctx, s.startLimit())
	defer cancel()
	totals := &d.serving.Load().totals
	before := totals.restarts.Load()
	out, err := s.control(ctx, slices.Concat(d.args, m.flags)...)
	var exit *exec.ExitError
	if !errors.As(err, &exit) || exit.ExitCode() != 1 || !strings.Contains(out, m.complaint) {
		return errors.Join(fmt.Errorf("the %s's successor with %s should have ended with 1 and %q", d.name, m.name, m.complaint), err)
	}
	restarted := func() bool { return totals.restarts.Load() != before } // as read from the log, which may lag
	if m.late && !eventually(ctx, restarted) {
		return fmt.Errorf("the %s has not taken its connections back after %s", d.name, m.name)
	}
	s.count("upgrades that failed on "+m.name, 1)
	return nil
}

// awaitFormer expects each process that has handed over to end by itself, now that its clients have left.
func (s *soak) awaitFormer(ctx context.Context, d *daemon) {
	patience, cancel := context.WithTimeout(ctx, waitLimit)
	defer cancel()
	for _, p := range d.former {
		select {
		case <-p.ended:
		case <-patience.Done():
		}
		if !p.hasEnded() && ctx.Err() == nil {
			s.violate("exit", "the %s has handed over, and is still there", p.name)
		}
	}
}
