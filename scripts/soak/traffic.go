package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"time"
)

// The clients that do not stall: some play every role, and some keep to lines, which
// would otherwise have little of the time.
const (
	busyClients = 8
	lineClients = 2
)

// manner is one way for a client to behave.
type manner struct {
	name   string
	act    func(*visit) error
	slow   bool // it spends its time waiting
	blocks bool // an upgrade waits until it has timed out
	atDoor bool // it never gets through the front
}

var (
	doorManners = []manner{
		{name: "junk at the door", act: junkAtTheDoor, atDoor: true},
		{name: "reset at the door", act: resetAtTheDoor, atDoor: true},
		{name: "stall at the door", act: stallAtTheDoor, atDoor: true, slow: true, blocks: true},
	}
	manners = map[handler][]manner{
		lines: {
			{name: "lines in turn", act: converse},
			{name: "lines, half-closed early", act: halfClose},
			{name: "lines of junk", act: junkLines},
			{name: "lines, reset", act: resetLines},
			{name: "lines, stall in a line", act: stallInALine, slow: true},
			{name: "lines, never read", act: neverRead, slow: true, blocks: true},
		},
		forward: streamManners("relay", relayed),
		tunnel: append(streamManners("tunnel", tunnelled),
			manner{name: "tunnel, carrier reset", act: vanish},
			manner{name: "tunnel, junk messages", act: junkMessages},
		),
	}
)

// role is what one visit does, where, and for whom.
type role struct {
	door   door
	manner manner
	tenant *tenant
}

// visit is one connection, as its client knows it.
type visit struct {
	*soak
	role
	number uint32
	rng    *rand.Rand
	began  phase
	conn   *link
	claim  claim
}

func (v *visit) String() string {
	return fmt.Sprintf("visit %d (%s; %s; %s)", v.number, v.door.name, v.manner.name, v.tenant.slug)
}

// size returns a number up to most, as likely to have few digits as many.
func (v *visit) size(most int) int { return int(math.Pow(float64(most), v.rng.Float64())) }

func (v *visit) noise(n int) []byte {
	data := make([]byte, n)
	fill(data, v.rng)
	return data
}

func fill(data []byte, rng *rand.Rand) {
	var word [8]byte
	for ; len(data) > 0; data = data[copy(data, word[:]):] {
		binary.LittleEndian.PutUint64(word[:], rng.Uint64())
	}
}

// traffic plays every role, then more until going ends, while the stacks change.
func (s *soak) traffic(ctx, going context.Context) {
	stalling, stop := context.WithTimeout(going, s.duration) // so that a late upgrade does not prolong the end
	defer stop()
	var streams uint64
	newRand := func() *rand.Rand { streams++; return rand.New(rand.NewPCG(s.seed, streams)) }

	var all sync.WaitGroup
	for _, t := range s.tenants {
		rng := newRand()
		all.Go(func() {
			if err := s.churn(ctx, going, t, rng); err != nil && ctx.Err() == nil {
				s.violate("commands", "%v", err)
			}
		})
	}
	for _, hand := range s.deal(newRand()) {
		rng, first, until := newRand(), hand.roles[0].manner, going
		if first.slow {
			until = stalling
		}
		all.Go(func() {
			for i := 0; ctx.Err() == nil && (i < hand.least || until.Err() == nil); i++ {
				s.play(hand.roles[i%len(hand.roles)], rand.New(rand.NewPCG(rng.Uint64(), 0)))
				for first.blocks && s.node.brisk.Load() && until.Err() == nil {
					time.Sleep(10 * time.Millisecond)
				}
			}
		})
	}
	all.Wait()
}

// hand is the roles that one client plays in turn, and how many it must get through.
type hand struct {
	roles []role
	least int
}

// deal shares the quick roles among the busy clients. Each slow manner at each door
// gets a client of its own, which begins with the first tenant.
func (s *soak) deal(rng *rand.Rand) []hand {
	hands := make([]hand, busyClients)
	var quick []role
	for _, d := range doors {
		for _, m := range append(doorManners, manners[d.handler]...) {
			if m.atDoor && d.front == plain && d.handler != tunnel {
				continue // nothing comes before the data
			}
			var roles []role
			for _, t := range s.tenants {
				roles = append(roles, role{d, m, t})
				if d.owner != byNode {
					break
				}
			}
			if m.slow {
				hands = append(hands, hand{roles, 1})
			} else {
				quick = append(quick, roles...)
			}
		}
	}
	for i, pick := range rng.Perm(len(quick)) {
		h := &hands[i%busyClients]
		h.roles, h.least = append(h.roles, quick[pick]), h.least+1
	}
	quick = slices.DeleteFunc(quick, func(r role) bool { return r.door.handler != lines })
	for range lineClients {
		hands = append(hands, hand{roles: quick})
	}
	return hands
}

func (s *soak) play(r role, rng *rand.Rand) {
	v := &visit{soak: s, role: r, number: s.visits.Add(1), rng: rng, began: r.tenant.phase()}
	start := time.Now()
	if err := v.dial(); err != nil {
		s.violate("service", "%v: %v", v, err)
		time.Sleep(100 * time.Millisecond) // a process has died: do not spin
		return
	}
	var err error
	if !r.manner.atDoor {
		err = v.enter()
	}
	if err == nil {
		err = r.manner.act(v)
	}
	if err != nil {
		v.conn.Reset()
	}
	v.conn.socket.Close()

	undisturbed := r.tenant.upSince(v.began)
	switch {
	case err == nil:
		s.count("door: "+r.door.name, 1)
		s.count("manner: "+r.manner.name, 1)
	case undisturbed || errors.Is(err, os.ErrDeadlineExceeded):
		v.claim.failed = s.violate("service", "%v, after %v: %v", v, time.Since(start).Round(time.Millisecond), err)
	default:
		s.count("visits cut short by a deactivation", 1)
	}
	if r.door.owner == byNode {
		if err != nil || !undisturbed {
			v.claim.reason, v.claim.whole = "", false
		}
		s.ledger.visited(v)
	}
}
