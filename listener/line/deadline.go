package line

import "time"

// deadline keeps a socket's deadline at least a timeout ahead. Moving a deadline
// costs a good part of what a run does, so it is set a little further than need be,
// and left there until that little has passed.
type deadline struct {
	timeout time.Duration    // 0 is none
	clock   func() time.Time // nil is the real one
	good    time.Duration    // since epoch: a timeout before the latest setting, and so until when that will do
}

const maxSlack = 10 * time.Millisecond

var epoch = time.Now()

// now returns the time since epoch.
func (d *deadline) now() time.Duration {
	if d.clock == nil {
		return time.Since(epoch)
	}
	return d.clock().Sub(epoch)
}

// after returns the time that is wait from now.
func (d *deadline) after(wait time.Duration) time.Time { return epoch.Add(d.now()).Add(wait) }

// renew returns the deadline to set, if the one that stands will not do.
func (d *deadline) renew() (_ time.Time, due bool) {
	if d.timeout <= 0 {
		due, d.good = d.good == 0, 1
		return time.Time{}, due
	}
	now := d.now()
	if now < d.good {
		return time.Time{}, false
	}
	d.good = now
	if d.clock == nil {
		d.good += min(d.timeout/100, maxSlack)
	}
	return d.current(), true
}

// timePerByte is what each byte of an unfinished message adds to the idle timeout. A
// message that arrives at 8 KiB/s or more is never idle, and a trickle soon is.
const timePerByte = time.Second / (8 << 10)

// extend returns the deadline that n more bytes have earned, which is at most a timeout away.
func (d *deadline) extend(n int) (_ time.Time, due bool) {
	if d.timeout <= 0 {
		return time.Time{}, false
	}
	earned := min(d.good+time.Duration(n)*timePerByte, d.now())
	if earned <= d.good {
		return time.Time{}, false
	}
	d.good = earned
	return d.current(), true
}

// current returns the deadline that was last due.
func (d *deadline) current() time.Time {
	if d.timeout <= 0 {
		return time.Time{}
	}
	return epoch.Add(d.good).Add(d.timeout)
}

// outlasts reports whether the current deadline is more than wait away.
func (d *deadline) outlasts(wait time.Duration) bool {
	return d.timeout <= 0 || d.good+d.timeout > d.now()+wait
}
