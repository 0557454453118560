// Package kv owns the values that rules keep between runs: their limits, their expiry, and their
// way through the journal.
//
// A single node's memory is the authority on its keys (local.go), and a fleet's is PostgreSQL
// (shared.go). Either way a caller first tries an op without waiting, and gives its Watermark,
// which is raised to the Commit of whatever it writes or reads.
package kv

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"go.uber.org/zap"

	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/journal"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/value"
)

// Limits on one entry, and on one page of a listing.
const (
	MaxNameBytes  = 256
	MaxValueBytes = 64 << 10
	MaxPage       = 200
)

const (
	// stepKeys is how many keys one transaction of the upkeep changes, so that commits wait little.
	stepKeys    = 256
	stepTimeout = 10 * time.Second
)

// ErrFull reports a write that would take a tenant past its cap.
var ErrFull = errors.New("the tenant's kv is full: delete keys, give them a ttl, or raise --kv-max-bytes-per-tenant")

// KV is every tenant's kv. It is safe for concurrent use. The items of one call are one tenant's.
type KV interface {
	// TryRead is Read if that needs no wait.
	TryRead(w *journal.Watermark, items []store.Item) Wait
	// Read fills in what the items' keys hold at one moment.
	Read(ctx context.Context, w *journal.Watermark, items []store.Item) error
	// TryWrite is Write if that needs no wait.
	TryWrite(w *journal.Watermark, items []store.Item, change Change) (Wait, error)
	// Write has keys hold the items' entries, all or none. The zero Entry deletes its key. If ctx
	// ends first, the write may or may not be made.
	Write(ctx context.Context, w *journal.Watermark, items []store.Item, change Change) error
	// List returns up to limit live items that follow a key in its namespace. They may lack their
	// values, unless those are asked for.
	List(ctx context.Context, w *journal.Watermark, after store.Key, limit int, values bool) ([]store.Item, error)
	// CacheBytes returns the memory that cached keys take.
	CacheBytes() int
	// Settle does now what Close would, so that that is quick.
	Settle()
	// Close ends the upkeep. Writes that have been made are the Journal's to commit.
	Close()
}

// Wait is what has kept an op from being done at once.
type Wait uint8

// The kinds of Wait.
const (
	None  Wait = iota // it has been done, or has failed
	Brief             // for rows of the node's own disk
	Long              // for a commit, or for PostgreSQL
)

// Change decides the entry of the ith item from what its key holds, and may be nil. It must be quick, and may
// be called more than once, even after its write has given up waiting.
type Change func(i int, old store.Entry) (store.Entry, error)

// Options are what a KV works with.
type Options struct {
	Store   *store.Store
	Journal *journal.Journal
	Logger  *zap.Logger
	// Now is the time by which entries expire.
	Now func() time.Time
	// MaxBytes caps each tenant. Zero is no cap.
	MaxBytes int64
	// CacheBytes bounds a single node's cache, which counts in Memory.
	CacheBytes int
	Memory     *held.Account
}

// Open starts a KV, which the caller must Close.
func Open(ctx context.Context, o Options) (KV, error) {
	if o.Store.Shared() {
		return openShared(o), nil
	}
	return openLocal(ctx, o)
}

// CheckName returns why s cannot be a key or a namespace, or nil.
func CheckName(what, s string) error {
	if s == "" || len(s) > MaxNameBytes || strings.ContainsFunc(s, func(r rune) bool { return r == '/' || unicode.IsControl(r) }) {
		return fmt.Errorf("a %s must be 1 to %d bytes, with no / or control character; &urlencode makes other text fit", what, MaxNameBytes)
	}
	return nil
}

// Encode returns a value as an entry holds it.
func Encode(a *value.Arena, v value.Value) (text string, _ error) {
	if v.Size() <= 16*MaxValueBytes { // an estimate, to spare encoding what is far too large
		text = a.Stored(v)
	}
	if text == "" || len(text) > MaxValueBytes {
		return "", fmt.Errorf("a value may be %d bytes of JSON, in which a binary byte takes up to 6; store binary data with &b64encode", MaxValueBytes)
	}
	if v.Depth() > value.MaxDepth {
		if _, err := a.ParseStored(text); err != nil { // it would be too deep to read back
			return "", err
		}
	}
	return text, nil
}

// Expiry returns when an entry that is written now expires, or 0 for no ttl.
func Expiry(now func() time.Time, ttl time.Duration) int64 {
	if ttl <= 0 {
		return 0
	}
	return now().Add(ttl).Add(time.Millisecond - 1).UnixMilli() // the sum of the two may overflow
}
