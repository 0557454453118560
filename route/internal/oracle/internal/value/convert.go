package value

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Text returns v as rules print it: a string's own bytes, "" for null, a number
// without an exponent, and a container as compact JSON.
func (v Value) Text() string {
	if v.node == &stringNode {
		return v.text
	}
	return v.format()
}

// AppendText appends what Text returns.
func (v Value) AppendText(dst []byte) []byte {
	if v.node == &intNode {
		return strconv.AppendInt(dst, int64(v.bits), 10)
	}
	return append(dst, v.Text()...)
}

func (v Value) format() string {
	switch v.Kind() {
	case Missing, Null:
		return ""
	case Int:
		return strconv.FormatInt(int64(v.bits), 10)
	case Float:
		if v.text != "" {
			return v.text
		}
		return strconv.FormatFloat(v.Float(), 'f', -1, 64)
	}
	return string(v.AppendJSON(nil))
}

// Truth returns v as a condition reads it.
func (v Value) Truth() bool {
	switch v.Kind() {
	case Bool, Int:
		return v.bits != 0
	case Float:
		return v.Float() != 0
	case String:
		return v.text == "1" || strings.EqualFold(v.text, "t") || strings.EqualFold(v.text, "true")
	}
	return false
}

// Number returns the number that v is or spells, and whether there is one.
func (v Value) Number() (Value, bool) {
	if v.node == &stringNode {
		return ParseNumber(v.text)
	}
	return v, v.IsNumber()
}

// Numeric returns v as a comparison with a number reads it: a bool is 1 or 0,
// and whatever is no number and spells none is 0.
func (v Value) Numeric() Value {
	if n, ok := v.Number(); ok {
		return n
	}
	if v.node == &boolNode {
		return NewInt(int64(v.bits))
	}
	return NewInt(0)
}

// Whole returns the number v as an int64, if it is exactly one.
func (v Value) Whole() (int64, bool) {
	switch v.node {
	case &intNode:
		return int64(v.bits), true
	case &floatNode:
		if f := v.Float(); f == math.Trunc(f) && math.Abs(f) < 1<<63 {
			return int64(f), true
		}
	}
	return 0, false
}

// Float returns the number v as a float64.
func (v Value) Float() float64 {
	if v.node == &intNode {
		return float64(int64(v.bits))
	}
	return math.Float64frombits(v.bits)
}

// ParseNumber reads a finite decimal number, such as "007", "+.5" or "1e3".
func ParseNumber(s string) (Value, bool) {
	// Most numbers are a few digits and perhaps a point. Those and their power of
	// ten are exact in a float64, so one division rounds correctly.
	if len(s) >= len(powersOfTen) {
		return parseAnyNumber(s)
	}
	digits, point := int64(0), len(s)
	for i := range len(s) {
		switch c := s[i]; {
		case isDigit(c):
			digits = digits*10 + int64(c-'0')
		case c == '.' && point == len(s):
			point = i
		case c != '-' || i > 0:
			return parseAnyNumber(s)
		}
	}
	switch {
	case digits == 0 && s != "0":
		return parseAnyNumber(s)
	case s[0] == '-':
		digits = -digits
	}
	if point == len(s) {
		return NewInt(digits), true
	}
	return NewFloat(float64(digits) / powersOfTen[len(s)-1-point]), true
}

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

func parseAnyNumber(s string) (Value, bool) {
	whole := true
	for i := range len(s) {
		switch c := s[i]; {
		case isDigit(c), c == '-', c == '+':
		case c == '.', c == 'e', c == 'E':
			whole = false
		default: // strconv would also take hex, "Inf" and "NaN"
			return Value{}, false
		}
	}
	if whole && s != "-0" {
		if n, err := strconv.ParseInt(s, 10, 64); err == nil {
			return NewInt(n), true
		}
	}
	f, err := strconv.ParseFloat(s, 64)
	if err != nil {
		return Value{}, false
	}
	v := NewFloat(f)
	if whole && f != 0 {
		// Beyond int64: keep the digits, so that a copy is exact.
		v.text = strings.TrimLeft(s, "+-0")
		if f < 0 {
			v.text = "-" + v.text
		}
	}
	return v, true
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// CompareNumbers orders two numbers by their real values, without rounding an
// int64 to the nearest float64.
func CompareNumbers(a, b Value) int {
	switch aInt, bInt := a.node == &intNode, b.node == &intNode; {
	case aInt && bInt:
		return cmp.Compare(int64(a.bits), int64(b.bits))
	case aInt:
		return compareIntFloat(int64(a.bits), b)
	case bInt:
		return -compareIntFloat(int64(b.bits), a)
	}
	return cmp.Compare(a.Float(), b.Float())
}

func compareIntFloat(n int64, v Value) int {
	f := v.Float()
	if c := cmp.Compare(float64(n), f); c != 0 {
		return c
	}
	if v.text != "" || f == 1<<63 { // just outside int64
		return cmp.Compare(0, f)
	}
	return cmp.Compare(n, int64(f))
}

// Equal reports whether a and b are the same JSON value.
func Equal(a, b Value) bool {
	switch {
	case a.IsNumber() && b.IsNumber():
		if a.text != "" && b.text != "" {
			return a.text == b.text
		}
		return CompareNumbers(a, b) == 0
	case a.Kind() != b.Kind():
		return false
	case a.Kind() == Object:
		return slices.EqualFunc(a.Members(), b.Members(), func(x, y Member) bool {
			return x.Key == y.Key && Equal(x.Value, y.Value)
		})
	case a.Kind() == Array:
		return equalItems(a, b)
	}
	return a.bits == b.bits && a.text == b.text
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
