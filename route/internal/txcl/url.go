package txcl

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/value"
)

// What a value may not hold unescaped, if it is to stay where a URL's format string puts it.
const (
	inSegment    = "/?#"
	inQueryValue = "&#"
	inQuery      = "#"
)

var (
	// These match the constant text before a value, by where in a URL that lies.
	beforeQueryValue = regexp.MustCompile(`\?.*=[^&]*$`)
	beforePath       = regexp.MustCompile(`^([^/]*//[^/?]*|[^/?:]+)/[^?]*$`)
	beforeHost       = regexp.MustCompile(`^[^/]*//[^/?]*$`)
	afterHostText    = regexp.MustCompile(`\w$`)

	// dotSegment matches a path that climbs, or could with a dot beside it.
	dotSegment = regexp.MustCompile(`(?i)(^|[/\\]|%2f|%5c)(\.|%2e){1,2}($|[/\\]|%2f|%5c)`)
	// partOfHost matches what stays within a host and port, and endOfHost what cannot make another
	// domain of the text before it.
	partOfHost = regexp.MustCompile(`^[\w.:\[\]-]*$`)
	endOfHost  = regexp.MustCompile(`^([\w-]*$|[/?])`)
)

// url compiles the value of an op's URL, be it written in the rule or in a function.
func (c *compiler) url(node *resolve.Expr) expression {
	switch {
	case node.Op == builtin.Format:
		return c.call(node, c.urlOperands(node.Args)).eval
	case node.Is(resolve.DefCall):
		return c.defCall(node, true).eval
	}
	return c.operand(node).eval
}

// urlOperands compiles the parts of a format string that is an op's URL. A value in its host, path or
// query stays there, since it may be a client's. One that has been through &urlencode is not changed.
func (c *compiler) urlOperands(nodes []*resolve.Expr) []operand {
	parts, before := c.operands(nodes), ""
	for i, part := range parts {
		switch {
		case part.known.Exists():
			before += part.known.Text()
			continue
		case beforeQueryValue.MatchString(before):
			parts[i].eval = confine(part.eval, inQueryValue)
		case strings.Contains(before, "?"):
			parts[i].eval = confine(part.eval, inQuery)
		case beforePath.MatchString(before):
			parts[i].eval = confine(part.eval, inSegment)
		case !beforeHost.MatchString(before):
		case afterHostText.MatchString(before) && (i+1 == len(parts) || !strings.HasPrefix(parts[i+1].known.Text(), ".")):
			parts[i].eval = keepHost(part.eval, endOfHost)
		default:
			parts[i].eval = keepHost(part.eval, partOfHost)
		}
		before += "x"
	}
	return parts
}

// keepHost fails unless a value's text matches.
func keepHost(eval expression, allowed *regexp.Regexp) expression {
	return func(f *Frame) value.Value {
		v := eval(f)
		if v.Exists() && !allowed.MatchString(f.Env.Arena.Text(v)) {
			return f.fail(errors.New("a value in the URL's host would lead to another host; to build a whole URL, use &concat"))
		}
		return v
	}
}

// confine percent-encodes some bytes of a value's text.
func confine(eval expression, unsafe string) expression {
	return func(f *Frame) value.Value {
		v := eval(f)
		if !v.Exists() {
			return v
		}
		a := &f.Env.Arena
		text := a.Text(v)
		if unsafe == inSegment && dotSegment.MatchString(text) {
			return f.fail(errors.New(`a value in the URL's path has the segment "." or "..", which would lead elsewhere`))
		}
		out := a.Buffer(3 * len(text))
		for i := range len(text) {
			if strings.IndexByte(unsafe, text[i]) < 0 {
				out = append(out, text[i])
			} else {
				out = fmt.Appendf(out, "%%%02X", text[i])
			}
		}
		return a.String(out)
	}
}
