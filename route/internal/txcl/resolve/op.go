package resolve

import (
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/syntax"
)

func (r *resolver) exec(tree *syntax.Rule, stage string) {
	if tree.Exec == nil {
		return
	}
	r.Op = r.findOp(tree.Exec.Pos, tree.Exec.Value.Text(), stage)
	if r.Op != nil {
		r.checkTargets(tree.With)
	}
}

func (r *resolver) findOp(pos syntax.Pos, target, stage string) *builtin.Op {
	scheme, name, hasScheme := strings.Cut(target, "://")
	switch op := builtin.LookupOp(target); {
	case !hasScheme:
		if stack, _, ok := syntax.ParseJump(target); ok && stack != "" {
			return builtin.LookupOp(builtin.Jump)
		}
		r.Errorf(pos, `EXEC takes an op, such as "txco://noop", or a stage, such as "%s"%s`, stage, r.suggestOp(target))
	case scheme == "http" || scheme == "https":
		return builtin.LookupOp(builtin.HTTP)
	case scheme+"://" != builtin.Scheme:
		r.Errorf(pos, "unknown scheme %.40q: EXEC takes txco://, http:// or https://", scheme)
	case op == nil:
		r.Errorf(pos, "unknown op %.80s%s", target, r.suggestOp(name))
	case op.BootOnly && !r.Guard.Boot:
		r.Errorf(pos, "%s exists only in the stack _sys/boot", target)
	default:
		return op
	}
	return nil
}

func (r *resolver) suggestOp(word string) string {
	var names []string
	for _, op := range builtin.Ops {
		if name, ok := strings.CutPrefix(op.Name, builtin.Scheme); ok {
			names = append(names, name)
		}
	}
	return syntax.Suggest(builtin.Scheme, word, names)
}

// checkTargets warns of an option that names a path which cannot be written.
func (r *resolver) checkTargets(options []syntax.Assign) {
	for _, given := range options {
		option := r.Op.Option(given.Target.Keys[0])
		literal, _ := given.Value.(*syntax.Literal)
		if option == nil || option.Type != builtin.TargetPath || literal == nil || !literal.Value.IsString() {
			continue
		}
		if path := envelope.ParsePath(literal.Value.Text()); path != nil {
			r.allows(&syntax.Path{Span: literal.Span, Keys: path})
		}
	}
}
