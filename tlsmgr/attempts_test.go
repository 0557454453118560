package tlsmgr

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

const postponed = "certificate order postponed"

func TestNoHourHasMoreThanFiveFailures(t *testing.T) {
	var a attempts
	var tried []time.Time
	start := time.Now()
	for now := start; now.Sub(start) < day; now = now.Add(time.Second) {
		a.forget(now)
		for a.check(now) == nil {
			a.Failures = append(a.Failures, failure{Time: now})
			tried = append(tried, now)
		}
	}
	if len(tried) < 4*24 {
		t.Errorf("only %d tries in a day", len(tried))
	}
	for i := 5; i < len(tried); i++ {
		if span := tried[i].Sub(tried[i-5]); span <= time.Hour {
			t.Fatalf("six failures within %v", span)
		}
	}
}

func TestChallengesTakeTurns(t *testing.T) {
	kinds := []string{"http", "tls"}
	for last, want := range map[string][]string{"http": {"tls", "http"}, "tls": kinds, "dns": kinds} {
		a := attempts{Failures: []failure{{Challenge: last}}}
		if got := a.inTurn(kinds); !slices.Equal(got, want) {
			t.Errorf("after %s: %v", last, got)
		}
	}
}

// eager starts a node that would try again at once if it might.
func (w *world) eager(dir string, names ...string) (*node, func()) {
	n := w.node(dir, true)
	w.tlsFront.Store(nil)
	n.keeper.firstRetry = time.Millisecond
	n.verify(names...)
	return n, run(w.t, n.Manager)
}

// awaitLongWait returns the wait of the first log line that has one of minutes.
func (n *node) awaitLongWait() (wait time.Duration) {
	n.t.Helper()
	n.until("a long wait", func() bool {
		for _, line := range n.logs.All() {
			wait, _ = time.ParseDuration(fmt.Sprint(line.ContextMap()["retry_in"]))
			if wait > 5*time.Minute {
				return true
			}
		}
		return false
	})
	return wait
}

func TestFailuresCountAcrossAFleetAndItsRestarts(t *testing.T) {
	w := newWorld(t, quarter)
	dir := t.TempDir()
	var fleet []*node
	for range 3 {
		n := w.node(dir, true)
		n.keeper.firstRetry = time.Millisecond
		n.verify("shop.test")
		fleet = append(fleet, n)
	}
	w.tlsFront.Store(nil)
	for _, n := range fleet {
		run(t, n.Manager)
	}
	for _, n := range fleet {
		n.awaitLongWait()
	}
	w.wantOrders(quickFailures)

	requests := w.requests.Load()
	restarted, _ := w.eager(dir, "shop.test")
	line := restarted.await(postponed, 1)
	if !strings.Contains(fmt.Sprint(line["reason"]), "3 validations have failed") || w.requests.Load() != requests {
		t.Errorf("%v, after %d more requests", line, w.requests.Load()-requests)
	}

	w.httpFront.Store(restarted.Manager)
	restarted.verify("shop.test", "other.test")
	restarted.await(obtained, 1)
	past, err := loadAttempts(t.Context(), restarted.keeper.storage, restarted.keeper.issuer.key, "other.test")
	check(t, err)
	if len(past.Failures) > 0 {
		t.Errorf("a success counted as %v", past.Failures)
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	for _, c := range []struct {
		status          int
		problem, header string
		want            time.Duration
	}{
		{http.StatusTooManyRequests, "rateLimited", "7200", 2 * time.Hour},
		{http.StatusServiceUnavailable, "serverInternal", time.Now().Add(day).UTC().Format(http.TimeFormat), day},
		{http.StatusTooManyRequests, "rateLimited", "99999999999999999999", maxRetryAfter},
	} {
		t.Run(c.header, func(t *testing.T) {
			w := newWorld(t, quarter)
			refuse := http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
				rw.Header().Set("Content-Type", "application/problem+json")
				rw.Header().Set("Retry-After", c.header)
				rw.WriteHeader(c.status)
				fmt.Fprintf(rw, `{"type":"urn:ietf:params:acme:error:%s"}`, c.problem)
			})
			w.refuseOrders.Store(&refuse)
			dir := t.TempDir()
			for range 2 { // the second is a restart
				n, stop := w.eager(dir, "shop.test")
				if wait := n.awaitLongWait(); (wait - c.want).Abs() > 10*time.Minute {
					t.Errorf("it waits %v, want %v", wait, c.want)
				}
				stop()
				w.wantOrders(1)
			}
		})
	}
}
