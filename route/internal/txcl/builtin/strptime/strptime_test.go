package strptime

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/ncruces/go-strftime"
)

var now = time.Date(2027, time.January, 1, 0, 0, 5, 0, time.UTC)

func TestParse(t *testing.T) {
	for _, c := range []struct{ layout, text, zone, want string }{
		{"%F %T %Z", "2026-07-04 12:00:00 GMT+2", "", "2026-07-04T10:00:00Z"},
		{"%F %T %Z", "2026-07-04 12:00:00 UTC-03:30", "", "2026-07-04T15:30:00Z"},
		{"%F %T %Z", "2026-07-04 12:00:00 +03", "", "2026-07-04T09:00:00Z"},
		{"%F %T %Z", "2026-07-04 12:00:00 GMT", "Asia/Tokyo", "2026-07-04T12:00:00Z"},
		{"%F %T %Z", "2026-01-04 12:00:00 CST", "", "abbreviation"},
		{"%F %T %Z", "2026-01-04 12:00:00 CST", "Europe/Oslo", "abbreviation"},
		{"%F %T %Z", "2026-01-04 12:00:00 CST", "America/Chicago", "2026-01-04T18:00:00Z"},
		{"%F %T %Z", "2026-01-04 12:00:00 CST", "Asia/Shanghai", "2026-01-04T04:00:00Z"},
		{"%F %T %Z", "2026-10-25 02:30:00 CEST", "Europe/Berlin", "2026-10-25T00:30:00Z"},
		{"%F %T %Z", "2026-10-25 02:30:00 CET", "Europe/Berlin", "2026-10-25T01:30:00Z"},
		{"%F %T %z %Z", "2026-01-04 12:00:00 -0600 CST", "", "2026-01-04T18:00:00Z"},
		{"%F %T", "2026-07-04 12:00:00", "Europe/Berlin", "2026-07-04T10:00:00Z"},
		{"%F %R", "2026-03-29 02:30", "Europe/Berlin", "2026-03-29T01:30:00Z"},
		{"%F %R", "2026-03-08 02:30", "America/New_York", "2026-03-08T07:30:00Z"},
		{"%FT%T%z", "2026-03-04T05:06:07+09:00", "", "2026-03-03T20:06:07Z"},
		{"%FT%T%:z", "2026-03-04T05:06:07.25-0130", "", "2026-03-04T06:36:07.25Z"},
		{"%FT%T.%f%z", "2026-03-04T05:06:07.123456789Z", "", "2026-03-04T05:06:07.123456789Z"},
		{"%F %H:%M:%S.%f", "2026-03-04 05:06:07.123", "", "2026-03-04T05:06:07.123Z"},
		{"%H%M%S%L%d%m%y", "050607250040326", "", "2026-03-04T05:06:07.25Z"},
		{"%Y_%m_%d", "2026_03_04", "", "2026-03-04T00:00:00Z"},
		{"%H%M%S,%d%m%y", "050607,040326", "", "2026-03-04T05:06:07Z"},
		{"20%y Jan 2 %j", "2026 Jan 2 063", "", "2026-03-04T00:00:00Z"},
		{"%D %r", "3/4/69 12:06:07 am", "", "1969-03-04T00:06:07Z"},
		{"%c", "Wed Mar  4 05:06:07 2026", "", "2026-03-04T05:06:07Z"},
		{"%s", "1772600767", "", "2026-03-04T05:06:07Z"},
		{"%F %T", "2016-12-31 23:59:60", "", "2017-01-01T00:00:00Z"},

		{"%b %e %T", "Dec 31 23:59:58", "", "2026-12-31T23:59:58Z"},
		{"%b %e %T", "JAN  1 00:00:09", "", "2027-01-01T00:00:09Z"},
		{"%B %d", "February 29", "", "2028-02-29T00:00:00Z"},
		{"%d%H%M", "312359", "", "2026-12-31T23:59:00Z"},
		{"%H%M%S", "235958", "", "2026-12-31T23:59:58Z"},
		{"%R", "09:01", "Asia/Tokyo", "2027-01-01T00:01:00Z"},

		{"%F", "2026-02-31", "", "does not have"},
		{"%Y %j", "2026 366", "", "does not have"},
		{"%y%m%d", "000000", "", "not a time"},
		{"%F", "26-03-04", "", "not a time"},
		{"%F", "2026-03-04 and more", "", "not a time"},
		{"%T%z", "05:06:07+", "", "not a time"},
		{"%U", "1", "", "%U"},
	} {
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		got, err := Parse(c.text, c.layout, now.In(zone))
		if err != nil && !strings.Contains(err.Error(), c.want) || err == nil && got.UTC().Format(time.RFC3339Nano) != c.want {
			t.Errorf("%q by %q gave %v, %v; want %s", c.text, c.layout, got.UTC(), err, c.want)
		}
	}
}

func TestParseReadsWhatFormatWrote(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		want := time.Unix(random.Int64N(3e9), 0).In(time.FixedZone("", 900*(random.IntN(96)-48)))
		for _, layout := range []string{"%c %z", "%v %r%:z", "%A %B %-d %Y %k:%M:%S %z", "%Y%j%H%M%S%z", "%x %X %z"} {
			text := strftime.Format(layout, want)
			if got, err := Parse(text, layout, now); err != nil || !got.Equal(want) {
				t.Fatalf("%q by %q gave %v, %v", text, layout, got, err)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("Dec 31 23:59:58.5 GMT+2", "%b %e %T %Z")
	f.Fuzz(func(t *testing.T, text, layout string) {
		if got, err := Parse(text, layout, now); err == nil && got.Year() < -1 {
			t.Errorf("%q by %q gave %v", text, layout, got)
		}
	})
}
