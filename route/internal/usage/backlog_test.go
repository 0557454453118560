package usage

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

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

// fill adds a new tenant's lines until its runs would have to wait, and closes their connection.
func fill(log *Log) (account Account, lines int) {
	account = log.Account(&envelope.Conn{ID: rand.Text()}, new(Share))
	for ; !account.Full(); lines++ {
		account.Add(envelope.Now(), "tcp", &Runs{Seq: uint64(lines), Count: 1, Status: "ok"})
	}
	account.Flush()
	return account, lines
}

func TestLinesOutlastAFullDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &disk{room: 1000}
		log := Open(out, zap.NewNop())
		account, want := fill(log)
		if err := log.Health(); !errors.Is(err, errNoRoom) {
			t.Errorf("health is %v", err)
		}
		out.mu.Lock()
		out.room = 1 << 30
		out.mu.Unlock()
		if err := errors.Join(account.AwaitRoom(t.Context()), log.Health(), log.Close()); err != nil {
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
		log := Open(w, zap.NewNop())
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

func TestOnlyTenantsThatFillTheBacklogWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		log := Open(w, zap.NewNop())
		const tenants = 300
		var busy []Account
		var want int
		for range tenants {
			account, lines := fill(log)
			busy, want = append(busy, account), want+lines
		}
		if first := busy[0].share.bytes.Load(); first < 1<<20 || first > 1<<20+2*batchBytes {
			t.Errorf("the first tenant stopped at %d bytes, want about 1 MiB", first)
		}
		const lineBytes = 256
		if held := log.backlog.waiting.Load(); held > maxBacklogBytes+tenants*(minShareBytes+lineBytes) {
			t.Errorf("%d bytes are held", held)
		}

		start := time.Now()
		quiet := log.Account(&envelope.Conn{ID: "quiet"}, new(Share))
		quiet.Add(envelope.Now(), "tcp", &Runs{Count: 10, Status: "ok"})
		quiet.Flush()
		if quiet.Full() || time.Since(start) > 0 || log.Health() != nil {
			t.Errorf("a quiet tenant is full: %t, and took %v to close; health is %v", quiet.Full(), time.Since(start), log.Health())
		}

		var text []byte
		var reader sync.WaitGroup
		reader.Go(func() { text, _ = io.ReadAll(r) })
		if err := errors.Join(busy[0].AwaitRoom(t.Context()), log.Close(), w.Close()); err != nil {
			t.Error(err)
		}
		reader.Wait()
		if got := bytes.Count(text, []byte("\n")); got != want+10 {
			t.Errorf("%d lines of %d", got, want+10)
		}
		for _, account := range append(busy, quiet) {
			if left := account.share.bytes.Load(); left != 0 {
				t.Fatalf("a tenant is still charged %d bytes", left)
			}
		}
	})
}
