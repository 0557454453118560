package line

import "time"

// deadline keeps a socket's deadline at least a timeout ahead. Moving a deadline
// costs a good part of what a run does, so it is set a little further than need be,
// and left there until that little has passed.
type deadline struct {
	timeout time.Duration // 0 is none
	good    time.Duration // since epoch: until when the latest setting will do
}

const maxSlack = 10 * time.Millisecond

var epoch = time.Now()

// renew returns the deadline to set, if the one that stands will not do.
func (d *deadline) renew() (_ time.Time, due bool) {
	if d.timeout <= 0 {
		return time.Time{}, false
	}
	now := time.Since(epoch)
	if now < d.good {
		return time.Time{}, false
	}
	d.good = now + min(d.timeout/100, maxSlack)
	return epoch.Add(d.good).Add(d.timeout), true
}
