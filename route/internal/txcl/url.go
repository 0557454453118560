package txcl

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/value"
)

// What a value may not hold unescaped, if it is to stay where a URL's format string puts it.
const (
	inSegment    = "/?#"
	inRestOfPath = "?#"
	inQueryValue = "&#"
)

var (
	// inPath matches the constant text before a value that lies in a URL's path.
	inPath = regexp.MustCompile(`^([^/]*//[^/?]*|[^/?:]+)/[^?]*$`)
	// dotSegment matches a path that climbs.
	dotSegment = regexp.MustCompile(`(?i)(^|/|\\)(\.|%2e){2}($|/|\\)`)
)

// urlOperands compiles the parts of a format string that is an op's URL. A value in its path or its
// query stays there, since it may be a client's. One that has been through &urlencode is not changed.
func (c *compiler) urlOperands(nodes []*resolve.Expr) []operand {
	parts, before := c.operands(nodes), ""
	for i, part := range parts {
		switch {
		case part.known.Exists():
			before += part.known.Text()
			continue
		case strings.Contains(before, "?") && strings.HasSuffix(before, "="):
			parts[i].eval = confine(part.eval, inQueryValue)
		case !inPath.MatchString(before):
		case i == len(parts)-1:
			parts[i].eval = confine(part.eval, inRestOfPath)
		default:
			parts[i].eval = confine(part.eval, inSegment)
		}
		before += "x"
	}
	return parts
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
		if unsafe != inQueryValue && dotSegment.MatchString(text) {
			return f.fail(errors.New(`a value in the URL's path has the segment "..", which would lead elsewhere`))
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
