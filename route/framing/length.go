package framing

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// A field reads a length from the start of data, and the size of the field itself,
// which is 0 if more input is needed.
type field func(data []byte) (count uint64, size int, err error)

var (
	errNotDecimal = errors.New("a message does not have a decimal length where the framing expects one")
	errNotVarint  = errors.New("a message's varint length does not fit in 64 bits")
	errTooShort   = errors.New("a message's length, with the framing's extra, ends before the length field does")

	unsignedType = regexp.MustCompile(`^u(8|16|24|32|64)(le|be)?$`)
	digitsType   = regexp.MustCompile(`^(decimal|hex)\[([1-9]|1[0-6])\]$`)
)

func fieldNamed(name string) (field, error) {
	switch name {
	case "varint":
		return varint, nil
	case "decimal":
		return decimal, nil
	}
	if parts := digitsType.FindStringSubmatch(name); parts != nil {
		size, err := strconv.Atoi(parts[2])
		return digits(size, parts[1]), err
	}
	parts := unsignedType.FindStringSubmatch(name)
	if parts == nil {
		return nil, errors.New(`length is "u8", "u16", "u24", "u32" or "u64", with "le" after it for the lowest byte first; "varint"; "decimal"; or 1 to 16 digits, as in "decimal[2]" or "hex[4]"`)
	}
	bits, err := strconv.Atoi(parts[1])
	return unsigned(bits/8, parts[2] == "le"), err
}

func unsigned(size int, lowestFirst bool) field {
	return func(data []byte) (count uint64, _ int, _ error) {
		if len(data) < size {
			return 0, 0, nil
		}
		for i, b := range data[:size] {
			if !lowestFirst {
				i = size - 1 - i
			}
			count |= uint64(b) << (8 * i)
		}
		return count, size, nil
	}
}

// digits returns a field of just so many ASCII digits, in the notation "decimal" or "hex".
func digits(size int, notation string) field {
	alphabet := "0123456789"
	if notation == "hex" {
		alphabet += "abcdef"
	}
	errNotDigits := fmt.Errorf("a message does not have %d %s digits where the framing expects its length", size, notation)
	return func(data []byte) (count uint64, _ int, _ error) {
		for _, b := range data[:min(size, len(data))] {
			digit := strings.IndexRune(alphabet, unicode.ToLower(rune(b)))
			if digit < 0 {
				return 0, 0, errNotDigits
			}
			count = count*uint64(len(alphabet)) + uint64(digit)
		}
		if len(data) < size {
			return 0, 0, nil
		}
		return count, size, nil
	}
}

func varint(data []byte) (uint64, int, error) {
	count, size := binary.Uvarint(data)
	if size < 0 {
		return 0, 0, errNotVarint
	}
	return count, size, nil
}

// decimal reads digits, and the byte that ends them.
func decimal(data []byte) (count uint64, _ int, _ error) {
	const maxDigits = 18
	for i, b := range data {
		digit := b >= '0' && b <= '9'
		switch {
		case digit && i < maxDigits:
			count = count*10 + uint64(b-'0')
		case digit || i == 0:
			return 0, 0, errNotDecimal
		default:
			return count, i + 1, nil
		}
	}
	return 0, 0, nil
}

func (c *Cutter) scanLength(r *rule) Cut {
	size, err := c.measure(r)
	switch {
	case err != nil && r.Start != "": // noise can look like a start, and good messages may lie behind it
		return c.skip()
	case err != nil:
		return c.invalid(err)
	case size == 0 || size > len(c.window):
		return Cut{}
	case !bytes.HasSuffix(c.window[:size], []byte(r.End)): // the length is wrong, and may reach into the next message
		return c.skip()
	}
	return c.take(Message, size)
}

// measure returns the size of a message that has a length field, or 0 if more input is needed.
func (c *Cutter) measure(r *rule) (int, error) {
	if r.At >= c.limit(r) {
		return 0, errTooLong
	}
	count, fieldSize, err := r.field(c.window[min(r.At, len(c.window)):])
	size := r.At + fieldSize + int(count) + r.Extra
	switch {
	case err != nil || fieldSize == 0:
		return 0, err
	case count > uint64(c.limit(r))+maxOffset || size > c.limit(r):
		return 0, errTooLong
	case int(count)+r.Extra < 0:
		return 0, errTooShort
	}
	return size, nil
}
