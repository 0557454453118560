package txcl

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"math"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

const maxRepeatBytes = 1 << 20

// encoding adapts a conversion that cannot fail.
func encoding(convert func(string) string) implementation {
	return decoding(func(s string) (string, error) { return convert(s), nil })
}

// decoding adapts a conversion whose result is within a small factor of its
// input, and so may be charged after it is made.
func decoding(decode func(string) (string, error)) implementation {
	return func(facts *envelope.Facts, args []value.Value) (value.Value, error) {
		out, err := decode(args[0].Text())
		facts.Budget.Take(len(out))
		return value.NewString(out), err
	}
}

func hexEncode(s string) string { return hex.EncodeToString([]byte(s)) }
func upper(s string) string     { return mapCase(s, strings.ToUpper) }
func lower(s string) string     { return mapCase(s, strings.ToLower) }

func b64encode(s string) string {
	return string(base64.StdEncoding.AppendEncode(make([]byte, 0, 128), []byte(s)))
}

func sha256Hex(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:])
}

// mapCase keeps the invalid UTF-8 that convert alone would replace.
func mapCase(s string, convert func(string) string) string {
	if utf8.ValidString(s) {
		return convert(s)
	}
	var out strings.Builder
	start := 0
	for i, r := range s {
		if r == utf8.RuneError && !strings.HasPrefix(s[i:], string(utf8.RuneError)) {
			out.WriteString(convert(s[start:i]))
			out.WriteByte(s[i])
			start = i + 1
		}
	}
	return out.String() + convert(s[start:])
}

func b64decode(s string) (string, error) {
	out, err := base64.StdEncoding.DecodeString(s)
	return string(out), err
}

func urldecode(s string) (string, error) {
	out, err := url.QueryUnescape(s)
	if err != nil {
		return "", errors.New("a % must be followed by two hex digits")
	}
	return out, nil
}

func hexDecode(s string) (string, error) {
	out, err := hex.DecodeString(s)
	if err != nil {
		return "", errors.New("needs pairs of hex digits")
	}
	return string(out), nil
}

func trim(_ *envelope.Facts, args []value.Value) (value.Value, error) {
	return value.NewString(strings.TrimSpace(args[0].Text())), nil
}

func replace(facts *envelope.Facts, args []value.Value) (value.Value, error) {
	s, old, replacement := args[0].Text(), args[1].Text(), args[2].Text()
	if !facts.Budget.Take(len(s) + strings.Count(s, old)*(len(replacement)-len(old))) {
		return value.Value{}, nil
	}
	return value.NewString(strings.ReplaceAll(s, old, replacement)), nil
}

func concat(facts *envelope.Facts, args []value.Value) (value.Value, error) {
	return joinText(facts.Budget, slices.Values(args), ""), nil
}

func join(facts *envelope.Facts, args []value.Value) (value.Value, error) {
	return joinText(facts.Budget, args[0].Items(), args[1].Text()), nil
}

func joinText(b *value.Budget, parts iter.Seq[value.Value], separator string) value.Value {
	out, before := make([]byte, 0, 128), ""
	for part := range parts {
		// The budget held each part, so one too many does little harm.
		start := len(out)
		if out, before = part.AppendText(append(out, before...)), separator; !b.Take(len(out) - start) {
			break
		}
	}
	return value.NewString(string(out))
}

func split(facts *envelope.Facts, args []value.Value) (value.Value, error) {
	return stringArray(facts.Budget, strings.SplitSeq(args[0].Text(), args[1].Text())), nil
}

func fields(facts *envelope.Facts, args []value.Value) (value.Value, error) {
	if len(args) == 1 {
		return stringArray(facts.Budget, strings.FieldsSeq(args[0].Text())), nil
	}
	most := intArg(args[1])
	if most < 1 {
		return value.Value{}, errors.New("the number of parts must be 1 or more")
	}
	return stringArray(facts.Budget, func(yield func(string) bool) {
		for rest := strings.TrimSpace(args[0].Text()); rest != ""; most-- {
			end := strings.IndexFunc(rest, unicode.IsSpace)
			if end < 0 || most == 1 {
				end = len(rest)
			}
			if !yield(rest[:end]) {
				return
			}
			rest = strings.TrimLeftFunc(rest[end:], unicode.IsSpace)
		}
	}), nil
}

func substr(_ *envelope.Facts, args []value.Value) (value.Value, error) {
	s, start, end := args[0].Text(), intArg(args[1]), intArg(args[2])
	if start < 0 || start > end || end > len(s) {
		return value.Value{}, fmt.Errorf("%d to %d is not within a string of %d bytes", start, end, len(s))
	}
	return value.NewString(s[start:end]), nil
}

func repeat(facts *envelope.Facts, args []value.Value) (value.Value, error) {
	s, count := args[0].Text(), intArg(args[1])
	switch {
	case count < 0:
		return value.Value{}, errors.New("the count is negative")
	case s != "" && count > maxRepeatBytes/len(s):
		return value.Value{}, fmt.Errorf("the result would be over %d bytes", maxRepeatBytes)
	case !facts.Budget.Take(count * len(s)):
		return value.Value{}, nil
	}
	return value.NewString(strings.Repeat(s, count)), nil
}

func pad(facts *envelope.Facts, args []value.Value) (value.Value, error) {
	s, width, fill := args[0].Text(), max(intArg(args[1]), -math.MaxInt), args[2].Text()
	short := max(width, -width) - len(s)
	switch {
	case width == 0:
		return value.Value{}, errors.New("the width is 0")
	case short <= 0:
		return args[0], nil
	case fill == "":
		return value.Value{}, errors.New("the fill is empty")
	case !facts.Budget.Take(short + len(s)):
		return value.Value{}, nil
	}
	padding := strings.Repeat(fill, short/len(fill)) + fill[:short%len(fill)]
	if width > 0 {
		return value.NewString(padding + s), nil
	}
	return value.NewString(s + padding), nil
}
