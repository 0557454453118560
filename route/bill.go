package route

import (
	"time"

	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/usage"
)

const (
	// Up to maxAlike runs in a row are billed together, each with an equal part of their time,
	// if they have one status and fuel and none has taken quickRun.
	maxAlike = 64
	quickRun = 20 * time.Microsecond
)

// bill gathers a connection's runs for its usage lines, totals and metrics.
type bill struct {
	session *Session
	onRuns  func(count int, status string, fuel int64, took time.Duration) // may be nil

	// The runs that have not been passed on yet.
	runs    usage.Runs // whose Duration is that of all
	status  engine.Status
	started envelope.Instant
	source  string
}

// add bills a Machine's latest run.
func (b *bill) add(m *engine.Machine) {
	r, slow := &b.runs, m.Took >= quickRun
	if slow || m.Status != b.status || m.Fuel != r.Fuel || r.Count == maxAlike {
		b.flush()
	}
	if r.Count == 0 {
		*r = usage.Runs{Seq: m.Env.Seq, Status: m.Status.String(), Fuel: m.Fuel}
		b.status, b.started, b.source = m.Status, m.Env.Started, m.Env.Source
	}
	r.Count++
	r.Duration += m.Took
	if slow {
		b.flush()
	}
}

func (b *bill) flush() {
	r := &b.runs
	if r.Count == 0 {
		return
	}
	r.Duration /= time.Duration(r.Count)
	b.session.counters.Add(r)
	b.session.account.Add(b.started, b.source, []usage.Runs{*r})
	if b.onRuns != nil {
		b.onRuns(r.Count, r.Status, r.Fuel, r.Duration)
	}
	r.Count = 0
}
