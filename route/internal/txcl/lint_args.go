package txcl

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

var (
	timeFormats   = []string{"unix", "millis", "nanos", "rfc3339", "iso8601"}
	timeParts     = []string{"hour", "minute"}
	bodyEncodings = []string{"json", "form", "urlencoded", "raw"}
	responses     = []string{"json", "text"}
	bodyMethods   = []string{"POST", "PUT", "PATCH"}
	commonMethods = slices.Concat(bodyMethods, []string{"GET", "DELETE", "HEAD", "OPTIONS"})
	// rareMethods are real, though near a common one.
	rareMethods = []string{"LIST", "SEARCH"}
)

// call checks the arguments that take only certain strings.
func (l *linter) call(c *syntax.Call) {
	if c.Name == "eq" && len(c.Args) == 2 {
		l.compared(c.Args[0], c.Args[1])
		l.compared(c.Args[1], c.Args[0])
	}
	if c.Name == "if" && len(c.Args) > 0 {
		// Unlike a condition, it takes a number or a word for true.
		if test, ok := c.Args[0].(*syntax.Call); ok && test.Name == "match" {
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
	arg := c.Args[i]
	switch c.Name {
	case "now":
		if text != "" && !slices.Contains(timeFormats, text) {
			l.warnf(arg, "&now has no format %.40q; %s", text, choices(text, timeFormats))
		}
	case "tz":
		if i == 0 && !isZone(text) {
			l.warnf(arg, `&tz knows no zone %.40q; give an IANA name, such as "Europe/Oslo"`, text)
		}
		if i == 1 && !slices.Contains(timeParts, text) {
			l.warnf(arg, "&tz has no part %.40q; %s", text, choices(text, timeParts))
		}
	case "decode", "encode":
		if i == 1 && charset(text) == nil {
			l.warnf(arg, "%v", errCharset)
		}
	case "format_time", "parse_time":
		if i == 1 && !strings.Contains(text, "%") {
			l.warnf(arg, `&%s takes a layout of strftime, such as "%%Y-%%m-%%d"`, c.Name)
		}
	case "in_cidr":
		// A call whose arguments are all constant is tried as it is compiled.
		_, constant := c.Args[0].(*syntax.Literal)
		_, err := netip.ParsePrefix(text)
		if err != nil && !constant {
			l.warnf(arg, `%.60q is not a network; write one such as "10.0.0.0/8" or "192.0.2.1/32"`, text)
		}
	case "get", "try_get", "has", "set":
		if i == 1 && len(text) > 1 && text[0] == '.' {
			l.warnf(arg, "&%s takes a path with no leading dot; write %.40q", c.Name, text[1:])
		}
	}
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

func isZone(name string) bool {
	_, err := loadZone(name)
	return err == nil
}

// options checks the values of the options that the rule's op takes.
func (l *linter) options() {
	if l.rule.Exec == nil {
		return
	}
	op, builtin := strings.CutPrefix(l.op.Name, resolve.Scheme)
	isHTTP := l.op.Name == resolve.HTTP
	for _, option := range l.rule.With {
		name := strings.Join(option.Target.Keys, ".")
		for literal := range literals(option.Value) {
			switch {
			case name == "timeout":
				l.timeout(literal)
			case slices.Contains(resolve.TargetOptions, name):
				l.target(literal)
			case isHTTP:
				l.httpOption(option.Target.Keys, literal)
			case builtin && l.op.Takes(name):
				l.builtinOption(name, literal)
			}
		}
	}
	switch {
	case isHTTP:
		l.request()
	case (op == "kv/set" || op == "kv/cas") && l.option("value") == nil && l.option("from") == nil:
		l.warnf(l.rule.Exec, "this op always fails: it needs WITH value = … or from = …")
	}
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

// target checks an option that names a path to write to.
func (l *linter) target(literal *syntax.Literal) {
	if path := envelope.ParsePath(literal.Value.Text()); path != nil {
		l.write(literal.Pos, fieldName(&syntax.Path{Keys: path}), nil)
	}
}

func (l *linter) timeout(literal *syntax.Literal) {
	text := literal.Value.Text()
	if literal.Value.IsNumber() {
		text += "ms"
	}
	timeout, err := time.ParseDuration(text)
	switch {
	case err != nil || timeout <= 0:
		l.warnf(literal, `this timeout is ignored; give milliseconds, such as 2000, or a duration, such as "2s"`)
	case timeout > resolve.MaxTimeout:
		l.warnf(literal, `this op always fails: the timeout may be "10m" at most, and a number counts milliseconds`)
	}
}

func (l *linter) builtinOption(name string, literal *syntax.Literal) {
	text := literal.Value.Text()
	number, isNumber := literal.Value.Number()
	_, isWhole := number.Whole()
	switch {
	case name == "encode" && text != "" && text != "base64":
		l.warnf(literal, "copy cannot encode as %.40q; %s", text, choices(text, []string{"base64"}))
	case name == "ttl" && !isNumber && text != "":
		l.warnf(literal, "this key never expires: ttl takes a number of seconds, such as 3600")
	case name == "by" && (!isNumber || !isWhole):
		l.warnf(literal, "this op always fails: by takes a whole number, such as 1")
	case name == "limit" && !isNumber:
		l.warnf(literal, "this limit is ignored; give a number, such as 50")
	case name == "key" && (text == "" || strings.Contains(text, "/")):
		l.warnf(literal, `this op always fails: a key cannot be empty or hold "/"; join its parts with ":"`)
	}
}

func (l *linter) httpOption(keys []string, literal *syntax.Literal) {
	name, text := strings.Join(keys, "."), literal.Value.Text()
	switch {
	case name == "url":
		l.url(literal)
	case text == "":
	case name == "method":
		l.method(literal, strings.ToUpper(text))
	case name == "body_encoding" && !slices.Contains(bodyEncodings, strings.ToLower(text)):
		l.warnf(literal, "there is no body_encoding %.40q; %s", text, choices(text, bodyEncodings))
	case name == "response" && !slices.Contains(responses, strings.ToLower(text)):
		l.warnf(literal, "there is no response %.40q; %s", text, choices(text, responses))
	case literal.Value.Kind() == value.Object:
	case name == "headers":
		l.warnf(literal, `this is ignored; give each header as headers.NAME = "value"`)
	case keys[0] == "secrets":
		l.secret(keys, literal)
	}
}

func (l *linter) url(literal *syntax.Literal) {
	// The op escapes the control characters that Parse would refuse.
	u, err := url.Parse(strings.Join(strings.FieldsFunc(literal.Value.Text(), unicode.IsControl), "%20"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		l.warnf(literal, `this op always fails: it needs a URL such as "https://example.com/path"`)
	}
}

func (l *linter) method(literal *syntax.Literal, method string) {
	misspelt := syntax.Closest(method, commonMethods) != "" && !slices.Contains(commonMethods, method) && !slices.Contains(rareMethods, method)
	if misspelt || method == "CONNECT" || !httpguts.ValidHeaderFieldName(method) {
		l.warnf(literal, "%.40q is no method for an op; %s", method, choices(method, commonMethods))
	}
}

func (l *linter) secret(keys []string, literal *syntax.Literal) {
	last := keys[len(keys)-1]
	inHeader := len(keys) == 4 && keys[1] == "headers"
	inBody := len(keys) >= 4 && keys[1] == "body"
	switch {
	case !inHeader && !inBody || last != "secret" && last != "format":
		l.warnf(literal, `this names no secret; write secrets.headers.NAME.secret = "KEY" or secrets.body.PATH.secret = "KEY", and any .format beside it`)
	case last == "format" && strings.Count(literal.Value.Text(), "{}") != 1:
		l.warnf(literal, `this op always fails: a format holds exactly one {}, as in "Bearer {}"`)
	}
}

// request checks the options of an HTTP op against each other.
func (l *linter) request() {
	if l.option("url") == nil {
		l.url(l.rule.Exec)
	}
	if response, _ := stringOf(l.option("response")); response == "text" && l.option("into") == nil {
		l.warnf(l.rule.Exec, `this op always fails: response = "text" needs into`)
	}
	if encoding, _ := stringOf(l.option("body_encoding")); encoding == "raw" && l.option("body_path") == nil {
		l.warnf(l.rule.Exec, `this op always fails: body_encoding = "raw" needs body_path`)
	}
	method, _ := stringOf(l.option("method"))
	method = strings.ToUpper(method)
	if !slices.Contains(commonMethods, method) || slices.Contains(bodyMethods, method) {
		return
	}
	for _, option := range l.rule.With {
		keys := option.Target.Keys
		if keys[0] == "body_path" || keys[0] == "body_encoding" || keys.HasPrefix(value.Path{"secrets", "body"}) {
			l.warnf(option.Target, "%s sends no body, so this is ignored; put the values in the URL, or use %s", method, either(bodyMethods))
		}
	}
}
