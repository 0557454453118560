package engine

import (
	"errors"
	"slices"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/value"
)

// What things cost, in fuel.
const (
	scopeFuel  = 10
	repeatFuel = 50 // on top, for a transition that the run has made before
	execFuel   = 25
)

type transition struct{ from, to *txcl.Scope }

// meter counts a run's hops.
type meter struct {
	hops     int64 // scopes entered
	hopsLeft int64 // negative for no limit

	// Until a run jumps, no transition can repeat, and its way can be retraced.
	tracking bool
	made     []transition   // each distinct transition so far
	latest   [4]*txcl.Scope // a ring, indexed by hops
}

// entered returns the scope of a recent hop, counted from 1.
func (m *meter) entered(hop int64) *txcl.Scope { return m.latest[uint64(hop)%uint64(len(m.latest))] }

func (m *meter) lowerHops(ttl value.Value) {
	const most = 1 << 62
	if n, ok := ttl.Number(); ok && (m.hopsLeft < 0 || n.Float() < float64(m.hopsLeft)) {
		m.hopsLeft = int64(min(max(n.Float(), 1), most))
	}
}

// track retraces the hops so far, and has later ones noted.
func (m *Machine) track() {
	if m.tracking {
		return
	}
	m.tracking, m.made = true, m.made[:0]
	scope := m.Stack.Scopes[0]
	for hop := int64(1); hop <= m.hops; hop++ {
		m.note(hop, scope)
		scope = m.following(scope)
	}
}

// note records a hop, and reports whether its transition has been made before.
func (m *meter) note(hop int64, scope *txcl.Scope) (repeated bool) {
	m.latest[uint64(hop)%uint64(len(m.latest))] = scope
	if hop == 1 {
		return false
	}
	step := transition{m.entered(hop - 1), scope}
	if slices.Contains(m.made, step) {
		return true
	}
	m.made = append(m.made, step)
	return false
}

// enter charges for a scope, and reports whether the run could pay.
func (m *Machine) enter(scope *txcl.Scope) bool {
	// Rules read both figures as they stood before this entry.
	m.Env.Fuel, m.Env.TTL = m.Fuel, m.hopsLeft
	m.Fuel += scopeFuel
	m.hops++
	m.hopsLeft--
	if m.tracking && m.note(m.hops, scope) {
		m.Fuel += repeatFuel
	}
	switch {
	case m.hopsLeft == 0:
		m.exhaust(hopBudget, count("max_ttl", int64(m.engine.MaxHops)), count("consumed", m.hops))
	case m.Fuel > m.maxFuel:
		m.exhaust(fuelBudget, count("max_fuel", m.maxFuel), count("fuel_used", m.Fuel))
	default:
		return true
	}
	return false
}

// budget is the code in a budget's reply, and what its tenant is told.
type budget struct {
	kind        errlog.Kind
	code, cause string
}

var (
	hopBudget    = budget{errlog.Budget, "txcl_scope_ttl_exhausted", "a run exhausted its budget of scopes (txcl_scope_ttl_exhausted); look for a @goto that loops, or raise --op-scope-ttl-max"}
	fuelBudget   = budget{errlog.Budget, "txco_fuel_exhausted", "a run exhausted its fuel (txco_fuel_exhausted); look for a @goto that loops, or raise --max-fuel-per-request"}
	memoryBudget = budget{errlog.Budget, "txco_memory_exhausted", "a run exhausted its memory (txco_memory_exhausted); build smaller values, or raise --max-run-bytes"}
	heldBudget   = budget{errlog.Memory, "txco_node_busy", "a run was refused memory (txco_node_busy): " + held.ErrNoRoom.Error()}
)

// exhaust replaces the envelope with a budget reply.
func (m *Machine) exhaust(b budget, figures ...value.Member) {
	m.track()
	m.Status, m.ReplyBytes = Exhausted, 0
	var steps []value.Value
	for hop := max(2, m.hops-2); hop <= m.hops; hop++ {
		steps = append(steps, value.NewString(m.entered(hop-1).Stage+"->"+m.entered(hop).Stage))
	}
	stage := m.entered(m.hops).Stage
	m.Env.Replace(value.NewObject(append(figures,
		text("code", b.code),
		text("last_stage", stage),
		value.Member{Key: "last_transitions", Value: value.NewArray(steps...)},
	)...))
	m.Problems = append(m.Problems, Problem{Kind: b.kind, Err: builtin.WithData(b.cause, errors.New("at "+stage))})
}
