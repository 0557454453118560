package txcl

import (
	"slices"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// effects is what the checks of a whole stack know of a rule. Whatever cannot
// be known counts as a way out, so that a warning is seldom wrong.
type effects struct {
	file   *source // for a warning at its jump
	tree   *syntax.Rule
	at     syntax.Pos
	jumps  bool // to the scope numbered target, in its own stack
	target int
	leaves bool // it may halt, or jump to somewhere unknown
	writes []value.Path
	opaque bool // it may write or delete anything
	varies bool // its WHEN may change with no write
	awaits awaited
}

var (
	haltPath   = envelope.At("halt")
	gotoPath   = envelope.At("goto")
	deletePath = envelope.At("delete")

	movingFacts = []value.Path{resolve.TTL, envelope.At("fuel_used"), envelope.At("error")}
)

func (c *compiler) effectsOf(tree *syntax.Rule) (e effects) {
	jump := func(to syntax.Expr) {
		literal, ok := to.(*syntax.Literal)
		e.jumps, e.at = false, to.Position()
		if ok {
			stack, number, valid := syntax.ParseJump(literal.Value.Text())
			e.jumps, e.target = valid && (stack == "" || stack == c.rule.Scope.Stack.Name), number
		}
		e.leaves = e.leaves || !e.jumps
	}
	switch op := c.rule.Op; {
	case op == nil:
	case op.Name == builtin.Jump:
		jump(tree.Exec)
	default:
		e.opaque, e.leaves = op.Reach == builtin.Data, op.Reach == builtin.Anything
	}
	assigns := slices.Concat(tree.Emit, slices.Concat(tree.SetAfter...))
	for _, p := range tree.Picks() {
		assigns = append(assigns, syntax.Assign{Target: p.Target, Value: p.Source})
	}
	for _, a := range assigns {
		switch path := a.Target.Keys; {
		case slices.Equal(path, gotoPath):
			jump(a.Value)
		case slices.Equal(path, haltPath):
			e.leaves = true
		case path.HasPrefix(deletePath):
			e.opaque = true
		default:
			e.writes = append(e.writes, path)
		}
	}
	for node := range syntax.All(tree.When) {
		path, isPath := node.(*syntax.Path)
		_, calls := node.(*syntax.Call)
		e.varies = e.varies || calls || isPath && path.Keys.Related(movingFacts)
	}
	e.tree = tree
	e.awaits = awaitedBy(tree.When)
	return e
}

const endlessLoop = "this jump makes a loop with no way out, which runs until its budget is spent: give it a WHEN that the loop changes"

// maxLoopSteps bounds the search in one stack.
const maxLoopSteps = 1 << 20

// warnOfLoops warns of each backward jump that, once taken, is taken for ever.
func (b *builder) warnOfLoops() {
	steps := 0
	for _, scope := range b.stack.Scopes {
		for _, rule := range scope.Rules {
			if e := b.effects[rule]; e.jumps && e.target <= scope.Number && b.endless(rule, &steps) {
				b.report(e.file, syntax.Error{Pos: e.at, Message: endlessLoop}, true)
			}
		}
	}
}

// endless follows every way on from a rule's jump, taking it that the rule fires
// again, and reports whether none leads out and nothing could stop it firing.
func (b *builder) endless(jumper *Rule, steps *int) bool {
	var reads []value.Path
	for _, t := range jumper.terms {
		reads = append(reads, t.reads...)
	}
	mutable := slices.ContainsFunc(reads, b.stack.Guard.Allows)
	seen := map[*Scope]bool{}
	for queue := []*Scope{jumper.Scope}; len(queue) > 0; queue = queue[1:] {
		scope := queue[0]
		if scope == nil {
			return false
		}
		if seen[scope] {
			continue
		}
		seen[scope] = true
		fallsThrough := true
		for _, rule := range scope.Rules {
			e := b.effects[rule]
			changesWhen := e.opaque && mutable || slices.ContainsFunc(e.writes, func(p value.Path) bool { return p.Related(reads) })
			*steps += 1 + len(e.writes)*len(reads)
			if *steps > maxLoopSteps || e.leaves || changesWhen || rule == jumper && e.varies {
				return false
			}
			if e.jumps {
				queue = append(queue, b.stack.From(e.target))
				certain := (rule == jumper || rule.terms == nil) && rule.Priority == scope.Rules[0].Priority
				fallsThrough = fallsThrough && !certain
			}
		}
		if fallsThrough {
			queue = append(queue, scope.Next)
		}
	}
	return true
}
