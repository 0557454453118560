package txcl

import (
	"maps"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// Op is what a rule's EXEC calls.
type Op uint8

// The ops. Package ops implements them.
const (
	NoOp Op = iota // the rule has no EXEC
	OpJump
	OpNoop
	OpCopy
	OpDetectTenant
	OpRoute
	OpKVGet
	OpKVSet
	OpKVDelete
	OpKVIncr
	OpKVCas
	OpKVList
	OpHTTP
)

// Waits reports whether the op waits for something outside the run.
func (op Op) Waits() bool { return op >= OpKVGet }

// opSpec is what the compiler checks a call of an op against.
type opSpec struct {
	op                 Op
	required, optional []string
	bootOnly           bool
}

const opScheme = "txco://"

var builtinOps = map[string]opSpec{
	"noop":          {op: OpNoop},
	"copy":          {op: OpCopy, required: []string{"from", "to"}, optional: []string{"fallback", "encode"}},
	"detect-tenant": {op: OpDetectTenant, bootOnly: true},
	"route":         {op: OpRoute, bootOnly: true},

	"kv/get":    {op: OpKVGet, required: []string{"key"}, optional: []string{"namespace", "into", "fallback"}},
	"kv/set":    {op: OpKVSet, required: []string{"key"}, optional: []string{"namespace", "value", "from", "ttl"}},
	"kv/delete": {op: OpKVDelete, required: []string{"key"}, optional: []string{"namespace"}},
	"kv/incr":   {op: OpKVIncr, required: []string{"key"}, optional: []string{"namespace", "by", "ttl", "into"}},
	"kv/cas":    {op: OpKVCas, required: []string{"key"}, optional: []string{"namespace", "value", "from", "expected", "ttl", "into"}},
	"kv/list":   {op: OpKVList, optional: []string{"namespace", "after", "limit", "into"}},
}

var httpOp = opSpec{op: OpHTTP, optional: []string{"method", "url", "headers", "secrets", "body_encoding", "body_path", "into", "status_into"}}

var (
	commonOptions = []string{"timeout", "redact", "omit"}
	// quotedOptions name a path, and seldom mean the value at one.
	quotedOptions = []string{"into", "status_into", "body_path", "redact", "omit"}
	// targetOptions are the options that name a path to write to.
	targetOptions = []string{"to", "into", "status_into"}
)

func (c *compiler) exec(target *syntax.Literal, options []syntax.Assign) {
	c.rule.Target = target.Value.Text()
	if spec, ok := c.resolveOp(target.Pos, c.rule.Target); ok {
		c.rule.Op = spec.op
		c.checkOptions(target.Pos, spec, options)
	}
}

func (c *compiler) resolveOp(pos syntax.Pos, target string) (opSpec, bool) {
	scheme, name, hasScheme := strings.Cut(target, "://")
	switch spec, known := builtinOps[name]; {
	case !hasScheme:
		if stack, _, ok := ParseJump(target); ok && stack != "" {
			return opSpec{op: OpJump}, true
		}
		c.errorf(pos, `EXEC takes an op, such as "txco://noop", or a stage, such as "%s"%s`,
			c.rule.Scope.Stage, syntax.Suggest(opScheme, target, opNames()))
	case scheme == "http" || scheme == "https":
		return httpOp, true
	case scheme+"://" != opScheme:
		c.errorf(pos, "unknown scheme %.40q: EXEC takes txco://, http:// or https://", scheme)
	case !known:
		c.errorf(pos, "unknown op %.80s%s", target, syntax.Suggest(opScheme, name, opNames()))
	case spec.bootOnly && !c.guard.Boot:
		c.errorf(pos, "%s exists only in the stack %s", target, BootStack)
	default:
		return spec, true
	}
	return opSpec{}, false
}

func opNames() []string { return slices.Sorted(maps.Keys(builtinOps)) }

func (c *compiler) checkOptions(pos syntax.Pos, spec opSpec, options []syntax.Assign) {
	known := slices.Concat(spec.required, spec.optional, commonOptions)
	for _, option := range options {
		name := option.Target.Keys[0]
		literal, _ := option.Value.(*syntax.Literal)
		switch {
		case !slices.Contains(known, name):
			c.warnf(option.Target.Pos, "this op ignores the option %.40s%s", name, syntax.Suggest("", name, known))
		case literal != nil && literal.Value.Kind() == value.String && slices.Contains(targetOptions, name):
			if path := envelope.ParsePath(literal.Value.Text()); path != nil && !c.guard.Allows(path) {
				c.warnDropped(literal.Pos, path)
			}
		}
	}
	for _, name := range spec.required {
		if !slices.ContainsFunc(options, func(a syntax.Assign) bool { return a.Target.Keys[0] == name }) {
			c.warnf(pos, "this op always fails: it needs WITH %s = …", name)
		}
	}
}
