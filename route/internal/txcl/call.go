package txcl

import (
	"fmt"
	"strings"

	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// function is one that rules can call. Its implementation receives arguments that params
// have let through, and fails as an expression does. One that builds a large result asks
// the budget first, and may give junk once that has failed.
type function struct {
	label string // how it is written: "&len", or an operator
	// params has a letter for each parameter: s for a string, i for a whole
	// number, n for any number, a for an array, v for any value.
	params   string
	optional int  // how many of the last may be left out
	variadic bool // the last may repeat
	varies   bool // the same arguments may give another result
	lenient  bool // a failure gives null

	// bind, if not nil, compiles the arguments that must be literals, and returns the function to call.
	bind func(*compiler, *function, *syntax.Call) *function

	// shortcut, if not nil, may give an expression that is quicker for the usual arguments,
	// and that leaves the others to the function.
	shortcut func(*function, []operand) expression

	// The first of these that suits the number of arguments is used.
	text   func(a *value.Arena, s []byte) value.Value // of one string; only the budget can fail it
	unary  func(f *Frame, x value.Value) value.Value
	binary func(f *Frame, x, y value.Value) value.Value
	call   func(f *Frame, args []value.Value) value.Value
}

// failing returns fn as it is after a mistake that the compiler could see.
func (fn *function) failing(err error) *function {
	return &function{label: fn.label, lenient: fn.lenient, varies: true, call: func(f *Frame, _ []value.Value) value.Value {
		return f.fail(err)
	}}
}

// invoke evaluates the arguments left to right, checks them, and calls fn.
func (fn *function) invoke(args []operand) expression {
	if fn.shortcut != nil {
		if eval := fn.shortcut(fn, args); eval != nil {
			return eval
		}
	}
	switch {
	case fn.text != nil && len(args) == 1:
		return fn.at(args).textCall()
	case fn.unary != nil && len(args) == 1:
		return fn.at(args).unaryCall()
	case fn.binary != nil && len(args) == 2:
		return fn.at(args).binaryCall()
	}
	checked := strings.Trim(fn.params, "v") != ""
	return func(f *Frame) value.Value {
		given, weight := f.push(len(args)), 0
		for i := range given {
			v := args[i].known
			if !v.Exists() {
				v = args[i].eval(f)
			}
			if !v.Exists() {
				f.pop(len(given))
				return v
			}
			given[i], weight = v, weight+v.Weight()
		}
		f.pop(len(given))
		if checked && !fn.accepts(f, given...) {
			return fn.failed(f)
		}
		return fn.apply(f, given, weight)
	}
}

// apply calls fn with arguments that have been checked, and that weigh so much.
func (fn *function) apply(f *Frame, args []value.Value, weight int) value.Value {
	if !f.Env.Arena.Work(weight) {
		return fn.failed(f)
	}
	if v := fn.call(f, args); v.Exists() {
		return v
	}
	return fn.failed(f)
}

// push returns room for the arguments of a call. They may be read after pop, until
// another expression is evaluated.
func (f *Frame) push(n int) []value.Value {
	f.top += n
	if f.top > len(f.stack) {
		f.stack = make([]value.Value, 2*f.top) // the calls in hand keep the old one
	}
	return f.stack[f.top-n : f.top]
}

func (f *Frame) pop(n int) { f.top -= n }

// site is one call of a function with one or two arguments.
type site struct {
	function
	first, second           expression
	takesFirst, takesSecond value.Kinds
}

func (fn *function) at(args []operand) *site {
	s := &site{function: *fn, first: args[0].eval, takesFirst: fn.param(0).kinds(), takesSecond: fn.param(1).kinds()}
	if len(args) == 2 {
		s.second = args[1].eval
	}
	return s
}

// The makers of closures are not inlined, since nothing is inlined into such a copy.
// Each closure holds one pointer, since it would load and save all that it held.

//go:noinline
func (s *site) textCall() expression {
	return func(f *Frame) value.Value {
		x := s.first(f)
		if !x.Exists() {
			return x
		}
		text, ok := x.Plain()
		if !ok || !f.Env.Arena.HasCredit(len(text)) {
			return s.checkAndCall(f, x, value.Value{})
		}
		v := s.text(&f.Env.Arena, text)
		if !v.Exists() {
			return s.failed(f)
		}
		return v
	}
}

//go:noinline
func (s *site) unaryCall() expression {
	return func(f *Frame) value.Value {
		x := s.first(f)
		if !s.takesFirst.Has(x) || !f.Env.Arena.HasCredit(x.Weight()) {
			return s.checkAndCall(f, x, value.Value{})
		}
		v := s.unary(f, x)
		if !v.Exists() {
			return s.failed(f)
		}
		return v
	}
}

//go:noinline
func (s *site) binaryCall() expression {
	return func(f *Frame) value.Value {
		x := s.first(f)
		if !x.Exists() {
			return x
		}
		y := s.second(f)
		if !y.Exists() {
			return y
		}
		if !s.takesFirst.Has(x) || !s.takesSecond.Has(y) || !f.Env.Arena.HasCredit(x.Weight()+y.Weight()) {
			return s.checkAndCall(f, x, y)
		}
		v := s.binary(f, x, y)
		if !v.Exists() {
			return s.failed(f)
		}
		return v
	}
}

// callWith finishes a call of two arguments, of which the first has been evaluated.
func (s *site) callWith(f *Frame, x value.Value) value.Value {
	y := s.second(f)
	if !y.Exists() {
		return y
	}
	return s.checkAndCall(f, x, y)
}

// checkAndCall finishes a call whose arguments need a closer look, or the budget a poll.
func (s *site) checkAndCall(f *Frame, x, y value.Value) (v value.Value) {
	switch {
	case !x.Exists():
		return x
	case !f.Env.Arena.Work(x.Size() + y.Size()):
	case s.second != nil:
		if s.accepts(f, x, y) {
			v = s.binary(f, x, y)
		}
	case !s.accepts(f, x):
	case s.text != nil:
		v = s.text(&f.Env.Arena, x.Bytes())
	default:
		v = s.unary(f, x)
	}
	if !v.Exists() {
		return s.failed(f)
	}
	return v
}

// failed returns what a call gives once it has failed.
func (fn *function) failed(f *Frame) value.Value {
	switch err := f.Env.Arena.Err(); {
	case err != nil:
		return f.fail(err)
	case fn.lenient:
		return value.NewNull()
	}
	return f.fail(fmt.Errorf("%s: %w", fn.label, f.err))
}

// param is a letter of function.params.
type param byte

func (fn *function) param(i int) param {
	if fn.params == "" {
		return 'v'
	}
	return param(fn.params[min(i, len(fn.params)-1)])
}

// kinds returns those that need no further check.
func (p param) kinds() value.Kinds {
	switch p {
	case 's':
		return 1 << value.String
	case 'i':
		return 1 << value.Int
	case 'n':
		return 1<<value.Int | 1<<value.Float
	case 'a':
		return 1 << value.Array
	}
	return ^value.Kinds(0)
}

func (fn *function) accepts(f *Frame, args ...value.Value) bool {
	for i, v := range args {
		if fn.param(i).kinds().Has(v) {
			continue
		}
		f.err = fn.checkArg(i, v)
		if f.err != nil {
			return false
		}
	}
	return true
}

func (fn *function) checkArg(i int, v value.Value) error {
	var want string
	switch _, whole := v.Whole(); {
	case fn.param(i) == 's' && !v.IsString():
		want = "a string"
	case fn.param(i) == 'i' && !whole:
		want = "a whole number"
	case fn.param(i) == 'n' && !v.IsNumber():
		want = "a number"
	case fn.param(i) == 'a' && v.Kind() != value.Array:
		want = "an array"
	default:
		return nil
	}
	return fmt.Errorf("argument %d must be %s, not %s", i+1, want, describe(v))
}

func (fn *function) checkCount(n int) error {
	most, least := len(fn.params), len(fn.params)-fn.optional
	switch {
	case n >= least && (n <= most || fn.variadic):
		return nil
	case fn.variadic:
		return fmt.Errorf("takes %d or more arguments, not %d", least, n)
	case least < most:
		return fmt.Errorf("takes %d or %d arguments, not %d", least, most, n)
	case most == 1:
		return fmt.Errorf("takes 1 argument, not %d", n)
	}
	return fmt.Errorf("takes %d arguments, not %d", most, n)
}

// describe names a value's type without quoting it, since it may be a client's.
func describe(v value.Value) string {
	switch kind := v.Kind(); kind {
	case value.Missing, value.Null:
		return "null"
	case value.Float:
		return "a float"
	case value.Array, value.Object:
		return "an " + kind.String()
	default:
		return "a " + kind.String()
	}
}

// intArg returns an argument that params declares whole.
func intArg(v value.Value) int {
	n, _ := v.Whole()
	return int(n)
}

// DataError is a failure whose message shows some of a run's data, and so differs
// from one run to the next.
type DataError struct {
	Cause string // what went wrong, less the data
	error
}

// WithData returns a *DataError.
func WithData(cause string, err error) error { return &DataError{cause, err} }
