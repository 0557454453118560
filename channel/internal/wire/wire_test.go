package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(data)
	return data
}

func dataText(uri string, payload []byte) []byte {
	c := NewChannel(uri)
	text, _ := c.Data(payload)
	return text.B
}

// agree holds the fast path to the general one, and that to the standard library.
// It reports whether the fast path took the text.
func agree(t *testing.T, text []byte) bool {
	general, problem := decodeAny(text)
	fast, taken := decodePlainData(text)
	defer general.Payload.Release()
	defer fast.Payload.Release()
	if taken && (problem != nil || general.Payload == nil || !bytes.Equal(fast.Payload.B, general.Payload.B) ||
		fast.ID != general.ID || fast.Method != general.Method || fast.Channel != general.Channel || fast.Size != general.Size) {
		t.Fatalf("%q:\n   fast %+v\ngeneral %+v, %v", text, fast, general, problem)
	}
	if general.Payload != nil {
		data := general.Params.Get("data").Text()
		if want, err := base64.StdEncoding.DecodeString(data); err != nil || data == "" || strings.ContainsAny(data, "\r\n") || !bytes.Equal(general.Payload.B, want) {
			t.Fatalf("%q gave %q", text, general.Payload.B)
		}
	}
	return taken
}

func TestDataRoundTrip(t *testing.T) {
	for n := 1; n < 600; n++ {
		text := dataText("ahp-tcp:/a", noise(n))
		if m, _ := Decode(text); !agree(t, text) || !bytes.Equal(m.Payload.B, noise(n)) {
			t.Fatalf("%d bytes did not come back by the fast path", n)
		}
	}
}

// Vector code takes blocks of 32 or 64 characters, and leaves a tail to other code.
func TestEveryByteAtEveryPosition(t *testing.T) {
	t.Parallel()
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
	for _, n := range []int{2, 36, 49, 110} {
		text := dataText("ahp-tcp:/a", noise(n))
		start := len(text) - len(dataEnd) - base64.StdEncoding.EncodedLen(n)
		from := start
		if n == 2 {
			from = 0 // the envelope is the same at any length
		}
		for i := from; i < len(text); i++ {
			original := text[i]
			for b := range 256 {
				text[i] = byte(b)
				inData := start <= i && i < start+n*4/3
				if taken := agree(t, text); inData && !taken && strings.Contains(alphabet, string(rune(b))) {
					t.Fatalf("%q left the fast path", text)
				}
			}
			text[i] = original
		}
	}
}

// Whole groups of these keep the length a multiple of four.
func TestPaddingAndLineBreaksAtEveryPosition(t *testing.T) {
	text := dataText("ahp-tcp:/a", noise(192))
	end := len(text) - len(dataEnd)
	for _, junk := range []string{"QQ==", "QUE=", "====", "\r\n\r\n", `\n\n`, `\r\n\r\n`} {
		for i := end - 256; i < end; i++ {
			changed := bytes.Join([][]byte{text[:i], text[i:]}, []byte(junk))
			if m, _ := Decode(changed); agree(t, changed) || m.Payload != nil {
				t.Fatalf("%q was accepted", changed)
			}
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, n := range []int{1, 47, 96, 200, 1000} {
		f.Add(dataText("ahp-tcp:/a", noise(n)))
	}
	f.Add(dataText("ahp-tcp:/é😀", noise(50)))
	f.Add([]byte(`{"params":{"data":"\/\u002b8=","channel":"c"}, "method":"tcp\/data","jsonrpc":"2.0"}`))
	f.Add([]byte(`{"jsonrpc":"2.0","id":"x","error":{"code":-1,"message":"m"}}`))
	f.Add([]byte(`{"jsonrpc":"2.0","id":1e3,"method":"ping","params":{"channel":"ahp-root://"}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		agree(t, text)
		// The same bytes as the data alone, which mutation of a whole message seldom keeps intact.
		agree(t, []byte(beforeMethod+Data+beforeChannel+`"c"`+dataMember+string(text)+dataEnd))

		m, problem := Decode(text)
		switch isJSON := utf8.Valid(text) && json.Valid(text); {
		case isJSON == (problem != nil && problem.Code == ParseError):
			t.Fatalf("%q gave %v", text, problem)
		case problem == nil && m.Size != int64(2*len(utf16.Encode([]rune(string(text))))):
			t.Fatalf("%q has size %d", text, m.Size)
		case !json.Valid(m.ID.Failure(Errorf(InvalidRequest, "%s", m.Method))):
			t.Fatalf("%q cannot be answered", text)
		}
		if problem == nil {
			checkMembers(t, text, m)
		}
		if len(text) > 0 {
			if back, _ := Decode(dataText("ahp-tcp:/a", text)); back.Payload == nil || !bytes.Equal(back.Payload.B, text) {
				t.Fatalf("%q did not come back", text)
			}
		}
	})
}

// checkMembers holds what a message says to what encoding/json finds in it.
func checkMembers(t *testing.T, text []byte, m Message) {
	if bytes.Contains(bytes.ToLower(text), []byte(`\ud`)) {
		return // decoders differ over half a surrogate pair
	}
	var root, params map[string]json.RawMessage
	var method, channel string
	// A member of another type counts as absent.
	_ = json.Unmarshal(text, &root)
	_ = json.Unmarshal(root["params"], &params)
	_ = json.Unmarshal(root["method"], &method)
	_ = json.Unmarshal(params["channel"], &channel)
	if m.Method != method || m.Channel != channel || m.ID != "" && string(m.ID) != string(root["id"]) {
		t.Fatalf("%q gave %+v", text, m)
	}
}

func TestMessagesKeepToTheFrameLimit(t *testing.T) {
	for _, unit := range []string{"x", "é", "😀", `"`, "<"} {
		for n := 1; ; n += 7 {
			c := NewChannel("ahp-tcp:/" + strings.Repeat(unit, n))
			if !c.Fits(MinFrameBytes) {
				break
			}
			if text, size := c.Data(noise(c.Payload(MinFrameBytes))); size != Size(text.B) || size > MinFrameBytes || size <= MinFrameBytes-8 {
				t.Fatalf("%s is said to have size %d", text.B, size)
			}
			var joined, fragment []byte
			for rest := c.Snapshot(); rest != nil; {
				fragment, rest = c.Cut(rest, MinFrameBytes)
				m, problem := Decode(fragment)
				piece := m.Params.Get("data").Text()
				if problem != nil || m.Size > MinFrameBytes || piece == "" || m.Params.Get("final").IsTrue() != (rest == nil) {
					t.Fatalf("a bad fragment: %s", fragment)
				}
				joined = append(joined, piece...)
			}
			if !bytes.Equal(joined, c.Snapshot()) {
				t.Fatalf("the fragments join to %s", joined)
			}
		}
	}
}
