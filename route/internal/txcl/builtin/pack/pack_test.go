package pack

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route/internal/casefile"
	"github.com/txco/txco/route/internal/value"
)

func TestCompile(t *testing.T) {
	casefile.Run(t, func(_ *testing.T, text string) []string {
		layout, err := Compile(text, ToUnpack)
		if err != nil {
			return []string{fmt.Sprintf("%d: %s", err.Offset, err.Message)}
		}
		return []string{fmt.Sprint(layout.Values(), " fields")}
	})
}

var zero = regexp.MustCompile(`[:,[]0[],}]`)

// roundTrip unpacks data, and checks that packing the result gives what unpacks the same.
func roundTrip(t *testing.T, text string, data []byte) (unpacked bool) {
	layout, mistake := Compile(text, ToUnpack)
	if mistake != nil {
		if mistake.Offset > len(text) {
			t.Errorf("%q: %+v", text, mistake)
		}
		return false
	}
	a := value.NewArena(0)
	first, err := layout.Unpack(a, data)
	if err != nil || strings.Contains(first.Text(), "null") { // which is not a number
		return false
	}
	var values []value.Value
	for _, f := range layout.root.fields {
		if f.name != skipped {
			values = append(values, first.Get(f.name))
		}
	}
	packed, err := layout.Pack(a, values)
	if err != nil {
		t.Fatalf("%q cannot pack %s: %v", text, first.Text(), err)
	}
	if strings.Contains(text, "_") {
		return true // what was skipped is lost
	}
	second, err := layout.Unpack(a, packed.Bytes())
	mayHaveNegativeZero := strings.Contains(text, "f") && zero.MatchString(first.Text()) // which is read as 0
	sameBytes := strings.HasPrefix(string(data), packed.Text()) || mayIgnoreBits(&layout.root) || mayHaveNegativeZero
	if err != nil || !value.Heap.Equal(first, second) || !sameBytes {
		t.Fatalf("%q: %x gave %s, which packs as %x: %v", text, data, first.Text(), packed.Bytes(), err)
	}
	return true
}

// mayIgnoreBits reports whether two inputs of one size may unpack the same.
func mayIgnoreBits(f *field) bool {
	return f.kind == varint || f.tail > 0 && !f.kind.isText() || f.kind.isBits() && !f.hasFixedCount() || slices.ContainsFunc(f.fields, mayIgnoreBits)
}

func TestVarint(t *testing.T) {
	layout, _ := Compile("n:varint s:bytes[n] rest:varint[*]", ToUnpack)
	a := value.NewArena(1 << 20)
	for data, want := range map[string]string{
		"\x02ab\xac\x02\x00":       `{"n":2,"rest":[300,0],"s":"ab"}`,
		"\x80":                     "there are too few bytes for the field n",
		"\xac\x02ab":               "there are too few bytes for the field s",
		strings.Repeat("\xff", 11): "the field n does not fit in 64 bits",
	} {
		v, err := layout.Unpack(a, []byte(data))
		if got := v.Text(); err == nil && got != want || err != nil && err.Error() != want {
			t.Errorf("%x gave %s, %v", data, got, err)
		}
	}
	packed, err := layout.Pack(a, []value.Value{value.NewInt(300), value.NewString(strings.Repeat("x", 300)), a.Array(nil)})
	if err != nil || packed.Text() != "\xac\x02"+strings.Repeat("x", 300) {
		t.Errorf("packed %x, %v", packed.Bytes(), err)
	}
}

func TestUnpackUndoesPack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := strings.Split("@:u8,@:i16le,@:u24,@:i24,@:u32le,@:u64,@:i64le,@:f32,@:f64le,@:hex[2],@:bytes[3],@:i8[2],"+
		"@:bits1 @x:bits10 @y:bits5,@:bits6 @n:bits2 @s:bytes[@n],@:(a:bits7 n:bits1 l:u16[n])[2],"+
		"@:ibits12 @x:ibits4,@:bits2 @s:bits6[5],@:ibits5 @n:bits2 @s:ibits3[@n],@:bits6 @n:bits2 @s:hex[@n*2+1],"+
		"@:bits7 @n:bits1 @v:u8 IF @n @w:(a:u16)[2] IF @v", ",")
	endings := []string{"", " z:u16[*]", " z:bytes[*] y:u16", " z:(a:u8 b:hex[*] c:u8) y:bits4[2]", " z:bits3 y:bits6[*] x:u8"}
	unpacked := 0
	for range 2000 {
		var fields []string
		for i := range 1 + random.IntN(5) {
			fields = append(fields, strings.ReplaceAll(pieces[random.IntN(len(pieces))], "@", fmt.Sprint("f", i)))
		}
		data := make([]byte, random.IntN(60))
		for i := range data {
			data[i] = byte(random.Uint32())
		}
		if roundTrip(t, strings.Join(fields, " ")+endings[random.IntN(len(endings))], data) {
			unpacked++
		}
	}
	if unpacked < 1000 {
		t.Errorf("only %d were unpacked", unpacked)
	}
}

func FuzzLayout(f *testing.F) {
	f.Add("n:varint s:bytes[n] l:varint[*]", []byte("\x01a\xac\x02"))
	f.Add("id:u16 _:bits3 n:bits5 l:(m:i8 s:hex[m] v:f32le[n])[*]", []byte("ab\x01\x02cdefgh"))
	f.Add("n:u8 s:bytes[n-1] t:hex[n*2] v:u8 IF n r:bytes[*] c:u16", []byte("\x02abcdefghij"))
	f.Add("a:ibits12 n:bits2 l:bits6[n+1] g:(b:bits3 t:ibits6[*]) c:bits4[2]", []byte("abcdefghij"))
	f.Add("x:f32", []byte("\x80\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, text string, data []byte) { roundTrip(t, text, data) })
}
