//go:build unix

package cmd

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/route/control"
)

func TestATenantIsToldItsTerms(t *testing.T) {
	s := newSite(t)
	s.write("operator.token", "a-long-enough-token-for-the-operator")
	p := s.start(serveShop("--admin-addr", "127.0.0.1:0;self-signed", "--admin-token-file", "operator.token", "--tcp-max-conns-per-tenant", "9")...)
	s.write(shopRule, `EMIT .v = 1`)
	s.run("tenant", "create", "acme")
	token, err := s.command("tenant", "token", "acme").Output()
	s.must(err)
	s.must(os.WriteFile(s.path("acme.token"), token, 0o600))

	expect := func(want string) {
		t.Helper()
		for _, command := range []string{"push shop/_tcp", "apply", "activate shop/_tcp", "status"} {
			words := strings.Fields(command)
			for _, out := range []string{s.run(p.as("acme", words...)...), s.run(append(words, "--tenant", "acme")...)} {
				if !slices.Contains(strings.Split(out, "\n"), want) {
					t.Errorf("%s printed\n%swant %s", command, out, want)
				}
			}
		}
	}
	expect("tenant acme is limited to 9 connections")
	s.run("tenant", "limits", "acme", "--rate", "30/m", "--burst", "5", "--max-conns", "1")
	s.run("tenant", "suspend", "acme", "--status", "402", "--reason", "payment_required")
	expect(`tenant acme is suspended: its clients get "402 payment_required" until the operator resumes it; it is limited to a rate of 30/m (burst 5) and 1 connection`)

	var status admin.Status
	s.must(json.Unmarshal([]byte(s.run(p.as("acme", "status", "--json")...)), &status))
	want := control.Tenant{Slug: "acme", Suspended: true, Status: 402, Reason: "payment_required", Rate: 0.5, Burst: 5, MaxConns: 1}
	if !slices.Equal(status.Terms, []control.Tenant{want}) {
		t.Errorf("the terms are %+v", status.Terms)
	}
	if out := s.run("status", "--all-tenants"); !strings.Contains(out, "tenant acme is suspended") {
		t.Error(out)
	}
	s.write("OPS/_sys/boot/100/none.txcl", `WHEN @tcp.listener == "none" EMIT @route.stack = "shop/_tcp"`)
	if out := s.run("push", "_sys/boot", "--tenant", "acme"); strings.Contains(out, "tenant acme") {
		t.Errorf("the boot stack was given a tenant: %s", out)
	}
}
