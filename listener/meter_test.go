package listener

import (
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
)

// However charges and runs interleave, the total is exact, and is what runs
// carried plus what is still owed.
func TestMeterProperty(t *testing.T) {
	for seed := range uint64(200) {
		var (
			m                       meter
			bytes, charged, carried atomic.Int64
			workers                 sync.WaitGroup
		)
		for worker := range uint64(3) {
			rng := rand.New(rand.NewPCG(seed, worker))
			workers.Go(func() {
				for range 200 {
					switch n := rng.Int64N(1 << rng.IntN(24)); rng.IntN(4) {
					case 0:
						m.in.Add(n)
						bytes.Add(n)
					case 1:
						m.out.Add(n)
						bytes.Add(n)
					case 2:
						m.add(n)
						m.add(-n)
						charged.Add(n)
					default:
						got := m.Carry(n)
						carried.Add(got)
						if got < 0 || got > n {
							t.Errorf("seed %d: carried %d under a limit of %d", seed, got, n)
						}
					}
				}
			})
		}
		workers.Wait()
		want := charged.Load() + bytes.Load()*100/(1<<20)
		if m.total() != want || m.owed() < 0 || carried.Load()+m.owed() != want {
			t.Fatalf("seed %d: total %d, carried %d, owed %d; want a total of %d", seed, m.total(), carried.Load(), m.owed(), want)
		}
		if owed := m.owed(); m.Carry(math.MaxInt64) != owed || m.owed() != 0 {
			t.Fatalf("seed %d: a run with no limit left %d owed", seed, m.owed())
		}
	}
}

func TestMeterDoesNotOverflow(t *testing.T) {
	var m meter
	m.add(math.MaxInt64)
	m.add(math.MaxInt64)
	m.in.Add(math.MaxInt64)
	if m.total() < maxCharged {
		t.Errorf("the total is %d", m.total())
	}
}
