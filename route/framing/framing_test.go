package framing_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/route/framing"
)

type rules = []framing.Rule

// In want, a message is its content, and anything else is in angle brackets.
var cases = []struct {
	rules       rules
	input, want string
}{
	{rules{{Name: "line"}}, "a\nbb\r\n\n" + strings.Repeat("x", 40) + "\r\n" + strings.Repeat("y", 41) + "\nc", "a|bb||" + strings.Repeat("x", 40) + "|<dropped>|<1 waiting>"},
	{rules{{Until: []string{"#"}}}, "a#b\n#c", "a|b\n|<1 waiting>"},
	{rules{{Until: []string{"\r", "\n", "\xff"}, EOF: true}}, "a\rb\nc\xffd", "a|b|c|d"},
	{rules{{Until: []string{"\r\n.\r\n"}, Max: 6}}, "a\r\n.b\r\n.\r\n0123456789\r\n.\r\r\n.\r\nc\r\n.\r\n", "a\r\n.b|<dropped>|c"},
	{rules{{Start: "\v", Until: []string{"\x1c\r"}}}, "no\va\r\x1c\r\n\vb\x1c\r", "<skipped no>|a\r|<skipped \n>|b"},
	{rules{{Start: "##", Until: []string{"#"}, Max: 3}}, "#x##a###bcdefgh####", "<skipped #x>|a|<dropped>|"},
	{rules{{Start: "ab", Bytes: 3}, {Until: []string{"#"}, EOF: true}}, "x#abca", "x|c|a"},
	{rules{{Bytes: 2}}, "aabbc", "aa|bb|<1 waiting>"},
	{rules{{Bytes: 41}}, "a", "<invalid>"},
	{rules{{Length: "u16", At: 1}}, "-\x00\x02ab-\x00\x00-\x01\x00", "ab||<invalid>"},
	{rules{{Length: "u24le", Extra: -3}}, "\x05\x00\x00ab\x02\x00\x00", "ab|<invalid>"},
	{rules{{Length: "u64"}}, "\xff\xff\xff\xff\xff\xff\xff\xff", "<invalid>"},
	{rules{{Start: "xx", Length: "u8", At: 2, Extra: 2}}, "x-xx\x01a\r\nx", "<skipped x->|a|<1 waiting>"},
	{rules{{Length: "varint"}}, "\x81\x00a\x00" + strings.Repeat("\x80", 11), "a||<invalid>"},
	{rules{{Start: "<", Until: []string{"\n"}}, {Length: "decimal"}}, "<1>a\n3 a\nb<2>\nx", "1>a|a\nb|2>|<invalid>"},
	{rules{{Quiet: time.Second}}, "ab\ncd", "ab\ncd"},
	{rules{{Quiet: time.Second, Max: 4}}, "abcde", "<invalid>"},
	{rules{{Name: "json"}}, "{\"a\":\"}\\\"\"}[1,\n[2]] ,\nno{}{", "{\"a\":\"}\\\"\"}|[1,\n[2]]|<skipped no>|{}|<1 waiting>"},
	{rules{{Name: "resp"}}, "*2\r\n$3\r\nGET\r\n$2\r\n\r\n\r\n\r\n*0\r\nset  'a b' \"\\x00\\\"\"\n*1\r\n$1\r\nab\r\n", `["GET" "\r\n"]|["set" "a b" "\x00\""]|<invalid>`},
	{rules{{Start: "\v", Until: []string{"\x1c\r"}}}, "\vcut\vb\x1c\r\v" + strings.Repeat("x", 50) + "\vc\x1c\r", "<broken>|b|<broken>|c"},
	{rules{{Start: "\v", Until: []string{"\r"}, Restart: new(false)}}, "\va\vb\r", "a\vb"},
	{rules{{Start: "<", Until: []string{"\n"}}}, "<1>a<b\n", "1>a<b"},
	{rules{{Start: "\n", Until: []string{"\r\n"}}}, "\na\nb\r\n", "a\nb"},
	{rules{{Start: "$G", Until: []string{"\n"}, Restart: new(true)}, {Start: "!", Until: []string{"\n"}, Restart: new(true)}}, "$Ga$b!c\n!d$Ge\n", "<broken>|c|<broken>|e"},
	{rules{{Start: "~", Length: "u8", At: 1, Max: 16}}, "~\x50~\x02A;~\x02B;", "<skipped ~P>|A;|B;"},
	{rules{{Name: "resp"}}, "*-1\r\n" + `a"b c" 'd\'\n' "\101\q\xzz"` + "\r\npost / HTTP/1.1\r\n", `["ab c" "d'\\n" "101qxzz"]|<invalid>`},
	{rules{{Name: "resp"}}, "echo \"a\"b\r\n", "<invalid>"},
	{rules{{Name: "resp"}}, "echo 'a\r\n", "<invalid>"},
	{rules{{Name: "resp"}}, "*1\r\n$99\r\n", "<invalid>"},
	{rules{{Length: "decimal[2]"}}, "021200101234567890" + "0a", "12||1234567890|<invalid>"},
	{rules{{Length: "hex[16]"}}, "000000000000000a0123456789ffffffffffffffff", "0123456789|<invalid>"},
	{rules{{Start: "\n", Length: "hex[4]", At: 3, Extra: 1}}, "\nxx000B0123456789a\r\nxx0g\nxx0001a\r\nxx00", "0123456789a|<skipped \nxx0g>|a|<5 waiting>"},
	{rules{{Start: "\x02", Until: []string{"\x03"}, Trailer: 1}}, "\x02a\x03\x02\x02b\x03\x03\x02cut\x02c\x03x\x02d\x03", "a|b|<broken>|c|<3 waiting>"},
	{rules{{Until: []string{"\r\n"}, Trailer: 3, Max: 4, EOF: true}}, "abcd\r\n1\r\n0123456789\r\n\r\n1e\r\n1", "abcd|<dropped>|e"},
	{rules{{Start: "~", Until: []string{"~"}}}, "~a~~~b~~c~d~~e~~", "a|<skipped ~>|b|c|d|e|<1 waiting>"},
	{rules{{Start: "~", Until: []string{"~"}, Max: 5}}, "x~a~b~0123456789~c~\r\n~d~\ne~", "<skipped x>|a|b|<dropped>|c|<skipped \r\n>|d|\ne"},
	{rules{{Start: "xx", Bytes: 3}, {Start: "~", Until: []string{"~"}}}, "~a~xx1b~c~xd~\nxx2", "a|1|<skipped b>|c|xd|<skipped \n>|2"},
	{rules{{Start: "ab", Until: []string{"ab", "#"}}}, "ab1aba2ab3#4ab5ab", "1|a2|3|<skipped 4>|5"},
	{rules{{Start: "~", Until: []string{"~"}, Restart: new(false)}}, "~a~b~c~", "a|<skipped b>|c"},
	{rules{{Start: "ab", Until: []string{"ab", "#"}, Trailer: 1, Max: 4}}, "ababxab1ab#2ab0123456789ab3", "<skipped ab>|x||<dropped>"},
	{rules{{Start: "~", Until: []string{"~"}, Restart: new(false)}}, "~~~a~", "|a"},
	{rules{{Start: "xx", Length: "u8", At: 2, Extra: 1, End: ";"}}, "xx\x04a;xx\x01b;xx\x00cd;xx\x01e;", "<skipped xx\x04a;>|b|<skipped xx\x00cd;>|e"},
	{rules{{Name: "json"}}, `{"a":1{"b":2}{"a":1, [3]{"a":"cu{"c":4}["x[{"d":5}]`, `<broken>|{"b":2}|<broken>|[3]|<broken>|{"c":4}|<broken>|[{"d":5}]`},
	{rules{{Name: "json"}}, "{\"a\":\"cu\n[1]\n{\"a\":\n{\"b\":{}}\n[2,\x00{}\x00{\"a\\\n[3]", "<broken>|[1]|<broken>|{\"b\":{}}|<broken>|{}|<broken>|[3]"},
	{rules{{Name: "json"}}, `{"{":"{" ,"a":[{},[],"{"],"b":{}}{a:1}`, `{"{":"{" ,"a":[{},[],"{"],"b":{}}|{a:1}`},
	{rules{{Name: "json"}}, `{"a":"` + strings.Repeat("x", 40) + `"{}`, "<invalid>"},
	{lettered(32), "`x#Ay#a", "x|y|<skipped a>"},
}

// lettered returns n alternatives, whose starts are "A" and the bytes after it.
func lettered(n int) (list rules) {
	for i := range n {
		list = append(list, framing.Rule{Start: string(rune('A' + i)), Until: []string{"#"}})
	}
	return list
}

func build(t testing.TB, rules rules) *framing.Framing {
	f, err := framing.New(rules...)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func describe(f *framing.Framing, message []byte) string {
	if !f.IsCommand(message) {
		return string(f.Content(message))
	}
	list := slices.Collect(framing.Words(message))
	return fmt.Sprintf("%q", list)
}

// cutAll feeds the reads through one buffer, which it spoils after each.
func cutAll(f *framing.Framing, reads ...string) string {
	c := framing.Cutter{Limit: 40, Framing: f}
	var got []string
	note := func(cut framing.Cut) {
		switch cut.Kind {
		case framing.Message:
			got = append(got, describe(f, cut.Bytes))
		case framing.Skipped:
			got = append(got, "<skipped "+string(cut.Bytes)+">")
		case framing.Broken:
			got = append(got, "<broken>")
		case framing.Dropped:
			got = append(got, "<dropped>")
		case framing.Invalid:
			got = append(got, "<invalid>")
		}
	}
	for _, read := range reads {
		buffer := []byte(read)
		c.Feed(buffer)
		for cut := c.Next(); cut.Kind != framing.Wait; cut = c.Next() {
			if last := len(got) - 1; cut.Kind == framing.Skipped && last >= 0 && strings.HasPrefix(got[last], "<skipped ") {
				got[last] = strings.TrimSuffix(got[last], ">") + string(cut.Bytes) + ">"
				continue
			}
			note(cut)
			if cut.Kind == framing.Invalid {
				return strings.Join(got, "|")
			}
		}
		clear(buffer)
	}
	if r := c.Pending(); r != nil && (r.EOF || r.Quiet > 0) {
		note(c.Flush())
	}
	if n, _ := c.Waiting(); n > 0 {
		got = append(got, fmt.Sprintf("<%d waiting>", n))
	}
	return strings.Join(got, "|")
}

func TestTheMessagesAreTheSameWhereverTheInputIsCut(t *testing.T) {
	for _, c := range cases {
		f := build(t, c.rules)
		if got := cutAll(f, strings.Split(c.input, "")...); got != c.want {
			t.Errorf("%v, a byte at a time: got %q, want %q", f, got, c.want)
		}
		for i := range len(c.input) + 1 {
			for j := i; j <= len(c.input); j++ {
				if got := cutAll(f, c.input[:i], c.input[i:j], c.input[j:]); got != c.want {
					t.Fatalf("%v, cut at %d and %d: got %q, want %q", f, i, j, got, c.want)
				}
			}
		}
	}
}

func FuzzCutter(f *testing.F) {
	for i, c := range cases {
		f.Add(uint8(i), strings.Repeat(c.input, 20), uint64(i))
	}
	f.Fuzz(func(t *testing.T, which uint8, input string, seed uint64) {
		frame, random := build(t, cases[int(which)%len(cases)].rules), rand.New(rand.NewPCG(seed, 0))
		var reads []string
		for rest := input; rest != ""; {
			n := min(1+random.IntN(1<<random.IntN(10)), len(rest))
			reads, rest = append(reads, rest[:n]), rest[n:]
		}
		if whole, parts := cutAll(frame, input), cutAll(frame, reads...); whole != parts {
			t.Errorf("%v gives %q, and %q in the reads %q", frame, whole, parts, reads)
		}
	})
}

func TestValidJSONIsNeverTakenToBeCutShort(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func() string {
		const pieces = "{{[]}\"\\,: \na"
		return string([]byte{pieces[random.IntN(len(pieces))], pieces[random.IntN(len(pieces))]})
	}
	var nested func(depth int) any
	nested = func(depth int) any {
		switch {
		case depth <= 0:
			return text()
		case random.IntN(2) == 0:
			return []any{nested(depth - 1), nested(min(depth-1, random.IntN(3)))}
		}
		return map[string]any{text(): nested(depth - 1), text(): nested(min(depth-1, random.IntN(3)))}
	}
	c := framing.Cutter{Limit: 1 << 20, Framing: build(t, rules{{Name: "json"}})}
	for depth := 1; depth <= 100; depth++ {
		v := nested(depth)
		compact, _ := json.Marshal(v)
		onLines, _ := json.MarshalIndent(v, "", "")
		for _, record := range [][]byte{compact, onLines} {
			c.Feed(record)
			if cut := c.Next(); cut.Kind != framing.Message || !bytes.Equal(cut.Bytes, record) {
				t.Fatalf("got %s of %s", cut.Bytes, record)
			}
		}
	}
}

func allocated(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// A scan that began again for each byte would not finish.
func TestALongMessageMayComeAByteAtATime(t *testing.T) {
	const size = 1 << 20
	for input, rule := range map[string]framing.Rule{
		strings.Repeat("\r\n", size/2) + ".\r\n":                  {Until: []string{"\r\n.\r\n", "#"}},
		strings.Repeat("[", size/2) + strings.Repeat("]", size/2): {Name: "json"},
		"*150000\r\n" + strings.Repeat("$1\r\na\r\n", 150000):     {Name: "resp"},
		"1000000 " + strings.Repeat("a", 1e6):                     {Length: "decimal"},
	} {
		c, data := framing.Cutter{Limit: 10 << 20, Framing: build(t, rules{rule})}, []byte(input)
		var cut framing.Cut
		used := allocated(func() {
			for b := range slices.Chunk(data, 1) {
				c.Feed(b)
				cut = c.Next()
			}
		})
		if !bytes.Equal(cut.Bytes, data) || used > 5*size {
			t.Errorf("%v: got %d of %d bytes, and allocated %d", c.Framing, len(cut.Bytes), len(data), used)
		}
	}
}

// Each false start claims a message near the limit, so the window stays that long as it moves on.
func TestFalseStartsAreNotCopiedAgainForEachRead(t *testing.T) {
	const limit, read = 1 << 20, 1 << 10
	c := framing.Cutter{Limit: limit, Framing: build(t, rules{{Start: "$", At: 1, Length: "decimal", End: "#"}})}
	noise := fmt.Appendf(nil, "%-*s", read, fmt.Sprintf("$%d ", limit-16))
	used := allocated(func() {
		for range 2 * limit / read {
			c.Feed(noise)
			for cut := c.Next(); cut.Kind != framing.Wait; cut = c.Next() {
				if cut.Kind != framing.Skipped {
					t.Fatalf("got a cut of kind %d", cut.Kind)
				}
			}
		}
	})
	if used > 20*limit {
		t.Errorf("allocated %d for %d bytes", used, 2*limit)
	}
}

func TestALengthThatIsOnlyClaimedTakesNoMemory(t *testing.T) {
	c := framing.Cutter{Limit: 10 << 20, Framing: build(t, rules{{Length: "decimal"}})}
	used := allocated(func() {
		for _, read := range []string{"9000000 ", "a", "b"} {
			c.Feed([]byte(read))
			c.Next()
		}
	})
	if n, _ := c.Waiting(); n != 10 || used > 64<<10 {
		t.Errorf("%d bytes wait, in %d", n, used)
	}
}

func TestABadFramingIsRefusedWithTheFix(t *testing.T) {
	for want, bad := range map[string]rules{
		"1 to 32":        lettered(33),
		"has 1 to":       nil,
		"is until":       {{Length: "u8", End: "#"}},
		"in extra":       {{Length: "u8", Trailer: 1}},
		"from 0 to 64":   {{Until: []string{"#"}, Trailer: -1}},
		`"hex[4]"`:       {{Length: "hex[17]"}},
		"exactly one":    {{Bytes: 1, Length: "u8"}},
		"only with":      {{Bytes: 1, At: 1}},
		"terminators":    {{Until: []string{""}}},
		"at least 2":     {{Start: "xx", Length: "u8", At: 1}},
		`"u16"`:          {{Length: "i16"}},
		`{until: "#"}`:   {{Name: "#"}},
		"max is less":    {{Bytes: 10, Max: 4}},
		"never chosen":   {{Bytes: 1}, {Start: "a", Bytes: 2}},
		"cannot be nega": {{Bytes: -1}},
	} {
		if _, err := framing.New(bad...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", bad, err, want)
		}
	}
}
