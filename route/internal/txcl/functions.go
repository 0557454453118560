package txcl

import (
	"maps"
	"slices"

	"github.com/txco/txco/route/internal/value"
)

var functions = withLenientForms(map[string]function{
	"b64encode": {params: "s", unary: b64encode, shortcut: putOffBase64},
	"b64decode": {params: "s", unary: b64decode},
	"urlencode": {params: "s", unary: urlencode},
	"urldecode": {params: "s", unary: urldecode},
	"hex":       {params: "s", text: hexEncode},
	"unhex":     {params: "s", unary: hexDecode},
	"sha256":    {params: "s", text: sha256Hex},
	"trim":      {params: "s", text: trim},
	"upper":     {params: "s", text: upper.function()},
	"lower":     {params: "s", text: lower.function()},
	"replace":   {params: "sss", call: replace},
	"concat":    {params: "v", optional: 1, variadic: true, call: concat, shortcut: fillTemplate},
	"join":      {params: "as", binary: join},
	"split":     {params: "ss", binary: split},
	"fields":    {params: "si", optional: 1, text: (*value.Arena).Words, binary: someFields},
	"substr":    {params: "sii", call: substr},
	"repeat":    {params: "si", binary: repeat},
	"pad":       {params: "sis", call: pad},
	"match":     {params: "ss", bind: (*compiler).bindPattern},
	"slice":     {params: "vii", optional: 1, call: slice},
	"index":     {params: "vv", binary: indexOf},
	"hmac":      {params: "ss", binary: hmacHex},
	"decode":    {params: "ss", binary: decode},
	"encode":    {params: "ss", binary: encode},

	"pack":     {params: "sv", optional: 1, variadic: true, bind: (*compiler).bindPack},
	"unpack":   {params: "ss", bind: (*compiler).bindUnpack},
	"checksum": {params: "ss", bind: (*compiler).bindChecksum},

	"range":   {params: "ii", binary: rangeOf},
	"keys":    {params: "v", unary: keys},
	"flatten": {params: "a", unary: flatten},
	"sum":     {params: "a", unary: sum},
	"min":     {params: "a", unary: less.extreme},
	"max":     {params: "a", unary: greater.extreme},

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

	"number": {params: "vi", optional: 1, unary: number, binary: numberInBase},
	"add":    addition.function(),
	"sub":    subtraction.function(),
	"mul":    multiplication.function(),
	"div":    division.function(),
	"mod":    remainder.function(),
	"abs":    {params: "v", unary: abs},
	"floor":  {params: "v", unary: floor},
	"round":  {params: "vi", optional: 1, call: round},
	"band":   bitAnd.function(),
	"bor":    bitOr.function(),
	"bxor":   bitXor.function(),
	"shl":    {params: "vi", binary: shiftLeft},
	"shr":    {params: "vi", binary: shiftRight},

	"in_cidr": {params: "ss", variadic: true, call: inCIDR},
	"uuid":    {varies: true, call: newUUID},
	"now":     {params: "s", optional: 1, varies: true, call: now},
	"tz":      {params: "ssii", optional: 1, varies: true, call: tz},

	"format_time": {params: "ns", binary: formatTime},
	"parse_time":  {params: "ss", binary: parseTime},
}, "json", "b64decode", "urldecode", "get", "substr", "unpack")

var functionNames = slices.Sorted(maps.Keys(functions))

func withLenientForms(table map[string]function, names ...string) map[string]function {
	for _, name := range names {
		fn := table[name]
		fn.lenient = true
		table["try_"+name] = fn
	}
	return table
}
