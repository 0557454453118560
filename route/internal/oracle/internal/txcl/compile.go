package txcl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// maxDiagnostics bounds the errors, and apart from them the warnings, of one file.
const maxDiagnostics = 20

// compiler turns the tree of one rule into closures.
type compiler struct {
	rule  *Rule
	guard envelope.Guard
	// private lists the "@" paths that the rule writes in its own view.
	private          []value.Path
	errors, warnings []syntax.Error
}

func compileRule(r *Rule, path, src string) ([]Diagnostic, effects) {
	tree, errs := syntax.Parse(src)
	c := &compiler{rule: r, guard: r.Scope.Stack.Guard, errors: errs}
	r.Priority = tree.Priority
	if tree.When != nil {
		c.when(tree.When)
	}
	c.notePrivate(tree)
	r.set = c.assignments(tree.Set, c.destination)
	r.options = c.assignments(tree.With, c.destination)
	c.noteHints(tree.With)
	if tree.Select != nil {
		r.picks = c.picks(tree.Select.Picks)
	}
	if tree.Exec != nil {
		c.exec(tree.Exec, tree.With)
	}
	r.emit = c.assignments(tree.Emit, c.emitted)
	for _, clause := range tree.SetAfter {
		r.setAfter = append(r.setAfter, c.assignments(clause, c.guarded))
	}
	r.Prepares = tree.Exec != nil || tree.Select != nil || len(tree.Set)+len(tree.With) > 0
	if !r.Prepares {
		r.direct = directFields(r.emit)
	}

	var found []Diagnostic
	for i, e := range slices.Concat(c.errors, c.warnings) {
		d := diagnose(path, src, e.Pos, e.Message)
		d.Warning = i >= len(c.errors)
		found = append(found, d)
	}
	slices.SortStableFunc(found, func(a, b Diagnostic) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	e, at := c.effectsOf(tree)
	if e.jumps {
		e.warning = diagnose(path, src, at, "this jump makes a loop with no way out, which runs until its budget is spent: give it a WHEN that the loop changes")
		e.warning.Warning = true
	}
	return found, e
}

func note(list *[]syntax.Error, pos syntax.Pos, format string, args []any) {
	if len(*list) < maxDiagnostics {
		*list = append(*list, syntax.Error{Pos: pos, Message: fmt.Sprintf(format, args...)})
	}
}

func (c *compiler) errorf(pos syntax.Pos, format string, args ...any) {
	note(&c.errors, pos, format, args)
}

func (c *compiler) warnf(pos syntax.Pos, format string, args ...any) {
	note(&c.warnings, pos, format, args)
}

func (c *compiler) notePrivate(tree *syntax.Rule) {
	add := func(p *syntax.Path) {
		if !c.guard.Allows(p.Keys) {
			c.private = append(c.private, p.Keys)
		}
	}
	for _, a := range tree.Set {
		add(a.Target)
	}
	if tree.Select != nil {
		for _, p := range tree.Select.Picks {
			add(p.Target)
		}
	}
}

func (c *compiler) noteHints(options []syntax.Assign) {
	for _, option := range options {
		if path, ok := option.Value.(*syntax.Path); ok && slices.Contains(quotedOptions, option.Target.Keys[0]) {
			c.warnf(path.Pos, `this gives %s the value at that path; to name the path, put it in quotes: "%s"`, option.Target.Keys[0], envelope.FormatPath(path.Keys))
		}
		switch literal, ok := option.Value.(*syntax.Literal); {
		case ok && option.Target.Keys[0] == "redact":
			c.rule.Scope.Stack.Hints.Add(literal.Value, value.Value{})
		case ok && option.Target.Keys[0] == "omit":
			c.rule.Scope.Stack.Hints.Add(value.Value{}, literal.Value)
		}
	}
}

func (c *compiler) assignments(list []syntax.Assign, to func(*syntax.Path) destination) []assignment {
	var compiled []assignment
	for _, a := range list {
		d, v := to(a.Target), c.operand(a.Value)
		if _, err := b64decode(v.known.Text()); err != nil && slices.Equal(d.path, writePath) {
			c.warnf(a.Value.Position(), `@tcp.res.write takes base64: write b64"text", or &b64encode(…)`)
		}
		compiled = append(compiled, assignment{d, v.eval, v.known})
	}
	return compiled
}

func (c *compiler) picks(list []syntax.Pick) []pick {
	var compiled []pick
	for _, p := range list {
		fallback := constant(value.NewString(""))
		if p.Default != nil {
			fallback = c.operand(p.Default)
		}
		// A fact selected under its own name is for the op alone, and no mistake.
		to := c.guarded
		if p.Target == p.Source {
			to = c.destination
		}
		compiled = append(compiled, pick{to(p.Target), c.ref(p.Source), fallback.eval})
	}
	return compiled
}

func (c *compiler) destination(p *syntax.Path) destination {
	return destination{path: p.Keys, ref: envelope.NewRef(p.Keys), writable: c.guard.Allows(p.Keys)}
}

// guarded is destination for a write that is meant to reach the envelope.
func (c *compiler) guarded(p *syntax.Path) destination {
	d := c.destination(p)
	if !d.writable {
		c.warnDropped(p.Pos, p.Keys)
	}
	return d
}

func (c *compiler) emitted(p *syntax.Path) destination {
	if slices.Equal(p.Keys, ttlPath) {
		return destination{path: p.Keys, ttl: true}
	}
	return c.guarded(p)
}

var (
	ttlPath   = envelope.At("ttl")
	bodyPath  = envelope.At("client.body")
	statePath = envelope.At("tcp.state")
	writePath = envelope.At("tcp.res.write")

	verdictNames = []string{"halt", "goto", "delete", "telemetry", "tcp.res.write", "tcp.res.action", "tcp.res.state"}
	fieldNames   = slices.Concat(verdictNames, strings.Fields(`src rid ttl fuel_used op step tenant stack ingress
		hostname_verified error.rule error.message route.tenant route.stack client.ip client.body client.text
		client.json tcp.listener tcp.inlet tcp.host tcp.phase tcp.state tcp.local.ip tcp.local.port tcp.remote.port
		tcp.tls.enabled tcp.tls.sni tcp.tls.alpn tcp.tls.version tcp.tls.client.subject tcp.tls.client.sans
		tcp.tls.client.fingerprint`))
)

func (c *compiler) warnDropped(pos syntax.Pos, path value.Path) {
	hint := syntax.Suggest("@", strings.Join(path[1:], "."), verdictNames)
	if path.HasPrefix(statePath) {
		hint = "; write to @tcp.res.state to change it"
	}
	c.warnf(pos, "%s is read-only, so this write is dropped%s", envelope.FormatPath(path), hint)
}

// ref resolves a path that is read, and warns of an "@" field that looks misspelt.
func (c *compiler) ref(p *syntax.Path) envelope.Ref {
	if p.Keys[0] == envelope.Reserved && len(p.Keys) > 1 && len(c.warnings) < maxDiagnostics && !c.isField(p.Keys) {
		for end := 2; end <= min(len(p.Keys), 4); end++ {
			if hint := syntax.Suggest("@", strings.Join(p.Keys[1:end], "."), fieldNames); hint != "" && !c.isField(p.Keys[:end]) {
				c.warnf(p.Pos, "nothing sets %s%s", envelope.FormatPath(p.Keys[:end]), hint)
				break
			}
		}
	}
	return envelope.NewRef(p.Keys)
}

var fieldPaths = func() (paths []value.Path) {
	for _, name := range fieldNames {
		paths = append(paths, envelope.At(name))
	}
	return paths
}()

func (c *compiler) isField(path value.Path) bool {
	return slices.Contains(c.guard.Handlers, path[1]) || related(fieldPaths, path) || related(c.private, path)
}
