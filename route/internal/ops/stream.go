package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/stream"
	"github.com/txco/txco/route/internal/trace"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/value"
)

func (o *Caller) append(f *txcl.Frame) (Call, error) {
	name := stream.Name{Tenant: f.Env.Conn.Tenant, Name: textOption(f, "stream")}
	if err := builtin.CheckStreamName(name.Name); err != nil {
		return Call{}, err
	}
	records, err := recordsOf(f)
	if err != nil || len(records) == 0 {
		return Call{}, err
	}
	f.Env.Arena.Charge(len(records)) // for the commit's copy
	if done, err := o.Streams.TryAppend(o.Watermark, name, records); done {
		o.noteAppend(name, records, err)
		return Call{}, err
	}
	records = slices.Clone(records) // out of the Arena
	return Call{Task: func(ctx context.Context, room *Allowance) (Outcome, error) {
		if !room.take(len(records)) {
			return Outcome{}, room.err()
		}
		err := o.Streams.Append(ctx, o.Watermark, name, records)
		o.noteAppend(name, records, err)
		return Outcome{Result: func() (value.Value, error) { return value.Value{}, nil }}, err
	}}, nil
}

// noteAppend tells any OnAppend and any Recorder of each record, unless the append has failed.
func (o *Caller) noteAppend(name stream.Name, records []byte, err error) {
	if o.OnAppend == nil && o.Recorder == nil || err != nil {
		return
	}
	for line := range strings.Lines(string(records)) {
		record := trace.Record{Stream: strings.Clone(name.Name), Value: strings.TrimSuffix(line, "\n")}
		if o.OnAppend != nil {
			o.OnAppend(record.Stream, record.Value)
		}
		if o.Recorder != nil {
			o.Recorder.Add(len(line), func(saw *trace.Saw) { saw.Records = append(saw.Records, record) })
		}
	}
}

// recordsOf returns what a rule appends, as lines of JSON.
func recordsOf(f *txcl.Frame) ([]byte, error) {
	a, one, items := &f.Env.Arena, f.Option("value"), f.Option("items")
	switch {
	case one.Exists():
		lines, err := appendRecord(a.Buffer(a.EncodedSize(one)+1), one)
		return a.String(lines).Bytes(), err
	case a.Len(items) > stream.MaxItems:
		return nil, fmt.Errorf("items may have %d records, and has %d; append them in parts", stream.MaxItems, a.Len(items))
	}
	lines, count := a.Buffer(a.EncodedSize(items)), 0
	for item := range items.Items() {
		var err error
		count++
		lines, err = appendRecord(lines, item)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", count, err)
		}
	}
	return a.String(lines).Bytes(), nil
}

func appendRecord(lines []byte, record value.Value) ([]byte, error) {
	if record.IsNull() {
		return lines, errors.New("the record is null, as a path with nothing at it is; mend the path, or test it with WHEN exists")
	}
	if record.Depth() > value.MaxDepth {
		return lines, fmt.Errorf("a record may be nested %d deep", value.MaxDepth)
	}
	start := len(lines)
	lines = record.AppendRecord(lines)
	if len(lines)-start > stream.MaxRecordBytes {
		return lines, fmt.Errorf("a record may be %d bytes of JSON, in which a binary byte takes up to 6; split it, or use &b64encode", stream.MaxRecordBytes)
	}
	return append(lines, '\n'), nil
}
