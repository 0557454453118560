package engine

import (
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/trace"
	"github.com/txco/txco/route/internal/value"
)

// observe lets the trace look at the run, under a budget of its own, so that the run cannot tell.
// That is not counted as the run's time, unless it comes to as much as the run may have.
func (m *Machine) observe(look func(*trace.Run)) {
	start, progress := envelope.Now(), m.Env.Progress
	if m.Env.Arena.Aside(&m.traceBudget, func() { look(m.Trace) }) != nil {
		m.Trace.Blind()
	}
	m.Env.Progress = progress
	if m.Timeout == 0 || m.observed < m.Timeout {
		took := start.Age()
		m.observed += took
		m.Env.Started += envelope.Instant(took)
	}
}

// EndTrace leaves in the trace only what may be shown. Its values last until the next Run.
func (m *Machine) EndTrace() {
	if m.Status == Denied {
		return
	}
	m.large = true
	start := envelope.Now()
	budget := value.NewBudget(m.engine.MaxBytes, func() error {
		if m.Timeout > 0 && start.Age() >= m.Timeout {
			return ErrTimeout
		}
		return nil
	})
	if m.Env.Arena.Aside(&budget, func() { m.Trace.Conceal(&m.Env, m.Stack, m.Err == nil) }) != nil {
		*m.Trace = trace.Run{Truncated: true, Hidden: true, Sent: trace.Bytes{Hidden: true}}
	}
}
