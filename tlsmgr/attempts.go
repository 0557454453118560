package tlsmgr

import (
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"
)

const (
	// Let's Encrypt allows a name five failed validations an hour. The extra
	// minute is for clocks that differ.
	maxFailures   = 5
	failureWindow = time.Hour + time.Minute

	// After quickFailures the rest are spaced out, so that a name whose DNS is
	// mended meanwhile does not wait out the hour.
	quickFailures  = 3
	failureSpacing = 15 * time.Minute

	// maxRetryAfter is the longest that a CA can make a name wait.
	maxRetryAfter = 7 * day
)

// attempts is what a CA holds against one name. It is kept in storage, so that
// it binds a whole fleet and outlives a restart. certmagic's lock on the name
// guards it.
type attempts struct {
	Failures   []failure `json:"failures,omitempty"` // oldest first
	RetryAfter time.Time `json:"retry_after,omitzero"`

	storage certmagic.Storage
	key     string
}

type failure struct {
	Time      time.Time `json:"time"`
	Challenge string    `json:"challenge"`
}

// postponedError says that the CA must not be asked about a name for now.
type postponedError struct {
	until  time.Time
	reason string
	cause  error // of the order that has just failed; nil if none was placed
}

func (e *postponedError) Error() string {
	if e.cause == nil {
		return e.reason
	}
	return e.cause.Error() + "\n" + e.reason
}

func loadAttempts(ctx context.Context, storage certmagic.Storage, ca, name string) (*attempts, error) {
	key := path.Join("attempts", certmagic.StorageKeys.Safe(ca), certmagic.StorageKeys.Safe(name)+".json")
	a, err := loadJSON[attempts](ctx, storage, key)
	if err != nil {
		return nil, err
	}
	a.storage, a.key = storage, key
	a.forget(time.Now())
	return &a, nil
}

// forget drops what no longer counts, and what only a wrong clock can have written.
func (a *attempts) forget(now time.Time) {
	a.Failures = slices.DeleteFunc(a.Failures, func(f failure) bool { return now.Sub(f.Time).Abs() >= failureWindow })
	if wait := a.RetryAfter.Sub(now); wait <= 0 || wait > maxRetryAfter+failureWindow {
		a.RetryAfter = time.Time{}
	}
}

func (a *attempts) save(ctx context.Context) error { return storeJSON(ctx, a.storage, a.key, a) }

// check returns nil if a validation may be tried now.
func (a *attempts) check(now time.Time) *postponedError {
	n := len(a.Failures)
	var until time.Time
	if n >= quickFailures {
		until = a.Failures[n-1].Time.Add(failureSpacing)
	}
	if n >= maxFailures {
		free := a.Failures[n-maxFailures].Time.Add(failureWindow)
		if free.After(until) {
			until = free
		}
	}
	switch {
	case a.RetryAfter.After(now) && a.RetryAfter.After(until):
		return &postponedError{until: a.RetryAfter, reason: "the CA asked for a wait, with Retry-After"}
	case until.After(now):
		return &postponedError{until: until, reason: fmt.Sprintf("%d validations have failed within an hour, and a CA allows few; check that the name resolves to this node", n)}
	}
	return nil
}

// inTurn puts last the kind of challenge that failed last, so that each gets its
// turn when only one may be tried.
func (a *attempts) inTurn(kinds []string) []string {
	if len(a.Failures) == 0 {
		return kinds
	}
	next := slices.Index(kinds, a.Failures[len(a.Failures)-1].Challenge) + 1
	return slices.Concat(kinds[next:], kinds[:next])
}

// countingSolver records each validation as failed before it starts, so that it
// counts even if the process dies.
type countingSolver struct {
	acmez.Solver
	attempts *attempts
}

func (s countingSolver) Present(ctx context.Context, challenge acme.Challenge) error {
	now := time.Now()
	if postponed := s.attempts.check(now); postponed != nil {
		return postponed
	}
	err := s.Solver.Present(ctx, challenge)
	if err != nil {
		return err
	}
	s.attempts.Failures = append(s.attempts.Failures, failure{now, challenge.Type})
	return s.attempts.save(ctx)
}
