// Package pool owns reusable byte buffers, so that a channel needs one only
// while it has data to hold.
package pool

import (
	"math/bits"
	"sync"
)

// Sizes rise in four steps for each doubling, so at most a fifth of a buffer is
// wasted. Larger ones are rare, and are left to the collector.
const (
	minBits = 6
	maxBits = 21
)

var classes [4*(maxBits-minBits) + 1]sync.Pool

// Buffer holds B until Release.
type Buffer struct {
	B []byte
}

func classOf(n int) (class, size int) {
	if n <= 1<<minBits {
		return 0, 1 << minBits
	}
	shift := bits.Len(uint(n-1)) - 3
	steps := (n-1)>>shift + 1 // 5 to 8
	return 4*(shift+2-minBits) + steps - 4, steps << shift
}

// Get returns a buffer of length n, whose content is arbitrary.
func Get(n int) *Buffer {
	class, size := classOf(n)
	if class < len(classes) {
		if b, ok := classes[class].Get().(*Buffer); ok {
			b.B = b.B[:n]
			return b
		}
	}
	return &Buffer{make([]byte, n, size)}
}

// Grow returns a buffer with b's content and room for n more bytes: b itself if
// that has the room. A nil b is empty.
func (b *Buffer) Grow(n int) *Buffer {
	var content []byte
	if b != nil {
		content = b.B
		if cap(content)-len(content) >= n {
			return b
		}
	}
	grown := Get(max(len(content)+n, 2*cap(content)))
	grown.B = append(grown.B[:0], content...)
	b.Release()
	return grown
}

// Release gives the buffer up. It does nothing for nil.
func (b *Buffer) Release() {
	if b == nil {
		return
	}
	if class, size := classOf(cap(b.B)); class < len(classes) && size == cap(b.B) {
		classes[class].Put(b)
	}
}
