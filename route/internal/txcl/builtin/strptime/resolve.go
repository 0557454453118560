package strptime

import (
	"cmp"
	"errors"
	"strings"
	"time"
)

// field is a number that a text may leave out.
type field struct {
	n     int
	given bool
}

// fields is what a text says of a time.
type fields struct {
	year, month, day, yearDay        field
	hour, minute, second, nanosecond int
	halfDay                          field // 1 for AM, 2 for PM
	unix                             field
	offset                           field // east of UTC, in seconds
	abbreviation                     string
}

var (
	errNoSuchDay    = errors.New("the text names a day that its month or year does not have")
	errAbbreviation = errors.New(`a zone's abbreviation does not tell its offset; give the zone that uses it as the third argument, such as "America/Chicago", or read an offset with %z`)
)

// resolve returns the time that the fields name. Of several, it takes the nearest to now.
func (f *fields) resolve(now time.Time) (nearest time.Time, err error) {
	if f.unix.given {
		return time.Unix(int64(f.unix.n), int64(f.nanosecond)), nil
	}
	if f.halfDay.given && f.hour <= 12 {
		f.hour = f.hour%12 + 12*(f.halfDay.n-1)
	}
	if f.offset.given {
		now = now.In(time.FixedZone("", f.offset.n))
	}
	const reach = 4 // a 29 February is at most this many years away
	found := false
	for step := -reach; step <= reach; step++ {
		date, exists := f.date(now, step)
		if !exists {
			continue
		}
		t := f.on(date, now.Location())
		if !found || t.Sub(now).Abs() < nearest.Sub(now).Abs() {
			nearest, found = t, true
		}
	}
	switch {
	case !found:
		return time.Time{}, errNoSuchDay
	case f.abbreviation != "" && !f.offset.given:
		return f.underAbbreviation(nearest)
	}
	return nearest, nil
}

// date returns a day that the fields may mean, and whether there is one. What they leave out at the
// front is that of now, moved by so many steps.
func (f *fields) date(now time.Time, step int) (time.Time, bool) {
	year, month, day := f.year.n, time.Month(cmp.Or(f.month.n, 1)), cmp.Or(f.day.n, 1)
	switch {
	case f.year.given:
	case f.month.given || f.yearDay.given:
		year = now.Year() + step
	case f.day.given:
		year, month = now.Year(), now.Month()+time.Month(step)
	default:
		return time.Date(now.Year(), now.Month(), now.Day()+step, 0, 0, 0, 0, time.UTC), true
	}
	if !f.yearDay.given {
		date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
		return date, date.Day() == day
	}
	date := time.Date(year, time.January, f.yearDay.n, 0, 0, 0, 0, time.UTC)
	return date, date.Year() == year && (!f.month.given || date.Month() == month) && (!f.day.given || date.Day() == day)
}

// on returns the fields' time on a date. A clock that shows a time which summer time has skipped has
// not been put forward yet.
func (f *fields) on(date time.Time, zone *time.Location) time.Time {
	shown := time.Date(date.Year(), date.Month(), date.Day(), f.hour, f.minute, f.second, f.nanosecond, time.UTC)
	t := time.Date(date.Year(), date.Month(), date.Day(), f.hour, f.minute, f.second, f.nanosecond, zone)
	_, offset := t.Zone()
	if meant := shown.Add(-time.Duration(offset) * time.Second); meant.After(t) {
		return meant.In(zone)
	}
	return t
}

// underAbbreviation returns the time that has t's clock and the abbreviation, which t's zone must
// use in that year. So it also tells apart the two hours that share a clock when summer time ends.
func (f *fields) underAbbreviation(t time.Time) (time.Time, error) {
	_, own := t.Zone()
	for _, months := range []int{0, -3, 3, -6, 6} {
		if name, offset := t.AddDate(0, months, 0).Zone(); strings.EqualFold(name, f.abbreviation) {
			return t.Add(time.Duration(own-offset) * time.Second), nil
		}
	}
	return time.Time{}, errAbbreviation
}
