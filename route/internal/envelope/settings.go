package envelope

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/txco/txco/route/connfilter"
	"github.com/txco/txco/route/framing"
	"github.com/txco/txco/route/internal/value"
)

// ParseFrame reads a value of @tcp.res.frame. The result shares no memory with it.
func ParseFrame(v value.Value) (*framing.Framing, error) {
	var rules []framing.Rule
	for _, alternative := range oneOrMany(v) {
		rule, err := parseFrameRule(alternative)
		if err != nil {
			return nil, fmt.Errorf("@tcp.res.frame: %w", err)
		}
		rules = append(rules, rule)
	}
	f, err := framing.New(rules...)
	if err != nil {
		return nil, fmt.Errorf("@tcp.res.frame: %w", err)
	}
	return f, nil
}

// oneOrMany returns the elements of a list, or else v alone. A list longer than any
// verdict takes is cut short, and is still too long.
func oneOrMany(v value.Value) []value.Value {
	const tooMany = 1 << 10
	if v.Kind() != value.Array {
		return []value.Value{v}
	}
	var items []value.Value
	for item := range v.Items() {
		items = append(items, item)
		if len(items) == tooMany {
			break
		}
	}
	return items
}

func parseFrameRule(v value.Value) (rule framing.Rule, err error) {
	if v.IsString() {
		rule.Name, err = parseBytes(v)
		return rule, err
	}
	if v.Kind() != value.Object {
		return rule, errors.New(`write "line", "json", "resp", an object such as {until: "#"}, or a list of these`)
	}
	for _, m := range v.Members() {
		switch m.Key {
		case "until":
			rule.Until, err = parseTerminators(m.Value)
		case "bytes":
			rule.Bytes, err = parseSize(m.Value)
			if err == nil && rule.Bytes == 0 {
				err = errors.New("must be at least 1; answer an empty body in the run that learns its size")
			}
		case "length":
			rule.Length, err = parseBytes(m.Value)
		case "quiet":
			rule.Quiet, err = parseDuration(m.Value)
		case "at":
			rule.At, err = parseSize(m.Value)
		case "extra":
			rule.Extra, err = parseSize(m.Value)
		case "trailer":
			rule.Trailer, err = parseSize(m.Value)
		case "start":
			rule.Start, err = parseBytes(m.Value)
		case "end":
			rule.End, err = parseBytes(m.Value)
		case "max":
			rule.Max, err = parseSize(m.Value)
		case "eof":
			rule.EOF, err = parseBool(m.Value)
		case "restart":
			rule.Restart = new(bool)
			*rule.Restart, err = parseBool(m.Value)
		default:
			return rule, fmt.Errorf("a framing has no %.40q; it takes until, bytes, length or quiet, and at, extra, trailer, start, end, restart, max and eof", m.Key)
		}
		if err != nil {
			return rule, fmt.Errorf("%s %w", m.Key, err)
		}
	}
	return rule, nil
}

func parseTerminators(v value.Value) ([]string, error) {
	terminators := []string{}
	for _, item := range oneOrMany(v) {
		terminator, err := parseBytes(item)
		if err != nil {
			return nil, err
		}
		terminators = append(terminators, terminator)
	}
	return terminators, nil
}

func parseBytes(v value.Value) (string, error) {
	if !v.IsString() {
		return "", errors.New(`takes a string, such as "#" or x"7878"`)
	}
	return string(v.Bytes()), nil
}

func parseSize(v value.Value) (int, error) {
	n, whole := v.Whole()
	if !v.IsNumber() || !whole {
		return 0, errors.New("takes a whole number; &number reads one from text")
	}
	return int(max(min(n, math.MaxInt32), -math.MaxInt32)), nil
}

func parseBool(v value.Value) (bool, error) {
	if v.Kind() != value.Bool {
		return false, errors.New("takes true or false")
	}
	return v.IsTrue(), nil
}

func parseDuration(v value.Value) (time.Duration, error) {
	d, err := time.ParseDuration(v.Text())
	if err != nil || d <= 0 {
		return 0, errors.New(`takes a duration above zero, such as "100ms" or "10m"`)
	}
	return d, nil
}

// ParseIdle reads a value of @tcp.res.idle.
func ParseIdle(v value.Value) (time.Duration, error) {
	d, err := parseDuration(v)
	if err != nil {
		return 0, fmt.Errorf("@tcp.res.idle %w", err)
	}
	return d, nil
}

// ParseName reads a value of @tcp.res.name. The result may share memory with it.
func ParseName(v value.Value) (string, error) {
	if !v.IsString() && !v.IsNumber() {
		return "", errors.New("@tcp.res.name takes a string or a number")
	}
	name := v.Text()
	switch {
	case len(name) > connfilter.MaxNameBytes:
		return "", fmt.Errorf("@tcp.res.name may not be over %d bytes; shorten it with &slice", connfilter.MaxNameBytes)
	case !utf8.ValidString(name):
		return "", errors.New("@tcp.res.name takes UTF-8 text; write a binary id with &hex")
	}
	return name, nil
}

// ParseRaw reads a value of @tcp.res.raw.
func ParseRaw(v value.Value) (bool, error) {
	raw, err := parseBool(v)
	if err != nil {
		return false, fmt.Errorf("@tcp.res.raw %w", err)
	}
	return raw, nil
}

// ParseEvents reads a value of @tcp.res.events.
func ParseEvents(v value.Value) (message, closing bool, err error) {
	for _, phase := range oneOrMany(v) {
		switch {
		case phase.Is("message"):
			message = true
		case phase.Is("close"):
			closing = true
		case phase.Is("timer"):
			return false, false, errors.New(`@tcp.res.events need not list "timer": setting @tcp.res.timer.NAME is enough`)
		default:
			return false, false, errors.New(`@tcp.res.events takes a list of "close" and "message"`)
		}
	}
	return message, closing, nil
}

// CheckSetting returns what is wrong with v as the value of a field, if that is a
// setting of the connection.
func CheckSetting(field string, v value.Value) (err error) {
	var none value.Value
	if name, ok := strings.CutPrefix(field, "tcp.res.timer."); ok {
		field, v = "tcp.res.timer", value.Sketch(value.SplitPath(name), v.OrNull())
	}
	switch FieldNamed(field).Key {
	case Frame:
		_, err = ParseFrame(v)
	case Idle:
		_, err = ParseIdle(v)
	case Name:
		_, err = ParseName(v)
	case Raw:
		_, err = ParseRaw(v)
	case Events:
		_, _, err = ParseEvents(v)
	case Join:
		_, err = ParseChanges(v, none, none)
	case Leave:
		_, err = ParseChanges(none, v, none)
	case Timer:
		_, err = ParseChanges(none, none, v)
	}
	return err
}
