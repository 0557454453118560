package txcl

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// call checks the arguments that take only certain strings.
func (l *linter) call(c *syntax.Call) {
	if c.Name == "eq" && len(c.Args) == 2 {
		l.compared(c.Args[0], c.Args[1])
		l.compared(c.Args[1], c.Args[0])
	}
	if builtin.Lookup(c.Name).Chooses && len(c.Args) > 0 {
		// Unlike a condition, it takes a number or a word for true.
		if test, ok := c.Args[0].(*syntax.Call); ok && builtin.Lookup(test.Name).Gives == builtin.List {
			l.condition(test)
		}
	}
	if c.Operator == "+" && slices.ContainsFunc(c.Args, isText) {
		l.warnf(c, `+ adds numbers; join text as in f"a{.b}"`)
	}
	for i, arg := range c.Args {
		if text, ok := stringOf(arg); ok {
			l.argument(c, i, text)
		}
	}
}

func (l *linter) argument(c *syntax.Call, i int, text string) {
	param := builtin.Lookup(c.Name).Param(i)
	switch t := param.Type; {
	case t.Literal: // which the compiler has checked
	case t.Words != nil && text != "" && !slices.Contains(t.Words, text):
		l.warnf(c.Args[i], "&%s has no %s %.40q; %s", c.Name, param.Name, text, choices(text, t.Words))
	case t.Vet != nil && t.Vet(text) != nil && !l.hasWarningAt(c.Pos):
		l.warnf(c.Args[i], "&%s: %v", c.Name, t.Vet(text))
	}
}

// hasWarningAt reports whether the compiler has found that what begins at pos always fails.
func (l *linter) hasWarningAt(pos syntax.Pos) bool {
	return slices.ContainsFunc(l.Warnings, func(w syntax.Error) bool { return w.Pos == pos })
}

// isText reports whether e is a string that is sure not to be meant as a number.
func isText(e syntax.Expr) bool {
	if call, ok := e.(*syntax.Call); ok {
		return call.Operator == syntax.Format
	}
	text, isString := stringOf(e)
	_, isNumber := value.ParseNumber(text)
	return isString && !isNumber
}

// options checks the options that the rule gives its op.
func (l *linter) options() {
	for _, given := range l.rule.With {
		l.quotedPath(given)
	}
	if l.op == nil {
		return
	}
	for _, given := range l.rule.With {
		name := given.Target.Keys[0]
		if l.op.Option(name) == nil {
			l.unknownOption(given.Target)
			continue
		}
		for literal := range literals(given.Value) {
			l.optionValue(given.Target.Keys, literal)
		}
	}
	if err := l.op.CheckGiven(func(name string) bool { return l.option(name) != nil }); err != nil {
		l.warnf(l.rule.Exec, "this op always fails: %v", err)
	}
	if l.op.Name == builtin.HTTP {
		l.request()
	}
}

// quotedPath warns of an option that names a path, and is given the value at one.
func (l *linter) quotedPath(given syntax.Assign) {
	name := given.Target.Keys[0]
	option := cmp.Or(l.op, builtin.LookupOp(builtin.Jump)).Option(name)
	path, isPath := given.Value.(*syntax.Path)
	// The paths of from and to are often computed.
	if !isPath || option == nil || name == "from" || name == "to" {
		return
	}
	if t := option.Type; t == builtin.SourcePath || t == builtin.TargetPath || t == builtin.PathList {
		l.warnf(path, `this gives %s the value at that path; to name the path, put it in quotes: "%s"`, name, envelope.FormatPath(path.Keys))
	}
}

func (l *linter) unknownOption(target *syntax.Path) {
	name, outcome := target.Keys[0], "this op always fails: it has no option"
	if l.op.Inert {
		outcome = "this op ignores the option"
	}
	l.warnf(target, "%s %.40s%s", outcome, name, syntax.Suggest("", name, l.op.OptionNames()))
}

// option returns the last value that the rule gives an option, or nil.
func (l *linter) option(name string) syntax.Expr {
	for _, option := range slices.Backward(l.rule.With) {
		if option.Target.Keys[0] == name {
			return option.Value
		}
	}
	return nil
}

// optionValue checks a value that is written out for an option, or for a key below one.
func (l *linter) optionValue(keys value.Path, literal *syntax.Literal) {
	name, text := keys[0], literal.Value.Text()
	t, v := l.op.Option(name).Type, value.Heap.With(value.NewObject(), keys, literal.Value).Get(name)
	timeout, _ := builtin.Duration(v, time.Millisecond)
	switch err := l.op.CheckOption(name, v); {
	case err != nil && t.Words != nil && t != builtin.Method:
		l.warnf(literal, "there is no %s %.40q; %s", name, text, choices(text, t.Words))
	case err != nil:
		l.warnf(literal, "this op always fails: %v", err)
	case t.Vet != nil && t.Vet(text) != nil:
		l.warnf(literal, "this op always fails: %v", t.Vet(text))
	case t == builtin.Timeout && timeout > builtin.MaxTimeout:
		l.warnf(literal, `this op always fails: the timeout may be "10m" at most, and a number counts milliseconds`)
	case t == builtin.Timeout && !t.Accepts(v):
		l.warnf(literal, "timeout takes %s", t.Want)
	case t == builtin.TargetPath:
		l.write(literal.Pos, fieldName(&syntax.Path{Keys: envelope.ParsePath(text)}), nil)
	case t == builtin.Method:
		l.method(literal, strings.ToUpper(text))
	case t == builtin.Secrets && literal.Value.Kind() != value.Object:
		l.secret(keys, literal)
	}
}

// rareMethods are real, though near a common one.
var rareMethods = []string{"LIST", "SEARCH"}

func (l *linter) method(literal *syntax.Literal, method string) {
	common := builtin.Method.Words
	if syntax.Closest(method, common) != "" && !slices.Contains(common, method) && !slices.Contains(rareMethods, method) {
		l.warnf(literal, "%.40q is no method for an op; %s", method, choices(method, common))
	}
}

func (l *linter) secret(keys []string, literal *syntax.Literal) {
	last := keys[len(keys)-1]
	inHeader := len(keys) == 4 && keys[1] == "headers"
	inBody := len(keys) >= 4 && keys[1] == "body"
	switch {
	case !inHeader && !inBody || last != "secret" && last != "format":
		l.warnf(literal, "this names no secret; write %s", builtin.Secrets.Want)
	case last == "format" && strings.Count(literal.Value.Text(), "{}") != 1:
		l.warnf(literal, `this op always fails: a format holds exactly one {}, as in "Bearer {}"`)
	}
}

// request checks the options of an HTTP op against each other.
func (l *linter) request() {
	if _, err := builtin.ParseURL(l.rule.Exec.Value.Text()); err != nil && l.option("url") == nil {
		l.warnf(l.rule.Exec, "this op always fails: %v", err)
	}
	if response, _ := stringOf(l.option("response")); response == "text" && l.option("into") == nil {
		l.warnf(l.rule.Exec, `the text goes nowhere: response = "text" needs into`)
	}
	if encoding, _ := stringOf(l.option("body_encoding")); encoding == "raw" && l.option("body_path") == nil {
		l.warnf(l.rule.Exec, `this op always fails: body_encoding = "raw" needs body_path`)
	}
	method, _ := stringOf(l.option("method"))
	method = strings.ToUpper(method)
	if !builtin.Method.HasWord(method) || builtin.SendsBody(method) {
		return
	}
	for _, option := range l.rule.With {
		keys := option.Target.Keys
		if keys[0] == "body_path" || keys[0] == "body_encoding" || keys.HasPrefix(value.Path{"secrets", "body"}) {
			l.warnf(option.Target, "%s sends no body, so this is ignored; put the values in the URL, or use POST, PUT or PATCH", method)
		}
	}
}
