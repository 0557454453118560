// Package plain makes text safe and fit to show on a terminal, and reads bytes that are typed in hex.
package plain

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Line escapes everything in s that a terminal would act on instead of showing.
func Line(s string) string { return escape(s, "") }

// Text is Line for text that has a layout of its own: newlines and tabs stay.
func Text(s string) string { return escape(s, "\n\t") }

func escape(s, keep string) string {
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		char := s[:size]
		if !utf8.ValidString(char) || !strconv.IsGraphic(r) && !strings.ContainsRune(keep, r) {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		b.WriteString(char)
		s = s[size:]
	}
	return b.String()
}

// JSON is Text for JSON, whose value it keeps. Newlines stay.
func JSON(s string) string {
	var b strings.Builder
	for _, r := range s {
		if r == '\n' || strconv.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// Contents returns "3 rules", "3 rules, 1 sink" or "1 sink".
func Contents(rules, sinks int) string {
	switch {
	case sinks == 0:
		return Count(rules, "rule")
	case rules == 0:
		return Count(sinks, "sink")
	}
	return Count(rules, "rule") + ", " + Count(sinks, "sink")
}

// Count returns "1 rule" or "2 rules".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
