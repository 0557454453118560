package processor

import (
	"encoding/base64"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

// Payload is a read-only JSON value. It belongs to one run and never changes, so
// it may be kept and shared between goroutines. The zero Payload is missing, and
// every method works on it.
type Payload value.Value

// Get returns what is at a path, spelt as in a rule: "@irc.res.reply", ".a.b"
// or "list.0".
func (p Payload) Get(path string) Payload {
	v := value.Value(p)
	if rest, ok := strings.CutPrefix(path, "@"); ok {
		v, path = v.Get(envelope.Reserved), rest
	} else {
		path = strings.TrimPrefix(path, ".")
	}
	for more := true; more && v.Exists(); {
		var key string
		key, path, more = value.CutPath(path)
		v = v.Get(key)
	}
	return Payload(v)
}

// Exists reports whether p is present and not null.
func (p Payload) Exists() bool { return !value.Value(p).IsNull() }

// String returns a string's bytes, "" for null or missing, and anything else as
// a rule would print it.
func (p Payload) String() string { return value.Value(p).Text() }

// Bool reports whether a rule would find p equal to true.
func (p Payload) Bool() bool { return value.Value(p).Truth() }

// Int returns the whole number that p is or spells, or else 0.
func (p Payload) Int() int64 {
	n, _ := value.Value(p).Numeric()
	whole, _ := n.Whole()
	return whole
}

// List returns the elements of an array. Any other value that exists is a list
// of one.
func (p Payload) List() []Payload {
	var list []Payload
	if value.Value(p).Kind() != value.Array && p.Exists() {
		list = append(list, p)
	}
	for item := range value.Value(p).Items() {
		list = append(list, Payload(item))
	}
	return list
}

// Reply returns the bytes that p, the verdict @tcp.res, says to send. It fails if they are
// to come from write, and that is not base64.
func (p Payload) Reply() ([]byte, error) {
	if send := p.Get("send"); send.Exists() {
		return []byte(send.String()), nil
	}
	return base64.StdEncoding.DecodeString(p.Get("write").String())
}

// AppendPublic appends p as compact JSON on one line, less its top-level keys
// that start with "_". It adds no newline.
func (p Payload) AppendPublic(dst []byte) []byte { return value.Value(p).AppendPublic(dst) }
