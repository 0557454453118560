package pack

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	countPattern   = regexp.MustCompile(`^[^\]]*`)
	formulaPattern = regexp.MustCompile(`^([\w-]+?)\s*(?:\*\s*(\d{1,9}))?\s*(?:([+-])\s*(\d{1,9}))?$`)
)

// count reads any brackets after a type.
func (p *parser) count(f *field) *Error {
	start := p.at
	switch isList := p.accept('['); {
	case !isList && f.kind.isText():
		return p.fail(start, "give the number of bytes, as in [4], [*], or [n] for an earlier field")
	case !isList:
		return nil
	case f.least == 0 && !f.kind.isBits():
		return p.fail(start, "each element of a list must take a byte or more")
	}
	text := strings.TrimSpace(p.take(countPattern))
	if !p.accept(']') {
		return p.fail(start, "this [ has no closing ]")
	}
	switch n, err := strconv.Atoi(text); {
	case text == "*":
		f.count, f.open = rest, true
	case err == nil && n >= 0 && n <= maxCount:
		f.count = n
	default:
		return p.formula(f, text, start+1)
	}
	return nil
}

// formula reads a count such as n, n-1 or n*2+1. A field that is itself named n-1 comes first.
func (p *parser) formula(f *field, text string, at int) *Error {
	f.count, f.counter, f.times = counted, p.earlier(text), 1
	if parts := formulaPattern.FindStringSubmatch(text); parts != nil && f.counter == nil {
		f.counter = p.earlier(parts[1])
		f.times, _ = strconv.ParseInt(cmp.Or(parts[2], "1"), 10, 64) // the pattern allows only what fits
		f.plus, _ = strconv.ParseInt(cmp.Or(parts[3]+parts[4], "0"), 10, 64)
	}
	if f.counter == nil {
		return p.fail(at, "a count is a number, *, or an earlier whole number as in n, n-1 or n*2+1, and %.40q is none", text)
	}
	return p.remember(f.counter, at)
}

// counts holds the values of the fields that others depend on, by slot.
type counts [maxCounts + 1]uint64

// of returns the count of a field that has a counter.
func (c *counts) of(f *field) (uint64, error) {
	const beyond = 1 << 32 // more than any message holds, and small enough to multiply
	held := c[f.counter.slot]
	n := int64(min(held, beyond))
	if f.counter.kind.isSigned() {
		n = max(-beyond, min(int64(held), beyond))
	}
	n = n*f.times + f.plus
	if n < 0 {
		return 0, fmt.Errorf("%s is too small: it gives %s a count below 0", f.counter.label, f.label)
	}
	return uint64(n), nil
}

// omit reports whether a field's IF leaves it out. To later fields it is then 0.
func (c *counts) omit(f *field) bool {
	if f.condition == nil || c[f.condition.slot] != 0 {
		return false
	}
	c[f.slot] = 0
	return true
}
