package route_test

import (
	"slices"
	"testing"

	"github.com/txco/txco/route"
)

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
