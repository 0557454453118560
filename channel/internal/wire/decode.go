package wire

import (
	"bytes"
	stdbase64 "encoding/base64"
	"encoding/json"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/segmentio/asm/base64"
	"github.com/tidwall/gjson"

	"github.com/txco/txco/channel/internal/pool"
)

// maxIDBytes keeps a response from being as large as its request.
const maxIDBytes = 1024

// Message is a request, a notification or a response.
type Message struct {
	ID      ID     // empty for a notification
	Method  string // empty for a response
	Channel string
	Size    int64
	Params  Value
	Result  Value
	Error   *Error // of a response
	// Payload is what a tcp/data carries, or nil if its data is not valid. The
	// receiver must release it.
	Payload *pool.Buffer
}

// Value is a part of a message, decoded as it is read. Unlike encoding/json it
// matches member names exactly, as the protocol does.
type Value struct{ r gjson.Result }

// Get returns an object's member. Of two with one name, the last counts.
func (v Value) Get(name string) (member Value) {
	if v.r.IsObject() {
		v.r.ForEach(func(key, value gjson.Result) bool {
			if key.Str == name {
				member.r = value
			}
			return true
		})
	}
	return member
}

// Exists reports whether v is present and not null.
func (v Value) Exists() bool { return v.r.Type != gjson.Null }

// IsTrue reports whether v is true.
func (v Value) IsTrue() bool { return v.r.Type == gjson.True }

// Text returns a string, or "" for any other value.
func (v Value) Text() string { return v.r.Str }

// Int returns a whole number, however it is spelt.
func (v Value) Int() (int64, bool) {
	const most = 1 << 53
	return int64(max(-most, min(v.r.Num, most))), v.r.Type == gjson.Number && v.r.Num == math.Trunc(v.r.Num)
}

// Strings returns an array of at most limit strings.
func (v Value) Strings(limit int) (list []string, ok bool) {
	ok = v.r.IsArray()
	if ok {
		v.r.ForEach(func(_, item gjson.Result) bool {
			list, ok = append(list, item.Str), item.Type == gjson.String && len(list) < limit
			return ok
		})
	}
	return list, ok
}

// Limits returns the limits of one direction, if they are legal.
func (v Value) Limits() (Limits, bool) {
	window, windowOK := v.Get("windowBytes").Int()
	frame, frameOK := v.Get("maximumFrameBytes").Int()
	return Limits{window, frame}, windowOK && frameOK && window > 0 && frame >= MinFrameBytes
}

// Decode reads a message, which keeps no reference to text. With an error, the
// Message has the id to answer, if one could be read.
func Decode(text []byte) (Message, *Error) {
	if m, ok := decodePlainData(text); ok {
		return m, nil
	}
	return decodeAny(text)
}

// decodePlainData reads a valid tcp/data that is spelt just as Channel.Data
// would, on a channel whose URI needs no escapes. That is nearly all the bytes
// that ever arrive, and checking the base64 checks the JSON too.
func decodePlainData(text []byte) (Message, bool) {
	rest, ok := bytes.CutPrefix(text, []byte(beforeMethod+Data+beforeChannel+`"`))
	if !ok {
		return Message{}, false
	}
	end := 0
	for end < len(rest) && ' ' <= rest[end] && rest[end] < utf8.RuneSelf && rest[end] != '"' && rest[end] != '\\' {
		end++
	}
	encoded, opened := bytes.CutPrefix(rest[end:], []byte(`"`+dataMember))
	encoded, closed := bytes.CutSuffix(encoded, []byte(dataEnd))
	if !opened || !closed {
		return Message{}, false
	}
	payload := decodePayload(encoded, base64.StdEncoding.Decode)
	if payload == nil {
		return Message{}, false
	}
	return Message{Method: Data, Channel: string(rest[:end]), Size: 2 * int64(len(text)), Payload: payload}, true
}

// decodePayload returns nil unless encoded is padded base64, not empty, with no
// white space.
func decodePayload(encoded []byte, decode func(dst, src []byte) (int, error)) *pool.Buffer {
	if len(encoded) == 0 || len(encoded)%4 != 0 {
		return nil
	}
	b := pool.Get(len(encoded) / 4 * 3)
	// Decoders skip line breaks, which shows as a short result.
	want := len(b.B) - bytes.Count(encoded[len(encoded)-2:], []byte("="))
	if n, err := decode(b.B, encoded); err != nil || n != want {
		b.Release()
		return nil
	}
	b.B = b.B[:want]
	return b
}

func decodeAny(text []byte) (m Message, err *Error) {
	// gjson's own check would recurse without a bound.
	if !utf8.Valid(text) || !json.Valid(text) {
		// Data that is spoilt still spoils its channel, if that much can be made out.
		if head := gjson.GetManyBytes(text[:min(len(text), 16<<10)], "method", "params.channel"); head[0].Str == Data || head[0].Str == Frame {
			m.Channel = head[1].Str
		}
		return m, Errorf(ParseError, "the message is not JSON")
	}
	var version, id, method, failure gjson.Result
	root := gjson.ParseBytes(text)
	if !root.IsObject() {
		return m, Errorf(InvalidRequest, "a message must be one JSON object, and batches are not supported")
	}
	root.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "jsonrpc":
			version = value
		case "id":
			id = value
		case "method":
			method = value
		case "params":
			m.Params.r = value
		case "result":
			m.Result.r = value
		case "error":
			failure = value
		}
		return true
	})
	if (id.Type == gjson.Number || id.Type == gjson.String) && len(id.Raw) <= maxIDBytes {
		m.ID = ID(strings.Clone(id.Raw))
	}
	m.Method, m.Size = method.Str, Size(text)
	m.Channel = strings.Clone(m.Params.Get("channel").Text())

	switch response := !method.Exists() && id.Exists() && (failure.Exists() || m.Result.r.Exists()); {
	case version.Str != "2.0":
		return m, Errorf(InvalidRequest, `a message must have "jsonrpc":"2.0"`)
	case response && failure.IsObject():
		code, _ := Value{failure}.Get("code").Int()
		m.Error = &Error{Code: int(code), Message: Value{failure}.Get("message").Text()}
	case response:
	case m.Method == "":
		return m, Errorf(InvalidRequest, "a request must have a method")
	case id.Exists() && m.ID == "":
		return m, Errorf(InvalidRequest, "an id must be a number or a string, of %d bytes at most", maxIDBytes)
	case m.Method == Data && m.ID == "":
		m.Payload = decodePayload([]byte(m.Params.Get("data").Text()), stdbase64.StdEncoding.Decode)
	}
	return m, nil
}
