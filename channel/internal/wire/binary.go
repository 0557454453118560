package wire

import (
	"encoding/base64"
	"encoding/binary"

	"github.com/txco/txco/channel/internal/pool"
)

// Subprotocol names txco's extension, in which a tcp/data may be a binary message:
//
//	0x00, the URI's length in two bytes (big-endian), the URI, the data
//
// It counts against a window as the text that it stands for would.
const Subprotocol = "txco-ahp-binary.v1"

const binaryHead = 3

// IsBinary reports whether a message is of that form. No JSON text begins so.
func IsBinary(message []byte) bool { return len(message) > 0 && message[0] == 0 }

// DataSize returns the Size of a tcp/data that carries n bytes.
func (c *Channel) DataSize(n int) int64 {
	return c.dataOverhead + 2*int64(base64.StdEncoding.EncodedLen(n))
}

// BinaryData is Data as a binary message.
func (c *Channel) BinaryData(p []byte) (*pool.Buffer, int64) {
	b := pool.Get(binaryHead + len(c.name) + len(p))
	b.B = binary.BigEndian.AppendUint16(append(b.B[:0], 0), uint16(len(c.name)))
	b.B = append(append(b.B, c.name...), p...)
	return b, c.DataSize(len(p))
}

// DecodeBinary is Decode for a binary message. Its Size is left for its Channel to work out.
func DecodeBinary(message []byte) (Message, *Error) {
	if len(message) < binaryHead {
		return Message{}, Errorf(ParseError, "a binary message is too short for its head")
	}
	length, rest := int(binary.BigEndian.Uint16(message[1:])), message[binaryHead:]
	if length > len(rest) {
		return Message{}, Errorf(ParseError, "a binary message is too short for its URI")
	}
	m := Message{Method: Data, Channel: string(rest[:length])}
	if data := rest[length:]; len(data) > 0 {
		m.Payload = pool.Get(len(data))
		copy(m.Payload.B, data)
	}
	return m, nil
}
