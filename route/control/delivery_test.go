package control_test

import (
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
