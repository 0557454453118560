package value

import (
	"slices"
	"strconv"
	"strings"
)

// Text returns v as rules print it: a string's own bytes, "" for null, a number
// without an exponent, and a container as compact JSON.
func (v Value) Text() string {
	if v.node == &stringNode {
		return v.str()
	}
	return string(v.AppendText(nil))
}

// AppendText appends what Text returns.
func (v Value) AppendText(dst []byte) []byte {
	switch {
	case v.IsString():
		return append(dst, v.str()...)
	case v.node == &intNode:
		return AppendInt(dst, int64(v.bits))
	case v.IsNull():
		return dst
	case v.node == &floatNode && v.text == "":
		return strconv.AppendFloat(dst, v.Float(), 'f', -1, 64)
	}
	return v.AppendJSON(dst)
}

// TextOf lends what Text returns, until a's next string is made.
func (a *Arena) TextOf(v Value) []byte {
	if v.IsString() {
		return v.Bytes()
	}
	return v.AppendText(a.Buffer(64))
}

// Truth returns v as a condition reads it.
func (v Value) Truth() bool {
	switch v.Kind() {
	case Bool, Int:
		return v.bits != 0
	case Float:
		return v.Float() != 0
	case String:
		if v.stringLen() > len("true") {
			return false
		}
		s := v.str()
		return s == "1" || strings.EqualFold(s, "t") || strings.EqualFold(s, "true")
	}
	return false
}

// Equal reports whether a and b are the same JSON value.
func Equal(a, b Value) bool {
	switch {
	case a.IsNumber() && b.IsNumber():
		return CompareNumbers(a, b) == 0
	case a.Kind() != b.Kind():
		return false
	case a.Kind() == String:
		return a.stringLen() == b.stringLen() && a.str() == b.str()
	case a.Kind() == Object:
		return slices.EqualFunc(a.Members(), b.Members(), func(x, y Member) bool {
			return x.Key == y.Key && Equal(x.Value, y.Value)
		})
	case a.Kind() == Array:
		return equalItems(a, b)
	}
	return a.bits == b.bits
}

func equalItems(a, b Value) bool {
	if a.Len() != b.Len() {
		return false
	}
	var next uint32 // b's, on its tape or among its items
	if b.node.kind == parsed {
		next, _ = b.children()
	}
	for x := range a.Items() {
		var y Value
		if b.node.kind == parsed {
			y, next = b.valueAt(next), b.skip(next)
		} else {
			y, next = b.node.items[next], next+1
		}
		if !Equal(x, y) {
			return false
		}
	}
	return true
}
