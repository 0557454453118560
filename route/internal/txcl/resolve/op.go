package resolve

import (
	"cmp"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/syntax"
)

// exec finds the rule's op and its options, and warns of an option that names a path which cannot be written.
func (r *resolver) exec(stage string) {
	if r.Exec != nil {
		r.Op = r.findOp(r.Exec.Pos, r.Exec.Value.Text(), stage)
	}
	if op := r.Op; op != nil && op.OnlyOne && r.Gives(op.OneOf[0]) && r.Gives(op.OneOf[1]) {
		r.Errorf(r.Exec.Pos, "%s takes %s or %s, but not both; leave out one, or use two rules", op.Name, op.OneOf[0], op.OneOf[1])
	}
	for i, given := range r.With {
		option := cmp.Or(r.Op, new(builtin.Op)).Option(given.Target.Keys[0])
		r.With[i].Option = option
		if option == nil || option.Type != builtin.TargetPath || !given.Value.Value.IsString() {
			continue
		}
		if path := envelope.ParsePath(given.Value.Value.Text()); path != nil {
			r.allows(given.Value.Pos, path)
		}
	}
}

func (r *resolver) findOp(pos syntax.Pos, target, stage string) *builtin.Op {
	scheme, _, _ := strings.Cut(target, "://")
	stack, _, isJump := syntax.ParseJump(target)
	switch op := builtin.LookupOp(target); {
	case op == nil && scheme+"://" != builtin.Scheme:
		r.Errorf(pos, "unknown scheme %.40q: EXEC takes txco://, http:// or https://", scheme)
	case op == nil:
		r.Errorf(pos, "unknown op %.80s%s", target, suggestOp(target))
	case op.Jumps && (!isJump || stack == ""):
		r.Errorf(pos, `EXEC takes an op, such as "txco://noop", or a stage, such as "%s"%s`, stage, suggestOp(target))
	case op.BootOnly && !r.Guard.Boot:
		r.Errorf(pos, "%s exists only in the stack _sys/boot", target)
	case op.NeedsTenant && r.Guard.Boot:
		r.Errorf(pos, "the boot stack belongs to no tenant, and so cannot use %s; move this rule to the stack that it routes to", target)
	default:
		return op
	}
	return nil
}

func suggestOp(target string) syntax.Hint {
	var names []string
	for _, op := range builtin.Ops {
		if name, ok := strings.CutPrefix(op.Name, builtin.Scheme); ok {
			names = append(names, name)
		}
	}
	if near := syntax.Closest(strings.TrimPrefix(target, builtin.Scheme), names); near != "" {
		return syntax.DidYouMean(target, builtin.Scheme+near)
	}
	return syntax.Hint{}
}
