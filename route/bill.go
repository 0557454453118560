package route

import (
	"time"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/usage"
)

// maxSpell is how many quick runs share a reading of the clock.
const maxSpell = 64

// Lengthy gives the run in hand a spell to itself.
func (b *batch) Lengthy() {
	if b.count > 0 {
		b.settle()
		b.open, b.m.Env.Started = true, envelope.Now()
	}
	b.alone = true
}

// resembles reports whether the latest run follows the one before, and used the same fuel.
func (b *batch) resembles() bool {
	return b.m.Fuel == b.latest.Fuel && b.m.Env.Seq == b.latest.Seq+uint64(b.latest.Count)
}

// record adds the latest run to the spell.
func (b *batch) record() {
	m := b.m
	if b.count == 0 || m.Status != b.status || !b.resembles() {
		if b.count > 0 {
			b.runs = append(b.runs, b.latest)
		}
		b.latest, b.status = usage.Runs{Seq: m.Env.Seq, Status: m.Status.String(), Fuel: m.Fuel}, m.Status
	}
	b.count++
	b.latest.Count++
}

// settle ends the spell and bills its runs. It returns how long they took, waits included.
func (b *batch) settle() (took time.Duration) {
	if b.count > 0 {
		s, env := b.session, &b.m.Env
		took, b.runs = env.Started.Age(), append(b.runs, b.latest)
		for i := range b.runs {
			r := &b.runs[i]
			r.Duration = took / time.Duration(b.count)
			s.counters.Add(r)
			if b.OnRuns != nil {
				b.OnRuns(r.Count, r.Status, r.Fuel, r.Duration)
			}
		}
		s.counters.CPU.Add(int64(max(took-b.waited, 0)))
		b.gate.Spend(took - b.waited - b.spent)
		s.account.Add(env.Started, env.Source, b.runs)
	}
	b.waited, b.spent = 0, 0
	b.open, b.steady, b.alone, b.count, b.runs, b.elapsed = false, false, false, 0, b.runs[:0], b.elapsed+took
	return took
}
