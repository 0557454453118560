package engine

import (
	"math"
	"slices"

	"github.com/txco/txco/route/internal/oracle/internal/txcl"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// What things cost, in fuel.
const (
	scopeFuel  = 10
	repeatFuel = 50 // on top, for a transition that the run has made before
	execFuel   = 25
)

const unlimitedHops = math.MaxInt64

type transition struct{ from, to *txcl.Scope }

// meter counts a run's hops and fuel.
type meter struct {
	fuel     int64
	hops     int64 // scopes entered
	hopsLeft int64
	current  *txcl.Scope
	jumped   bool          // until then, no transition can repeat
	made     []transition  // each distinct transition so far
	latest   [3]transition // a ring, indexed by hops
}

func (m *meter) begin(maxHops int, fuel int64) {
	m.fuel, m.hopsLeft = fuel, int64(maxHops)
	if maxHops <= 0 {
		m.hopsLeft = unlimitedHops
	}
}

func (m *meter) reset() {
	clear(m.made)
	*m = meter{made: m.made[:0]}
}

func (m *meter) lowerHops(ttl value.Value) {
	if n, ok := ttl.Number(); ok && n.Float() < float64(m.hopsLeft) {
		m.hopsLeft = int64(max(n.Float(), 0))
	}
}

// enter charges for a scope. It returns the budget reply if the run cannot pay.
func (r *run) enter(scope *txcl.Scope) value.Value {
	// Rules read both figures as they stood before this entry.
	r.facts.Fuel = r.fuel
	if r.hopsLeft != unlimitedHops {
		r.facts.TTL = value.NewInt(r.hopsLeft)
		r.hopsLeft--
	}
	r.hops++
	r.fuel += scopeFuel
	if step := (transition{r.current, scope}); step.from != nil {
		r.latest[r.hops%int64(len(r.latest))] = step
		if r.jumped && slices.Contains(r.made, step) {
			r.fuel += repeatFuel
		} else {
			r.made = append(r.made, step)
		}
	}
	r.current = scope

	switch maxFuel := r.engine.MaxFuel; {
	case r.hopsLeft <= 0:
		return r.exhausted("txcl_scope_ttl_exhausted", count("max_ttl", int64(r.engine.MaxHops)), count("consumed", r.hops))
	case maxFuel > 0 && r.fuel > maxFuel:
		return r.exhausted("txco_fuel_exhausted", count("max_fuel", maxFuel), count("fuel_used", r.fuel))
	}
	return value.Value{}
}

// exhausted builds a budget reply.
func (m *meter) exhausted(code string, figures ...value.Member) value.Value {
	var steps []value.Value
	for i := range int64(len(m.latest)) {
		if step := m.latest[(m.hops+1+i)%int64(len(m.latest))]; step.from != nil {
			steps = append(steps, value.NewString(step.from.Stage+"->"+step.to.Stage))
		}
	}
	return value.NewObject(append(figures,
		text("code", code),
		text("last_stage", m.current.Stage),
		value.Member{Key: "last_transitions", Value: value.NewArray(steps...)},
	)...)
}
