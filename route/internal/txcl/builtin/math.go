package txcl

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/txco/txco/route/internal/value"
)

// maxDigits bounds the whole numbers that arithmetic takes and gives, and with that its time.
const maxDigits = 1000

var (
	errDivision = errors.New("division by zero")
	errTooLarge = errors.New("the result is too large")
	errInexact  = errors.New("the result would not be exact: a whole number beyond 64 bits goes only with whole numbers, and must divide evenly")
)

func number(_ *Frame, v value.Value) value.Value {
	if n, ok := v.Number(); ok {
		return n
	}
	return value.NewNull()
}

// arithmetic is one operation in three ways, of which the first that gives a result counts.
type arithmetic struct {
	small   func(a, b int64) (int64, bool)
	exact   func(result, a, b *big.Int) *big.Int // gives nil for a fraction
	rounded func(a, b float64) float64           // nil if only whole numbers will do
	divides bool
}

var (
	addition = arithmetic{
		small: func(a, b int64) (int64, bool) { return a + b, (a+b > a) == (b > 0) },
		exact: (*big.Int).Add, rounded: func(a, b float64) float64 { return a + b },
	}
	subtraction = arithmetic{
		small: func(a, b int64) (int64, bool) { return a - b, (a-b < a) == (b > 0) },
		exact: (*big.Int).Sub, rounded: func(a, b float64) float64 { return a - b },
	}
	multiplication = arithmetic{
		small: func(a, b int64) (int64, bool) { return a * b, b == 0 || a*b/b == a && (a != math.MinInt64 || b != -1) },
		exact: (*big.Int).Mul, rounded: func(a, b float64) float64 { return a * b },
	}
	division = arithmetic{
		small: func(a, b int64) (int64, bool) { return a / b, a%b == 0 && (a != math.MinInt64 || b != -1) },
		exact: divideEvenly, rounded: func(a, b float64) float64 { return a / b }, divides: true,
	}
	remainder = arithmetic{
		small: func(a, b int64) (int64, bool) { return a % b, true },
		exact: (*big.Int).Rem, divides: true,
	}
)

func divideEvenly(result, a, b *big.Int) *big.Int {
	if _, left := result.QuoRem(a, b, new(big.Int)); left.Sign() != 0 {
		return nil
	}
	return result
}

func (op *arithmetic) function() function {
	return function{params: "vv", binary: op.apply, shortcut: op.shortcut}
}

func (op *arithmetic) apply(f *Frame, first, second value.Value) value.Value {
	const notNumber = "argument %d must be a number or spell one, and is %s"
	x, ok := first.Number()
	if !ok {
		return f.fail(fmt.Errorf(notNumber, 1, describe(first)))
	}
	y, ok := second.Number()
	if !ok {
		return f.fail(fmt.Errorf(notNumber, 2, describe(second)))
	}
	a, aSmall := x.Int()
	b, bSmall := y.Int()
	if aSmall && bSmall && (b != 0 || !op.divides) {
		if result, ok := op.small(a, b); ok {
			return value.NewInt(result)
		}
	}
	result, err := op.beyond(x, y)
	if err != nil {
		return f.fail(err)
	}
	return result
}

// beyond does what apply cannot do in an int64.
func (op *arithmetic) beyond(x, y value.Value) (value.Value, error) {
	long := x.IsLong() || y.IsLong()
	inexact := func(v value.Value) bool { return v.Kind() == value.Float && !v.IsLong() && v.Float() != 0 }
	switch {
	case op.rounded == nil && (inexact(x) || inexact(y)):
		return value.Value{}, errors.New("takes whole numbers that are exact")
	case op.divides && y.Float() == 0:
		return value.Value{}, errDivision
	case long && max(x.Size(), y.Size()) > maxDigits:
		return value.Value{}, fmt.Errorf("takes whole numbers of up to about %d digits", maxDigits)
	}
	a, aWhole := x.Whole()
	b, bWhole := y.Whole()
	if aWhole && bWhole && !long && b != 0 {
		if result, ok := op.small(a, b); ok {
			return value.NewInt(result), nil
		}
	}
	// A fraction of two int64s is rounded, like any other.
	if (long || !op.divides || a == math.MinInt64) && !inexact(x) && !inexact(y) {
		if result := op.exact(new(big.Int), x.Big(), y.Big()); result != nil {
			return value.NewBig(result), nil
		}
	}
	if long {
		return value.Value{}, errInexact
	}
	if result := op.rounded(x.Float(), y.Float()); !math.IsInf(result, 0) {
		return value.NewFloat(result), nil
	}
	return value.Value{}, errTooLarge
}

func numberInBase(f *Frame, v, base value.Value) value.Value {
	if intArg(base) < 2 || intArg(base) > 36 {
		return f.fail(errors.New("the base must be from 2 to 36"))
	}
	if !v.IsString() && !v.IsNumber() || v.Size() > maxDigits {
		return value.NewNull()
	}
	if n, err := strconv.ParseInt(string(f.Env.Arena.TextOf(v)), intArg(base), 64); err == nil {
		return value.NewInt(n)
	}
	if n, ok := new(big.Int).SetString(v.Text(), intArg(base)); ok {
		return value.NewBig(n)
	}
	return value.NewNull()
}

// numberArg converts a first argument as arithmetic does, or fails.
func numberArg(f *Frame, v value.Value) value.Value {
	n, ok := v.Number()
	if !ok {
		return f.fail(fmt.Errorf("argument 1 must be a number or spell one, and is %s", describe(v)))
	}
	return n
}

func abs(f *Frame, v value.Value) value.Value {
	n := numberArg(f, v)
	if n.Exists() && math.Signbit(n.Float()) {
		return subtraction.apply(f, value.NewInt(0), n)
	}
	return n
}

func floor(f *Frame, v value.Value) value.Value {
	n := numberArg(f, v)
	if n.Kind() != value.Float || n.IsLong() {
		return n
	}
	if n.Float() == 0 { // or -0
		return value.NewInt(0)
	}
	return value.NewFloat(math.Floor(n.Float()))
}

// round takes a half away from zero, as the number is written and not as it is stored.
func round(f *Frame, args []value.Value) value.Value {
	const mostPlaces = 30
	n, places := numberArg(f, args[0]), 0
	if len(args) == 2 {
		places = intArg(args[1])
	}
	switch {
	case !n.Exists():
		return n
	case places < -mostPlaces || places > mostPlaces:
		return f.fail(fmt.Errorf("the places must be from -%d to %[1]d", mostPlaces))
	case places >= 0 && (n.Kind() == value.Int || n.IsLong()):
		return n
	case math.Abs(n.Float()) < 1e-40:
		return value.NewInt(0)
	case n.Size() > maxDigits:
		return f.fail(fmt.Errorf("takes numbers of up to about %d digits", maxDigits))
	}
	exact, ok := new(big.Rat).SetString(n.Text())
	if !ok {
		return f.fail(errTooLarge)
	}
	zeros := strings.Repeat("0", max(-places, 0))
	unit, _ := new(big.Rat).SetString("1" + zeros)
	rounded, _ := value.ParseNumber(exact.Quo(exact, unit).FloatString(max(places, 0)) + zeros)
	if rounded.Float() == 0 {
		return value.NewInt(0)
	}
	return rounded
}

var (
	bitAnd = arithmetic{small: func(a, b int64) (int64, bool) { return a & b, true }, exact: (*big.Int).And}
	bitOr  = arithmetic{small: func(a, b int64) (int64, bool) { return a | b, true }, exact: (*big.Int).Or}
	bitXor = arithmetic{small: func(a, b int64) (int64, bool) { return a ^ b, true }, exact: (*big.Int).Xor}

	leftShift = arithmetic{
		small: func(a, n int64) (int64, bool) { return a << n, a<<n>>n == a },
		exact: func(result, a, n *big.Int) *big.Int { return result.Lsh(a, uint(n.Uint64())) },
	}
	rightShift = arithmetic{
		small: func(a, n int64) (int64, bool) { return a >> n, true },
		exact: func(result, a, n *big.Int) *big.Int { return result.Rsh(a, uint(n.Uint64())) },
	}
)

func shiftLeft(f *Frame, v, n value.Value) value.Value  { return leftShift.shift(f, v, n) }
func shiftRight(f *Frame, v, n value.Value) value.Value { return rightShift.shift(f, v, n) }

func (op *arithmetic) shift(f *Frame, v, n value.Value) value.Value {
	const most = 1024
	if intArg(n) < 0 || intArg(n) > most {
		return f.fail(fmt.Errorf("the count must be from 0 to %d", most))
	}
	return op.apply(f, v, n)
}
