package route_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route"
)

func TestNamesUnderAWildcardAreMadeUpByItsOwner(t *testing.T) {
	n := open(t)
	check(t, n.CreateTenant(t.Context(), "acme"))
	exposures := route.NewExposures(n.Router)
	for name, tenant := range map[string]string{"*.a.example.com": "acme", "bound.example.com": "acme", "*.b.example.com": route.DefaultTenant} {
		must(n.AddHostname(t.Context(), route.Hostname{Name: name, Tenant: tenant, Stack: "t", Verified: true}))(t)
		exposures.Set(strings.Replace(name, "*", "me", 1), tenant)
	}
	for name, want := range map[string]string{"me.a.example.com": "acme", "me.b.example.com": route.DefaultTenant, "bound.example.com": "acme"} {
		if got, madeUp := exposures.Owner(name); got != want || madeUp != strings.HasPrefix(name, "me.") {
			t.Errorf("%s belongs to %q, and is made up: %t", name, got, madeUp)
		}
	}
}

func TestOnlyBoundAndExposedNamesAreCertifiable(t *testing.T) {
	n, ctx := open(t), t.Context()
	wildcard := must(n.AddHostname(ctx, route.Hostname{Name: "*.Dev.example.com", Tenant: route.DefaultTenant, Verified: true}))(t)
	if record, _ := wildcard.Record(); record != "_txco-verify.dev.example.com" {
		t.Errorf("the record is at %s", record)
	}
	must(n.AddHostname(ctx, route.Hostname{Name: "bound.example.com", Tenant: route.DefaultTenant, Stack: "t", Verified: true}))(t)
	expect := func(want ...string) {
		t.Helper()
		names, _ := n.CertifiableNames()
		if !slices.Equal(names, want) || n.Certifiable("any.dev.example.com") || n.Certifiable("*.dev.example.com") {
			t.Errorf("the names are %q, want %q and no others", names, want)
		}
	}
	expect("bound.example.com")
	route.NewExposures(n.Router).Set("me.dev.example.com", route.DefaultTenant)
	expect("bound.example.com", "me.dev.example.com")
	if err := n.RemoveHostname(ctx, route.DefaultTenant, "*.dev.example.com"); err != nil {
		t.Fatal(err)
	}
	expect("bound.example.com")
}
