package pool

import (
	"bytes"
	"testing"
)

func TestClassesWasteLittle(t *testing.T) {
	sizes := map[int]int{}
	for n := 1; n <= 1<<maxBits; n += 1 + n/1000 {
		class, size := classOf(n)
		if size < n || size > max(1<<minBits, n+n/4) || class >= len(classes) || sizes[class] != 0 && sizes[class] != size {
			t.Fatalf("%d bytes get class %d, of size %d", n, class, size)
		}
		sizes[class] = size
	}
}

func TestGrowKeepsContent(t *testing.T) {
	var b *Buffer
	var want []byte
	for n := 1; n < 4<<maxBits; n *= 3 {
		b = b.Grow(n)
		if cap(b.B)-len(b.B) < n || !bytes.Equal(b.B, want) {
			t.Fatalf("growing %d bytes by %d gave %d of %d", len(want), n, len(b.B), cap(b.B))
		}
		more := bytes.Repeat([]byte{byte(n)}, n)
		b.B, want = append(b.B, more...), append(want, more...)
	}
}
