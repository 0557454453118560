package wire

import (
	"encoding/json"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/segmentio/asm/base64"

	"github.com/txco/txco/channel/internal/pool"
)

// Marshal is json.Marshal for the protocol's own types, which cannot fail.
func Marshal(v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return text
}

// Request returns the text of a request.
func Request(id int64, method string, params any) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":"%s","params":%s}`, id, method, Marshal(params))
}

// ID is the JSON text of a request's id, which its response repeats.
type ID string

// Result returns the text of a successful response.
func (id ID) Result(result any) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"result":%s}`, id, Marshal(result))
}

// Failure returns the text of an error response.
func (id ID) Failure(err *Error) []byte {
	if id == "" {
		id = "null"
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":%s}`, id, Marshal(err))
}

const (
	beforeMethod  = `{"jsonrpc":"2.0","method":"`
	beforeChannel = `","params":{"channel":`
	dataMember    = `,"data":"`
	dataEnd       = `"}}`
	finalEnd      = `","final":true}}`

	// widestRune is the most that one character of a fragment can count: \uXXXX.
	widestRune = 2 * 6
)

// Channel writes the notifications of one channel.
type Channel struct {
	name                      string
	uri                       []byte // as a JSON string
	dataOverhead, cutOverhead int64
}

// NewChannel returns the Channel with this URI.
func NewChannel(uri string) Channel {
	c := Channel{name: uri, uri: Marshal(uri)}
	c.dataOverhead = Size(append(c.open(nil, Data), dataMember+dataEnd...))
	c.cutOverhead = Size(append(c.open(nil, Frame), dataMember+finalEnd...))
	return c
}

func (c *Channel) open(dst []byte, method string) []byte {
	dst = append(append(dst, beforeMethod...), method...)
	return append(append(dst, beforeChannel...), c.uri...)
}

// Fits reports whether a frame limit leaves this channel room for data.
func (c *Channel) Fits(frame int64) bool { return frame >= c.cutOverhead+widestRune }

// Bare returns a notification that has nothing but its channel.
func (c *Channel) Bare(method string) []byte { return append(c.open(nil, method), "}}"...) }

// Credit returns a channel/credit.
func (c *Channel) Credit(consumed int64) []byte {
	text := append(c.open(nil, Credit), `,"consumedBytes":`...)
	return append(strconv.AppendInt(text, consumed, 10), "}}"...)
}

// Snapshot returns the channel/snapshot of a TCP channel, whose state is empty.
func (c *Channel) Snapshot() []byte {
	return fmt.Appendf(c.open(nil, Snapshot), `,"snapshot":{"resource":%s,"state":{},"fromSeq":0}}}`, c.uri)
}

// Payload returns how many bytes a tcp/data can carry within a frame limit.
func (c *Channel) Payload(frame int64) int { return int((frame - c.dataOverhead) / 8 * 3) }

// Data returns a tcp/data that carries p, and its Size.
func (c *Channel) Data(p []byte) (*pool.Buffer, int64) {
	encoded := base64.StdEncoding.EncodedLen(len(p))
	b := pool.Get(int(c.dataOverhead)/2 + len(c.uri) + encoded)
	b.B = append(c.open(b.B[:0], Data), dataMember...)
	start := len(b.B)
	b.B = b.B[:start+encoded]
	base64.StdEncoding.Encode(b.B[start:], p)
	b.B = append(b.B, dataEnd...)
	return b, c.DataSize(len(p))
}

// Cut returns a channel/frame with as much of text as fits a frame limit, and
// the rest of text.
func (c *Channel) Cut(text []byte, frame int64) (fragment, rest []byte) {
	fragment = append(c.open(nil, Frame), dataMember...)
	for room := frame - c.cutOverhead; len(text) > 0; {
		r, width := utf8.DecodeRune(text)
		quoted := Marshal(string(r))
		escaped := quoted[1 : len(quoted)-1]
		room -= Size(escaped)
		if room < 0 {
			return append(fragment, dataEnd...), text
		}
		fragment, text = append(fragment, escaped...), text[width:]
	}
	return append(fragment, finalEnd...), nil
}
