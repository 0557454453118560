package line

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
)

const droppedLine = "(dropped)"

// However a stream is cut into reads, the splitter agrees with splitting it whole.
func TestSplitterProperty(t *testing.T) {
	for seed := range uint64(3000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		limit := 1 + rng.IntN(12)
		stream := make([]byte, rng.IntN(200))
		for i := range stream {
			stream[i] = "\n\r\rab\x00\xc3\xa9"[rng.IntN(8)]
		}

		want := strings.SplitAfter(string(stream), "\n")
		want, partial := want[:len(want)-1], want[len(want)-1]
		for i, line := range want {
			if len(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")) > limit {
				want[i] = droppedLine
			}
		}

		var got []string
		s := splitter{limit: limit}
		for rest := stream; len(rest) > 0; {
			read := bytes.Clone(rest[:1+rng.IntN(min(len(rest), 30))])
			rest = rest[len(read):]
			for line, data, ended := s.cut(read); ended; line, data, ended = s.cut(data) {
				if line == nil {
					line = []byte(droppedLine)
				}
				got = append(got, string(line))
			}
			clear(read) // it was only lent
			if cap(s.held) > limit+2 {
				t.Fatalf("seed %d: holding %d bytes under a limit of %d", seed, cap(s.held), limit)
			}
		}
		if !slices.Equal(got, want) || s.partial != int64(len(partial)) {
			t.Fatalf("seed %d: got %q and %d more bytes, want %q and %d", seed, got, s.partial, want, len(partial))
		}
	}
}

func TestSplitterMemory(t *testing.T) {
	const limit = 10 << 20
	read := bytes.Repeat([]byte("x"), 32<<10)
	for size, wantLen := range map[int]int{1 << 20: 1<<20 + 1, limit: limit + 1, 200 << 20: 0} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		s := splitter{limit: limit}
		for range size / len(read) {
			s.cut(read)
		}
		line, _, _ := s.cut([]byte("\n"))
		runtime.ReadMemStats(&after)
		if len(line) != wantLen || s.held != nil {
			t.Errorf("%d bytes: got a line of %d, with %d still held", size, len(line), cap(s.held))
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > uint64(4*min(size, limit)) {
			t.Errorf("%d bytes: allocated %d", size, allocated)
		}
	}
}
