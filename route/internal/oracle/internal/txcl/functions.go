package txcl

import (
	"fmt"
	"iter"
	"net/url"

	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// implementation receives arguments that its function's params have let through.
// One that builds a large result asks the budget first, and may give junk once
// that has failed.
type implementation func(facts *envelope.Facts, args []value.Value) (value.Value, error)

type function struct {
	// params has a letter for each parameter: s for a string, i for a whole
	// number, a for an array, v for any value.
	params   string
	optional int  // how many of the last may be left out
	variadic bool // the last may repeat
	varies   bool // the same arguments may give another result
	lenient  bool // a failure gives null
	call     implementation
}

var functions = withLenientForms(map[string]function{
	"b64encode": {params: "s", call: encoding(b64encode)},
	"b64decode": {params: "s", call: decoding(b64decode)},
	"urlencode": {params: "s", call: encoding(url.QueryEscape)},
	"urldecode": {params: "s", call: decoding(urldecode)},
	"hex":       {params: "s", call: encoding(hexEncode)},
	"unhex":     {params: "s", call: decoding(hexDecode)},
	"sha256":    {params: "s", call: encoding(sha256Hex)},
	"trim":      {params: "s", call: trim},
	"upper":     {params: "s", call: encoding(upper)},
	"lower":     {params: "s", call: encoding(lower)},
	"replace":   {params: "sss", call: replace},
	"concat":    {params: "v", optional: 1, variadic: true, call: concat},
	"join":      {params: "as", call: join},
	"split":     {params: "ss", call: split},
	"fields":    {params: "si", optional: 1, call: fields},
	"substr":    {params: "sii", call: substr},
	"repeat":    {params: "si", call: repeat},
	"pad":       {params: "sis", call: pad},
	"match":     {params: "ss"}, // see bindPattern

	"json":     {params: "s", call: parseJSON},
	"to_json":  {params: "v", call: toJSON},
	"get":      {params: "vs", call: get},
	"has":      {params: "vs", call: has},
	"set":      {params: "vsv", call: set},
	"object":   {params: "v", optional: 1, variadic: true, call: object},
	"array":    {params: "v", optional: 1, variadic: true, call: array},
	"len":      {params: "v", call: length},
	"type":     {params: "v", call: typeOf},
	"eq":       {params: "vv", call: eq},
	"coalesce": {params: "v", variadic: true, call: coalesce},
	"if":       {params: "vvv"}, // see choose

	"number": {params: "v", call: number},
	"add":    {params: "vv", call: arithmetic(addInts, func(a, b float64) float64 { return a + b })},
	"sub":    {params: "vv", call: arithmetic(subInts, func(a, b float64) float64 { return a - b })},
	"mul":    {params: "vv", call: arithmetic(mulInts, func(a, b float64) float64 { return a * b })},
	"div":    {params: "vv", call: arithmetic(divInts, func(a, b float64) float64 { return a / b })},
	"mod":    {params: "vv", call: mod},

	"in_cidr": {params: "ss", variadic: true, call: inCIDR},
	"uuid":    {varies: true, call: newUUID},
	"now":     {params: "s", optional: 1, varies: true, call: now},
	"tz":      {params: "ssii", optional: 1, varies: true, call: tz},
}, "json", "b64decode", "urldecode", "get", "substr")

func withLenientForms(table map[string]function, names ...string) map[string]function {
	for _, name := range names {
		fn := table[name]
		fn.lenient = true
		table["try_"+name] = fn
	}
	return table
}

// failing returns fn as it is after a mistake that the compiler could see.
func (fn function) failing(err error) function {
	return function{lenient: fn.lenient, varies: true, call: func(*envelope.Facts, []value.Value) (value.Value, error) {
		return value.Value{}, err
	}}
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

func (fn *function) param(i int) byte {
	if fn.params == "" {
		return 'v'
	}
	return fn.params[min(i, len(fn.params)-1)]
}

func (fn *function) checkArg(i int, v value.Value) error {
	var want string
	switch fn.param(i) {
	case 's':
		if v.Kind() != value.String {
			want = "a string"
		}
	case 'i':
		if _, whole := v.Whole(); !whole {
			want = "a whole number"
		}
	case 'a':
		if v.Kind() != value.Array {
			want = "an array"
		}
	}
	if want == "" {
		return nil
	}
	return fmt.Errorf("argument %d must be %s, not %s", i+1, want, describe(v))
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

func (fn *function) apply(name string, facts *envelope.Facts, args []value.Value) (result value.Value, err error) {
	for i := 0; i < len(args) && err == nil; i++ {
		if p := fn.param(i); p != 'v' && (p != 's' || args[i].Kind() != value.String) {
			err = fn.checkArg(i, args[i])
		}
	}
	if err == nil {
		result, err = fn.call(facts, args)
	}
	switch {
	case err == nil:
		return result.OrNull(), nil
	case fn.lenient:
		return value.NewNull(), nil
	}
	return value.Value{}, fmt.Errorf("&%s: %w", name, err)
}

// intArg returns an argument that params declares whole.
func intArg(v value.Value) int {
	n, _ := v.Whole()
	return int(n)
}

func stringArray(b *value.Budget, parts iter.Seq[string]) value.Value {
	items := make([]value.Value, 0, 8)
	for part := range parts {
		if !b.TakeItems(1) {
			break
		}
		items = append(items, value.NewString(part))
	}
	return value.NewArray(items...)
}
