package dev

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/errlog"
)

// streamDirections returns a line for each stream that rules append to, with the command that shows
// it. An empty name stands for those that rules compute.
func streamDirections(streams []string) string {
	var b strings.Builder
	for _, name := range slices.Compact(slices.Sorted(slices.Values(streams))) {
		if name == "" {
			b.WriteString("\n`txco streams` lists the streams that rules have appended to.")
		} else {
			fmt.Fprintf(&b, "\n`txco streams read %s --follow` shows the records as they come.", name)
		}
	}
	return b.String()
}

// sinkErrors holds the latest text of each error of a sink, by when that error first happened.
type sinkErrors map[time.Time]string

// isRepeat notes an error, and reports whether it is a sink's that says nothing new. A sink retries by
// itself, whereas the repeat of another error answers something that the author has just tried.
func (seen sinkErrors) isRepeat(e errlog.Entry) bool {
	if e.Kind != errlog.Sink {
		return false
	}
	last := seen[e.First]
	seen[e.First] = e.Cause
	return e.Cause == last
}

// At exit, sinks that are delivering get a moment to finish.
const (
	catchUpFor   = time.Second
	catchUpEvery = 20 * time.Millisecond
)

// reportUndelivered names the sinks whose records are about to go with the store. The end of abort cuts its wait short.
func (s *server) reportUndelivered(abort context.Context) {
	sinks, err := s.awaitSinks(abort)
	if err != nil {
		s.say("cannot tell whether the sinks have delivered everything: %v", err)
	}
	for _, sink := range sinks {
		if lost := sink.Pending + sink.Rejected; lost > 0 {
			s.say("sink %s of %s is behind: it has not delivered %s, and dev keeps nothing when it exits", sink.Name, sink.Stack, plain.Count(int(lost), "record"))
		}
	}
}

// awaitSinks returns the sinks once none is about to catch up.
func (s *server) awaitSinks(abort context.Context) ([]control.Sink, error) {
	delivering := func(k control.Sink) bool { return k.Pending > 0 && k.Error == "" && k.State != control.SinkPaused }
	for deadline := time.Now().Add(catchUpFor); ; time.Sleep(catchUpEvery) {
		sinks, err := s.node.Control.Sinks.List(context.WithoutCancel(abort), "")
		if !slices.ContainsFunc(sinks, delivering) || abort.Err() != nil || time.Now().After(deadline) {
			return sinks, err
		}
	}
}
