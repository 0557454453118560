package route

import (
	"time"

	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/usage"
)

// Up to maxAlike quick runs in a row are billed together, each with an equal part of their time, if
// they have one status and fuel.
const maxAlike = 64

// bill gathers a connection's runs for its usage lines, totals and metrics.
type bill struct {
	session *Session
	onRuns  func(count int, status string, fuel int64, took time.Duration) // may be nil

	// The runs that have not been passed on yet.
	runs    usage.Runs
	status  engine.Status
	started envelope.Instant
	source  string
}

// add bills a Machine's latest run.
func (b *bill) add(m *engine.Machine) {
	r, timed := &b.runs, m.Took > 0
	if timed || m.Status != b.status || m.Fuel != r.Fuel || r.Count == maxAlike {
		b.flush(m.Env.Started)
	}
	if r.Count == 0 {
		*r = usage.Runs{Seq: m.Env.Seq, Status: m.Status.String(), Fuel: m.Fuel}
		b.status, b.started, b.source = m.Status, m.Env.Started, m.Env.Source
	}
	r.Count++
	if timed {
		b.flush(m.Env.Started + envelope.Instant(m.Took))
	}
}

// flush passes on the runs in hand, the last of which ended at end.
func (b *bill) flush(end envelope.Instant) {
	r := &b.runs
	if r.Count == 0 {
		return
	}
	r.Duration = time.Duration(end-b.started) / time.Duration(r.Count)
	b.session.counters.Add(r)
	b.session.account.Add(b.started, b.source, r)
	if b.onRuns != nil {
		b.onRuns(r.Count, r.Status, r.Fuel, r.Duration)
	}
	r.Count = 0
}
