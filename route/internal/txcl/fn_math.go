package txcl

import (
	"errors"
	"fmt"
	"math"
	"math/big"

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
