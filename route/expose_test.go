package route_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route"
)

func TestOrdersForNamesUnderAWildcardAreLimited(t *testing.T) {
	n := open(t)
	check(t, n.CreateTenant(t.Context(), "acme"))
	exposures := route.NewExposures(n.Router)
	for name, tenant := range map[string]string{"*.a.example.com": "acme", "bound.example.com": "acme", "*.b.example.com": route.DefaultTenant} {
		must(n.AddHostname(t.Context(), route.Hostname{Name: name, Tenant: tenant, Stack: "t", Verified: true}))(t)
		exposures.Set(strings.Replace(name, "*", "me", 1), tenant)
	}
	for i := range 21 {
		if wait := exposures.OrderWait("me.a.example.com"); (wait > 0) != (i == 20) {
			t.Errorf("order %d is to wait %v", i+1, wait)
		}
	}
	if exposures.OrderWait("bound.example.com") > 0 || exposures.OrderWait("me.b.example.com") > 0 {
		t.Error("the limit holds up a bound name, or another tenant's")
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
