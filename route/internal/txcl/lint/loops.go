package lint

import (
	"slices"
	"sort"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// effects is what a rule may do to its run. Whatever cannot be known counts as a way out of
// a loop, so that a warning is seldom wrong.
type effects struct {
	jump   *resolve.Expr // where it names the scope numbered target, in its own stack; or nil
	target int
	leaves bool // it may halt, or jump to somewhere unknown
	writes []value.Path
	opaque bool // it may write or delete anything
}

func effectsOf(r *resolve.Rule, stack string) (e effects) {
	jump := func(to *resolve.Expr) {
		name, number, valid := syntax.ParseJump(to.Value.Text())
		e.jump, e.target = to, number
		if !valid || name != "" && name != stack {
			e.jump, e.leaves = nil, true
		}
	}
	switch {
	case r.Op == nil:
	case r.Op.Jumps:
		jump(r.Exec)
	default:
		e.opaque, e.leaves = r.Op.Reach == builtin.Data, r.Op.Reach == builtin.Anything
	}
	assigns := r.Writes()
	for _, p := range r.Picks {
		assigns = append(assigns, resolve.Assign{Target: p.Target, Value: p.Source})
	}
	for _, a := range assigns {
		switch path := a.Target.Keys; {
		case slices.Equal(path, envelope.Goto.Path):
			jump(a.Value)
		case slices.Equal(path, envelope.Halt.Path):
			e.leaves = true
		case path.HasPrefix(envelope.Delete.Path):
			e.opaque = true
		default:
			e.writes = append(e.writes, path)
		}
	}
	return e
}

var movingFacts = []value.Path{resolve.TTL, envelope.At("fuel_used"), envelope.At("error")}

// varies reports whether a condition may change with no write.
func varies(when *resolve.Expr) bool {
	for node := range when.Find(resolve.Call, resolve.DefCall, resolve.Path) {
		if !node.Is(resolve.Path) || node.Keys.Related(movingFacts) {
			return true
		}
	}
	return false
}

// loops warns of each backward jump that, once taken, is taken for ever.
func (l *stackLinter) loops() {
	for _, r := range l.rules {
		if r.jump != nil && r.target <= r.Scope && l.endless(r) {
			r.warnf(r.jump.Pos, "this jump makes a loop with no way out, which runs until its budget is spent: give it a WHEN that the loop changes")
		}
	}
}

// from returns the index of the first rule in a scope at or above a number.
func (l *stackLinter) from(number int) int {
	return sort.Search(len(l.rules), func(i int) bool { return l.rules[i].Scope >= number })
}

// endless follows every way on from a rule's jump, taking it that the rule fires
// again, and reports whether none leads out and nothing could stop it firing.
func (l *stackLinter) endless(jumper *Source) bool {
	reads := jumper.When.Paths()
	mutable := slices.ContainsFunc(reads, l.guard.Allows)
	seen := map[int]bool{}
	for queue := []int{l.from(jumper.Scope)}; len(queue) > 0; queue = queue[1:] {
		first := queue[0]
		if first == len(l.rules) {
			return false
		}
		if seen[first] {
			continue
		}
		seen[first] = true
		next, fallsThrough := l.from(l.rules[first].Scope+1), true
		for _, r := range l.rules[first:next] {
			l.steps += 1 + len(r.writes)*len(reads)
			if l.spent() {
				return false
			}
			changesWhen := r.opaque && mutable || slices.ContainsFunc(r.writes, func(p value.Path) bool { return p.Related(reads) })
			if r.leaves || changesWhen || r == jumper && varies(r.When) {
				return false
			}
			if r.jump != nil {
				queue = append(queue, l.from(r.target))
				certain := (r == jumper || r.When == nil) && r.Priority == l.rules[first].Priority
				fallsThrough = fallsThrough && !certain
			}
		}
		if fallsThrough {
			queue = append(queue, next)
		}
	}
	return true
}
