package lint

import (
	"slices"
	"strings"
	"time"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// options checks the options that the rule gives its op.
func (l *linter) options() {
	for _, given := range l.With {
		l.quotedPath(given)
	}
	if l.Op == nil {
		return
	}
	for _, given := range l.With {
		if given.Option == nil {
			l.unknownOption(given.Target)
			continue
		}
		for _, outcome := range given.Value.Outcomes() {
			if outcome.Is(resolve.Literal) && !outcome.IsNull() {
				l.optionValue(given, outcome)
			}
		}
	}
	if err := l.Op.CheckGiven(l.Gives); err != nil {
		l.Warnf(l.Exec.Pos, "this op always fails: %v", err)
	}
	if l.Op.Requests {
		l.request()
	}
}

// quotedPath warns of an option that names a path, and is given the value at one.
func (l *linter) quotedPath(given resolve.Assign) {
	option, path := given.Option, given.Value
	if option == nil || option.Computed || !path.Is(resolve.Path) {
		return
	}
	if t := option.Type; t == builtin.SourcePath || t == builtin.TargetPath || t == builtin.PathList {
		l.Warnf(path.Pos, `this gives %s the value at that path; to name the path, put it in quotes: "%s"`, option.Name, envelope.FormatPath(path.Keys))
	}
}

func (l *linter) unknownOption(target *resolve.Expr) {
	name, outcome := target.Keys[0], "this op always fails: it has no option"
	if l.Op.Inert {
		outcome = "this op ignores the option"
	}
	l.Warnf(target.Pos, "%s %.40s%s", outcome, name, syntax.Suggest("", name, l.Op.OptionNames()))
}

// optionValue checks a value that is written out for an option, or for a key below one.
func (l *linter) optionValue(given resolve.Assign, literal *resolve.Expr) {
	keys, name, text := given.Target.Keys, given.Option.Name, literal.Value.Text()
	t, v := given.Option.Type, value.Sketch(keys, literal.Value).Get(name)
	timeout, _ := builtin.Duration(v, time.Millisecond)
	switch err := l.Op.CheckOption(name, v); {
	case err != nil && t.Words != nil && t != builtin.Method:
		l.Warnf(literal.Pos, "there is no %s %.40q; %s", name, text, choices(text, t.Words))
	case err != nil:
		l.Warnf(literal.Pos, "this op always fails: %v", err)
	case t.Vet != nil && t.Vet(text) != nil:
		l.Warnf(literal.Pos, "this op always fails: %v", t.Vet(text))
	case t == builtin.Timeout && timeout > builtin.MaxTimeout:
		l.Warnf(literal.Pos, `this op always fails: the timeout may be "10m" at most, and a number counts milliseconds`)
	case t == builtin.Timeout && !t.Accepts(v):
		l.Warnf(literal.Pos, "timeout takes %s", t.Want)
	case t == builtin.TargetPath:
		l.write(literal.Pos, fieldName(envelope.ParsePath(text)), nil)
	case t == builtin.Method:
		l.method(literal, strings.ToUpper(text))
	case t == builtin.Secrets && literal.Value.Kind() != value.Object:
		l.secret(keys, literal)
	}
}

// rareMethods are real, though near a common one.
var rareMethods = []string{"LIST", "SEARCH"}

func (l *linter) method(literal *resolve.Expr, method string) {
	common := builtin.Method.Words
	if syntax.Closest(method, common) != "" && !slices.Contains(common, method) && !slices.Contains(rareMethods, method) {
		l.Warnf(literal.Pos, "%.40q is no method for an op; %s", method, choices(method, common))
	}
}

func (l *linter) secret(keys []string, literal *resolve.Expr) {
	last := keys[len(keys)-1]
	inHeader := len(keys) == 4 && keys[1] == "headers"
	inBody := len(keys) >= 4 && keys[1] == "body"
	switch {
	case !inHeader && !inBody || last != "secret" && last != "format":
		l.Warnf(literal.Pos, "this names no secret; write %s", builtin.Secrets.Want)
	case last == "format" && strings.Count(literal.Value.Text(), "{}") != 1:
		l.Warnf(literal.Pos, `this op always fails: a format holds exactly one {}, as in "Bearer {}"`)
	}
}

// request checks the options of an HTTP op against each other.
func (l *linter) request() {
	if _, err := builtin.ParseURL(l.Exec.Value.Text()); err != nil && !l.Gives("url") {
		l.Warnf(l.Exec.Pos, "this op always fails: %v", err)
	}
	if stringOf(l.Option("response")) == "text" && !l.Gives("into") {
		l.Warnf(l.Exec.Pos, `the text goes nowhere: response = "text" needs into`)
	}
	if stringOf(l.Option("body_encoding")) == "raw" && !l.Gives("body_path") {
		l.Warnf(l.Exec.Pos, `this op always fails: body_encoding = "raw" needs body_path`)
	}
	method := strings.ToUpper(stringOf(l.Option("method")))
	if !builtin.Method.HasWord(method) || builtin.SendsBody(method) {
		return
	}
	for _, option := range l.With {
		keys := option.Target.Keys
		if keys[0] == "body_path" || keys[0] == "body_encoding" || keys.HasPrefix(value.Path{"secrets", "body"}) {
			l.Warnf(option.Target.Pos, "%s sends no body, so this is ignored; put the values in the URL, or use POST, PUT or PATCH", method)
		}
	}
}
