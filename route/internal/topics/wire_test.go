package topics

import (
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route/processor"
)

func FuzzBatches(f *testing.F) {
	f.Add("t", "\x00\xff", 3, true)
	f.Add("", "x", pieceBytes, false)
	f.Add("a b", "\x05abc", 3*pieceBytes, false)
	f.Fuzz(func(t *testing.T, topic, data string, times int, flag bool) {
		if _, letters, _ := decode([]byte(data)); len(letters) > len(data) {
			t.Errorf("%d letters from %d bytes", len(letters), len(data))
		}
		want := []letter{
			{processor.Message{Topic: topic, Data: strings.Repeat(data[:min(len(data), 8)], max(times%(4*pieceBytes), 0)), JSON: flag}, origin{from: "from"}},
			{processor.Message{Conn: data, Self: !flag, Close: flag}, origin{sent: int64(times)}},
		}
		var parcels []*parcel
		for _, l := range want {
			parcels = append(parcels, &parcel{Message: l.Message, origin: l.origin})
		}
		own, other := joiner{node: "a"}, joiner{node: "b"}
		other.add(data)
		var batch []byte
		for _, payload := range split("a", 1<<30, encode("acme", parcels)) {
			if len(payload) >= 8000 || own.add(payload) != nil || batch != nil {
				t.Fatalf("a payload of %d bytes is too long, or ends a batch that it should not", len(payload))
			}
			batch = other.add(payload)
		}
		if tenant, got, err := decode(batch); tenant != "acme" || !slices.Equal(got, want) || err != nil {
			t.Errorf("got %q, %.200v, %v", tenant, got, err)
		}
	})
}
