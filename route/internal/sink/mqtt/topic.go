package mqtt

import (
	"fmt"
	"math"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/txco/txco/route/internal/sink"
	"github.com/txco/txco/route/internal/sink/broker"
	"github.com/txco/txco/route/internal/stream"
	"github.com/txco/txco/route/internal/value"
)

// topic is a sink's topic, cut at each {key}.
type topic struct {
	fields []field
	end    string
}

// field is a {key} and the text before it.
type field struct {
	before, key string
	path        value.Path
}

// parseTopic takes a topic that the compiler has checked.
func parseTopic(text string) topic {
	t := topic{end: text}
	for {
		before, rest, found := strings.Cut(t.end, "{")
		if !found {
			return t
		}
		key, after, _ := strings.Cut(rest, "}")
		t.fields = append(t.fields, field{before, key, value.SplitPath(strings.TrimPrefix(key, "."))})
		t.end = after
	}
}

// of returns a record's topic. Its error is a Refusal.
func (t topic) of(record stream.Record) (string, error) {
	if len(t.fields) == 0 {
		return t.end, nil
	}
	whole, err := broker.Parse(record)
	if err != nil {
		return "", err
	}
	var name []byte
	for _, f := range t.fields {
		v := whole.At(f.path)
		if v.IsNull() || v.Is("") || v.Kind() == value.Object || v.Kind() == value.Array {
			return "", sink.Refuse("the topic needs {%s}, and the record has no text or number there; append records that have one, or change the topic", f.key)
		}
		name = appendEscaped(append(name, f.before...), v.Text())
		if len(name)+len(t.end) > math.MaxUint16 {
			return "", sink.Refuse("the record's {%s} makes the topic longer than MQTT's 65,535 bytes; use a shorter key in the topic", f.key)
		}
	}
	return string(name) + t.end, nil
}

// appendEscaped percent-encodes whatever would take text out of its level, or make a topic invalid.
func appendEscaped(name []byte, text string) []byte {
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError || forbidden(r) || strings.ContainsRune("/+#$%", r) {
			for _, b := range []byte(text[:size]) {
				name = fmt.Appendf(name, "%%%02X", b)
			}
		} else {
			name = append(name, text[:size]...)
		}
		text = text[size:]
	}
	return name
}

// forbidden reports whether a broker may hang up on a topic that has r.
func forbidden(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Noncharacter_Code_Point, r)
}
