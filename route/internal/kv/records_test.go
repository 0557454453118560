package kv

import (
	"context"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/route/internal/store"
)

// storedRow is a row of the journal as it is on users' disks. Every later version must read it.
var storedRow = "\x01n\x01a\x017\x00" +
	"\x01n\x02\xff\x00\x82\x01\"" + strings.Repeat("x", 128) + "\"\x80\xa0\xf1\xc2\xb1\x34" +
	"\x09shop/_tcp\x01a\x00\x00"

var storedWrites = []store.Item{
	itemOf("", "a", "7"),
	{Key: store.Key{Namespace: "n", Name: "\xff\x00"}, Entry: store.Entry{Value: `"` + strings.Repeat("x", 128) + `"`, Expires: 1800000000000}},
	{Key: store.Key{Namespace: "shop/_tcp", Name: "a"}},
}

func TestTheJournalsFormat(t *testing.T) {
	var written []byte
	rest := []byte(storedRow)
	for _, want := range storedWrites {
		written = appendRecord(written, want.Key, want.Entry)
		got, after, ok := cutRecord(rest)
		if !ok || got != want {
			t.Errorf("read %v, %v; want %v", got, ok, want)
		}
		rest = after
	}
	if string(written) != storedRow || len(rest) > 0 {
		t.Errorf("wrote %q, and left %q unread", written, rest)
	}
}

func FuzzRecords(f *testing.F) {
	f.Add([]byte(storedRow), "n", "a", "7", int64(0))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), "", "\x00", "", int64(math.MaxInt64))
	f.Add([]byte("\x00\x00\x00\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), "n", strings.Repeat("é", 128), "null", int64(1))
	f.Fuzz(func(t *testing.T, row []byte, namespace, name, value string, expires int64) {
		if item, rest, ok := cutRecord(row); ok && (len(rest) >= len(row) || item.Expires < 0) {
			t.Errorf("%q begins with %v, and leaves %q", row, item, rest)
		}
		want := store.Item{Key: store.Key{Namespace: namespace, Name: name}, Entry: store.Entry{Value: value, Expires: expires & math.MaxInt64}}
		record := appendRecord(nil, want.Key, want.Entry)
		if got, rest, ok := cutRecord(append(record, row...)); !ok || got != want || string(rest) != string(row) {
			t.Errorf("%v came back as %v, %v, before %q", want, got, ok, rest)
		}
		for length := range min(len(record), 512) {
			if got, _, ok := cutRecord(record[:length]); ok {
				t.Errorf("%d bytes of %q read as %v", length, record, got)
			}
		}
	})
}

func TestADamagedJournalIsRefused(t *testing.T) {
	n := newSingleNode(t, Options{})
	n.must(n.Store.Transact(0, func(ctx context.Context, tx *store.Tx) error {
		return tx.AddJournal(ctx, 7, "acme", []byte(storedRow[:len(storedRow)-1]))
	}))
	if _, err := Open(t.Context(), n.Options); err == nil || !strings.Contains(err.Error(), "row 7 of the journal") {
		t.Error(err)
	}
}

func TestTheLongestTTLIsReplayed(t *testing.T) {
	n, item := newSingleNode(t, Options{}), itemOf("acme", "a", "1")
	item.Expires = Expiry(time.Now, math.MaxInt64)
	n.must(n.write(item))
	n.crash()
	n.open()
	if got := n.read(item)[0]; got != item || got.Expires < time.Now().AddDate(200, 0, 0).UnixMilli() {
		t.Errorf("%v came back as %v", item, got)
	}
}
