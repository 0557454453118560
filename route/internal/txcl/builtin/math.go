package builtin

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

// maxDigits bounds the whole numbers that arithmetic takes and gives, and with that its time.
const maxDigits = 1000

var (
	errDivision = errors.New("division by zero")
	errTooLarge = errors.New("the result is too large")
	errFraction = errors.New("takes whole numbers, and not a fraction or a float too large to be exact; &floor or &round makes a fraction whole")
	errInexact  = errors.New("the result would not be exact: a whole number beyond 64 bits goes only with whole numbers, and must divide evenly")
)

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

func (op *arithmetic) call(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	for i, arg := range args {
		if arg.IsNumber() {
			continue
		}
		n, err := numberArg(env, args, i)
		if err != nil {
			return none, err
		}
		args[i] = n
	}
	return op.apply(&env.Arena, args[0], args[1])
}

// numberArg returns the number that an argument is or spells.
func numberArg(env *envelope.Envelope, args []value.Value, i int) (value.Value, error) {
	n, ok := env.Arena.Number(args[i])
	if !ok {
		return none, fmt.Errorf("argument %d must be a number or spell one, and is %s", i+1, Describe(args[i]))
	}
	return n, nil
}

// bigWork is what a step in big numbers counts as.
const bigWork = 4 << 10

// apply takes two numbers.
func (op *arithmetic) apply(arena *value.Arena, x, y value.Value) (value.Value, error) {
	a, aSmall := x.Int()
	b, bSmall := y.Int()
	if aSmall && bSmall && (b != 0 || !op.divides) {
		if result, ok := op.small(a, b); ok {
			return value.NewInt(result), nil
		}
	}
	if x.IsLong() || y.IsLong() {
		arena.Work(bigWork)
	}
	return op.beyond(x, y)
}

// beyond does what apply cannot do in an int64.
func (op *arithmetic) beyond(x, y value.Value) (value.Value, error) {
	long := x.IsLong() || y.IsLong()
	inexact := func(v value.Value) bool { return v.Kind() == value.Float && !v.IsLong() && v.Float() != 0 }
	switch {
	case op.rounded == nil && (inexact(x) || inexact(y)):
		return none, errFraction
	case op.divides && y.Float() == 0:
		return none, errDivision
	case long && max(x.Size(), y.Size()) > maxDigits:
		return none, fmt.Errorf("takes whole numbers of up to about %d digits", maxDigits)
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
		return none, errInexact
	}
	if result := op.rounded(x.Float(), y.Float()); !math.IsInf(result, 0) {
		return value.NewFloat(result), nil
	}
	return none, errTooLarge
}

func number(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	if len(args) == 2 {
		return numberInBase(&env.Arena, args[0], intArg(args[1]))
	}
	if n, ok := env.Arena.Number(args[0]); ok {
		return n, nil
	}
	return value.NewNull(), nil
}

func numberInBase(a *value.Arena, v value.Value, base int) (value.Value, error) {
	if base < 2 || base > 36 {
		return none, errors.New("the base must be from 2 to 36")
	}
	if !v.IsString() && !v.IsNumber() || v.Size() > maxDigits {
		return value.NewNull(), nil
	}
	digits := string(bytes.TrimSpace(a.TextOf(v)))
	if n, err := strconv.ParseInt(digits, base, 64); err == nil {
		return value.NewInt(n), nil
	}
	a.Work(bigWork)
	if n, ok := new(big.Int).SetString(digits, base); ok {
		return value.NewBig(n), nil
	}
	return value.NewNull(), nil
}

func abs(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	n, err := numberArg(env, args, 0)
	if err == nil && math.Signbit(n.Float()) {
		return subtraction.apply(&env.Arena, value.NewInt(0), n)
	}
	return n, err
}

func floor(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	n, err := numberArg(env, args, 0)
	if n.Kind() != value.Float || n.IsLong() {
		return n, err
	}
	return value.NewFloat(math.Floor(n.Float())), nil
}

// round takes a half away from zero, as the number is written and not as it is stored.
func round(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	const mostPlaces = 30
	n, err := numberArg(env, args, 0)
	places := 0
	if len(args) == 2 {
		places = intArg(args[1])
	}
	switch {
	case err != nil:
		return none, err
	case places < -mostPlaces || places > mostPlaces:
		return none, fmt.Errorf("the places must be from -%d to %[1]d", mostPlaces)
	case places >= 0 && (n.Kind() == value.Int || n.IsLong()):
		return n, nil
	case math.Abs(n.Float()) < 1e-40:
		return value.NewInt(0), nil
	case n.Size() > maxDigits:
		return none, fmt.Errorf("takes numbers of up to about %d digits", maxDigits)
	}
	env.Arena.Work(bigWork)
	exact, ok := new(big.Rat).SetString(n.Text())
	if !ok {
		return none, errTooLarge
	}
	zeros := strings.Repeat("0", max(-places, 0))
	unit, _ := new(big.Rat).SetString("1" + zeros)
	rounded, _ := value.ParseNumber(exact.Quo(exact, unit).FloatString(max(places, 0)) + zeros)
	return rounded, nil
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

func (op *arithmetic) shift(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	const most = 1024
	if count := intArg(args[1]); count < 0 || count > most {
		return none, fmt.Errorf("the count must be from 0 to %d", most)
	}
	return op.call(env, args)
}
