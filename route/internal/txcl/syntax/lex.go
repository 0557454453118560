package syntax

import (
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken    tokenKind = iota
	badToken              // problem says why
	symbolToken           // punctuation, or a keyword
	wordToken             // any other identifier
	literalToken
	formatToken // the f" that opens a format string
	pathToken
)

type token struct {
	Pos
	kind    tokenKind
	text    string // as written, but a keyword in upper case
	literal LiteralKind
	bytes   string   // of a string or a regex
	keys    []string // of a path
	problem string
}

var (
	headingKeywords = []string{"RULE", "SCOPE", "SINK", "DEF"}
	clauseKeywords  = []string{"WHEN", "SET", "SELECT", "WITH", "PRIORITY", "EXEC", "EMIT"}
	keywords        = slices.Concat(clauseKeywords, []string{"AS", "DEFAULT"})
	constants       = []string{"TRUE", "FALSE", "NULL"}

	// Longer symbols come first, so that "==" is not read as two "=".
	symbols = []string{"==", "!=", "<=", ">=", "=~", "!~", "&&", "||", "=", "<", ">", "!", "&", ",", "(", ")", "[", "]", "{", "}", ":", "*", "+", "-", "/", "%"}

	escapes = strings.NewReplacer(`\"`, `"`, `\\`, `\`, `\n`, "\n", `\r`, "\r", `\t`, "\t")
)

// strayHints explain characters that other languages would take.
var strayHints = map[rune]string{
	';':  "clauses need no separator",
	'\'': "strings take double quotes",
	'“':  "strings take straight double quotes",
	'”':  "strings take straight double quotes",
	'|':  "write || for or, or &bor(a, b) for bits",
	'^':  "write &bxor(a, b)",
	'?':  "choose with &if(condition, a, b)",
}

type lexer struct {
	src        string
	pos        int
	comments   []Span
	after      string // the last token, if it was a symbol
	afterValue bool   // whether it may have ended a value, so that a minus subtracts
}

func (l *lexer) next() token {
	l.skipSpace()
	start := l.pos
	t := l.scan()
	t.Pos = Pos(start)
	if t.text == "" {
		t.text = l.src[start:l.pos]
	}
	l.after = ""
	if t.kind == symbolToken {
		l.after = t.text
	}
	l.afterValue = t.kind == literalToken && t.literal != Regex || t.kind == pathToken || t.kind == wordToken && !isContextual(t.text) || l.after == ")" || l.after == "]"
	return t
}

// isContextual reports whether a word is a keyword that a value may follow.
func isContextual(word string) bool {
	return strings.EqualFold(word, "in") || strings.EqualFold(word, "if") || strings.EqualFold(word, "scope")
}

func (l *lexer) peek(ahead int) byte {
	if l.pos+ahead < len(l.src) {
		return l.src[l.pos+ahead]
	}
	return 0
}

func (l *lexer) skipWhile(in func(byte) bool) {
	for l.pos < len(l.src) && in(l.src[l.pos]) {
		l.pos++
	}
}

func (l *lexer) skipSpace() {
	for {
		l.skipWhile(func(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' })
		if l.peek(0) != '#' {
			return
		}
		start := l.pos
		l.skipWhile(func(c byte) bool { return c != '\n' })
		l.comments = append(l.comments, Span{Pos(start), Pos(l.pos)})
	}
}

// since returns the text from start to where the lexer stands.
func (l *lexer) since(start Pos) Token { return Token{Span{start, Pos(l.pos)}, l.src[start:l.pos]} }

func isLetter(c byte) bool { return c == '_' || 'a' <= c|0x20 && c|0x20 <= 'z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isWord(c byte) bool   { return isLetter(c) || isDigit(c) }

func bad(format string, args ...any) token {
	return token{kind: badToken, problem: fmt.Sprintf(format, args...)}
}

func (l *lexer) scan() token {
	switch c := l.peek(0); {
	case l.pos == len(l.src):
		return token{kind: endToken}
	case c == '"':
		return l.string()
	case strings.HasPrefix(l.src[l.pos:], `b64"`):
		l.pos += len("b64")
		t := l.string()
		t.bytes = base64.StdEncoding.EncodeToString([]byte(t.bytes))
		return t
	case c == 'x' && l.peek(1) == '"':
		l.pos++
		return l.hex()
	case c == 'f' && l.peek(1) == '"':
		l.pos += len(`f"`)
		return token{kind: formatToken}
	case c == '0' && l.peek(1)|0x20 == 'x':
		return l.hexNumber()
	case c == '/' && (l.after == "=~" || l.after == "!~"):
		pattern, ok := l.delimited()
		if !ok {
			return bad(`this regex has no closing /`)
		}
		return token{kind: literalToken, literal: Regex, bytes: pattern}
	case c == '.' || c == '@':
		return l.path()
	case isDigit(c) || c == '-' && isDigit(l.peek(1)) && l.peek(2)|0x20 != 'x' && !l.afterValue:
		return l.number()
	case isLetter(c):
		return l.word()
	}
	for _, symbol := range symbols {
		if strings.HasPrefix(l.src[l.pos:], symbol) {
			l.pos += len(symbol)
			return token{kind: symbolToken}
		}
	}
	r, width := utf8.DecodeRuneInString(l.src[l.pos:])
	l.pos += width
	if hint, ok := strayHints[r]; ok {
		return bad("unexpected %q: %s", r, hint)
	}
	if isInvisible(r) {
		return bad("unexpected %+q, a special space or an invisible character, as pasted text may have: replace it with a plain space", r)
	}
	return bad("unexpected %+q", r)
}

// isInvisible reports whether a character looks like a space, or like nothing.
func isInvisible(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

// delimited reads from the delimiter at hand to the next one that no backslash
// escapes, and returns what lies between.
func (l *lexer) delimited() (string, bool) {
	start := l.pos
	for i := start + 1; i < len(l.src); i++ {
		switch l.src[i] {
		case '\\':
			i++
		case l.src[start]:
			l.pos = i + 1
			return l.src[start+1 : i], true
		}
	}
	l.pos = len(l.src)
	return "", false
}

func (l *lexer) string() token {
	s, ok := l.delimited()
	if !ok {
		return bad(`this string has no closing "`)
	}
	return token{kind: literalToken, literal: String, bytes: escapes.Replace(s)}
}

func (l *lexer) hex() token {
	digits, ok := l.delimited()
	if !ok {
		return bad(`these bytes have no closing "`)
	}
	var bytes []byte
	for group := range strings.FieldsSeq(digits) {
		var err error
		bytes, err = hex.AppendDecode(bytes, []byte(group))
		if err != nil {
			return bad(`x"…" takes pairs of hex digits, as in x"78 0d0a", and not %q`, shorten(group))
		}
	}
	return token{kind: literalToken, literal: String, bytes: string(bytes)}
}

func (l *lexer) hexNumber() token {
	const mostDigits = 256
	start := l.pos
	l.skipWhile(isWord)
	digits := l.src[start+len("0x") : l.pos]
	if digits == "" || len(digits) > mostDigits || strings.Trim(digits, "0123456789abcdefABCDEF") != "" {
		return bad("malformed number %s", shorten(l.src[start:l.pos]))
	}
	return token{kind: literalToken, literal: Number}
}

func (l *lexer) word() token {
	start := l.pos
	l.skipWhile(isWord)
	if l.after == "&" { // &set is no keyword
		return token{kind: wordToken}
	}
	upper := strings.ToUpper(l.src[start:l.pos])
	if slices.Contains(constants, upper) {
		return token{kind: literalToken, literal: Constant}
	}
	if slices.Contains(keywords, upper) {
		return token{kind: symbolToken, text: upper}
	}
	return token{kind: wordToken}
}

func (l *lexer) number() token {
	start := l.pos
	l.pos++
	l.skipWhile(isDigit)
	if l.peek(0) == '.' {
		l.pos++
		l.skipWhile(isDigit)
	}
	if sign := l.peek(1); l.peek(0)|0x20 == 'e' && (isDigit(sign) || (sign == '-' || sign == '+') && isDigit(l.peek(2))) {
		l.pos += 2
		l.skipWhile(isDigit)
	}
	// A keyword may follow with no space; anything else is part of the mistake.
	ahead := *l
	if isLetter(l.peek(0)) && ahead.word().kind != symbolToken || l.peek(0) == '.' && !isLetter(l.peek(1)) {
		l.skipWhile(func(c byte) bool { return isWord(c) || c == '.' })
		return bad("malformed number %s", shorten(l.src[start:l.pos]))
	}
	// A whole number may have any length.
	text := l.src[start:l.pos]
	if _, err := strconv.ParseFloat(text, 64); err != nil && strings.ContainsAny(text, ".eE") {
		return bad("the number %s is too large", shorten(text))
	}
	return token{kind: literalToken, literal: Number}
}

// path reads a path. It notes a first segment that does not start with a letter
// as a problem, which only an option's name may ignore.
func (l *lexer) path() token {
	t := token{kind: pathToken}
	if !isLetter(l.peek(1)) {
		t.problem = fmt.Sprintf("a letter or _ must follow %q, as in %[2]cname", l.src[l.pos:l.pos+1], l.peek(0))
	}
	var key strings.Builder
	for l.pos++; ; l.pos++ {
		switch c := l.peek(0); {
		case isWord(c) || c == '-':
			key.WriteByte(c)
		case c == '"':
			quoted, _, closed := strings.Cut(l.src[l.pos+1:], `"`)
			if !closed {
				l.pos = len(l.src)
				return bad(`this path has no closing "`)
			}
			key.WriteString(quoted)
			l.pos += len(quoted) + 1
		default:
			t.keys = append(t.keys, key.String())
			key.Reset()
			if c != '.' {
				return t
			}
		}
	}
}

// shorten keeps a quoted piece of a rule from swamping its message.
func shorten(s string) string {
	const most = 40
	if len(s) > most {
		return strings.ToValidUTF8(s[:most], "") + "…"
	}
	return s
}
