package trace

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

// MaxBytes is how much of a message or a reply a trace holds.
const MaxBytes = 64 << 10

// Bytes is a message or a reply as a trace may show it.
type Bytes struct {
	Data   []byte // a copy of the first MaxBytes, with a * for each byte that is concealed
	Size   int    // of the whole
	Hidden bool   // whether Data is left out

	covered []byte // 1 for each concealed byte of Data; nil if there is none
}

// Plain returns bytes that have nothing to conceal.
func Plain(data []byte) Bytes {
	return Bytes{Data: bytes.Clone(data[:min(len(data), MaxBytes)]), Size: len(data)}
}

func hidden(data []byte) Bytes { return Bytes{Size: len(data), Hidden: len(data) > 0} }

// masked returns data with the mask's texts concealed, even one that is cut off at MaxBytes.
func masked(mask value.Mask, data []byte) Bytes {
	b := Plain(data)
	for i, covered := range mask.Cover(data[:min(len(data), MaxBytes+maxShownBytes)]) {
		if covered != 0 {
			b.conceal(i, i+1)
		}
	}
	return b
}

// Masked reports whether a part of Data is concealed.
func (b *Bytes) Masked() bool { return b.covered != nil }

func (b *Bytes) conceal(start, end int) {
	for i := start; i < min(end, len(b.Data)); i++ {
		if b.covered == nil {
			b.covered = make([]byte, len(b.Data))
		}
		b.Data[i], b.covered[i] = '*', 1
	}
}

// messageOf returns the bytes that raised a run.
func messageOf(env *envelope.Envelope) []byte {
	if env.Phase == envelope.PhaseMessage {
		return value.NewString(env.Message).Bytes()
	}
	return env.Body
}

// maskedJSONLine returns a client's message that is JSON, with the hinted paths concealed.
func maskedJSONLine(mask value.Mask, env *envelope.Envelope, hinted []value.Path) Bytes {
	text := env.JSONText()
	start := bytes.Index(env.Body, text)
	if start < 0 {
		return hidden(env.Body)
	}
	b := masked(mask, env.Body)
	if env.Framing != nil { // a frame may end in a checksum of what is concealed
		b.conceal(start+len(bytes.TrimRight(text, "\r\n")), len(bytes.TrimRight(env.Body, "\r\n")))
	}
	if newJSONMasker(&b, mask, text, start, hinted).walk(jsonPath) != nil {
		return hidden(env.Body)
	}
	return b
}

// showReply returns what the run has written to its client.
func (t *Run) showReply(mask value.Mask, hinted []value.Path) Bytes {
	replyHinted := envelope.Send.Path.Related(hinted) || envelope.Write.Path.Related(hinted)
	long := len(t.Written) > maxShownBytes
	if t.showsNothing() || t.shortened && long || !t.WrittenAsJSON && replyHinted {
		return hidden(t.Written)
	}
	b := masked(mask, t.Written)
	if t.WrittenAsJSON && len(hinted) > 0 && newJSONMasker(&b, mask, t.Written, 0, hinted).walk(nil) != nil {
		return hidden(t.Written)
	}
	return b
}

// jsonMasker conceals what a search for texts would miss in JSON: a value that is short, or has escapes.
type jsonMasker struct {
	shown   *Bytes
	mask    value.Mask
	text    []byte
	offset  int // of text in shown
	hinted  []value.Path
	decoder *json.Decoder
}

func newJSONMasker(shown *Bytes, mask value.Mask, text []byte, offset int, hinted []value.Path) *jsonMasker {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return &jsonMasker{shown, mask, text, offset, hinted, decoder}
}

// walk reads the next value, which rules find at path.
func (m *jsonMasker) walk(path value.Path) error {
	if start := m.nextOffset(); slices.ContainsFunc(m.hinted, path.HasPrefix) {
		err := m.decoder.Decode(new(json.RawMessage))
		m.concealFrom(start)
		return err
	}
	open, err := m.token()
	if _, isContainer := open.(json.Delim); !isContainer {
		return err
	}
	for i := 0; m.decoder.More(); i++ {
		key := strconv.Itoa(i)
		if open == json.Delim('{') {
			name, err := m.token()
			if err != nil {
				return err
			}
			key, _ = name.(string)
		}
		if err := m.walk(append(slices.Clip(path), key)); err != nil {
			return err
		}
	}
	_, err = m.token()
	return err
}

// token reads the next token, and conceals it if it is a string whose escapes keep a text from the mask.
func (m *jsonMasker) token() (json.Token, error) {
	start := m.nextOffset()
	token, err := m.decoder.Token()
	text, isString := token.(string)
	if isString && bytes.ContainsRune(m.text[start:m.decoder.InputOffset()], '\\') && m.mask.Text(text) != text {
		m.concealFrom(start)
	}
	return token, err
}

// nextOffset returns where the next token begins.
func (m *jsonMasker) nextOffset() int {
	return len(m.text) - len(bytes.TrimLeft(m.text[m.decoder.InputOffset():], " \t\r\n,:"))
}

// concealFrom conceals the value that has just been read. A string keeps its quotes.
func (m *jsonMasker) concealFrom(start int) {
	end := int(m.decoder.InputOffset())
	if start < end && m.text[start] == '"' {
		start, end = start+1, end-1
	}
	m.shown.conceal(m.offset+start, m.offset+end)
}
