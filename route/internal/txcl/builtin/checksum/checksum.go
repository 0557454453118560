// Package checksum owns the checksums that rules can name.
package checksum

import (
	"hash/crc32"
	"maps"
	"math/bits"
	"slices"
	"strings"
)

// Func computes one.
type Func func([]byte) uint32

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

var byName = map[string]Func{
	"xor8":   xor8,
	"sum8":   sum8,
	"crc32":  crc32.ChecksumIEEE,
	"crc32c": func(data []byte) uint32 { return crc32.Checksum(data, castagnoli) },

	"crc8":              highFirst(8, 0x07, 0),
	"crc8/maxim":        lowFirst(8, 0x31, 0, 0),
	"crc16/x25":         lowFirst(16, 0x1021, 0xffff, 0xffff),
	"crc16/modbus":      lowFirst(16, 0x8005, 0xffff, 0),
	"crc16/arc":         lowFirst(16, 0x8005, 0, 0),
	"crc16/kermit":      lowFirst(16, 0x1021, 0, 0),
	"crc16/ccitt-false": highFirst(16, 0x1021, 0xffff),
	"crc16/xmodem":      highFirst(16, 0x1021, 0),
}

// Named returns the checksum with a name in any letter case, or nil.
func Named(name string) Func { return byName[strings.ToLower(name)] }

// Names returns them all, sorted.
func Names() []string { return slices.Sorted(maps.Keys(byName)) }

func xor8(data []byte) uint32 {
	var sum byte
	for _, c := range data {
		sum ^= c
	}
	return uint32(sum)
}

func sum8(data []byte) uint32 {
	var sum byte
	for _, c := range data {
		sum += c
	}
	return uint32(sum)
}

// highFirst returns a CRC of up to 16 bits that takes each byte from its highest bit. It
// works in the top of 16 bits.
func highFirst(width int, polynomial, initial uint16) Func {
	var table [256]uint16
	for i := range table {
		crc := uint16(i) << 8
		for range 8 {
			crc = crc<<1 ^ (crc>>15)*(polynomial<<(16-width))
		}
		table[i] = crc
	}
	return func(data []byte) uint32 {
		crc := initial << (16 - width)
		for _, c := range data {
			crc = crc<<8 ^ table[byte(crc>>8)^c]
		}
		return uint32(crc >> (16 - width))
	}
}

// lowFirst returns a reflected CRC of up to 16 bits.
func lowFirst(width int, polynomial, initial, final uint16) Func {
	reflected := bits.Reverse16(polynomial) >> (16 - width)
	var table [256]uint16
	for i := range table {
		crc := uint16(i)
		for range 8 {
			crc = crc>>1 ^ (crc&1)*reflected
		}
		table[i] = crc
	}
	return func(data []byte) uint32 {
		crc := initial
		for _, c := range data {
			crc = crc>>8 ^ table[byte(crc)^c]
		}
		return uint32(crc ^ final)
	}
}
