package builtin

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/txcl/builtin/checksum"
	"github.com/txco/txco/route/internal/value"
)

// Type is what a parameter or an option takes, or what a function gives.
type Type struct {
	// Want names it in an error, as in "a whole number".
	Want string
	// Words are all the strings that it can be, if there are few.
	Words []string
	// Literal says that an argument must be written out as a string.
	Literal bool
	// Vet, if not nil, returns what is wrong with a string that is written out, for lint.
	Vet func(text string) error

	kinds   kinds                  // that need no further look
	accepts func(value.Value) bool // judges the other kinds; nil takes none of them
}

// kinds is a set of them, as bits.
type kinds uint16

func kindsOf(list ...value.Kind) (set kinds) {
	for _, kind := range list {
		set |= 1 << kind
	}
	return set
}

// Accepts reports whether v is of the type.
func (t *Type) Accepts(v value.Value) bool {
	return t.kinds>>v.Kind()&1 != 0 || t.accepts != nil && t.accepts(v)
}

// MayBe reports whether a function that gives the type can give a value of a kind.
func (t *Type) MayBe(kind value.Kind) bool { return t.kinds>>kind&1 != 0 }

// The types of values.
var (
	Any    = &Type{Want: "a value", kinds: ^kinds(0)}
	Bool   = &Type{Want: "true or false", kinds: kindsOf(value.Bool)}
	Number = &Type{Want: "a number", kinds: kindsOf(value.Int, value.Float)}
	Whole  = &Type{Want: "a whole number", kinds: kindsOf(value.Int), accepts: isWhole}
	List   = &Type{Want: "an array", kinds: kindsOf(value.Array)}
	Object = &Type{Want: "an object", kinds: kindsOf(value.Object)}
	String = text(nil)
	// PlainText is a string that is sure not to be base64.
	PlainText = text(nil)
	// Sequence is what has positions.
	Sequence = &Type{Want: "a string or an array", kinds: kindsOf(value.String, value.Array)}
)

// The types of strings that have a form.
var (
	Pattern     = &Type{Want: "a pattern", Literal: true, kinds: String.kinds}
	Layout      = &Type{Want: `a layout such as "id:u16 rest:bytes[*]"`, Literal: true, kinds: String.kinds}
	ChecksumOf  = &Type{Want: `a name such as "crc16/modbus"`, Literal: true, Words: checksum.Names(), kinds: String.kinds}
	CharsetName = text(func(name string) error { _, err := Charset(name); return err })
	Zone        = text(func(name string) error { _, err := loadZone(name); return err })
	TimeLayout  = text(vetTimeLayout)
	Network     = text(vetNetwork)
	KeyPath     = text(vetKeyPath)
	ClockFormat = oneOf("unix", "millis", "nanos", "rfc3339", "iso8601")
	ClockPart   = oneOf("hour", "minute")
)

func text(vet func(string) error) *Type {
	return &Type{Want: "a string", Vet: vet, kinds: kindsOf(value.String)}
}

func oneOf(words ...string) *Type {
	t := text(nil)
	t.Words = words
	return t
}

// HasWord reports whether a string is among the Words, in any letter case.
func (t *Type) HasWord(s string) bool {
	return slices.ContainsFunc(t.Words, func(word string) bool { return strings.EqualFold(word, s) })
}

func isWhole(v value.Value) bool {
	_, whole := v.Whole()
	return whole
}

func vetTimeLayout(layout string) error {
	if !strings.Contains(layout, "%") {
		return errors.New(`the layout is that of strftime, such as "%Y-%m-%d"`)
	}
	return nil
}

func vetNetwork(text string) error {
	if _, err := netip.ParsePrefix(text); err != nil {
		return fmt.Errorf(`%.60q is not a network; write one such as "10.0.0.0/8" or "192.0.2.1/32"`, text)
	}
	return nil
}

func vetKeyPath(path string) error {
	if len(path) > 1 && path[0] == '.' {
		return fmt.Errorf("the path has no leading dot; write %.40q", path[1:])
	}
	return nil
}

// Either joins words as "a, b or c".
func Either(words []string) string {
	last := len(words) - 1
	if last == 0 {
		return words[0]
	}
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

// named returns a required parameter of the type.
func (t *Type) named(name string) Param { return Param{Name: name, Type: t} }

func (p Param) optional() Param {
	p.Optional = true
	return p
}

func (p Param) repeated() Param {
	p.Repeats = true
	return p
}

func (p Param) passed() Param {
	p.Passes = true
	return p
}

func (p Param) hidden() Param {
	p.Hidden = true
	return p
}

func (p Param) computed() Param {
	p.Computed = true
	return p
}
