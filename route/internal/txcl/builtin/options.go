package builtin

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/txco/txco/route/internal/value"
)

// The types of ops' options. Where one takes null, that stands for the default.
var (
	Timeout = &Type{Want: `milliseconds, such as 2000, or a duration, such as "2s"`, kinds: null, accepts: func(v value.Value) bool {
		d, ok := Duration(v, time.Millisecond)
		return ok && d > 0
	}}
	TTL = &Type{Want: `seconds, such as 3600, or a duration, such as "1h"; 0 is for ever`, kinds: null, accepts: func(v value.Value) bool {
		d, ok := Duration(v, time.Second)
		return ok && d >= 0
	}}
	Step  = &Type{Want: "a whole number, such as 1", accepts: spellsWhole}
	Limit = &Type{Want: "a whole number, such as 50", kinds: null, accepts: spellsWhole}
	Flag  = &Type{Want: "true or false", kinds: null | Bool.kinds}

	// SourcePath names a path to read, TargetPath one to write, and PathList any number.
	SourcePath = &Type{Want: `a path in quotes, such as "@client.json"`, accepts: isPath}
	TargetPath = &Type{Want: `a path in quotes, such as "._answer"`, accepts: isPath}
	PathList   = &Type{Want: `a path in quotes, or a list of them`, kinds: null | Sequence.kinds}

	Key        = &Type{Want: "a key", Vet: vetKey, kinds: Any.kinds}
	StreamName = &Type{Want: `a stream's name, such as "positions"`, Vet: CheckStreamName, kinds: String.kinds}
	Receiver   = &Type{Want: "one name; to send to several, have them join one topic", kinds: null | String.kinds | Number.kinds}

	Method  = &Type{Want: `a method, such as "GET" or "POST"`, Words: methods, kinds: null, accepts: isMethod}
	URL     = &Type{Want: "a string", Vet: func(text string) error { _, err := ParseURL(text); return err }, kinds: String.kinds}
	Headers = &Type{Want: `each header as headers.NAME = "value"`, kinds: null | Object.kinds}
	Secrets = &Type{Want: `secrets.headers.NAME.secret = "KEY" or secrets.body.PATH.secret = "KEY", and any .format beside it`, kinds: null, accepts: areSecrets}

	SecretKey = &Type{Want: `secrets.key.secret = "NAME", where NAME is that of a secret which txco secrets set has stored`, accepts: func(v value.Value) bool {
		return v.Kind() == value.Object && v.Len() == 1 && namesSecret(v.Get("key"))
	}}
)

var null = kindsOf(value.Null)

// MaxTimeout is the longest that a rule may give its op.
const MaxTimeout = 10 * time.Minute

// choice returns the type of an option that takes one of some words, in any letter case.
func choice(words ...string) *Type {
	t := &Type{Want: Either(Quoted(words)), Words: words, kinds: null}
	t.accepts = func(v value.Value) bool { return v.Is("") || v.IsString() && t.HasWord(shortText(v)) }
	return t
}

// Quoted returns each word in double quotes.
func Quoted(words []string) []string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = strconv.Quote(word)
	}
	return quoted
}

// Duration reads a number of units, or a duration such as "1h30m". One that is too long is lowered
// to what a time.Duration holds.
func Duration(v value.Value, unit time.Duration) (time.Duration, bool) {
	const longest = 1 << 62
	if v.IsString() {
		v = value.NewString(shortText(v))
	}
	if n, ok := v.Number(); ok {
		return time.Duration(max(-longest, min(math.Ceil(n.Float()*float64(unit)), longest))), true
	}
	if !v.IsString() {
		return 0, false
	}
	d, err := time.ParseDuration(strings.TrimSpace(v.Text()))
	return d, err == nil
}

// WholeOption returns the whole number that an option is or spells.
func WholeOption(v value.Value) (int64, bool) {
	if v.IsString() {
		v, _ = value.ParseNumber(shortText(v))
	}
	return v.Whole()
}

func spellsWhole(v value.Value) bool {
	_, whole := WholeOption(v)
	return whole
}

func isPath(v value.Value) bool { return v.IsString() && !v.Is("") && !v.Is(".") }

func vetKey(key string) error {
	if key == "" || strings.Contains(key, "/") {
		return errors.New(`a key cannot be empty or hold "/"; join its parts with ":"`)
	}
	return nil
}

// CheckStreamName returns what is wrong with a stream's name, or nil.
func CheckStreamName(name string) error {
	if !IsName(name) {
		return errors.New(`a stream's name is up to 128 letters, digits, _, . and -, starting with a letter, such as "positions"`)
	}
	return nil
}

// IsName reports whether a secret or a stream can have a name.
func IsName(name string) bool {
	for i, c := range []byte(name) {
		leads := 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_'
		follows := '0' <= c && c <= '9' || c == '.' || c == '-'
		if !leads && (i == 0 || !follows) || i == 128 {
			return false
		}
	}
	return name != ""
}

// methods are the common ones, those that send a body first.
var methods = []string{"POST", "PUT", "PATCH", "GET", "DELETE", "HEAD", "OPTIONS"}

// SendsBody reports whether a request has a body, given its method in upper case.
func SendsBody(method string) bool {
	return method == http.MethodPost || method == http.MethodPut || method == http.MethodPatch
}

func isMethod(v value.Value) bool {
	if !v.IsString() {
		return false
	}
	method := shortText(v)
	return v.Is("") || httpguts.ValidHeaderFieldName(method) && !strings.EqualFold(method, http.MethodConnect)
}

func areSecrets(v value.Value) bool {
	for _, m := range v.Members() {
		if m.Key != "headers" && m.Key != "body" || m.Value.Kind() != value.Object {
			return false
		}
	}
	return v.Kind() == value.Object
}

var errURL = errors.New(`it needs a URL such as "https://example.com/path"`)

// ParseURL reads the URL of an HTTP op.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(EscapeUnsafe(text))
	if err != nil || !IsHTTP(u) {
		return nil, errURL
	}
	return u, nil
}

// IsHTTP reports whether an HTTP op can request a URL.
func IsHTTP(u *url.URL) bool {
	return (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != ""
}

// EscapeUnsafe percent-encodes what would otherwise end a URL on the request line.
func EscapeUnsafe(s string) string {
	var out strings.Builder
	out.Grow(len(s))
	for i := range len(s) {
		if c := s[i]; c <= ' ' || c >= 0x7f {
			fmt.Fprintf(&out, "%%%02X", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}
