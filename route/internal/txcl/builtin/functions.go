package builtin

// Group is the functions that the manual shows in one table.
type Group struct {
	Title     string
	Functions []*Function
}

// Groups holds every function, apart from the try_ forms.
var Groups = []Group{
	{"Text", textFunctions},
	{"Encodings", encodingFunctions},
	{"Structures and choices", structureFunctions},
	{"Numbers", numberFunctions},
	{"Time and addresses", timeFunctions},
}

func takes(params ...Param) []Param { return params }

// The parameters that many functions have.
var (
	aString    = String.named("s")
	aValue     = Any.named("v")
	anyValues  = aValue.optional().repeated()
	aList      = List.named("list")
	twoNumbers = takes(Any.named("a"), Any.named("b"))
	aZone      = Zone.named("zone").optional()
)

var textFunctions = []*Function{
	{Name: "concat", Operator: Format, Params: takes(anyValues), Gives: String, Call: concat,
		Doc: "The values as one string. `null` is `\"\"`; arrays and objects are JSON"},
	{Name: "join", Params: takes(aList, String.named("sep")), Gives: String, Call: join,
		Doc: "The elements, converted as by `&concat`, with `sep` between them"},
	{Name: "split", Params: takes(aString, String.named("sep")), Gives: List, Call: split,
		Doc: "The parts between each `sep`, empty ones too. An empty `sep` splits into characters"},
	{Name: "fields", Params: takes(aString, Whole.named("n").optional()), Gives: List, Call: fields,
		Doc: "The parts between white space, at most `n`. The last holds the rest"},
	{Name: "match", Params: takes(aString, Pattern.named("pattern")), Gives: List, Bind: bindMatch, MayGiveNull: true,
		Doc: "The match and its groups, or `null`. The pattern must be a literal"},
	{Name: "match_all", Params: takes(aString, Pattern.named("pattern")), Gives: List, Bind: bindMatchAll,
		Doc: "A list of every match that does not overlap an earlier one, each as `&match` gives it; `[]` for none"},
	{Name: "trim", Params: takes(aString), Gives: String, Call: trim, Doc: "`s` without the white space around it"},
	{Name: "upper", Params: takes(aString), Gives: PlainText, Call: upper, Doc: "`s` in upper case"},
	{Name: "lower", Params: takes(aString), Gives: PlainText, Call: lower, Doc: "`s` in lower case"},
	{Name: "replace", Params: takes(aString, String.named("old"), String.named("new")), Gives: String, Call: replace,
		Doc: "`s` with `new` in place of each `old`"},
	{Name: "substr", Params: takes(aString, Whole.named("start"), Whole.named("end")), Gives: String, Call: substr, Skims: true, hasLenientForm: true,
		Doc: "The bytes up to but not including `end`. Fails outside the string"},
	{Name: "slice", Reworks: true, Params: takes(Sequence.named("v"), Whole.named("from"), Whole.named("to").optional()), Gives: Sequence, Call: slice, Skims: true,
		Doc: "Part of a string or a list. A negative position counts from the end, and one out of range is clamped"},
	{Name: "index", Params: takes(Sequence.named("v"), Any.named("part")), Gives: Whole, Call: indexOf, Skims: true,
		Doc: "The first position of the substring or element, or -1"},
	{Name: "repeat", Params: takes(aString, Whole.named("n")), Gives: String, Call: repeat, Doc: "`s`, `n` times, up to 1 MiB"},
	{Name: "pad", Params: takes(aString, Whole.named("width"), String.named("fill")), Gives: String, Call: pad,
		Doc: "`s` padded on the left, or on the right for a negative width"},
	{Name: "len", Params: takes(aValue), Gives: Whole, Call: length, Skims: true, Doc: "The number of bytes, elements or keys; 0 for `null`"},
}

var encodingFunctions = []*Function{
	{Name: "b64encode", Params: takes(aString), Gives: String, Call: b64encode, Doc: "`s` in standard, padded base64"},
	{Name: "b64decode", Params: takes(aString), Gives: String, Call: b64decode, hasLenientForm: true, Doc: "The bytes that standard, padded base64 stands for"},
	{Name: "hex", Params: takes(aString), Gives: String, Call: hexEncode, Doc: "Two lower-case hex digits for each byte"},
	{Name: "unhex", Params: takes(aString), Gives: PlainText, Call: hexDecode, Doc: "The bytes that hex digits stand for"},
	{Name: "urlencode", Params: takes(aString), Gives: String, Call: urlencode, Doc: "Form encoding, with `+` for a space"},
	{Name: "urldecode", Params: takes(aString), Gives: String, Call: urldecode, hasLenientForm: true, Doc: "The text that form encoding stands for"},
	{Name: "json", Params: takes(aString), Gives: Any, Call: parseJSON, hasLenientForm: true, Doc: "Strict JSON, parsed. It may nest 512 deep"},
	{Name: "to_json", Params: takes(aValue), Gives: PlainText, Call: toJSON, Doc: "Compact JSON with sorted keys"},
	{Name: "sha256", Params: takes(aString), Gives: String, Call: sha256Hex, Doc: "SHA-256, in lower-case hex"},
	{Name: "hmac", Params: takes(String.named("key"), String.named("message")), Gives: String, Call: hmacHex, Doc: "HMAC-SHA-256, in lower-case hex"},
	{Name: "decode", Params: takes(String.named("bytes"), CharsetName.named("charset")), Gives: String, Call: decode,
		Doc: "The text of bytes in `\"windows-1252\"`, `\"utf8\"`, `\"gb2312\"` or a character set of another usual name"},
	{Name: "encode", Params: takes(String.named("text"), CharsetName.named("charset")), Gives: String, Call: encode,
		Doc: "The bytes of text in a character set. Fails for a character that the set lacks"},
	{Name: "unpack", Params: takes(Layout.named("layout"), String.named("bytes")), Gives: Object, Bind: bindUnpack, Strict: true, hasLenientForm: true,
		Doc: "An object of the [layout's](txcl.md#bytes) fields. It ignores extra bytes, and fails if there are too few"},
	{Name: "pack", Params: takes(Layout.named("layout"), anyValues), Gives: PlainText, Bind: bindPack, Strict: true,
		Doc: "The bytes of one value for each of the layout's fields. Fails if a value does not fit"},
	{Name: "checksum", Params: takes(ChecksumOf.named("name"), String.named("bytes")), Gives: Whole, Bind: bindChecksum, Strict: true,
		Doc: "A [checksum](txcl.md#bytes), as a number. The name is a literal"},
}

var structureFunctions = []*Function{
	{Name: "object", Params: takes(Any.named("key, v").optional().repeated()), Gives: Object, Call: object, Pairs: true, Skims: true, Doc: "An object of keys and their values"},
	{Name: "array", Params: takes(anyValues), Gives: List, Call: array, Skims: true, Doc: "A list of the values"},
	{Name: "get", Params: takes(aValue, KeyPath.named("path")), Gives: Any, Call: get, Skims: true, hasLenientForm: true,
		Doc: "The value at a path, or `null`. A string `v` is parsed as JSON"},
	{Name: "has", Params: takes(aValue, KeyPath.named("path")), Gives: Bool, Call: has, Skims: true, Doc: "Whether there is a value at the path. A string `v` is parsed as JSON"},
	{Name: "set", Params: takes(aValue, KeyPath.named("path"), Any.named("x")), Gives: Any, Call: set, Doc: "A copy of `v` with `x` at the path"},
	{Name: "range", Params: takes(Whole.named("from"), Whole.named("to")), Gives: List, Call: rangeOf, Doc: "The whole numbers up to but not including `to`"},
	{Name: "keys", Params: takes(Any.named("object")), Gives: List, Call: keys, Doc: "The keys, sorted"},
	{Name: "flatten", Reworks: true, Params: takes(List.named("lists")), Gives: List, Call: flatten, Doc: "The lists joined into one, one level deep"},
	{Name: "type", Params: takes(aValue), Gives: String, Call: typeOf, Skims: true, Doc: "`null`, `bool`, `number`, `string`, `array` or `object`"},
	{Name: "eq", Params: takes(Any.named("a"), Any.named("b")), Gives: Bool, Call: eq, Compares: true, Doc: "Whether the two are deeply equal"},
	{Name: "if", Params: takes(Any.named("test"), Any.named("a"), Any.named("b")), Gives: Any, Chooses: true,
		Doc: "`a` if `test` is true, else `b`. The other is not evaluated. Unlike `WHEN`, it also takes as true any number but 0, and `\"1\"`, `\"t\"` or `\"true\"`"},
	{Name: "case", Params: takes(Any.named("test"), Any.named("value").repeated(), Any.named("otherwise")), Gives: Any, Chooses: true, Strict: true,
		Doc: "The value after the first test that is true, as for `&if`, or else `otherwise`. Nothing further is evaluated"},
	{Name: "coalesce", Params: takes(aValue.repeated().passed()), Gives: Any, Call: coalesce, Skims: true, Doc: "The first that is not `null`"},
}

var numberFunctions = []*Function{
	{Name: "add", Operator: "+", Params: twoNumbers, Gives: Number, Call: addition.call, Doc: "`a + b`. In all arithmetic, a string that spells a number converts, and `null` fails"},
	{Name: "sub", Operator: "-", Params: twoNumbers, Gives: Number, Call: subtraction.call, Doc: "`a - b`"},
	{Name: "mul", Operator: "*", Params: twoNumbers, Gives: Number, Call: multiplication.call, Doc: "`a * b`"},
	{Name: "div", Operator: "/", Params: twoNumbers, Gives: Number, Call: division.call, Doc: "`a / b`. Division by zero fails"},
	{Name: "mod", Operator: "%", Params: twoNumbers, Gives: Number, Call: remainder.call, Doc: "`a % b`: the remainder of whole numbers, with the sign of `a`"},
	{Name: "number", Params: takes(aValue, Whole.named("base").optional()), Gives: Number, Call: number,
		Doc: "`v` parsed as a number, or `null`. A base is from 2 to 36"},
	{Name: "sum", Params: takes(aList), Gives: Number, Call: sum, Doc: "The sum of the numbers; 0 for none"},
	{Name: "min", Params: takes(aList), Gives: Number, Call: least, Doc: "The least number; `null` for none"},
	{Name: "max", Params: takes(aList), Gives: Number, Call: greatest, Doc: "The greatest number; `null` for none"},
	{Name: "abs", Params: takes(Any.named("n")), Gives: Number, Call: abs, Doc: "`n` without its sign"},
	{Name: "floor", Params: takes(Any.named("n")), Gives: Number, Call: floor, Doc: "The greatest whole number that is not above `n`"},
	{Name: "round", Params: takes(Any.named("n"), Whole.named("places").optional()), Gives: Number, Call: round, Doc: "`n` rounded, a half away from zero"},
	{Name: "band", Params: twoNumbers, Gives: Number, Call: bitAnd.call, Doc: "The bits that are set in both whole numbers"},
	{Name: "bor", Params: twoNumbers, Gives: Number, Call: bitOr.call, Doc: "The bits that are set in either whole number"},
	{Name: "bxor", Params: twoNumbers, Gives: Number, Call: bitXor.call, Doc: "The bits that are set in just one of the whole numbers"},
	{Name: "shl", Params: takes(Any.named("a"), Whole.named("n")), Gives: Number, Call: leftShift.shift, Doc: "The whole number `a` shifted left by `n` bits, of which none is lost"},
	{Name: "shr", Params: takes(Any.named("a"), Whole.named("n")), Gives: Number, Call: rightShift.shift, Doc: "The whole number `a` shifted right by `n` bits"},
}

var timeFunctions = []*Function{
	{Name: "now", Params: takes(ClockFormat.named("format").optional()), Gives: PlainText, Call: now, Varies: true,
		Doc: "The time as `\"unix\"` seconds (the default), `\"millis\"`, `\"nanos\"`, or `\"rfc3339\"` (also `\"iso8601\"`) in UTC"},
	{Name: "format_time", Params: takes(Number.named("unix"), TimeLayout.named("layout"), aZone), Gives: String, Call: formatTime,
		Doc: "Unix seconds as text, by a [strftime layout](txcl.md#times), in UTC or an IANA zone"},
	{Name: "parse_time", Params: takes(String.named("text"), TimeLayout.named("layout"), aZone), Gives: Number, Call: parseTime, Varies: true, hasLenientForm: true,
		Doc: "The Unix seconds of a time that is written in a [strftime layout](txcl.md#times)"},
	{Name: "tz", Params: takes(Zone.named("zone"), ClockPart.named("part"), Whole.named("hour"), Whole.named("minute").optional()), Gives: Whole, Call: tz, Varies: true,
		Doc: "The UTC `\"hour\"` or `\"minute\"` of that time today in an IANA zone"},
	{Name: "uuid", Gives: PlainText, Call: newUUID, Varies: true, Doc: "A version 7 UUID"},
	{Name: "in_cidr", Params: takes(String.named("ip"), Network.named("cidr").repeated()), Gives: Bool, Call: inCIDR, Doc: "Whether the address is in one of the networks"},
}
