package value

import (
	"cmp"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// A number is an Int if it is whole and fits an int64. Any other is a Float, which
// keeps its digits beside the nearest float64 if that would not give them back. A
// whole number with such digits is long. It compares exactly, while a fraction
// compares as its float64 does.

// NewInt returns a whole number.
func NewInt(n int64) Value { return Value{bits: uint64(n), node: &intNode} }

// NewFloat returns the finite number f. A whole f that a float64 holds exactly
// becomes an Int, so that 1.0 is 1 and -0 is 0.
func NewFloat(f float64) Value {
	if n := int64(f); float64(n) == f && -1<<53 <= n && n <= 1<<53 {
		return NewInt(n)
	}
	return Value{bits: math.Float64bits(f), node: &floatNode}
}

// NewBig returns a whole number of any size.
func NewBig(n *big.Int) Value {
	if n.IsInt64() {
		return NewInt(n.Int64())
	}
	return parseNumber(n.String())
}

// IsNumber reports whether v is an Int or a Float.
func (v Value) IsNumber() bool { return v.node == &intNode || v.node == &floatNode }

// Int returns v if it is an Int, and whether it is.
func (v Value) Int() (int64, bool) { return int64(v.bits), v.node == &intNode }

// IsLong reports whether v is a whole number beyond int64 that has all its digits.
func (v Value) IsLong() bool {
	return v.node == &floatNode && v.text != "" && !strings.ContainsAny(v.text, ".e")
}

// Big returns a number that is long, or else Whole.
func (v Value) Big() *big.Int {
	if !v.IsLong() {
		n, _ := v.Whole()
		return big.NewInt(n)
	}
	n, _ := new(big.Int).SetString(v.text, 10)
	return n
}

// Whole returns the number v as an int64, if it is one.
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

// Float returns the float64 that is nearest to the number v.
func (v Value) Float() float64 {
	if v.node == &intNode {
		return float64(int64(v.bits))
	}
	return math.Float64frombits(v.bits)
}

// AsFloat is Float for any value, and reports whether it is a number.
func (v Value) AsFloat() (_ float64, ok bool) {
	if v.node == &intNode {
		return float64(int64(v.bits)), true
	}
	return math.Float64frombits(v.bits), v.node == &floatNode
}

// Number returns the number that v is or spells, and whether there is one.
func (v Value) Number() (Value, bool) {
	if v.IsString() {
		return ParseNumber(v.str())
	}
	return v, v.IsNumber()
}

// Number is Value.Number, with the copy of a long number's digits charged for.
func (a *Arena) Number(v Value) (Value, bool) {
	n, ok := v.Number()
	if ok && v.IsString() && len(v.text) > shortNumber {
		a.Charge(2 * len(v.text))
	}
	return n, ok
}

// Numeric is Number for a comparison, to which a bool is 1 or 0.
func (v Value) Numeric() (Value, bool) {
	if v.node == &boolNode {
		return NewInt(int64(v.bits)), true
	}
	return v.Number()
}

// ParseNumber reads a decimal number, such as "007", "+.5" or "1e3". Only one that
// is all digits may be beyond a float64. White space around it is ignored.
func ParseNumber(s string) (Value, bool) {
	n := parseNumber(strings.TrimSpace(s))
	return n, n.Exists()
}

// shortNumber is the length up to which digits and their power of ten are exact in a
// float64, so that one division rounds correctly.
const shortNumber = 15

// parseNumber gives a missing value for what is no number.
func parseNumber(s string) Value {
	if len(s) == 0 || len(s) > shortNumber {
		return parseAnyNumber(s)
	}
	return parseShort(s)
}

// parseShort takes from one to shortNumber bytes.
func parseShort(s string) Value {
	digits, i := int64(0), uint(0)
	for ; i < uint(len(s)) && s[i]-'0' <= 9; i++ {
		digits = digits*10 + int64(s[i]-'0')
	}
	if i >= uint(len(s)) {
		return NewInt(digits)
	}
	if s[i] != '.' || i == 0 {
		return parseNegative(s)
	}
	scale := int64(1)
	for i++; i < uint(len(s)); i++ {
		if s[i]-'0' > 9 {
			return parseAnyNumber(s)
		}
		digits, scale = digits*10+int64(s[i]-'0'), scale*10
	}
	return NewFloat(float64(digits) / float64(scale))
}

// parseNegative is for a short text that is not just digits and a point.
func parseNegative(s string) Value {
	if s[0] == '-' && len(s) > 1 && isDigit(s[1]) {
		if n := parseShort(s[1:]); n.Exists() && n.text == "" && n.Float() > 0 && n.Float() < 1<<53 {
			return NewFloat(-n.Float())
		}
	}
	return parseAnyNumber(s)
}

func isDigit(c byte) bool { return c-'0' <= 9 }

func parseAnyNumber(s string) Value {
	if strings.Trim(s, "0123456789+-.eE") != "" { // strconv would also take hex, "Inf" and "NaN"
		return Value{}
	}
	whole := !strings.ContainsAny(s, ".eE")
	if whole && len(s) <= len("-9223372036854775808") {
		if n, err := strconv.ParseInt(s, 10, 64); err == nil {
			return NewInt(n)
		}
	}
	f, err := strconv.ParseFloat(s, 64)
	if err != nil && (!whole || !math.IsInf(f, 0)) {
		return Value{}
	}
	f = max(-math.MaxFloat64, min(f, math.MaxFloat64))
	written := decimalOf(s)
	const mostDigits, intDigits = 309, 19 // of a float64 and of an int64
	switch {
	case !whole && written.point > mostDigits:
		return Value{}
	case written.digits == "" || written.point < math.MinInt32/2:
		return NewFloat(f)
	case written.point >= len(written.digits) && written.point <= intDigits && !strings.ContainsAny(s, "eE"):
		if n, err := strconv.ParseInt(written.String(), 10, 64); err == nil {
			return NewInt(n)
		}
	}
	if !whole && written == NewFloat(f).decimal() {
		return NewFloat(f)
	}
	text := written.String()
	return Value{text, math.Float64bits(f), &floatNode}
}

// decimal is a number in a form that no other spelling shares: 0.digits times ten to
// the power of point. Zero has no digits.
type decimal struct {
	negative bool
	digits   string // with no 0 at either end
	point    int
}

func decimalOf(s string) decimal {
	mantissa, exponent, _ := strings.Cut(strings.ToLower(strings.TrimLeft(s, "+-")), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	power, _ := strconv.ParseInt(exponent, 10, 32) // which is clamped, or 0 for none
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return decimal{}
	}
	return decimal{s[0] == '-', strings.TrimRight(digits, "0"), len(digits) - len(fraction) + int(power)}
}

func (v Value) decimal() decimal { return decimalOf(string(v.AppendJSON(nil))) }

// String returns d as JSON, in new memory.
func (d decimal) String() string {
	const mostZeros = 30
	var text string
	switch {
	case d.point >= len(d.digits):
		text = d.digits + strings.Repeat("0", d.point-len(d.digits))
	case d.point > 0:
		text = d.digits[:d.point] + "." + d.digits[d.point:]
	case d.point > -mostZeros:
		text = "0." + strings.Repeat("0", -d.point) + d.digits
	default:
		text = "0." + d.digits + "e" + strconv.Itoa(d.point)
	}
	if d.negative {
		return "-" + text
	}
	return strings.Clone(text) // which may be part of a run's memory
}

// CompareNumbers orders two numbers, and rounds no whole one to do so.
func CompareNumbers(a, b Value) int {
	aInt, bInt := a.node == &intNode, b.node == &intNode
	if aInt && bInt {
		return cmp.Compare(int64(a.bits), int64(b.bits))
	}
	// Rounding may make two numbers equal, but never puts them out of order.
	switch order := cmp.Compare(a.Float(), b.Float()); {
	case order != 0:
		return order
	case a.IsLong() || b.IsLong():
		x, y := a.decimal(), b.decimal()
		return cmp.Or(cmp.Compare(x.point, y.point), strings.Compare(x.digits, y.digits)) * cmp.Compare(a.Float(), 0)
	case aInt:
		return compareWhole(int64(a.bits), b.Float())
	case bInt:
		return -compareWhole(int64(b.bits), a.Float())
	}
	return 0
}

// compareWhole orders n and the float64 that it rounds to.
func compareWhole(n int64, f float64) int {
	if f == 1<<63 {
		return -1
	}
	return cmp.Compare(n, int64(f))
}
