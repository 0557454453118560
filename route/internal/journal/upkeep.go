package journal

import (
	"context"
	"errors"
	"time"

	"github.com/txco/txco/route/internal/store"
)

const tidyEvery = 5 * time.Second

// KeepTidy does a Part's upkeep until ctx ends. It calls tidy regularly, and whenever due is signalled,
// unless the last call has failed. It passes to warn each failure that the store has not logged itself.
func KeepTidy(ctx context.Context, due <-chan struct{}, tidy func(asked bool) error, warn func(error)) {
	for soon := due; ; {
		asked := false
		select {
		case <-time.After(tidyEvery):
		case <-soon:
			asked = true
		case <-ctx.Done():
			return
		}
		soon = due
		if err := tidy(asked); err != nil {
			soon = nil
			if ctx.Err() == nil && !errors.Is(err, store.ErrUnavailable) {
				warn(err)
			}
		}
	}
}
