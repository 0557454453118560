package pack

import (
	"fmt"
	"strings"
)

// Type is what a field of a layout can be, other than a group.
type Type struct {
	Name string // which a width follows, for bits
	Doc  string // in Markdown; neighbours with the same one share a row of the manual

	suffix string // an example of the width or the size that must follow the name
	kind   kind
	bits   int
	little bool
}

// Example returns the type as a layout may have it.
func (t Type) Example() string { return t.Name + t.suffix }

// Types holds every type.
var Types = append(numberTypes(),
	Type{Name: "varint", kind: varint, bits: 64, Doc: "A whole number with seven bits in each byte, the lowest first, as in MQTT and Protocol Buffers"},
	Type{Name: "bits", suffix: "3", kind: bitField, Doc: "That many bits as a number, highest first. Adjacent bit fields must add up to whole bytes"},
	Type{Name: "ibits", suffix: "12", kind: signedBitField, Doc: "As `bits`, but a signed number"},
	Type{Name: "bytes", suffix: "[N]", kind: raw, Doc: "N bytes as they are. N is a number, an earlier field, or `*` for all that remain"},
	Type{Name: "hex", suffix: "[N]", kind: hexDigits, Doc: "N bytes as hex digits, which reads BCD"},
	Type{Name: "cstring", kind: cstring, Doc: "A string that ends at a NUL, which `&unpack` leaves out and `&pack` adds"},
)

func numberTypes() []Type {
	var big, little []Type
	add := func(letter string, k kind, doc string, widths ...int) {
		for _, bits := range widths {
			name := fmt.Sprint(letter, bits)
			big = append(big, Type{Name: name, Doc: fmt.Sprintf(doc, "big-endian"), kind: k, bits: bits})
			little = append(little, Type{Name: name + "le", Doc: fmt.Sprintf(doc, "little-endian"), kind: k, bits: bits, little: true})
		}
	}
	add("u", unsigned, "An unsigned number, %s", 8, 16, 24, 32, 64)
	add("i", signed, "A signed number, %s", 8, 16, 24, 32, 64)
	add("f", float, "A float, %s. NaN and infinity unpack as `null`", 32, 64)
	return append(big, little...)
}

// typeChoices lists the types for an error.
func typeChoices() string {
	var examples []string
	for _, t := range Types {
		if !t.little {
			examples = append(examples, t.Example())
		}
	}
	last := len(examples) - 1
	return strings.Join(examples[:last], ", ") + " or " + examples[last] + "; u16le and the like are little-endian"
}

// LookupType returns the type that a word of a layout names, or nil.
func LookupType(word string) *Type {
	for i, t := range Types {
		if word == t.Name || t.kind.isBits() && strings.HasPrefix(word, t.Name) {
			return &Types[i]
		}
	}
	return nil
}
