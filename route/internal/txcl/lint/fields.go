package lint

import (
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// builtinHandlers have their fields in envelope.Fields. Those of others are not known here.
var builtinHandlers = []string{"echo", "forward", "ahp"}

// lineHandler is the one handler whose events are not named after it.
const lineHandler = "line"

// fieldName returns a path less its "@", or "" if it has none.
func fieldName(path value.Path) string {
	if len(path) == 0 || path[0] != envelope.Reserved {
		return ""
	}
	return strings.Join(path[1:], ".")
}

// valuesOf returns nil for a field that can hold anything.
func (l *linter) valuesOf(field string) []string {
	if field != "src" && field != "tcp.inlet" {
		return envelope.FieldNamed(field).Values
	}
	var values []string
	for _, name := range slices.Concat([]string{"tcp"}, builtinHandlers, l.handlers) {
		if name == lineHandler {
			continue
		}
		if field == "tcp.inlet" {
			name = "_" + name
		}
		if !slices.Contains(values, name) {
			values = append(values, name)
		}
	}
	return values
}

// fact checks a path that is read.
func (l *linter) fact(p *resolve.Expr) {
	if len(p.Keys) < 3 || p.Keys[0] != envelope.Reserved || l.set[fieldName(p.Keys)] {
		return
	}
	handler, name := p.Keys[1], p.Keys[2]
	if known := envelope.Below(handler); slices.Contains(builtinHandlers, handler) && name != "res" && !slices.Contains(known, name) {
		l.Warnf(p.Pos, "nothing sets @%s.%.40s; %s", handler, name, fieldChoices("@"+handler+".", name, known))
	}
}

func fieldChoices(prefix, name string, known []string) syntax.Hint {
	if near := syntax.Closest(name, known); near != "" {
		return syntax.Hint{Text: "did you mean " + prefix + near + "?", Fix: syntax.Fix{Old: name, New: near}}
	}
	return syntax.Hint{Text: "after " + prefix + " comes " + builtin.Either(known)}
}

// compared checks a test for equality. Any field can be missing, and so equal "".
func (l *linter) compared(left, right *resolve.Expr) {
	text := stringOf(right)
	if !left.Is(resolve.Path) || text == "" || l.set[fieldName(left.Keys)] {
		return
	}
	field := fieldName(left.Keys)
	switch values := l.valuesOf(field); {
	case values != nil && !slices.Contains(values, text):
		l.Warnf(right.Pos, "@%s is never %.40q; %s", field, text, choices(text, values))
	case field == "tcp.host" && text != strings.ToLower(text):
		l.Warnf(right.Pos, "@tcp.host is in lower case; write %.80q", strings.ToLower(text))
	case field == "client.text" && strings.HasSuffix(text, "\n"):
		l.Warnf(right.Pos, "@client.text has no line ending; write %.40q", strings.TrimRight(text, "\r\n"))
	case field == "client.body" && isPlainText(right):
		l.Warnf(right.Pos, "@client.body is base64, with its line ending; test @client.text instead")
	}
}

// matched checks that a pattern can match a field whose values are known.
func (l *linter) matched(left *resolve.Expr, pattern *resolve.Expr) {
	values := l.valuesOf(fieldName(left.Keys))
	if values == nil {
		return
	}
	re, err := regexp.Compile(pattern.Value.Text())
	if err == nil && !re.MatchString("") && !slices.ContainsFunc(values, re.MatchString) {
		l.Warnf(pattern.Pos, "@%s never matches this; %s", fieldName(left.Keys), choices(strings.Trim(re.String(), "^$"), values))
	}
}

// write checks what a rule gives an "@" field. The value may be nil.
func (l *linter) write(at syntax.Pos, field string, v *resolve.Expr) {
	handler, below, _ := strings.Cut(field, ".res.")
	name, _, nested := strings.Cut(below, ".")
	switch known := envelope.Below(handler + ".res"); {
	case known == nil || below == "":
	case !slices.Contains(known, name):
		l.Warnf(at, "nothing reads @%s.res.%.40s; %s", handler, name, fieldChoices("@"+handler+".res.", name, known))
		return
	case nested && !envelope.FieldNamed(handler+".res."+name).Open:
		l.Warnf(at, "@%s.res.%s has no fields; write to it directly", handler, name)
		return
	}
	for _, outcome := range v.Outcomes() {
		switch whole := strings.HasSuffix(field, ".res"); {
		case field == "tcp.res.write":
			l.reply(outcome)
		case whole && outcome.Value.Kind() == value.Object:
			for _, m := range outcome.Value.Members() {
				l.write(outcome.Pos, field+"."+m.Key, partOf(outcome, m.Value))
			}
		case outcome.Is(resolve.Literal) && !outcome.IsNull():
			l.verdict(field, outcome)
		case whole && outcome.Is(resolve.Call) && outcome.Func.Pairs:
			for pair := range slices.Chunk(outcome.Args, 2) {
				if pair[0].Value.IsString() && len(pair) == 2 {
					l.write(pair[0].Pos, field+"."+stringOf(pair[0]), pair[1])
				}
			}
		}
	}
}

var falseWords = []string{"", "0", "f", "false"}

func (l *linter) verdict(field string, literal *resolve.Expr) {
	// The settings once meant nothing, and a stack that was stored then must still load.
	if err := envelope.CheckSetting(field, literal.Value); err != nil && l.stored {
		l.Warnf(literal.Pos, "%v", err)
	} else if err != nil {
		l.Errorf(literal.Pos, "%v", err)
	}
	text := literal.Value.Text()
	switch field {
	case "tcp.res.action":
		if actions := l.valuesOf(field); text != "" && !slices.Contains(actions, text) {
			l.Warnf(literal.Pos, "the action %.40q does nothing; %s", text, choices(text, actions))
		}
	case "halt", "ahp.res.allow", "forward.res.proxy":
		if !literal.Value.Truth() && !slices.Contains(falseWords, strings.ToLower(text)) {
			l.Warnf(literal.Pos, "@%s takes %.40q as false; write true or false", field, text)
		}
	case "goto":
		if _, _, ok := syntax.ParseJump(text); !ok && text != "" {
			l.Warnf(literal.Pos, `@goto takes a scope, such as 300, or a stage, such as "shop/300"`)
		}
	case "tcp.res", "forward.res", "ahp.res":
		l.Warnf(literal.Pos, "@%s takes fields; after @%[1]s. comes %s", field, builtin.Either(envelope.Below(field)))
	case "tcp.res.state":
		if literal.Value.Kind() != value.Object {
			l.Warnf(literal.Pos, "@tcp.res.state takes keys; write @tcp.res.state.KEY = …")
		}
	case "tcp.res.send":
		if strings.HasPrefix(literal.Written(), `b64"`) {
			l.Warnf(literal.Pos, "@tcp.res.send takes the bytes as they are; leave out the b64")
		}
	case "forward.res.to", "ahp.res.to":
		if !areDestinations(literal.Value, field == "forward.res.to") {
			l.Warnf(literal.Pos, `@%s takes "host:port", such as "10.1.0.5:5432" or "[2001:db8::5]:5432"`, field)
		}
	}
}

func areDestinations(v value.Value, mayList bool) bool {
	if v.Kind() == value.Array && mayList {
		return !slices.ContainsFunc(slices.Collect(v.Items()), func(item value.Value) bool { return !areDestinations(item, false) })
	}
	host, port, err := net.SplitHostPort(v.Text())
	_, portErr := strconv.ParseUint(port, 10, 16)
	return v.Text() == "" || err == nil && portErr == nil && host != ""
}

// privateVerdicts warns of a verdict that only the rule's own view gets, and
// that nothing there uses.
func (l *linter) privateVerdicts() {
	if l.Selects || l.Exec != nil {
		return
	}
	for _, a := range l.Set {
		field := fieldName(a.Target.Keys)
		handler, _, isVerdict := strings.Cut(field, ".res.")
		steers := field == "halt" || field == "goto" || field == "delete" || isVerdict && envelope.Below(handler+".res") != nil
		if steers && !l.read[field] && !l.read[handler+".res"] {
			l.Warnf(a.Target.Pos, "SET changes only this rule's view, so @%.60s has no effect; write EMIT", field)
		}
	}
}
