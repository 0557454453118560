package route

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/txco/txco/route/internal/journal"
)

// ErrUnsaved reports that a write which a connection has made or read is not known to be on disk.
// Nothing that the rules have said since may be sent, and the connection must be reset.
var ErrUnsaved = errors.New("a write was not saved")

// Commit is writes that reach the disk together.
type Commit = journal.Commit

// Pending returns the Commit that the connection's output so far must wait for, or nil. A
// Batch's caller sees to that wait itself, and every other result of a Session has had it.
func (s *Session) Pending() *Commit { return s.watermark.Pending() }

// AwaitDurable waits for the pending Commit, within timeout if that is not zero. Its error is an ErrUnsaved.
func (s *Session) AwaitDurable(ctx context.Context, timeout time.Duration) error {
	return awaitDurable(ctx, &s.watermark, timeout)
}

func awaitDurable(ctx context.Context, w *journal.Watermark, timeout time.Duration) error {
	if w.Pending() == nil {
		return nil
	}
	if timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	err := w.Wait(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		w.GiveUp(ErrUnsavedInTime)
		err = ErrUnsavedInTime
	}
	return Unsaved(err)
}

// Unsaved returns a Commit's failure as an ErrUnsaved, or nil for nil.
func Unsaved(failure error) error {
	if failure == nil || errors.Is(failure, ErrUnsaved) {
		return failure
	}
	return fmt.Errorf("%w: %w", ErrUnsaved, failure)
}

// ErrUnsavedInTime is the ErrUnsaved of a commit that may yet succeed.
var ErrUnsavedInTime = fmt.Errorf("%w within the connection's timeout; check the store's disk", ErrUnsaved)
