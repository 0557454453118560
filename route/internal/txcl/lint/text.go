package lint

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/value"
)

// Each of these also matches an escaped backslash, so as to step over it.
var (
	// foreignEscape matches what other languages read as one character. A letter
	// that goes on as a word is more likely a Windows path.
	foreignEscape = regexp.MustCompile(`\\(\\|x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|0[0-7]{0,2}|[1-3][0-7]{2}|'|[abefv][a-z]?)`)
	highByte      = regexp.MustCompile(`\\(\\|x[89a-fA-F][[:xdigit:]]|[23][0-7]{2})`)
)

// firstMatch returns the first match that wanted accepts, or "".
func firstMatch(re *regexp.Regexp, s string, wanted func(match string) bool) string {
	for _, match := range re.FindAllString(s, -1) {
		if match != `\\` && wanted(match) {
			return match
		}
	}
	return ""
}

func (l *linter) escapes(literal *resolve.Expr) {
	mayBeJSON := strings.Contains(literal.Text, `\"`)
	escape := firstMatch(foreignEscape, literal.Text, func(match string) bool {
		isWord := len(match) == 3 && unicode.IsLetter(rune(match[1]))
		return !isWord && (!mayBeJSON || !strings.ContainsAny(match[1:2], "ubf"))
	})
	if escape == "" {
		return
	}
	fix := "write the character itself"
	if escape[1] != 'u' && escape[1] != '\'' {
		fix = fmt.Sprintf(`for the byte, use x"%02x", as in f"{x"%02[1]x"}text"`, byteOf(escape))
	}
	l.Warnf(literal.Pos, `%s is no escape, so its backslash stays; %s, or write \\ for a backslash`, escape, fix)
}

// byteOf returns the byte that an escape stands for in C.
func byteOf(escape string) byte {
	if i := strings.IndexByte("abefv", escape[1]); i >= 0 {
		return "\a\b\x1b\f\v"[i]
	}
	digits, base := escape[1:], 8
	if escape[1] == 'x' {
		digits, base = escape[2:], 16
	}
	n, _ := strconv.ParseUint(digits, base, 8)
	return byte(n)
}

// pattern checks the regex of a comparison or a call.
func (l *linter) pattern(e, literal *resolve.Expr) {
	escape := firstMatch(highByte, literal.Value.Text(), func(string) bool { return true })
	if escape != "" {
		l.Warnf(literal.Pos, `%s matches a character in UTF-8, not that byte; for bytes, match the &hex of the text, or write \x{…} for the character`, escape)
	}
	if e.Is(resolve.Test) && e.Args[0].Is(resolve.Path) {
		l.matched(e.Args[0], literal)
	}
}

// plainFacts are those that are never base64.
var plainFacts = []string{"client.text", "client.ip", "error.message"}

// reply checks a value for @tcp.res.write.
func (l *linter) reply(e *resolve.Expr) {
	var wrong bool
	switch e.Kind {
	case resolve.Literal:
		wrong = isPlainText(e)
	case resolve.Path:
		wrong = slices.Contains(plainFacts, fieldName(e.Keys))
	case resolve.Call:
		gives := e.Func.Gives
		wrong = gives == builtin.PlainText || !gives.MayBe(value.String) || e.Func.Operator == builtin.Format && joinsPlainText(e.Args)
	}
	if wrong {
		l.Warnf(e.Pos, `@tcp.res.write takes base64: write to @tcp.res.send instead, which takes the bytes as they are`)
	}
}

var (
	outsideBase64 = regexp.MustCompile(`[^A-Za-z0-9+/=]`)
	word          = regexp.MustCompile(`^[+/]?([A-Z]+|[a-z]+|([A-Z][a-z]{2,})+|[0-9])[0-9]*$`)
)

// joinsPlainText reports whether joining these arguments cannot make base64.
// Padding may only come last.
func joinsPlainText(args []*resolve.Expr) bool {
	for i, arg := range args {
		text := stringOf(arg)
		if outsideBase64.MatchString(text) || strings.Contains(text, "=") && i < len(args)-1 {
			return true
		}
	}
	return false
}

// isPlainText reports whether a literal that should be base64 is not, or is so by
// chance: "PONG" decodes, but to nothing that anyone meant.
func isPlainText(literal *resolve.Expr) bool {
	text := literal.Value.Text()
	if text == "" || strings.HasPrefix(literal.Written(), `b64"`) {
		return false
	}
	decoded, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(decoded) == 0 {
		return true
	}
	unreadable := slices.ContainsFunc(decoded, func(c byte) bool { return c > '~' || c < ' ' && !unicode.IsSpace(rune(c)) })
	// Runs of small numbers, such as "AAAA" and "AQID", only look like words.
	small := slices.Max(decoded) < ' '
	return unreadable && !small && word.MatchString(strings.TrimRight(text, "\r\n"))
}
