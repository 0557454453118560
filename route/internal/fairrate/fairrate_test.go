package fairrate

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestBusyConnectionsGiveWay(t *testing.T) {
	for _, busyClients := range []int{1, 3, 40} {
		synctest.Test(t, func(t *testing.T) {
			const seconds, perSecond = 20, 50
			l, end := New(perSecond, perSecond), time.Now().Add(seconds*time.Second)
			var admitted, politeRefused atomic.Int64
			client := func(pause time.Duration, refused *atomic.Int64) {
				for share := new(Share); time.Now().Before(end); time.Sleep(pause) {
					wait, ok := l.Take(share)
					if !ok {
						refused.Add(1)
						share = new(Share) // it reconnects
						continue
					}
					admitted.Add(1)
					time.Sleep(wait)
				}
			}
			var clients sync.WaitGroup
			for range 20 {
				clients.Go(func() { client(time.Second, &politeRefused) })
			}
			for range busyClients {
				clients.Go(func() { client(time.Millisecond, new(atomic.Int64)) })
			}
			clients.Wait()
			if most := int64(perSecond * (seconds + 1 + maxWait/time.Second)); admitted.Load() > most || admitted.Load() < perSecond*seconds {
				t.Errorf("with %d busy clients, %d events were admitted", busyClients, admitted.Load())
			}
			if n := politeRefused.Load(); n > 0 {
				t.Errorf("with %d busy clients, polite ones were refused %d times", busyClients, n)
			}
		})
	}
}

func TestALoneClientAndASurplusOneAreRefused(t *testing.T) {
	l, own := New(1, 2), new(Share)
	for i, share := range []*Share{own, own, own, new(Share)} {
		if wait, ok := l.Take(share); wait != 0 || ok != (i < 2) {
			t.Errorf("event %d: %v, %v", i, wait, ok)
		}
	}
}
