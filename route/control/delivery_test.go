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
