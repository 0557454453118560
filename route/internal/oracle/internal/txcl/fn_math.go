package txcl

import (
	"errors"
	"fmt"
	"math"

	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

var errDivision = errors.New("division by zero")

func number(_ *envelope.Facts, args []value.Value) (value.Value, error) {
	if n, ok := args[0].Number(); ok {
		return n, nil
	}
	return value.NewNull(), nil
}

func numbers(args []value.Value) (n [2]value.Value, err error) {
	for i := range n {
		var ok bool
		if n[i], ok = args[i].Number(); !ok {
			return n, fmt.Errorf("argument %d must be a number or spell one, and is %s", i+1, describe(args[i]))
		}
	}
	return n, nil
}

// arithmetic stays in int64 while exact gives a result, and is float64 beyond.
func arithmetic(exact func(a, b int64) (int64, bool), approximate func(a, b float64) float64) implementation {
	return func(_ *envelope.Facts, args []value.Value) (value.Value, error) {
		n, err := numbers(args)
		if err != nil {
			return value.Value{}, err
		}
		a, aWhole := n[0].Whole()
		b, bWhole := n[1].Whole()
		if aWhole && bWhole {
			if result, ok := exact(a, b); ok {
				return value.NewInt(result), nil
			}
		}
		switch result := approximate(n[0].Float(), n[1].Float()); {
		case !math.IsInf(result, 0) && !math.IsNaN(result):
			return value.NewFloat(result), nil
		case n[1].Float() == 0:
			return value.Value{}, errDivision
		}
		return value.Value{}, errors.New("the result is too large")
	}
}

func addInts(a, b int64) (int64, bool) { return a + b, (a+b > a) == (b > 0) }
func subInts(a, b int64) (int64, bool) { return a - b, (a-b < a) == (b > 0) }

func mulInts(a, b int64) (int64, bool) {
	if b == 0 {
		return 0, true
	}
	quotient, ok := divInts(a*b, b)
	return a * b, ok && quotient == a
}

func divInts(a, b int64) (int64, bool) {
	if b == 0 || a == math.MinInt64 && b == -1 {
		return 0, false
	}
	return a / b, a%b == 0
}

func mod(_ *envelope.Facts, args []value.Value) (value.Value, error) {
	n, err := numbers(args)
	if err != nil {
		return value.Value{}, err
	}
	a, aWhole := n[0].Whole()
	b, bWhole := n[1].Whole()
	switch rounded := func(v value.Value) bool { return v.Kind() == value.Float && v.Float() != 0 }; {
	case !aWhole || !bWhole || rounded(n[0]) || rounded(n[1]):
		return value.Value{}, errors.New("takes whole numbers that are exact")
	case b == 0:
		return value.Value{}, errDivision
	}
	return value.NewInt(a % b), nil
}
