package builtin

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"net/url"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/transform"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

func b64encode(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	return env.Arena.Base64(args[0].Bytes()), nil
}

func b64decode(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	a, text := &env.Arena, args[0].Bytes()
	out, err := base64.StdEncoding.AppendDecode(a.Buffer(base64.RawStdEncoding.DecodedLen(len(text))), text)
	if err != nil {
		return none, WithData("&b64decode was given text that is not base64", err)
	}
	return a.String(out), nil
}

func urlencode(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	a := &env.Arena
	escaped := url.QueryEscape(a.Text(args[0]))
	a.Charge(2 * len(escaped)) // the library builds it twice
	return value.NewString(escaped), nil
}

func urldecode(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	a := &env.Arena
	a.Charge(args[0].Len())
	plain, err := url.QueryUnescape(a.Text(args[0]))
	if err != nil {
		return none, errors.New("a % must be followed by two hex digits")
	}
	return value.NewString(plain), nil
}

func hexOf(a *value.Arena, data []byte) value.Value {
	return a.String(hex.AppendEncode(a.Buffer(2*len(data)), data))
}

func hexEncode(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	return hexOf(&env.Arena, args[0].Bytes()), nil
}

func hexDecode(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	a, digits := &env.Arena, args[0].Bytes()
	out, err := hex.AppendDecode(a.Buffer(len(digits)/2), digits)
	if err != nil {
		return none, errors.New("needs pairs of hex digits")
	}
	return a.String(out), nil
}

func sha256Hex(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	sum := sha256.Sum256(args[0].Bytes())
	return hexOf(&env.Arena, sum[:]), nil
}

func hmacHex(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	mac := hmac.New(sha256.New, args[0].Bytes())
	mac.Write(args[1].Bytes())
	return hexOf(&env.Arena, mac.Sum(nil)), nil
}

func parseJSON(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	v, err := env.ParseJSON(args[0].Bytes())
	if err != nil {
		return none, WithData("a function was given text that is not JSON", err)
	}
	return v, nil
}

func toJSON(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	return env.Arena.JSON(args[0]), nil
}

var errCharset = errors.New(`unknown character set: give a name such as "windows-1252" or "utf-16le"`)

// Charset returns the character set that has a name of IANA's, or one that browsers know.
func Charset(name string) (encoding.Encoding, error) {
	const longestName = 64
	if len(name) > longestName {
		return nil, errCharset
	}
	name = strings.ToLower(strings.TrimSpace(name))
	if name == "ascii" { // which browsers take for windows-1252
		name = "us-ascii"
	}
	for _, spelling := range []string{name, strings.ReplaceAll(name, "_", "-"), strings.ReplaceAll(name, "-", "")} {
		if set, _ := ianaindex.IANA.Encoding(spelling); set != nil {
			return set, nil
		}
		if set, _ := htmlindex.Get(spelling); set != nil && set != encoding.Replacement {
			return set, nil
		}
	}
	return nil, errCharset
}

func decode(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	set, err := Charset(env.Arena.Text(args[1]))
	if err != nil {
		return none, err
	}
	return Transcode(&env.Arena, set.NewDecoder(), args[0].Bytes())
}

func encode(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	set, err := Charset(env.Arena.Text(args[1]))
	switch {
	case err != nil:
		return none, err
	case !utf8.Valid(args[0].Bytes()):
		return none, errors.New("the text is not UTF-8; &decode it first")
	}
	return Transcode(&env.Arena, set.NewEncoder(), args[0].Bytes())
}

// Transcode converts text from one character set to another.
func Transcode(a *value.Arena, convert transform.Transformer, text []byte) (value.Value, error) {
	const longestCharacter = 16 // with the escape sequence before it
	out := a.Buffer(len(text) + longestCharacter)
	for {
		written, read, err := convert.Transform(out[len(out):cap(out)], text, true)
		out, text = out[:len(out)+written], text[read:]
		switch {
		case err == nil:
			return a.String(out), nil
		case !errors.Is(err, transform.ErrShortDst):
			return none, errors.New("the text has a character that the character set lacks")
		}
		out = a.Grow(out, len(text)+longestCharacter)
	}
}
