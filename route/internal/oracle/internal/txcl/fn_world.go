package txcl

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // &tz must not depend on what the machine has installed

	"github.com/google/uuid"

	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// These functions know of things outside the envelope: addresses and time.

func inCIDR(_ *envelope.Facts, args []value.Value) (value.Value, error) {
	addr, err := netip.ParseAddr(args[0].Text())
	if err != nil {
		return value.Value{}, errors.New("argument 1 is not an IP address")
	}
	addr = addr.Unmap().WithZone("")
	found := false
	for i, arg := range args[1:] {
		network, err := netip.ParsePrefix(arg.Text())
		if err != nil {
			return value.Value{}, fmt.Errorf(`argument %d is not a network, such as "10.0.0.0/8" or "192.0.2.1/32"`, i+2)
		}
		found = found || network.Contains(addr)
	}
	return value.NewBool(found), nil
}

func newUUID(*envelope.Facts, []value.Value) (value.Value, error) {
	id, err := uuid.NewV7()
	return value.NewString(id.String()), err
}

func now(_ *envelope.Facts, args []value.Value) (value.Value, error) {
	format := ""
	if len(args) == 1 {
		format = args[0].Text()
	}
	switch t := time.Now(); format {
	case "", "unix":
		return value.NewInt(t.Unix()), nil
	case "millis":
		return value.NewInt(t.UnixMilli()), nil
	case "nanos":
		return value.NewInt(t.UnixNano()), nil
	case "rfc3339", "iso8601":
		return value.NewString(t.UTC().Format(time.RFC3339)), nil
	}
	return value.Value{}, errors.New(`the format must be "unix", "millis", "nanos", "rfc3339" or "iso8601"`)
}

func tz(_ *envelope.Facts, args []value.Value) (value.Value, error) {
	zone, err := loadZone(args[0].Text())
	if err != nil {
		return value.Value{}, errors.New(`unknown zone: give an IANA name, such as "Europe/Oslo"`)
	}
	hour, minute := intArg(args[2]), 0
	if len(args) == 4 {
		minute = intArg(args[3])
	}
	if hour < 0 || hour > 23 || minute < 0 || minute > 59 {
		return value.Value{}, errors.New("the hour must be 0 to 23, and the minute 0 to 59")
	}
	year, month, day := time.Now().In(zone).Date()
	switch utc := time.Date(year, month, day, hour, minute, 0, 0, zone).UTC(); args[1].Text() {
	case "hour":
		return value.NewInt(int64(utc.Hour())), nil
	case "minute":
		return value.NewInt(int64(utc.Minute())), nil
	}
	return value.Value{}, errors.New(`the part must be "hour" or "minute"`)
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
	name = strings.Clone(name)
	zone, err := time.LoadLocation(name)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}
