package wire

import (
	"bytes"
	"testing"
)

func FuzzBinary(f *testing.F) {
	f.Add("ahp-tcp:/a", []byte("\x00\x00\x09data"))
	f.Add("ahp-tcp:/\"\u00e9", []byte{0})
	f.Fuzz(func(t *testing.T, uri string, data []byte) {
		if m, problem := DecodeBinary(data); problem == nil && len(m.Channel) > len(data) {
			t.Errorf("%x has the URI %q", data, m.Channel)
		}
		if len(data) == 0 || len(uri) > 8<<10 {
			return
		}
		c := NewChannel(uri)
		message, size := c.BinaryData(data)
		text, _ := c.Data(data)
		m, problem := DecodeBinary(message.B)
		if problem != nil || !IsBinary(message.B) || m.Channel != uri || !bytes.Equal(m.Payload.B, data) || size != Size(text.B) {
			t.Errorf("got %+v, %v, of size %d", m, problem, size)
		}
	})
}
