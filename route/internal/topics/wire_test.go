package topics

import (
	"bytes"
	"encoding/base64"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/txco/txco/route/processor"
)

var testKey = []byte("the fleet's key")

func newJoiner(s *sealer) *joiner { return &joiner{sealer: s, latest: map[string]pieceHeader{}} }

func FuzzBatches(f *testing.F) {
	f.Add("t", "\x00\xff", 3, true)
	f.Add("", "x", pieceBytes, false)
	f.Add("a b", "\x05abc", 3*pieceBytes, false)
	f.Fuzz(func(t *testing.T, topic, data string, times int, flag bool) {
		if _, letters, _ := decode([]byte(data)); len(letters) > len(data) {
			t.Errorf("%d letters from %d bytes", len(letters), len(data))
		}
		want := []letter{
			{processor.Message{Topic: topic, Data: strings.Repeat(data[:min(len(data), 8)], max(times%(4*pieceBytes), 0)), JSON: flag}, origin{from: "from", note: note{noteCall, "ID", time.Duration(times)}}},
			{processor.Message{Conn: data, Self: !flag, Close: flag}, origin{sent: int64(times)}},
		}
		var parcels []*parcel
		for _, l := range want {
			parcels = append(parcels, &parcel{letter: l})
		}
		sender := &splitter{sealer: newSealer(testKey)}
		own, other := newJoiner(sender.sealer), newJoiner(newSealer(testKey))
		if batch, _ := other.add(data); batch != nil {
			t.Fatalf("%q passed for a batch", data)
		}
		var batch []byte
		for _, payload := range sender.split(encode("acme", parcels)) {
			if echo, _ := own.add(payload); len(payload) >= 8000 || echo != nil || batch != nil {
				t.Fatalf("a payload of %d bytes is too long, or ends a batch that it should not", len(payload))
			}
			batch, _ = other.add(payload)
		}
		if tenant, got, err := decode(batch); tenant != "acme" || !slices.Equal(got, want) || err != nil {
			t.Errorf("got %q, %.200v, %v", tenant, got, err)
		}
	})
}

func TestOnlyTheKeysHoldersCanReadOrSend(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sender, stranger := &splitter{sealer: newSealer(testKey)}, &splitter{sealer: newSealer([]byte("another key"))}
		batch := bytes.Repeat([]byte("secret"), pieceBytes/4)
		pieces := sender.split(batch)
		_, text, _ := strings.Cut(pieces[0], " ")
		if sealed, err := base64.StdEncoding.DecodeString(text); err != nil || bytes.Contains(sealed, []byte("secret")) {
			t.Errorf("the payload can be read: %v", err)
		}
		if sender.sealer.hide("acme") == stranger.sealer.hide("acme") {
			t.Error("a channel's name does not depend on the key")
		}

		receiver := newJoiner(newSealer(testKey))
		expect := func(what, payload string, want []byte, wantErr error) {
			t.Helper()
			if got, err := receiver.add(payload); !bytes.Equal(got, want) || !errors.Is(err, wantErr) {
				t.Errorf("%s gave %.20q, %v", what, got, err)
			}
		}
		expect("the first piece", pieces[0], nil, nil)
		expect("a piece under another key", stranger.split([]byte("x"))[0], nil, errForged)
		expect("a piece in the clear", "NODE 0 1 eA==", nil, errForged)
		expect("a piece under another name", "NODE "+text, nil, errForged)
		expect("the first piece again", pieces[0], nil, errReplayed)
		expect("the last piece", pieces[1], batch, nil)

		one, other := sender.split(batch), sender.split(batch)
		expect("the start of one batch", one[0], nil, nil)
		expect("the end of another", other[1], nil, nil)

		late := sender.split([]byte("x"))
		time.Sleep(maxPieceAge + time.Second)
		expect("an old piece", late[0], nil, errStale)
		restarted := &splitter{sealer: newSealer(testKey)}
		expect("a restarted node's piece", restarted.split([]byte("x"))[0], []byte("x"), nil)
		if len(receiver.latest) != 1 {
			t.Errorf("%d senders are remembered", len(receiver.latest))
		}
	})
}
