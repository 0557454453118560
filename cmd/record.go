package cmd

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/txtest"
	"github.com/txco/txco/route"
)

const (
	// maxRecordedBytes bounds the traces that a recording keeps, as JSON.
	maxRecordedBytes = 64 << 20
	// lastRunsWait is how long a recording goes on after Ctrl-C, for the runs that are on their way.
	lastRunsWait = 200 * time.Millisecond
)

var errRecordingFull = errors.New("the recording is full")

// recordTranscript traces until stopped is done or the trace ends, and prints what it has as a transcript.
func recordTranscript(stopped context.Context, c *cobra.Command, client *admin.Client, stack string, attached func()) error {
	ctx, cancel := context.WithCancel(context.WithoutCancel(stopped))
	defer cancel()
	defer context.AfterFunc(stopped, func() { time.AfterFunc(lastRunsWait, cancel) })()

	var traces []route.Trace
	var bytes int
	seen := map[string]bool{}
	keep := func(t route.Trace) error {
		if !seen[t.Conn] {
			seen[t.Conn] = true
			remark(c, "recording connection %s from %s", t.Conn, t.Client)
		}
		t.Scopes, t.Result, t.Line, t.LineHex = nil, nil, "", ""
		text, err := json.Marshal(t)
		traces, bytes = append(traces, t), bytes+len(text)
		if bytes > maxRecordedBytes {
			return errRecordingFull
		}
		return err
	}
	options := admin.TraceOptions{Stack: stack, Record: true}
	broken := acrossUpgrades(ctx, c, client, func() error { return client.Trace(ctx, options, attached, keep) })
	if errors.Is(broken, errRecordingFull) {
		remark(c, "note: the recording has stopped at %s; choose one device with --name", plain.Count(len(traces), "trace"))
		broken = nil
	}
	if stopped.Err() != nil {
		broken = nil
	}
	if broken != nil && traces == nil {
		return broken
	}
	text, err := txtest.FromTraces(traces)
	if err == nil {
		_, err = c.OutOrStdout().Write(text)
	}
	return errors.Join(broken, err)
}
