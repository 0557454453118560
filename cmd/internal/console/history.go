package console

import (
	"context"
	"sync"
	"time"

	"github.com/txco/txco/cmd/internal/admin"
)

const (
	sampleEvery = 2 * time.Second
	keptSamples = int(10 * time.Minute / sampleEvery)
)

// sample is the sum of the stacks' counters at one time.
type sample struct {
	Time     time.Time `json:"time"`
	Started  time.Time `json:"started"` // since when the counters have counted
	Messages int64     `json:"messages"`
	BytesIn  int64     `json:"bytes_in"`
	BytesOut int64     `json:"bytes_out"`
	Errors   int64     `json:"errors"`
	Conns    int64     `json:"conns"`
}

// history lets a page that has just been opened chart the minutes before.
type history struct {
	mu      sync.Mutex
	samples []sample
}

// record samples until ctx ends. A daemon that does not answer leaves a gap.
func (h *history) record(ctx context.Context, client *admin.Client) {
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if activity, err := client.Activity(ctx); err == nil {
			h.add(activity)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}

func (h *history) add(activity admin.Activity) {
	sum := sample{Time: activity.Time, Started: activity.Started}
	for _, stack := range activity.Stacks {
		sum.Messages += stack.Messages
		sum.BytesIn += stack.BytesIn
		sum.BytesOut += stack.BytesOut
		sum.Errors += stack.Errors
		sum.Conns += int64(stack.Conns)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = append(h.samples[max(len(h.samples)+1-keptSamples, 0):], sum)
}

func (h *history) list() []sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return append([]sample{}, h.samples...)
}
