package resolve

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// Op is what the compiler knows of something that EXEC can call.
type Op struct {
	Name               string // Jump, HTTP, or Scheme and a name
	Required, Optional []string
	BootOnly           bool
	Reach              Reach
}

// The names of the ops that a rule calls by a stage or a URL, and what others' begin with.
const (
	Jump   = "jump"
	HTTP   = "http"
	Scheme = "txco://"
)

// Reach is how much of the envelope an op's result can change.
type Reach uint8

// The reaches.
const (
	Nothing  Reach = iota
	Data           // any key
	Anything       // the verdicts too
)

// MaxTimeout is the longest that a rule may give its op.
const MaxTimeout = 10 * time.Minute

var (
	commonOptions = []string{"timeout", "redact", "omit"}
	// quotedOptions name a path, and seldom mean the value at one.
	quotedOptions = []string{"into", "status_into", "body_path", "redact", "omit"}
	// TargetOptions are the options that name a path to write to.
	TargetOptions = []string{"to", "into", "status_into"}
)

// Takes reports whether the op has an option, besides those that all have.
func (op *Op) Takes(option string) bool {
	return slices.Contains(op.Required, option) || slices.Contains(op.Optional, option)
}

func (r *resolver) exec(tree *syntax.Rule, stage string) {
	for _, option := range tree.With {
		if path, ok := option.Value.(*syntax.Path); ok && slices.Contains(quotedOptions, option.Target.Keys[0]) {
			r.Warnf(path.Pos, `this gives %s the value at that path; to name the path, put it in quotes: "%s"`, option.Target.Keys[0], envelope.FormatPath(path.Keys))
		}
	}
	if tree.Exec == nil {
		return
	}
	r.Op = r.findOp(tree.Exec.Pos, tree.Exec.Value.Text(), stage)
	if r.Op != nil {
		r.checkOptions(tree.Exec.Pos, tree.With)
	}
}

func (r *resolver) findOp(pos syntax.Pos, target, stage string) *Op {
	scheme, name, hasScheme := strings.Cut(target, "://")
	switch op := r.Ops[target]; {
	case !hasScheme:
		if stack, _, ok := syntax.ParseJump(target); ok && stack != "" {
			return r.Ops[Jump]
		}
		r.Errorf(pos, `EXEC takes an op, such as "txco://noop", or a stage, such as "%s"%s`, stage, r.suggestOp(target))
	case scheme == "http" || scheme == "https":
		return r.Ops[HTTP]
	case scheme+"://" != Scheme:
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
	for _, name := range slices.Sorted(maps.Keys(r.Ops)) {
		if name, ok := strings.CutPrefix(name, Scheme); ok {
			names = append(names, name)
		}
	}
	return syntax.Suggest(Scheme, word, names)
}

func (r *resolver) checkOptions(pos syntax.Pos, options []syntax.Assign) {
	known := slices.Concat(r.Op.Required, r.Op.Optional, commonOptions)
	for _, option := range options {
		name := option.Target.Keys[0]
		literal, _ := option.Value.(*syntax.Literal)
		switch {
		case !slices.Contains(known, name):
			r.Warnf(option.Target.Pos, "this op ignores the option %.40s%s", name, syntax.Suggest("", name, known))
		case literal != nil && literal.Value.Kind() == value.String && slices.Contains(TargetOptions, name):
			if path := envelope.ParsePath(literal.Value.Text()); path != nil {
				r.allows(&syntax.Path{Span: literal.Span, Keys: path})
			}
		}
	}
	for _, name := range r.Op.Required {
		if !slices.ContainsFunc(options, func(a syntax.Assign) bool { return a.Target.Keys[0] == name }) {
			r.Warnf(pos, "this op always fails: it needs WITH %s = …", name)
		}
	}
}
