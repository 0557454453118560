// Package builtin is the one table of the functions and the ops that rules can call, with their
// signatures and descriptions, and it holds the functions' code. The compiler, lint, the ops and the
// manual all read the table, so none of them knows a function by its name.
package builtin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

// Func is the code of a function. Its arguments suit its parameters. It takes memory from the
// envelope's Arena, and charges that for any other before it allocates it.
type Func func(env *envelope.Envelope, args []value.Value) (value.Value, error)

// Function is an entry of the table.
type Function struct {
	Name   string
	Params []Param
	Gives  *Type
	Doc    string // in Markdown
	// Operator is what also calls it: a symbol such as "+", or Format.
	Operator string

	// Call is nil if the function has a Bind, or Chooses.
	Call Func
	// Bind returns the code for one call, whose literal argument it checks and compiles.
	Bind func(*Site) (Func, *LiteralError)
	// Chooses says that the function takes pairs of a test and a value, and then a last value, and
	// evaluates only those that it needs.
	Chooses bool

	// Varies says that the same arguments may give another result.
	Varies bool
	// Skims says that the function does not read all of its arguments, and counts its own work.
	Skims bool
	// Strict says that a call with the wrong number of arguments refuses the push.
	Strict bool
	// Lenient says that a failure gives null.
	Lenient bool
	// MayGiveNull says that null is its answer when its pattern does not match.
	MayGiveNull bool
	// Reworks says that, given a list as its first argument, it gives a list of that one's elements.
	Reworks bool
	// Compares says that it tests its two arguments for equality.
	Compares bool
	// Pairs says that its arguments are the keys and the values of its result, in turn.
	Pairs bool

	hasLenientForm bool // whether the table also has it as try_NAME
}

// Param is a parameter of a function, or an option of an op.
type Param struct {
	Name     string
	Type     *Type
	Optional bool
	Repeats  bool // whether the last parameter takes any further arguments
	Passes   bool // whether the argument may be the call's result

	// Of an option.
	Doc      string
	Default  value.Path // where a TargetPath leads unless it is given, if anywhere
	Computed bool       // whether a path is often computed, so that one without quotes is no mistake
	Hidden   bool       // whether traces must not show the value
}

// Site is one call of a function that has a Bind.
type Site struct {
	Literal string // the argument whose Type is Literal
	Args    int
	Regexes *Regexes // those of the stack
	Decoder *Decoder // set by the Bind of a function that takes bytes apart
}

// LiteralError is a mistake in the literal argument of a call.
type LiteralError struct {
	Offset  int // within the literal's value, or -1 if the call as a whole is meant
	Message string
}

// Lookup returns the function of a name, or nil.
func Lookup(name string) *Function { return functionsByName[name] }

// Format is the operator that a format string applies to its parts.
const Format = `f"…"`

// Operator returns the function that an operator calls, or nil.
func Operator(symbol string) *Function { return functionsByOperator[symbol] }

// FunctionNames returns the names of all the functions, sorted.
func FunctionNames() []string { return functionNames }

var (
	functionsByName, functionsByOperator = indexFunctions()
	functionNames                        = slices.Sorted(maps.Keys(functionsByName))
)

func indexFunctions() (byName, byOperator map[string]*Function) {
	byName, byOperator = map[string]*Function{}, map[string]*Function{}
	for _, group := range Groups {
		for _, fn := range group.Functions {
			byName[fn.Name] = fn
			if fn.Operator != "" {
				byOperator[fn.Operator] = fn
			}
			if fn.hasLenientForm {
				lenient := *fn
				lenient.Name, lenient.Lenient = "try_"+fn.Name, true
				lenient.Doc = fmt.Sprintf("As `&%s`, but `null` where that would fail", fn.Name)
				byName[lenient.Name] = &lenient
			}
		}
	}
	return byName, byOperator
}

var anyParam = Param{Type: Any}

// Param returns the parameter that takes an argument. One too many has the Type Any.
func (fn *Function) Param(i int) *Param {
	last := len(fn.Params) - 1
	switch {
	case i <= last:
		return &fn.Params[i]
	case last >= 0 && fn.Params[last].Repeats:
		return &fn.Params[last]
	}
	return &anyParam
}

// LiteralParam returns the index of the parameter that must be a literal, or -1.
func (fn *Function) LiteralParam() int {
	return slices.IndexFunc(fn.Params, func(p Param) bool { return p.Type.Literal })
}

// CheckCount returns why a call cannot have n arguments, or nil.
func (fn *Function) CheckCount(n int) error {
	least, most, open := 0, len(fn.Params), false
	for _, p := range fn.Params {
		if !p.Optional {
			least++
		}
		open = open || p.Repeats
	}
	switch {
	case fn.Chooses && open && (n < least || n%2 == 0):
		return fmt.Errorf("takes pairs of a test and a value, and then a value for when no test is true, which makes 3, 5 or more arguments, not %d", n)
	case n >= least && (n <= most || open):
		return nil
	case open:
		return fmt.Errorf("takes %d or more arguments, not %d", least, n)
	case least < most:
		return fmt.Errorf("takes %d or %d arguments, not %d", least, most, n)
	}
	return CheckCount(most, n)
}

// CheckCount returns why a function with a fixed number of parameters cannot have n arguments, or nil.
func CheckCount(params, n int) error {
	switch params {
	case n:
		return nil
	case 1:
		return fmt.Errorf("takes 1 argument, not %d", n)
	}
	return fmt.Errorf("takes %d arguments, not %d", params, n)
}

// Passes reports whether the argument at an index, of n in all, may be the call's result.
func (fn *Function) Passes(i, n int) bool {
	if fn.Chooses {
		return i%2 == 1 || i == n-1
	}
	return fn.Param(i).Passes
}

// CheckArg returns why v cannot be the argument at an index, or nil.
func (fn *Function) CheckArg(i int, v value.Value) error {
	if t := fn.Param(i).Type; !t.Accepts(v) {
		return fmt.Errorf("argument %d must be %s, not %s", i+1, t.Want, Describe(v))
	}
	return nil
}

// Signature returns the function as the manual shows it, such as "&slice(v, from[, to])".
func (fn *Function) Signature() string {
	var params strings.Builder
	for i, p := range fn.Params {
		text := p.Name
		if i > 0 {
			text = ", " + text
		}
		switch {
		case p.Repeats:
			text += ", ..."
		case p.Optional:
			text = "[" + text + "]"
		}
		params.WriteString(text)
	}
	return "&" + fn.Name + "(" + params.String() + ")"
}

// Describe names a value's type without quoting it, since it may be a client's.
func Describe(v value.Value) string {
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

// DataError is a failure whose message shows some of a run's data, and so differs
// from one run to the next.
type DataError struct {
	Cause string // what went wrong, less the data
	error
}

// WithData returns a *DataError.
func WithData(cause string, err error) error { return &DataError{cause, err} }

// none is the value that goes with an error.
var none value.Value

// intArg returns an argument that the table declares whole.
func intArg(v value.Value) int {
	n, _ := v.Whole()
	return int(n)
}
