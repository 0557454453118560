package listener

import (
	"math"
	"sync/atomic"
)

const (
	fuelPerMiB = 100
	mib        = 1 << 20

	// maxCharged is where charges stop adding up, far short of overflow.
	maxCharged = math.MaxInt64 / 2
)

// meter counts what a connection costs between runs. It is safe for concurrent
// use. Byte fuel is worked out from lifetime totals, so no fraction is lost.
type meter struct {
	in, out atomic.Int64 // bytes, after decryption
	charged atomic.Int64 // the connect fee and the handler's work
	carried atomic.Int64 // fuel that runs have taken
}

// add charges n fuel. There are no refunds.
func (m *meter) add(n int64) {
	for n > 0 {
		old := m.charged.Load()
		if m.charged.CompareAndSwap(old, old+min(n, maxCharged-old)) {
			return
		}
	}
}

func (m *meter) bytes() int64 { return m.in.Load() + m.out.Load() }

func (m *meter) total() int64 {
	bytes := m.bytes()
	return m.charged.Load() + bytes/mib*fuelPerMiB + bytes%mib*fuelPerMiB/mib
}

func (m *meter) owed() int64 { return m.total() - m.carried.Load() }

// Carry takes up to limit of the fuel owed, for a run to bill.
func (m *meter) Carry(limit int64) int64 {
	for {
		carried := m.carried.Load()
		n := min(m.total()-carried, limit)
		if n <= 0 {
			return 0
		}
		if m.carried.CompareAndSwap(carried, carried+n) {
			return n
		}
	}
}
