package held

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

// fill takes all that an Account can get for large work.
func fill(a *Account) {
	for h := a.Hold(); ; h = a.Hold() {
		for h.TryGrow(mib) {
		}
		if h.bytes == 0 {
			return
		}
	}
}

func TestNoTenantTakesItAll(t *testing.T) {
	p := NewPool(256 * mib)
	greedy, other := p.Account(), p.Account()
	fill(greedy)
	if !greedy.Hold().TryGrow(Small) {
		t.Error("the tenant's own small message was refused")
	}
	for greedy.Hold().TryGrow(Small) {
	}
	if !other.Hold().TryGrow(10*mib) || !other.Hold().TryGrow(Small) {
		t.Errorf("another tenant was refused, at %+v", p.Stats())
	}
	for range 50 {
		fill(p.Account())
	}
	if used := p.Stats().Used; used > 256*mib || !p.Account().Hold().TryGrow(Small) {
		t.Errorf("no room for a small message, at %d", used)
	}
}

func TestHoldsThatGrowTogetherAllFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := NewPool(128 * mib)
		a := p.Account()
		var clients sync.WaitGroup
		for range 100 {
			clients.Go(func() {
				h := a.Hold()
				defer h.Close()
				for range 10 {
					if err := h.Grow(t.Context(), mib); err != nil || p.Stats().Used > 128*mib {
						t.Errorf("%v, at %+v", err, p.Stats())
						return
					}
					time.Sleep(time.Millisecond)
				}
			})
		}
		clients.Wait()
		if got := p.Stats(); got != (Stats{Limit: 128 * mib}) {
			t.Errorf("left %+v", got)
		}
	})
}

func TestWaitersNeverWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, start := NewPool(64*mib), time.Now()
		accounts := []*Account{p.Account(), p.Account(), p.Account()}
		var finished atomic.Int32
		var clients sync.WaitGroup
		for i := range 60 {
			clients.Go(func() {
				h, random := accounts[i%3].Hold(), rand.New(rand.NewPCG(uint64(i), 0))
				defer h.Close()
				for range 8 {
					if h.Grow(t.Context(), random.IntN(5*mib)) != nil {
						return
					}
					time.Sleep(time.Millisecond)
				}
				finished.Add(1)
			})
		}
		clients.Wait()
		if took := time.Since(start); took >= stallAfter || finished.Load() < 3 || p.Stats().Used != 0 {
			t.Errorf("%d finished in %v, leaving %+v", finished.Load(), took, p.Stats())
		}
	})
}

func TestAWaitEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := NewPool(64 * mib).Account()
		if err := a.Hold().Grow(t.Context(), 64*mib); !errors.Is(err, ErrNoRoom) {
			t.Errorf("more than there is: %v", err)
		}
		fill(a)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := a.Hold().Grow(ctx, mib); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with its context ended: %v", err)
		}
		start := time.Now()
		if err := a.Hold().Grow(t.Context(), mib); !errors.Is(err, ErrNoRoom) || time.Since(start) > stallAfter {
			t.Errorf("behind a lead that has stalled: %v after %v", err, time.Since(start))
		}
	})
}

func TestWindowsShrinkAndLeaveRoom(t *testing.T) {
	p := NewPool(256 * mib)
	var releases []func()
	for client := range 10 {
		h := p.Account().Hold()
		for i := range 200 {
			granted, release := h.Window(32<<10, 8*mib)
			if granted < 32<<10 || client+i == 0 && granted != 8*mib {
				t.Fatalf("window %d of client %d is %d", i, client, granted)
			}
			releases = append(releases, release)
		}
	}
	if used := p.Stats().Used; used > 192*mib {
		t.Errorf("windows took %d", used)
	}
	for _, release := range releases {
		release()
	}
	if used := p.Stats().Used; used != 0 {
		t.Errorf("left %d", used)
	}
}
