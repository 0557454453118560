package usage

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/txco/txco/route/internal/envelope"
)

var errNoRoom = errors.New("no room")

// disk takes bytes while it has room.
type disk struct {
	mu   sync.Mutex
	room int
	text []byte
}

func (d *disk) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := min(len(p), d.room-len(d.text))
	d.text = append(d.text, p[:n]...)
	if n < len(p) {
		return n, errNoRoom
	}
	return n, nil
}

// fill adds lines until runs would have to wait, and closes their connection.
func fill(log *Log) (lines int) {
	account := log.Account(&envelope.Conn{ID: "ab"})
	for ; !log.Full(); lines++ {
		account.Add(envelope.Now(), "tcp", []Runs{{Seq: uint64(lines), Count: 1, Status: "ok"}})
	}
	account.Flush()
	return lines
}

func TestLinesOutlastAFullDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &disk{room: 1000}
		log := Open(Options{Writer: out})
		want := fill(log)
		if err := log.Health(); !errors.Is(err, errNoRoom) {
			t.Errorf("health is %v", err)
		}
		out.mu.Lock()
		out.room = 1 << 30
		out.mu.Unlock()
		if err := errors.Join(log.AwaitRoom(t.Context()), log.Health(), log.Close()); err != nil {
			t.Fatal(err)
		}
		seen := map[string]bool{}
		for line := range bytes.Lines(out.text) {
			if !json.Valid(line) || seen[string(line)] {
				t.Fatalf("torn or repeated: %s", line)
			}
			seen[string(line)] = true
		}
		if len(seen) != want {
			t.Errorf("%d lines of %d", len(seen), want)
		}
	})
}

func TestAStalledReaderHoldsUpNoClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		defer r.Close()
		log := Open(Options{Writer: w})
		fill(log)
		time.Sleep(stalledAfter)
		if err := log.Health(); !errors.Is(err, errStalled) {
			t.Errorf("health is %v", err)
		}
		if err := log.Close(); err == nil || !strings.Contains(err.Error(), "usage lines were not written") {
			t.Errorf("Close gave %v", err)
		}
	})
}
