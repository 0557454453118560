package sink

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/table"
	"github.com/txco/txco/route/internal/usage"
)

const (
	// copies is how many times a batch's bytes it takes: as it was read, encoded, and in a client's buffers.
	copies = 3
	// A try costs as much fuel as an op, and each record a little more.
	tryFuel    = 25
	recordFuel = 1
)

// link is one sink's Destination, and the tenant's shares of the node that its batches use.
type link struct {
	// Fixed.
	options  *Options
	row      *store.Sink
	report   func(cause, detail string)
	shares   *table.Shares
	hold     *held.Hold
	account  usage.Account
	counters *usage.Counters

	destination Destination // nil until it is needed
	secrets     []string    // what it was opened with
	reserved    int
	latest      int // what the latest reserve took
	tries       uint64
}

func newLink(options *Options, row *store.Sink, report func(cause, detail string)) link {
	var id [8]byte
	rand.Read(id[:])
	shares := options.Table.Shares(row.Tenant)
	conn := &envelope.Conn{ID: hex.EncodeToString(id[:]), Tenant: row.Tenant, Stack: row.Stack}
	return link{
		options: options, row: row, report: report, shares: shares, hold: shares.Memory.Hold(),
		account: options.Usage.Account(conn, &shares.UsageLines), counters: options.Totals.Hold(row.Tenant, row.Stack),
	}
}

func (l *link) close() {
	l.disconnect()
	l.hold.Close()
	l.account.Flush()
	l.options.Totals.Release(l.counters)
}

func (l *link) disconnect() {
	if l.destination != nil {
		l.destination.Close()
		l.destination = nil
	}
}

// reserve takes the memory to deliver records of so many bytes, which is held until release. It waits
// for that only if it holds none.
func (l *link) reserve(ctx context.Context, bytes int) (err error) {
	if l.reserved == 0 {
		err = l.hold.Grow(ctx, copies*bytes)
	} else if !l.hold.TryGrow(copies * bytes) {
		err = held.ErrNoRoom
	}
	if err != nil {
		return fmt.Errorf("the node has no memory to spare for a batch; lower the sink's batch, or raise --max-held-bytes: %w", err)
	}
	l.reserved, l.latest = l.reserved+copies*bytes, copies*bytes
	return nil
}

// release gives back what has been reserved, but for the latest if that is still in use.
func (l *link) release(keepLatest bool) {
	kept := 0
	if keepLatest {
		kept = l.latest
	}
	l.hold.Shrink(l.reserved - kept)
	l.reserved = kept
}

// deliver makes one try at a batch, and bills it. It calls meanwhile while the batch is in flight.
func (l *link) deliver(ctx context.Context, batch *Batch, meanwhile func()) error {
	if err := l.account.AwaitRoom(ctx); err != nil {
		return err
	}
	if l.destination == nil {
		if err := l.open(ctx); err != nil {
			return err
		}
	}
	started := envelope.Now()
	err := l.try(ctx, batch, meanwhile)
	l.tries++
	runs := usage.Runs{Seq: l.tries, Count: 1, Status: "ok", Fuel: tryFuel + recordFuel*int64(len(batch.Records)), Duration: started.Age()}
	part, ahead := errors.AsType[*Ahead](err)
	switch {
	case ahead:
		runs.Fuel -= recordFuel * max(batch.Last().Position-part.Position, 0)
	case err != nil:
		runs.Status, runs.Fuel = "error", tryFuel
	}
	l.counters.Add(&runs)
	l.account.Add(started, "sink", &runs)

	_, refused := errors.AsType[*Refusal](err)
	if err != nil && !refused && !ahead {
		l.disconnect()
	}
	return err
}

func (l *link) try(ctx context.Context, batch *Batch, meanwhile func()) (err error) {
	if batch.send == nil {
		batch.send, err = l.prepare(batch)
	}
	if err != nil {
		return err
	}
	timeout := l.row.Declared.Timeout
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var sending sync.WaitGroup
	sending.Go(func() { err = batch.send(ctx) })
	meanwhile()
	sending.Wait()
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the destination did not take a batch within %v; check it, or raise the sink's timeout (%w)", timeout, err)
	}
	return err
}

// prepare encodes a batch in the tenant's turn at the processors.
func (l *link) prepare(batch *Batch) (Send, error) {
	turns := l.shares.Turns
	turns.Connect()
	defer turns.Disconnect()
	turns.Enter()
	defer turns.Leave()
	defer func(started time.Time) {
		took := time.Since(started)
		turns.Spend(took)
		l.counters.CPU.Add(int64(took))
	}(time.Now())
	return l.destination.Prepare(batch)
}
