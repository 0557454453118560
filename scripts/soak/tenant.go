package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/txco/txco/scripts/internal/rig"
)

// inlets are each tenant's stacks, by handler.
var inlets = map[handler]string{lines: "soak/_tcp", forward: "soak/_forward", tunnel: "soak/_ahp"}

// phase grows by one at the start and at the end of each deactivation and activation.
type phase int64

func (p phase) up() bool   { return p%4 == 0 }
func (p phase) down() bool { return p%4 == 2 }

// tenant is what clients may assume of a tenant's stacks while they change.
type tenant struct {
	slug     string
	flickers bool // its stacks are deactivated now and then
	counts   bool // each of its runs adds one to a key in kv

	sent, live atomic.Int64 // the latest version pushed, and acknowledged
	phases     atomic.Int64
}

func (t *tenant) hostname() string { return t.slug + ".localhost" }
func (t *tenant) phase() phase     { return phase(t.phases.Load()) }

// upSince and downSince report whether the stacks have been so all the time since p.
func (t *tenant) upSince(p phase) bool   { return p.up() && t.phase() == p }
func (t *tenant) downSince(p phase) bool { return p.down() && t.phase() == p }

// runFuel is what one run costs: every stack has two scopes, and one op if it counts.
func (t *tenant) runFuel() int64 {
	if t.counts {
		return 2*10 + 25
	}
	return 2 * 10
}

// rules returns a version's files. Both scopes name it, so that a mixture would show.
func (s *soak) rules(t *tenant, version int64) map[string]string {
	first := fmt.Sprintf(`EMIT .first = %d`, version)
	if t.counts {
		first = `WITH namespace = "soak", key = "runs" EXEC "txco://kv/incr" ` + first
	}
	files := map[string]string{
		"soak/_tcp/200/greet": `WHEN @tcp.phase == "connect" EMIT @tcp.res.write = &b64encode(&concat(@rid, "\n"))`,
		"soak/_tcp/200/reply": fmt.Sprintf(`WHEN @tcp.phase == "line"
			EMIT .second = %d, .line = @client.body, .rid = @rid, .client = @client.ip, .tenant = @tenant,
				.previous = @tcp.state.previous, @tcp.res.state.previous = @rid`, version),
		"soak/_forward/200/to":    fmt.Sprintf(`WHEN @forward.phase == "open" EMIT @forward.res.to = %q`, s.backend),
		"soak/_forward/200/via":   `WHEN @tcp.listener =~ /^upstream/ EMIT @forward.res.via = "host"`,
		"soak/_forward/200/agent": `WHEN @tcp.listener =~ /^agent/ EMIT @forward.res.via = "soak"`,
		"soak/_forward/200/pass":  fmt.Sprintf(`WHEN @tcp.listener == "passthrough" PRIORITY 1 EMIT @forward.res.to = %q`, s.tlsBackend),
		"soak/_ahp/200/allow":     fmt.Sprintf(`WHEN @ahp.token == %q EMIT @ahp.res.allow = true`, token),
	}
	for _, stack := range inlets {
		files[stack+"/100/first"] = first
	}
	return files
}

func (s *soak) enrol(ctx context.Context, t *tenant) error {
	s.ledger.enrol(t)
	if _, err := s.control(ctx, "tenant", "create", t.slug); err != nil {
		return err
	}
	if _, err := s.control(ctx, "hostnames", "add", t.hostname(), "--stack", "soak", "--tenant", t.slug); err != nil {
		return err
	}
	if _, err := s.start(ctx, "agent of "+t.slug, []string{"client connected"}, func(*logLine) {}, "expose", s.backend, "--name", "soak",
		"--target", "http://"+s.node.addrs["admin"], "--token-file", "token", "--tenant", t.slug, "--log-level", "info", "--keepalive", waitLimit.String(),
	); err != nil {
		return err
	}
	return s.push(ctx, t)
}

func (s *soak) push(ctx context.Context, t *tenant) error {
	version := t.sent.Add(1)
	for name, text := range s.rules(t, version) {
		if err := rig.Write(filepath.Join(s.dir, t.slug, "OPS", name+".txcl"), text); err != nil {
			return err
		}
	}
	began := time.Now()
	if _, err := s.control(ctx, "apply", t.slug, "--tenant", t.slug); err != nil {
		return err
	}
	s.peak("ms for the slowest push", time.Since(began).Milliseconds())
	t.live.Store(version)
	s.count("pushes", 1)
	return nil
}

// churn changes a tenant's stacks until going ends, and leaves them active.
func (s *soak) churn(ctx, going context.Context, t *tenant, rng *rand.Rand) error {
	for {
		if err := s.push(ctx, t); err != nil {
			return err
		}
		if t.flickers {
			if err := s.flicker(ctx, going, t, rng); err != nil {
				return err
			}
			pause(going, rng, 3*time.Second)
		}
		pause(going, rng, time.Second)
		if going.Err() != nil {
			return nil
		}
	}
}

func (s *soak) flicker(ctx, going context.Context, t *tenant, rng *rand.Rand) error {
	turn := func(verb string) error {
		t.phases.Add(1)
		for _, stack := range inlets {
			if _, err := s.control(ctx, verb, stack, "--tenant", t.slug); err != nil {
				return err
			}
		}
		t.phases.Add(1)
		return nil
	}
	if err := turn("deactivate"); err != nil {
		return err
	}
	s.count("deactivations", 1)
	pause(going, rng, 2*time.Second)
	return turn("activate")
}

// eventually polls done until that is true or ctx ends, and returns its last answer.
func eventually(ctx context.Context, done func() bool) bool {
	for !done() {
		if ctx.Err() != nil {
			return false
		}
		time.Sleep(10 * time.Millisecond)
	}
	return true
}

func pause(ctx context.Context, rng *rand.Rand, most time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(time.Duration(rng.Int64N(int64(most)))):
	}
}
