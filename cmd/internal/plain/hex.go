package plain

import (
	"encoding/hex"
	"strings"
)

// Unhex returns the bytes that groups of hex digits stand for. It returns nil for a group with an odd
// number of them, since "1 2" may well mean two bytes.
func Unhex(text string) (data []byte) {
	for group := range strings.FieldsSeq(text) {
		bytes, err := hex.DecodeString(group)
		if err != nil {
			return nil
		}
		data = append(data, bytes...)
	}
	return data
}
