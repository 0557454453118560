package txcl

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// stackLinter finds the mistakes that only the rules of a stack show together.
type stackLinter struct {
	*builder
	rules []*Rule // in the order that they run

	// What the rules do between them.
	written, writtenOnConnect []value.Path
	mentioned                 []value.Path
	mayBeAbsent               []value.Path // where kv/get puts what may not exist
	handlesFailures           bool
	parsesResponses           bool // whether an HTTP op has into
	mergesResponses           bool // whether one has neither into nor trust
	writesAnything            bool // whether a path that is written is known only at run time
}

// maxStackLintSteps bounds the rules, times the paths that each is compared with.
const maxStackLintSteps = 1 << 24

func (b *builder) lintStack() {
	l := &stackLinter{builder: b}
	for _, scope := range b.stack.Scopes {
		for _, rule := range scope.Rules {
			l.note(rule, b.effects[rule])
		}
	}
	l.connectRun()
	l.written, l.mentioned = distinct(l.written), distinct(l.mentioned)
	if len(l.mentioned)*(len(l.written)+len(l.rules)) > maxStackLintSteps {
		return
	}
	for _, rule := range l.rules {
		tree := b.effects[rule].tree
		for node := range syntax.All(tree.When) {
			if test, ok := node.(*syntax.Test); ok {
				l.comparedWithNumber(rule, test)
			}
		}
		l.readsResponse(rule, tree)
		if rule.Op != nil && rule.Op.Name == builtin.HTTP {
			l.request(rule, tree)
		}
	}
}

func distinct(paths []value.Path) []value.Path {
	slices.SortFunc(paths, slices.Compare)
	return slices.CompactFunc(paths, slices.Equal)
}

func (l *stackLinter) warnf(rule *Rule, at syntax.Pos, format string, args ...any) {
	message := "rule " + rule.Name + " " + fmt.Sprintf(format, args...)
	l.report(l.effects[rule].file, syntax.Error{Pos: at, Message: message}, true)
}

func optionOf(tree *syntax.Rule, name string) syntax.Expr { return (&linter{rule: tree}).option(name) }

// pathOption returns the path that is written out for an option, or nil.
func pathOption(tree *syntax.Rule, name string) value.Path {
	text, _ := stringOf(optionOf(tree, name))
	return envelope.ParsePath(text)
}

func (l *stackLinter) note(rule *Rule, e effects) {
	l.rules = append(l.rules, rule)
	l.mentioned = append(l.mentioned, rule.mentions...)
	l.handlesFailures = l.handlesFailures || rule.Handles(nil)
	l.written = append(l.written, e.writes...)
	if e.tree.When == nil || strings.Contains(e.tree.When.Source(), `"connect"`) || strings.Contains(e.tree.When.Source(), `@client.body == ""`) {
		l.writtenOnConnect = append(l.writtenOnConnect, e.writes...)
	}
	if rule.Op == nil {
		return
	}
	l.written = append(l.written, value.Path{"_kv"}, value.Path{"_tcp"})
	for _, option := range rule.Op.Options {
		if path := pathOption(e.tree, option.Name); option.Type == builtin.TargetPath && path != nil {
			l.written = append(l.written, path)
		} else if option.Type == builtin.TargetPath && optionOf(e.tree, option.Name) != nil {
			l.writesAnything = true
		}
	}
	into := optionOf(e.tree, "into")
	switch {
	case rule.Op.Name == builtin.HTTP && into != nil:
		l.parsesResponses = true
	case rule.Op.Name == builtin.HTTP && optionOf(e.tree, "trust") != nil:
		l.writesAnything = true
	case rule.Op.Name == builtin.HTTP:
		l.mergesResponses = true
	case rule.Op.Name == "txco://kv/get" && optionOf(e.tree, "fallback") == nil && into == nil:
		l.mayBeAbsent = append(l.mayBeAbsent, value.Path{"_kv"})
	case rule.Op.Name == "txco://kv/get" && optionOf(e.tree, "fallback") == nil:
		l.mayBeAbsent = append(l.mayBeAbsent, pathOption(e.tree, "into"))
	}
}

// connectRun warns of a rule that would close every connection.
func (l *stackLinter) connectRun() {
	if l.handlesFailures || !strings.HasPrefix(path.Base(l.stack.Name), "_") {
		return
	}
	if rule, err := l.stack.rehearseConnect(); err != nil {
		l.warnf(rule, l.effects[rule].tree.Pos, `also fires on the connect run, and fails there (%v), which closes every connection; add WHEN @tcp.phase == "line"`, err)
	}
}

var statePath, errorStatusPath = envelope.At("tcp.state"), envelope.At("error.status")

// comparedWithNumber warns of a test that takes what is not there yet for 0, or a success for a failure.
func (l *stackLinter) comparedWithNumber(rule *Rule, test *syntax.Test) {
	left, isPath := test.Left.(*syntax.Path)
	right, isLiteral := test.Right.(*syntax.Literal)
	if !isPath || !isLiteral || !right.Value.IsNumber() {
		return
	}
	if slices.Equal(left.Keys, errorStatusPath) && test.Op == "==" && int(right.Value.Float())/100 == 2 && l.mergesResponses && !l.parsesResponses {
		l.warnf(rule, test.Pos, "never fires: with no into, a 2xx response succeeds whatever its body; EMIT in the rule that makes the request")
	}
	absent := containsPath(l.mayBeAbsent, left.Keys)
	if left.Keys.HasPrefix(statePath) {
		absent = !append(slices.Clone(envelope.State.Path), left.Keys[len(statePath):]...).Related(l.writtenOnConnect)
	}
	holdsForZero := relations[test.Op].ordered(value.CompareNumbers(value.NewInt(0), right.Value))
	if absent && holdsForZero != (test.Op == "!=") && !asksIfPresent(l.effects[rule].tree.When) {
		l.warnf(rule, test.Pos, "compares %s, which is no number while it is missing; to count it as 0, write &coalesce(%[1]s, 0), or else test exists %[1]s", left.Text)
	}
}

// asksIfPresent reports whether a condition shows that its author has thought of what is missing.
func asksIfPresent(when syntax.Expr) bool {
	for node := range syntax.All(when) {
		if _, ok := node.(*syntax.Exists); ok || isNull(node) {
			return true
		}
	}
	return false
}

// readsResponse warns of a private key that only a response could give.
func (l *stackLinter) readsResponse(rule *Rule, tree *syntax.Rule) {
	if !l.mergesResponses || l.writesAnything {
		return
	}
	for _, path := range rule.mentions {
		top := path[:1]
		private := value.IsPrivate(top[0]) && top[0] != envelope.Reserved && top[0] != envelope.Timestamp
		if private && !slices.Contains(rule.views, top[0]) && !top.Related(l.written) {
			l.warnf(rule, tree.Pos, "reads %s, which no rule writes, and a response's keys that start with _ are dropped; put the response somewhere WITH into, or add trust = true", envelope.FormatPath(top))
			return
		}
	}
}

// request warns of a status that nothing looks at, and of a body that leaves out what the rules have kept.
func (l *stackLinter) request(rule *Rule, tree *syntax.Rule) {
	if status := pathOption(tree, "status_into"); status != nil && value.IsPrivate(status[0]) && !status.Related(l.mentioned) {
		l.warnf(rule, optionOf(tree, "status_into").Position(), "succeeds with any status, and no rule reads %s; test it, or leave out status_into so that only a 2xx succeeds", envelope.FormatPath(status))
	}
	method, _ := stringOf(optionOf(tree, "method"))
	if tree.Select != nil || optionOf(tree, "body_path") != nil || !builtin.SendsBody(strings.ToUpper(cmp.Or(method, "POST"))) {
		return
	}
	if private := l.privateBefore(rule); private != nil {
		l.warnf(rule, tree.Exec.Pos, "posts the envelope without %s, which is private; say what to send with body_path or SELECT, or send everything with SELECT *", envelope.FormatPath(private))
	}
}

// privateBefore returns the state, or a private key, that may be there when a rule fires. Otherwise it is nil.
func (l *stackLinter) privateBefore(rule *Rule) value.Path {
	if envelope.State.Path.Related(l.written) {
		return statePath
	}
	keys := slices.Clone(rule.views)
	for _, earlier := range l.rules {
		if earlier.Scope == rule.Scope {
			break
		}
		for _, key := range earlier.outputs {
			keys = append(keys, key.Path[0])
		}
	}
	for _, key := range keys {
		if value.IsPrivate(key) && key != envelope.Reserved && key != envelope.Timestamp {
			return value.Path{key}
		}
	}
	return nil
}
