package txcl

import (
	"maps"
	"slices"
)

var functions = withLenientForms(map[string]function{
	"b64encode": {params: "s", unary: b64encode},
	"b64decode": {params: "s", unary: b64decode},
	"urlencode": {params: "s", unary: urlencode},
	"urldecode": {params: "s", unary: urldecode},
	"hex":       {params: "s", unary: hexEncode},
	"unhex":     {params: "s", unary: hexDecode},
	"sha256":    {params: "s", unary: sha256Hex},
	"trim":      {params: "s", unary: trim},
	"upper":     {params: "s", unary: upper.apply},
	"lower":     {params: "s", unary: lower.apply},
	"replace":   {params: "sss", call: replace},
	"concat":    {params: "v", optional: 1, variadic: true, call: concat},
	"join":      {params: "as", binary: join},
	"split":     {params: "ss", binary: split},
	"fields":    {params: "si", optional: 1, unary: fields, binary: someFields},
	"substr":    {params: "sii", call: substr},
	"repeat":    {params: "si", binary: repeat},
	"pad":       {params: "sis", call: pad},
	"match":     {params: "ss"}, // see bindPattern

	"json":     {params: "s", unary: parseJSON},
	"to_json":  {params: "v", unary: toJSON},
	"get":      {params: "vs", binary: get},
	"has":      {params: "vs", binary: has},
	"set":      {params: "vsv", call: set},
	"object":   {params: "v", optional: 1, variadic: true, call: object},
	"array":    {params: "v", optional: 1, variadic: true, call: array},
	"len":      {params: "v", unary: length},
	"type":     {params: "v", unary: typeOf},
	"eq":       {params: "vv", binary: eq},
	"coalesce": {params: "v", variadic: true, call: coalesce},
	"if":       {params: "vvv"}, // see choose

	"number": {params: "v", unary: number},
	"add":    {params: "vv", binary: addition.apply},
	"sub":    {params: "vv", binary: subtraction.apply},
	"mul":    {params: "vv", binary: multiplication.apply},
	"div":    {params: "vv", binary: division.apply},
	"mod":    {params: "vv", binary: remainder.apply},

	"in_cidr": {params: "ss", variadic: true, call: inCIDR},
	"uuid":    {varies: true, call: newUUID},
	"now":     {params: "s", optional: 1, varies: true, call: now},
	"tz":      {params: "ssii", optional: 1, varies: true, call: tz},
}, "json", "b64decode", "urldecode", "get", "substr")

var functionNames = slices.Sorted(maps.Keys(functions))

func withLenientForms(table map[string]function, names ...string) map[string]function {
	for _, name := range names {
		fn := table[name]
		fn.lenient = true
		table["try_"+name] = fn
	}
	return table
}
