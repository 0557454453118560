package mux

import (
	"bytes"
	"fmt"
	"io"
	"runtime"
	"testing"

	"github.com/txco/txco/channel/internal/wire"
)

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// Every stream fills its window, with the sizes that cost most to keep.
func TestFullWindowsFitTheBudget(t *testing.T) {
	const maxBuffer, streams = 2 << 20, 32
	for _, sizes := range [][]int{{1}, {33}, {65}, {129}, {513}, {1, 1025}, {1025}, {4097}} {
		l := NewLink(nil, Options{Limits: wire.Limits{Window: 1 << 30, Frame: 16 << 10}, MaxBuffer: maxBuffer, MaxStreams: streams})
		before := liveHeap()
		var s *Stream
		var want []byte
		for i := range streams {
			s, want = l.Open(fmt.Sprint("ahp-tcp:/", i)), nil
			s.Start(s.Offer(), s.Offer(), nil)
			for n := 0; s.in.received < s.in.limits.Window; n++ {
				data := bytes.Repeat([]byte{byte(n)}, sizes[n%len(sizes)])
				text, _ := s.channel.Data(data)
				m, _ := wire.Decode(text.B)
				l.deliver(&m)
				if s.ending != nil {
					t.Fatal(s.ending)
				}
				want = append(want, data...)
			}
		}
		// The part for fragments is not the windows' to use.
		if grown, most := liveHeap()-before, maxBuffer-l.budget.joining; grown > most {
			t.Errorf("messages of %d bytes hold %d, over %d", sizes, grown, most)
		}
		got := make([]byte, len(want))
		if _, err := io.ReadFull(s, got); err != nil || !bytes.Equal(got, want) || s.in.released != s.in.received {
			t.Errorf("messages of %d bytes were not read back and released: %v", sizes, err)
		}
	}
}

func TestEndedStreamsReturnTheirBudget(t *testing.T) {
	l := NewLink(nil, Options{Limits: wire.Limits{Window: 1 << 30, Frame: 1 << 20}, MaxBuffer: 1 << 20, MaxStreams: 4})
	want := l.budget
	s := l.Open("ahp-tcp:/a")
	s.Start(s.Offer(), s.Offer(), nil)
	whole, _ := s.channel.Data(make([]byte, 2000))
	for _, text := range [][]byte{whole.B, whole.B[:1000]} {
		for len(text) > 0 {
			var fragment []byte
			fragment, text = s.channel.Cut(text, 1024)
			if len(text) > 0 || len(s.in.queue) == 0 {
				m, _ := wire.Decode(fragment)
				l.deliver(&m)
			}
		}
	}
	if len(s.in.queue) == 0 || s.in.partial == nil {
		t.Fatalf("the stream holds no message or no fragments: %v", s.ending)
	}
	s.Reset(&Ending{Reason: Aborted})
	if l.budget != want {
		t.Errorf("the budget is %+v, want %+v", l.budget, want)
	}
}
