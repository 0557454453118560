package txcl

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // &tz must not depend on what the machine has installed

	"github.com/google/uuid"
	"github.com/ncruces/go-strftime"

	"github.com/txco/txco/route/internal/value"
)

// These functions know of things outside the envelope: addresses and time.

func inCIDR(f *Frame, args []value.Value) value.Value {
	addr, err := netip.ParseAddr(args[0].Text())
	if err != nil {
		return f.fail(errors.New("argument 1 is not an IP address"))
	}
	addr = addr.Unmap().WithZone("")
	found := false
	for i, arg := range args[1:] {
		network, err := netip.ParsePrefix(arg.Text())
		if err != nil {
			return f.fail(fmt.Errorf(`argument %d is not a network, such as "10.0.0.0/8" or "192.0.2.1/32"`, i+2))
		}
		found = found || network.Contains(addr)
	}
	return value.NewBool(found)
}

func newUUID(f *Frame, _ []value.Value) value.Value {
	id, err := uuid.NewV7()
	if err != nil {
		return f.fail(err)
	}
	return value.NewString(id.String())
}

func now(f *Frame, args []value.Value) value.Value {
	format := ""
	if len(args) == 1 {
		format = args[0].Text()
	}
	switch t := f.Env.Now(); format {
	case "", "unix":
		return value.NewInt(t.Unix())
	case "millis":
		return value.NewInt(t.UnixMilli())
	case "nanos":
		return value.NewInt(t.UnixNano())
	case "rfc3339", "iso8601":
		return value.NewString(t.UTC().Format(time.RFC3339))
	}
	return f.fail(errors.New(`the format must be "unix", "millis", "nanos", "rfc3339" or "iso8601"`))
}

func tz(f *Frame, args []value.Value) value.Value {
	zone, err := loadZone(args[0].Text())
	if err != nil {
		return f.fail(errors.New(`unknown zone: give an IANA name, such as "Europe/Oslo"`))
	}
	hour, minute := intArg(args[2]), 0
	if len(args) == 4 {
		minute = intArg(args[3])
	}
	if hour < 0 || hour > 23 || minute < 0 || minute > 59 {
		return f.fail(errors.New("the hour must be 0 to 23, and the minute 0 to 59"))
	}
	year, month, day := f.Env.Now().In(zone).Date()
	switch utc := time.Date(year, month, day, hour, minute, 0, 0, zone).UTC(); args[1].Text() {
	case "hour":
		return value.NewInt(int64(utc.Hour()))
	case "minute":
		return value.NewInt(int64(utc.Minute()))
	}
	return f.fail(errors.New(`the part must be "hour" or "minute"`))
}

// zones caches the zones that exist, by name, since loading one reads a file.
var zones sync.Map

func loadZone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	// The file system would take endless spellings of one zone.
	if name == "" || name == "Local" || strings.Contains(name, ".") || strings.Contains(name, "//") {
		return nil, errors.New("not a zone's name")
	}
	zone, err := time.LoadLocation(name)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}

// longestTime is more than any specifier of two bytes gives.
const longestTime = 32

func formatTime(f *Frame, unix, layout value.Value) value.Value {
	const lastSecond = 253402300799 // of the year 9999
	a, size := &f.Env.Arena, layout.Len()*longestTime/2
	seconds, fraction := math.Modf(unix.Float())
	if math.Abs(seconds) > lastSecond {
		return f.fail(errors.New("the time is beyond the year 9999; give it in seconds, not milliseconds"))
	}
	if !a.Fits(size) {
		return value.Value{}
	}
	t := time.Unix(int64(seconds), int64(math.Round(fraction*1e6))*1e3).UTC()
	return a.String(strftime.AppendFormat(a.Buffer(size), layout.Text(), t))
}

func parseTime(f *Frame, text, layout value.Value) value.Value {
	const longest = 256
	if text.Len() > longest || layout.Len() > longest {
		return f.fail(fmt.Errorf("takes a time and a layout of up to %d bytes", longest))
	}
	t, err := strftime.Parse(layout.Text(), text.Text())
	if _, mismatch := errors.AsType[*time.ParseError](err); mismatch {
		return f.fail(errors.New("the text is not a time in that layout"))
	}
	if err != nil {
		return f.fail(WithData("&parse_time cannot read by its layout", err))
	}
	// Package time takes any zone that it does not know for UTC.
	if zone, offset := t.Zone(); offset == 0 && zone != "" && zone != "UTC" && zone != "GMT" {
		return f.fail(errors.New("a zone's abbreviation does not tell its offset; read one such as -0500 with %z"))
	}
	return value.NewFloat(float64(t.Unix()) + float64(t.Nanosecond())/1e9)
}
