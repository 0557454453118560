package line

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route/processor"
)

// recorder notes the size of each write, and counts deadlines.
type recorder struct {
	net.Conn
	writes    []int
	deadlines int
}

func (r *recorder) Write(p []byte) (int, error) {
	r.writes = append(r.writes, len(p))
	return len(p), nil
}

func (r *recorder) SetReadDeadline(time.Time) error  { r.deadlines++; return nil }
func (r *recorder) SetWriteDeadline(time.Time) error { r.deadlines++; return nil }

// serve runs the handler over the given reads. The run of a line that starts
// with "w" waits, that of one with "s" is slow, and every reply is the same.
func serve(t *testing.T, reads ...[]byte) *recorder {
	t.Helper()
	conn := &recorder{}
	limits := processor.Limits{IdleTimeout: time.Hour, RespTimeout: time.Hour, MaxLineBytes: 100}
	err := (&handler{&processor.Unit{Logger: zap.NewNop(), Limits: limits}}).ServeConn(t.Context(), tcp.RoutedConn{
		Conn: conn,
		Receive: func() (data []byte, err error) {
			if len(reads) == 0 {
				return nil, io.EOF
			}
			data, reads = reads[0], reads[1:]
			return data, nil
		},
		Emit: func(_ context.Context, ev tcp.Event) (processor.Result, error) {
			if ev.Body[0] == 'w' {
				ev.OnWait()
			}
			if ev.Body[0] == 's' {
				return processor.Result{Duration: maxHeld / 2}, nil
			}
			return processor.Result{}, nil
		},
	})
	if !errors.Is(err, io.EOF) {
		t.Fatalf("ServeConn returned %v", err)
	}
	return conn
}

func TestRepliesShareWrites(t *testing.T) {
	reply := len(processor.Payload{}.AppendPublic(nil)) + 1
	perBatch := (batchSize + reply - 1) / reply
	for name, tt := range map[string]struct {
		reads []string
		want  []int // replies in each write
	}{
		"one for each read":    {[]string{"a\nb\nc", "\nd\ne\n"}, []int{2, 3}},
		"flushed before waits": {[]string{"a\nb\nw\nc\nw\n"}, []int{2, 2, 1}},
		"flushed when slow":    {[]string{"a\ns\ns\ns\ns\na\n"}, []int{3, 2, 1}},
		"flushed when full":    {[]string{strings.Repeat("a\n", perBatch+5)}, []int{perBatch, 5}},
	} {
		var reads [][]byte
		for _, read := range tt.reads {
			reads = append(reads, []byte(read))
		}
		got := serve(t, reads...).writes
		for i := range got {
			got[i] /= reply
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%s: got %v, want %v", name, got, tt.want)
		}
	}
}

func TestALineCostsNoAllocationOrDeadline(t *testing.T) {
	const lines = 5000
	read := []byte(strings.Repeat("a\n", lines))
	var conn *recorder
	if allocs := testing.AllocsPerRun(5, func() { conn = serve(t, read) }); allocs > lines/100 {
		t.Errorf("%v allocations for %d lines", allocs, lines)
	}
	if conn.deadlines < 2 || conn.deadlines > 3 { // one write and two waits, which may share one
		t.Errorf("%d deadlines were set", conn.deadlines)
	}
}
