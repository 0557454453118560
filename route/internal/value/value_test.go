package value

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzJSON holds the parser and the encoder to encoding/json.
func FuzzJSON(f *testing.F) {
	for _, seed := range []string{
		` {"b":[1,-0,2.50,1e21,1e-7,{}],"a":"\u00e9\ud83d\ude00\ud83d\/\b<","\u0061":null} `, `[[],[[]],true,false]`,
		`{"a":0,"b": 10.5, "c":"x","d":1e2,"e":-1,"f":0.5}`, `{"a":01}`, `{"a":1.}`, `{"a":.5}`, `{"a":"b"x}`, `{"a":1 ,"b":2 }`,
		`123456789012345678901234567890`, `1e999`, `01`, `-`, `1.`, `1e`, `"\u12"`, `"\u+123"`, "\"\x01\"", `"\`, `[1,]`, `{"a"}`, `{"a":1,}`,
		`tru`, "1\x00", "\"\xff\u2028\"", ``, strings.Repeat("[", MaxDepth) + strings.Repeat("]", MaxDepth),
	} {
		f.Add(seed)
	}
	f.Fuzz(checkJSON)
}

func checkJSON(t *testing.T, text string) {
	if got, want := AppendString(nil, text), marshal(t, text); !bytes.Equal(got, want) {
		t.Fatalf("string: got %s, want %s", got, want)
	}
	checkStored(t, NewString(text))
	var want any
	wantErr := json.Unmarshal([]byte(text), &want)
	v, err := NewArena(0).Parse([]byte(text))
	if err == errTooDeep { //nolint:errorlint // never wrapped
		return
	}
	if _, outOfRange := errors.AsType[*json.UnmarshalTypeError](wantErr); outOfRange && err == nil {
		return // a whole number that no float holds
	}
	if (err == nil) != (wantErr == nil) {
		t.Fatalf("got %v, want %v", err, wantErr)
	}
	if err != nil || !utf8.ValidString(text) { // bytes that encoding/json would merge keys over
		return
	}
	encoded := v.AppendJSON(nil)
	var got any
	if err := json.Unmarshal(encoded, &got); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%s became %s (%v)", text, encoded, err)
	}
	if clone := v.Keep(); !Heap.Equal(v, clone) || !bytes.Equal(clone.AppendJSON(nil), encoded) {
		t.Fatalf("the clone of %s differs", text)
	}
	checkLookups(t, v, want)
}

// checkLookups reaches every part of a parsed text by key and by index, which
// reads the tape without building anything.
func checkLookups(t *testing.T, v Value, want any) {
	size := -1
	switch want := want.(type) {
	case map[string]any:
		size = len(want)
		for key, member := range want {
			checkLookups(t, v.Get(key), member)
			for _, key := range []string{key, key + "x", key + `":`} {
				if got := NewArena(0).Follow(v, &Steps(Path{key})[0]); got != v.Get(key) {
					t.Fatalf("%s: following %q gave %s", v.Text(), key, got.Text())
				}
			}
			if _, present := want[key+"x"]; v.Get(key+"x").Exists() != present {
				t.Fatalf("%s is wrong about the key %q", v.Text(), key+"x")
			}
		}
	case []any:
		size = len(want)
		for i, item := range want {
			checkLookups(t, v.Get(strconv.Itoa(i)), item)
		}
		if v.Get(strconv.Itoa(size)).Exists() {
			t.Fatalf("%s has an item past its end", v.Text())
		}
	default:
		var got any
		if err := json.Unmarshal(v.AppendJSON(nil), &got); err != nil || got != want || !v.Exists() {
			t.Fatalf("found %s, want %v", v.AppendJSON(nil), want)
		}
	}
	if size >= 0 && v.Len() != size {
		t.Fatalf("%s has length %d, want %d", v.Text(), v.Len(), size)
	}
}

func checkStored(t *testing.T, v Value) {
	for _, stored := range [][]byte{v.AppendStored(nil), v.AppendRecord(nil)} {
		back, err := Heap.ParseStored(string(stored))
		if err != nil || !Heap.Equal(v, back) || !utf8.Valid(stored) {
			t.Fatalf("%q was stored as %s, and came back as %q (%v)", v.Text(), stored, back.Text(), err)
		}
	}
}

func TestDamagedLinesParseAsInEncodingJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	const line = `{"id":-1010, "on": true,"t":[[],{},0.25,null,false],"name":"a longer é string","o":{"p":0}}` + "\r\n"
	for range 20000 {
		text := []byte(line)
		for range 1 + random.IntN(3) {
			at, from := random.IntN(len(text)), random.IntN(len(line))
			piece := []byte(line[from:min(from+random.IntN(4), len(line))])
			if random.IntN(4) == 0 {
				piece = []byte{byte(random.Uint32())}
			}
			text = slices.Replace(text, at, min(at+random.IntN(4), len(text)), piece...)
		}
		checkJSON(t, string(text))
	}
	for size := range 2 * usualTokens {
		checkJSON(t, `"`+strings.Repeat("x", size)+`"`)
		checkJSON(t, strings.Repeat("9", size))
		checkJSON(t, "["+strings.Repeat(`{"":1},`, size)+"1]")
		checkJSON(t, strings.Repeat("[", size)+strings.Repeat("]", size))
	}
}

func marshal(t *testing.T, x any) []byte {
	text, err := json.Marshal(x)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestDepthLimit(t *testing.T) {
	for depth, ok := range map[int]bool{MaxDepth: true, MaxDepth + 1: false} {
		if _, err := Heap.Parse([]byte(strings.Repeat("[", depth) + strings.Repeat("]", depth))); (err == nil) != ok {
			t.Errorf("depth %d: %v", depth, err)
		}
	}
}

func TestCompareNumbersIsExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 10000 {
		n := int64(random.Uint64()) >> random.IntN(16)
		if random.IntN(8) == 0 {
			n = math.MaxInt64 - random.Int64N(2000)
		}
		f := float64(n)
		if random.IntN(2) == 0 {
			f = math.Nextafter(f, random.NormFloat64()*1e30)
		}
		want := new(big.Float).SetInt64(n).Cmp(big.NewFloat(f))
		if got := CompareNumbers(NewInt(n), NewFloat(f)); got != want || CompareNumbers(NewFloat(f), NewInt(n)) != -want {
			t.Fatalf("%d against %f: got %d, want %d", n, f, got, want)
		}
	}
}

func TestAValueCannotOutliveItsRun(t *testing.T) {
	const text = `{"s":"plain","e":"a\nb","list":[1,"x"]}`
	a := NewArena(0)
	parsed, err := a.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	borrowed := a.Borrow([]byte("line"))
	values := []Value{
		parsed, parsed.Get("s"), parsed.Get("e"), parsed.Get("list"), borrowed, a.Slice(borrowed, 1, 2), a.Base64(borrowed.Bytes()),
		a.String(append(a.Buffer(5), "built"...)), a.Array(append(a.List(1), NewInt(1))), a.With(Value{}, Path{"k"}, NewInt(1)),
		NewArray(borrowed),
	}
	var kept []Value
	var texts []string
	for _, v := range values {
		kept, texts = append(kept, v.Keep()), append(texts, v.Text())
	}
	a.Reset(new(NewBudget(0, nil)))
	a.String(append(a.Buffer(20), "what the next run made"...))
	for i, v := range values {
		if kept[i].Text() != texts[i] {
			t.Errorf("the copy of %s became %s", texts[i], kept[i].Text())
		}
		if !panics(func() { v.AppendJSON(nil) }) {
			t.Errorf("%s could be read after its run", texts[i])
		}
	}
}

func TestDecodedEscapesHaveTheirOwnPartOfTheArena(t *testing.T) {
	a, budget := NewArena(0), NewBudget(0, nil)
	allocations := testing.AllocsPerRun(100, func() {
		a.Reset(&budget)
		first, _ := a.ParseStored(`"one\n"`)
		between := a.String(append(a.Buffer(16), "made in between"...))
		second, _ := a.ParseStored(`"two\t"`)
		if !first.Is("one\n") || !between.Is("made in between") || !second.Is("two\t") {
			t.Fatalf("read %q, %q and %q", first.Text(), between.Text(), second.Text())
		}
	})
	if allocations != 0 {
		t.Errorf("a run made %v allocations", allocations)
	}
}

func panics(do func()) (panicked bool) {
	defer func() { panicked = recover() != nil }()
	do()
	return false
}

func TestShortNumbersParseAsAnyOther(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	const alphabet = "0000123456789123456789.-"
	for range 200000 {
		text := make([]byte, random.IntN(18))
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		if got, want := parseNumber(string(text)), parseAnyNumber(string(text)); got != want {
			t.Fatalf("%q: got %q, want %q", text, got.Text(), want.Text())
		}
	}
}
