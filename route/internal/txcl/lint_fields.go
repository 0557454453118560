package txcl

import (
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// builtinHandlers have their fields in envelope.Fields. Those of others are not known here.
var builtinHandlers = []string{"echo", "forward", "ahp"}

// lineHandler is the one handler whose events are not named after it.
const lineHandler = "line"

// fieldName returns a path less its "@", or "" if it has none.
func fieldName(p *syntax.Path) string {
	if p.Keys[0] != envelope.Reserved {
		return ""
	}
	return strings.Join(p.Keys[1:], ".")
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
func (l *linter) fact(p *syntax.Path) {
	if len(p.Keys) < 3 || p.Keys[0] != envelope.Reserved || l.set[fieldName(p)] {
		return
	}
	handler, name := p.Keys[1], p.Keys[2]
	if known := envelope.Below(handler); slices.Contains(builtinHandlers, handler) && name != "res" && !slices.Contains(known, name) {
		l.warnf(p, "nothing sets @%s.%.40s; %s", handler, name, fieldChoices("@"+handler+".", name, known))
	}
}

func fieldChoices(prefix, name string, known []string) string {
	if near := syntax.Closest(name, known); near != "" {
		return "did you mean " + prefix + near + "?"
	}
	return "after " + prefix + " comes " + builtin.Either(known)
}

// compared checks a test for equality. Any field can be missing, and so equal "".
func (l *linter) compared(left, right syntax.Expr) {
	path, isPath := left.(*syntax.Path)
	text, _ := stringOf(right)
	if !isPath || text == "" || l.set[fieldName(path)] {
		return
	}
	field := fieldName(path)
	switch values := l.valuesOf(field); {
	case values != nil && !slices.Contains(values, text):
		l.warnf(right, "@%s is never %.40q; %s", field, text, choices(text, values))
	case field == "tcp.host" && text != strings.ToLower(text):
		l.warnf(right, "@tcp.host is in lower case; write %.80q", strings.ToLower(text))
	case field == "client.text" && strings.HasSuffix(text, "\n"):
		l.warnf(right, "@client.text has no line ending; write %.40q", strings.TrimRight(text, "\r\n"))
	case field == "client.body" && isPlainText(right.(*syntax.Literal)):
		l.warnf(right, "@client.body is base64, with its line ending; test @client.text instead")
	}
}

// matched checks that a pattern can match a field whose values are known.
func (l *linter) matched(left *syntax.Path, pattern *syntax.Literal) {
	values := l.valuesOf(fieldName(left))
	if values == nil {
		return
	}
	re, err := regexp.Compile(pattern.Value.Text())
	if err == nil && !re.MatchString("") && !slices.ContainsFunc(values, re.MatchString) {
		l.warnf(pattern, "@%s never matches this; %s", fieldName(left), choices(strings.Trim(re.String(), "^$"), values))
	}
}

// write checks what a rule gives an "@" field. The value may be nil.
func (l *linter) write(at syntax.Pos, field string, v syntax.Expr) {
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
	for outcome := range outcomes(v) {
		literal, _ := outcome.(*syntax.Literal)
		call, _ := outcome.(*syntax.Call)
		switch {
		case field == "tcp.res.write":
			l.reply(outcome)
		case literal != nil && literal.Value.Kind() == value.Object && strings.HasSuffix(field, ".res"):
			for _, m := range literal.Value.Members() {
				l.write(literal.Pos, field+"."+m.Key, &syntax.Literal{Span: literal.Span, Value: m.Value})
			}
		case literal != nil && !literal.Value.IsNull():
			l.verdict(field, literal)
		case call != nil && call.Name == "object" && strings.HasSuffix(field, ".res"):
			l.writeMembers(field, call.Args)
		}
	}
}

func (l *linter) writeMembers(field string, args []syntax.Expr) {
	for pair := range slices.Chunk(args, 2) {
		if key, ok := stringOf(pair[0]); ok && len(pair) == 2 {
			l.write(pair[0].Position(), field+"."+key, pair[1])
		}
	}
}

var falseWords = []string{"", "0", "f", "false"}

func (l *linter) verdict(field string, literal *syntax.Literal) {
	// The settings once meant nothing, and a stack that was stored then must still load.
	if err := envelope.CheckSetting(field, literal.Value); err != nil && l.stored {
		l.warnf(literal, "%v", err)
	} else if err != nil {
		l.Errorf(literal.Pos, "%v", err)
	}
	text := literal.Value.Text()
	switch field {
	case "tcp.res.action":
		if actions := l.valuesOf(field); text != "" && !slices.Contains(actions, text) {
			l.warnf(literal, "the action %.40q does nothing; %s", text, choices(text, actions))
		}
	case "halt", "ahp.res.allow", "forward.res.proxy":
		if !literal.Value.Truth() && !slices.Contains(falseWords, strings.ToLower(text)) {
			l.warnf(literal, "@%s takes %.40q as false; write true or false", field, text)
		}
	case "goto":
		if _, _, ok := syntax.ParseJump(text); !ok && text != "" {
			l.warnf(literal, `@goto takes a scope, such as 300, or a stage, such as "shop/300"`)
		}
	case "tcp.res", "forward.res", "ahp.res":
		l.warnf(literal, "@%s takes fields; after @%[1]s. comes %s", field, builtin.Either(envelope.Below(field)))
	case "tcp.res.state":
		if literal.Value.Kind() != value.Object {
			l.warnf(literal, "@tcp.res.state takes keys; write @tcp.res.state.KEY = …")
		}
	case "tcp.res.send":
		if strings.HasPrefix(literal.Text, `b64"`) {
			l.warnf(literal, "@tcp.res.send takes the bytes as they are; leave out the b64")
		}
	case "forward.res.to", "ahp.res.to":
		if !areDestinations(literal.Value, field == "forward.res.to") {
			l.warnf(literal, `@%s takes "host:port", such as "10.1.0.5:5432" or "[2001:db8::5]:5432"`, field)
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
	if l.rule.Select != nil || l.rule.Exec != nil {
		return
	}
	for _, a := range l.rule.Set {
		field := fieldName(a.Target)
		handler, _, isVerdict := strings.Cut(field, ".res.")
		steers := field == "halt" || field == "goto" || field == "delete" || isVerdict && envelope.Below(handler+".res") != nil
		if steers && !l.read[field] && !l.read[handler+".res"] {
			l.warnf(a.Target, "SET changes only this rule's view, so @%.60s has no effect; write EMIT", field)
		}
	}
}
