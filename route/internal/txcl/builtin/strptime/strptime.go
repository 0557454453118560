// Package strptime reads a time by a layout of strftime's.
//
// The libraries for this either translate to Go's layouts, which cannot hold every literal, or take
// an abbreviation such as CST from the machine's own zone, and roll 31 February over.
package strptime

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

var errMismatch = errors.New("the text is not a time in that layout")

// Parse reads a time. One that gives no offset is in the zone of now, and one that leaves out the
// year, or the whole date, is the nearest to now. No error quotes the text.
func Parse(text, layout string, now time.Time) (time.Time, error) {
	p := parser{rest: strings.TrimSpace(text)}
	if err := p.parse(strings.TrimSpace(layout)); err != nil {
		return time.Time{}, err
	}
	if p.rest != "" {
		return time.Time{}, errMismatch
	}
	return p.resolve(now)
}

// parser fills in fields from the start of its text.
type parser struct {
	fields
	rest string
	bad  bool // whether some text did not fit
}

// shorthands are the specifiers that stand for several others.
var shorthands = map[byte]string{
	'c': "%a %b %e %T %Y", '+': "%a %b %e %T %Z %Y", 'v': "%e-%b-%Y", 'F': "%Y-%m-%d", 'D': "%m/%d/%y", 'x': "%m/%d/%y",
	'T': "%H:%M:%S", 'X': "%H:%M:%S", 'R': "%H:%M", 'r': "%I:%M:%S %p", 'n': " ", 't': " ",
}

func (p *parser) parse(layout string) error {
	layout = expand(layout)
	for layout != "" && !p.bad {
		c := layout[0]
		layout = layout[1:]
		switch {
		case c == '%' && layout != "":
			if !p.specifier(layout[0], layout[1:]) {
				return fmt.Errorf("the layout has %%%c, which cannot be read", layout[0])
			}
			layout = layout[1:]
		case unicode.IsSpace(rune(c)) && c < unicode.MaxASCII:
			p.rest = strings.TrimLeftFunc(p.rest, unicode.IsSpace)
		default:
			p.literal(c)
		}
	}
	if p.bad {
		return errMismatch
	}
	return nil
}

// expand spells out the shorthands of a layout, and drops the flags, which matter only for writing.
func expand(layout string) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(layout, "%")
		out.WriteString(before)
		if !found {
			return out.String()
		}
		after = strings.TrimLeft(after, "-_0:EO")
		if after == "" {
			return out.String() + "%"
		}
		if long, ok := shorthands[after[0]]; ok {
			out.WriteString(expand(long))
		} else {
			out.WriteString("%" + after[:1])
		}
		layout = after[1:]
	}
}

// specifier reads the text for one, and reports whether it is known. next is the rest of the layout.
func (p *parser) specifier(letter byte, next string) bool {
	switch letter {
	case 'Y':
		p.year = p.exactly(4)
	case 'y':
		const lastInThisCentury = 68
		p.year = p.exactly(2)
		p.year.n += 1900
		if p.year.n <= 1900+lastInThisCentury {
			p.year.n += 100
		}
	case 'm':
		p.month = p.number(2, 1, 12)
	case 'B', 'b', 'h':
		p.month = p.name(12, func(i int) string { return time.Month(i).String() })
	case 'd', 'e':
		p.day = p.number(2, 1, 31)
	case 'j':
		p.yearDay = p.number(3, 1, 366)
	case 'A', 'a':
		p.name(7, func(i int) string { return time.Weekday(i - 1).String() })
	case 'H', 'k':
		p.hour = p.number(2, 0, 23).n
	case 'I', 'l':
		p.hour = p.number(2, 0, 12).n
	case 'p', 'P':
		p.halfDay = p.name(2, func(i int) string { return [...]string{1: "AM", 2: "PM"}[i] })
	case 'M':
		p.minute = p.number(2, 0, 59).n
	case 'S':
		p.second = p.number(2, 0, 60).n // 60 is a leap second
		p.unaskedFraction(next)
	case 'f', 'N':
		p.fraction(9, next)
	case 'L':
		p.fraction(3, next)
	case 's':
		p.unix = p.number(12, 0, 1e12)
	case 'z':
		p.offset = p.signedOffset()
	case 'Z':
		p.zoneName()
	case '%':
		p.literal('%')
	default:
		return false
	}
	return true
}

func (p *parser) literal(c byte) {
	rest, ok := strings.CutPrefix(p.rest, string([]byte{c}))
	p.rest, p.bad = rest, p.bad || !ok
}

// take removes the longest prefix of up to so many bytes that are all in a set.
func (p *parser) take(set string, most int) string {
	n := min(most, len(p.rest)-len(strings.TrimLeft(p.rest, set)))
	taken := p.rest[:n]
	p.rest = p.rest[n:]
	return taken
}

const (
	digits  = "0123456789"
	letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

// number reads up to width digits, after any spaces that pad them.
func (p *parser) number(width, least, most int) field {
	p.take(" ", width-1)
	n, err := strconv.Atoi(p.take(digits, width))
	p.bad = p.bad || err != nil || n < least || n > most
	return field{n, true}
}

// exactly reads just so many digits, since a year of fewer would be misread.
func (p *parser) exactly(width int) field {
	text := p.take(digits, width)
	n, _ := strconv.Atoi(text) // which are digits
	p.bad = p.bad || len(text) != width
	return field{n, true}
}

// name reads one of the names of 1 to count, whole or as its first three letters, in any letter case.
func (p *parser) name(count int, nameOf func(int) string) field {
	for i := 1; i <= count; i++ {
		name := nameOf(i)
		for _, n := range []int{len(name), min(len(name), 3)} {
			if len(p.rest) >= n && strings.EqualFold(p.rest[:n], name[:n]) {
				p.rest = p.rest[n:]
				return field{i, true}
			}
		}
	}
	p.bad = true
	return field{}
}

// fraction reads the digits after a decimal point: all of them, unless another number follows at once.
func (p *parser) fraction(width int, next string) {
	if len(next) < 2 || next[0] != '%' || next[1]|0x20 == 'z' {
		width = len(p.rest)
	}
	text := p.take(digits, width)
	p.nanosecond, _ = strconv.Atoi((text + "000000000")[:9]) // which are digits
	p.bad = p.bad || text == ""
}

// unaskedFraction reads a fraction after the seconds, unless the layout has its own use for the point.
func (p *parser) unaskedFraction(next string) {
	if len(p.rest) > 1 && strings.ContainsAny(p.rest[:1], ".,") && strings.Contains(digits, p.rest[1:2]) && !strings.HasPrefix(next, p.rest[:1]) {
		p.rest = p.rest[1:]
		p.fraction(0, "")
	}
}

// signedOffset reads Z, or an offset such as +2, +09, +0900 or -03:30, and gives it in seconds.
func (p *parser) signedOffset() field {
	sign := p.take("+-Zz", 1)
	if strings.EqualFold(sign, "Z") {
		return field{0, true}
	}
	text := p.take(digits, 4)
	if len(text) <= 2 && p.take(":", 1) != "" {
		text += fmt.Sprintf("%02d", p.exactly(2).n)
	} else if len(text) <= 2 {
		text += "00"
	}
	n, _ := strconv.Atoi(text) // which are digits
	p.bad = p.bad || sign == "" || len(text) < 3 || n/100 > 24 || n%100 > 59
	seconds := n/100*3600 + n%100*60
	if sign == "-" {
		seconds = -seconds
	}
	return field{seconds, true}
}

// zoneName reads an abbreviation, an offset, or UTC or GMT and an offset from that.
func (p *parser) zoneName() {
	name := strings.ToUpper(p.take(letters, 5))
	universal := name == "UTC" || name == "GMT" || name == "UT" || name == "Z"
	signed := len(p.rest) > 1 && strings.ContainsAny(p.rest[:1], "+-") && strings.Contains(digits, p.rest[1:2])
	switch {
	case name == "", universal && signed:
		p.offset = p.signedOffset()
	case universal && !p.offset.given:
		p.offset = field{0, true}
	case !universal:
		p.abbreviation = name
	}
}
