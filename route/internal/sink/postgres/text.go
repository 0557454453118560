package postgres

import (
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/tidwall/gjson"

	"github.com/txco/txco/route/internal/value"
)

const (
	maxDimensions = 6 // of an array in PostgreSQL
	// The years 1 to 9999, in Unix seconds. A time in milliseconds lies beyond them.
	minSeconds, maxSeconds = -62135596800, 253402300799
)

// text returns a value that is not null as PostgreSQL reads the column's type. Its error describes the value.
func (c *column) text(v gjson.Result) (string, error) {
	switch {
	case c.array && v.IsArray():
		return c.arrayText(v, 1)
	case c.array && v.Type == gjson.String: // already in PostgreSQL's syntax
		return stringText(v)
	}
	return c.elementText(v)
}

func (c *column) arrayText(v gjson.Result, dimension int) (string, error) {
	if dimension > maxDimensions {
		return "", fmt.Errorf("an array of more than %d dimensions; make it jsonb", maxDimensions)
	}
	var a array
	for _, item := range v.ForEach {
		if item.IsArray() && !c.isJSON() {
			inner, err := c.arrayText(item, dimension+1)
			if err != nil {
				return "", err
			}
			a.addVerbatim(inner)
		} else if err := a.add(item, c.elementText); err != nil {
			return "", err
		}
	}
	return a.end(), nil
}

func (c *column) elementText(v gjson.Result) (string, error) {
	switch {
	case c.isJSON():
		return v.Raw, nil
	case c.element == pgtype.ByteaOID:
		return `\x` + hex.EncodeToString([]byte(bytesOf(v))), nil
	case v.Type == gjson.Number && c.isTime():
		return secondsText(v)
	case v.Type != gjson.String:
		return v.Raw, nil
	case c.element == pgtype.TimestampOID: // which would drop an offset, not apply it
		if t, err := time.Parse(time.RFC3339, v.Str); err == nil {
			return t.UTC().Format(time.RFC3339Nano), nil
		}
	}
	return stringText(v)
}

func (c *column) isJSON() bool { return c.element == pgtype.JSONOID || c.element == pgtype.JSONBOID }

func (c *column) isTime() bool {
	return c.element == pgtype.TimestamptzOID || c.element == pgtype.TimestampOID || c.element == pgtype.DateOID
}

func secondsText(v gjson.Result) (string, error) {
	if v.Num < minSeconds || v.Num > maxSeconds {
		return "", fmt.Errorf("%.40s, which as Unix seconds is outside the years 1 to 9999; if it is milliseconds, divide it by 1000", v.Raw)
	}
	seconds, fraction := math.Modf(v.Num)
	t := time.Unix(int64(seconds), int64(fraction*1e9))
	return t.Round(time.Microsecond).UTC().Format(time.RFC3339Nano), nil
}

func stringText(v gjson.Result) (string, error) {
	s := bytesOf(v)
	if strings.Contains(s, "\x00") || !utf8.ValidString(s) {
		return "", errors.New("a string with a NUL, or with bytes that are not UTF-8; make it bytea, or encode the string in the rule")
	}
	return s, nil
}

// bytesOf returns the bytes of a string, and any other value as JSON.
func bytesOf(v gjson.Result) string {
	if v.Type != gjson.String {
		return v.Raw
	}
	if !strings.Contains(v.Raw, `\udc`) {
		return v.Str
	}
	stored, _ := value.Heap.ParseStored(v.Raw) // a record is valid JSON
	return stored.Text()
}

// array is the items of an array so far, in PostgreSQL's syntax. It must not be copied.
type array struct{ text strings.Builder }

// add appends a value, as the function text spells it.
func (a *array) add(v gjson.Result, text func(gjson.Result) (string, error)) error {
	if v.Type == gjson.Null {
		a.addVerbatim("NULL")
		return nil
	}
	s, err := text(v)
	a.text.Grow(len(s) + len(`,""}`)) // which doubles the buffer, where a write adds only a quarter
	if v.Type == gjson.Number && s == v.Raw {
		a.addVerbatim(s)
		return err
	}
	if strings.IndexByte(s, '"') >= 0 || strings.IndexByte(s, '\\') >= 0 {
		s = escaper.Replace(s)
	}
	a.addVerbatim(`"`)
	a.text.WriteString(s)
	a.text.WriteByte('"')
	return err
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (a *array) addVerbatim(item string) {
	if a.text.Len() == 0 {
		a.text.WriteByte('{')
	} else {
		a.text.WriteByte(',')
	}
	a.text.WriteString(item)
}

// end returns the array, to which nothing more may be added.
func (a *array) end() string {
	if a.text.Len() == 0 {
		return "{}"
	}
	a.text.WriteByte('}')
	return a.text.String()
}
