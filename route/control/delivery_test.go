package control_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
)

func TestASecretThatEndsInALineBreakIsNeverShown(t *testing.T) {
	n := openSink(t)
	n.answer(always(http.StatusUnauthorized))
	check(t, n.Secrets.Set(t.Context(), control.Secret{Tenant: route.DefaultTenant, Name: "KEY"}, []byte("hunter2\r\n")))
	check(t, n.declare(`stream = "s", secrets.headers.Authorization.secret = "KEY"`))
	n.append(numbers(1, 1))
	n.await("the sink used its secret", func(s control.Sink) bool {
		if strings.Contains(s.Error, "hunter2") {
			t.Fatalf("the tenant is told %s", s.Error)
		}
		return strings.Contains(s.Error, "it was sent [REDACTED]")
	})
}

func TestASkipDoesNotOutlastAChangeToItsSink(t *testing.T) {
	n := openSink(t)
	n.answer(always(http.StatusServiceUnavailable))
	n.append(numbers(1, 3))
	must(n.Sinks.Skip(t.Context(), sinkOut))(t)
	check(t, n.declare(`stream = "s", batch = 2`))
	n.append(numbers(4, 5))
	if err := n.declare(""); !errors.Is(err, control.ErrConflict) {
		t.Errorf("removing the sink gave %v", err)
	}
}

func TestWhatIsSetAsideStaysWithinTheQuota(t *testing.T) {
	n := openSink(t, func(o *control.Options) { o.MaxStreamBytes = 2000 })
	n.answer(refusing(func(n int) bool { return n%2 == 0 }))
	n.append(numbers(1, 100))
	s := n.await("the sink stopped", func(s control.Sink) bool { return s.Pending == 0 || s.Error != "" })
	if s.Rejected > 20 || !strings.Contains(s.Error, "--stream-max-bytes-per-tenant") {
		t.Fatalf("the sink is %+v", s)
	}
	n.answer(always(http.StatusOK))
	must(n.Sinks.Retry(t.Context(), sinkOut))(t)
	n.await("the sink caught up", func(s control.Sink) bool { return s.Pending == 0 && s.Rejected == 0 })
	if got := n.take(); strings.Count(got, ",") != 99 {
		t.Errorf("the service got %s", got)
	}
}
