package metrics

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/listener"
	"github.com/txco/txco/listener/tcp"
)

func TestTenantsPastTheBoundShareTheirSeries(t *testing.T) {
	r := New("test")
	head := r.Head([]string{"raw"}, nil)
	for i := range maxTenants + 7 {
		head.Routed("raw", fmt.Sprint("t", i))
	}
	head.Closed(listener.Closing{Listener: "raw", Tenant: fmt.Sprint("t", maxTenants), Reason: "eof"})
	head.Closed(listener.Closing{Listener: "raw", Tenant: "t0", Reason: "eof"})

	page := httptest.NewRecorder()
	r.Handler(func() bool { return false }).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for text, want := range map[string]int{
		`txco_connections_open{`:                                   maxTenants + 1,
		`txco_connections_open{listener="raw",tenant="(other)"} 6`: 1,
		`txco_connections_open{listener="raw",tenant="t0"} 0`:      1,
		fmt.Sprintf(`"t%d"`, maxTenants):                           0,
	} {
		if got := strings.Count(page.Body.String(), text); got != want {
			t.Errorf("%s appears %d times, want %d", text, got, want)
		}
	}
}

func TestAnEventAllocatesNothing(t *testing.T) {
	work := New("test").Head([]string{"raw"}, nil).Routed("raw", "acme")
	event := func() {
		work.Moved(10, 0)
		work.Ran(1, "ok", 12, time.Microsecond)
		work.Moved(0, 10)
	}
	if n := testing.AllocsPerRun(100, event); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestOnlyASuspensionCountsAsOne(t *testing.T) {
	for want, denial := range map[string]*tcp.DeniedError{
		"suspended":    {Status: 503, Reason: "draining", Suspended: true},
		"rate_limited": {Status: 429, Reason: "rate_limited"},
		"handler":      {Status: 403, Reason: "unknown device"},
	} {
		if got := refusal(listener.Closing{Reason: "denied", Denial: denial}); got != want {
			t.Errorf("%v counts as %s, want %s", denial, got, want)
		}
	}
}
