package value

import (
	"encoding/binary"
	"math/bits"
	"strconv"
)

// What is here is quicker than a plain append because it writes whole words, and so may
// write to the spare capacity of what it returns.

// AppendInt appends n in decimal. It splits up to eight digits into halves, then pairs, then
// digits, side by side in one word.
func AppendInt(dst []byte, n int64) []byte {
	if uint64(n) >= 1e8 {
		return strconv.AppendInt(dst, n, 10)
	}
	halves := uint64(n)/1e4 | uint64(n)%1e4<<32
	hundreds := halves * 10486 >> 20 & 0x7f0000007f
	pairs := hundreds | (halves-hundreds*100)<<16
	tens := pairs * 103 >> 10 & 0x000f000f000f000f
	digits := tens | (pairs-tens*10)<<8
	zeros := uint(bits.TrailingZeros64(digits|1<<56)) / 8
	dst = binary.LittleEndian.AppendUint64(dst, (digits|ones*'0')>>(zeros*8%64))
	return dst[:len(dst)-int(zeros)]
}

// Label is a constant text that is appended often.
type Label struct {
	text string
	head [16]byte
}

// NewLabel returns the Label of a text.
func NewLabel(text string) Label {
	l := Label{text: text}
	copy(l.head[:], text)
	return l
}

// String returns the text.
func (l *Label) String() string { return l.text }

// Append appends the text. A short one is copied in one move, with its padding.
func (l *Label) Append(dst []byte) []byte {
	if len(l.text) > len(l.head) {
		return append(dst, l.text...)
	}
	return append(dst, l.head[:]...)[:len(dst)+len(l.text)]
}

// AppendMember appends a Label, and then a value as JSON.
func AppendMember(dst []byte, label *Label, v *Value) []byte {
	dst = label.Append(dst)
	switch v.node {
	case &intNode:
		return AppendInt(dst, int64(v.bits))
	case &boolNode:
		return strconv.AppendBool(dst, v.bits != 0)
	}
	return v.AppendJSON(dst)
}
