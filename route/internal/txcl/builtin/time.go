package builtin

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"sync"
	"time"
	_ "time/tzdata" // a zone must not depend on what the machine has installed

	"github.com/ncruces/go-strftime"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin/strptime"
	"github.com/txco/txco/route/internal/value"
)

func now(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	format := value.NewString("")
	if len(args) == 1 {
		format = args[0]
	}
	switch t := env.Now(); string(format.Bytes()) {
	case "", "unix":
		return value.NewInt(t.Unix()), nil
	case "millis":
		return value.NewInt(t.UnixMilli()), nil
	case "nanos":
		return value.NewInt(t.UnixNano()), nil
	case "rfc3339", "iso8601":
		return env.Arena.String(t.UTC().AppendFormat(env.Arena.Buffer(32), time.RFC3339)), nil
	}
	return none, errors.New(`the format must be "unix", "millis", "nanos", "rfc3339" or "iso8601"`)
}

func tz(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	zone, err := zoneArg(env, args[:1])
	if err != nil {
		return none, err
	}
	hour, minute := intArg(args[2]), 0
	if len(args) == 4 {
		minute = intArg(args[3])
	}
	if hour < 0 || hour > 23 || minute < 0 || minute > 59 {
		return none, errors.New("the hour must be 0 to 23, and the minute 0 to 59")
	}
	year, month, day := env.Now().In(zone).Date()
	switch utc := time.Date(year, month, day, hour, minute, 0, 0, zone).UTC(); {
	case args[1].Is("hour"):
		return value.NewInt(int64(utc.Hour())), nil
	case args[1].Is("minute"):
		return value.NewInt(int64(utc.Minute())), nil
	}
	return none, errors.New(`the part must be "hour" or "minute"`)
}

// zoneArg returns the zone that the first of some arguments names, or UTC if there are none.
func zoneArg(env *envelope.Envelope, args []value.Value) (*time.Location, error) {
	const searchWork = 64 << 10 // a name that is not cached is looked for in files
	if len(args) == 0 {
		return time.UTC, nil
	}
	zone, err := loadZone(shortText(args[0]))
	if err != nil {
		env.Arena.Work(searchWork)
	}
	return zone, err
}

var (
	// zones caches the zones that exist, by name, since loading one reads a file.
	zones sync.Map

	// zoneName keeps out paths, of which the file system would take endless spellings.
	zoneName = regexp.MustCompile(`^[A-Z][\w+-]*(/[A-Z][\w+-]*)*$`)
	errZone  = errors.New(`unknown zone: give an IANA name, such as "Europe/Oslo"`)
)

func loadZone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	if name == "Local" || !zoneName.MatchString(name) {
		return nil, errZone
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return nil, errZone
	}
	zones.Store(name, zone)
	return zone, nil
}

func formatTime(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	const (
		lastSecond  = 253402300799 // of the year 9999
		longestTime = 32           // more than any specifier of two bytes gives
	)
	zone, err := zoneArg(env, args[2:])
	if err != nil {
		return none, err
	}
	seconds, fraction := math.Modf(args[0].Float())
	if math.Abs(seconds) > lastSecond {
		return none, errors.New("the time is beyond the year 9999; give it in seconds, not milliseconds")
	}
	a, layout := &env.Arena, env.Arena.Text(args[1])
	t := time.Unix(int64(seconds), int64(math.Round(fraction*1e6))*1e3).In(zone)
	return a.String(strftime.AppendFormat(a.Buffer(len(layout)*longestTime/2), layout, t)), nil
}

func parseTime(env *envelope.Envelope, args []value.Value) (value.Value, error) {
	const longest = 256
	if args[0].Len() > longest || args[1].Len() > longest {
		return none, fmt.Errorf("takes a time and a layout of up to %d bytes", longest)
	}
	zone, err := zoneArg(env, args[2:])
	if err != nil {
		return none, err
	}
	t, err := strptime.Parse(args[0].Text(), args[1].Text(), env.Now().In(zone))
	if err != nil {
		return none, err
	}
	return value.NewFloat(float64(t.Unix()) + float64(t.Nanosecond())/1e9), nil
}
