// The race detector allocates by itself, and empties pools at random.
//go:build !race

package route_test

import (
	"testing"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
)

func TestQuickRunsAllocateOnlyWhatTheyStore(t *testing.T) {
	for name, w := range workloads {
		n := open(t, func(o *control.Options) { o.UsageLog = nil })
		n.push(w.rules)
		line, reply := []byte(w.line+"\n"), []byte(nil)
		runs := n.connect().Batch(t.Context(), route.BatchOptions{Timeout: time.Minute, Replies: &reply})
		allocations := testing.AllocsPerRun(1000, func() {
			reply = reply[:0]
			_, _ = runs.Run(line)
		})
		runs.End()
		if allocations > w.allocations || string(reply) != w.reply {
			t.Errorf("%s: %v allocations for %q", name, allocations, reply)
		}
	}
}
