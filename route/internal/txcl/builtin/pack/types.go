package pack

import (
	"fmt"
	"strings"
)

// Type is what a field of a layout can be, other than a group.
type Type struct {
	Name string // which a width follows, for bits
	Doc  string // in Markdown

	kind   kind
	bits   int
	little bool
}

// Types holds every type.
var Types = append(numberTypes(),
	Type{Name: "varint", kind: varint, bits: 64, Doc: "A whole number with seven bits in each byte, the lowest first"},
	Type{Name: "bits", kind: bitField, Doc: "`bits3` is 3 bits as a number, highest first. Adjacent bit fields must add up to whole bytes"},
	Type{Name: "ibits", kind: signedBitField, Doc: "`ibits12` is 12 bits as a signed number, highest first. Adjacent bit fields must add up to whole bytes"},
	Type{Name: "bytes", kind: raw, Doc: "`bytes[N]` is N bytes as they are. N is a number, an earlier field, or `*` for all that remain"},
	Type{Name: "hex", kind: hexDigits, Doc: "`hex[N]` is N bytes as hex digits, which reads BCD"},
	Type{Name: "cstring", kind: cstring, Doc: "A string that ends at a NUL, which `&unpack` leaves out and `&pack` adds"},
)

func numberTypes() (types []Type) {
	add := func(letter string, k kind, what string, widths ...int) {
		for _, bits := range widths {
			name, doc := fmt.Sprint(letter, bits), fmt.Sprintf("%s of %d bits", what, bits)
			types = append(types,
				Type{Name: name, Doc: doc + ", big-endian", kind: k, bits: bits},
				Type{Name: name + "le", Doc: doc + ", little-endian", kind: k, bits: bits, little: true})
		}
	}
	add("u", unsigned, "An unsigned number", 8, 16, 24, 32, 64)
	add("i", signed, "A signed number", 8, 16, 24, 32, 64)
	add("f", float, "A float", 32, 64)
	return types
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
