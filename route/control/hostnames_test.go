package control_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
)

func TestHostnames(t *testing.T) {
	n := open(t)
	check(t, n.Tenants.Create(t.Context(), "acme"))
	n.push(files{"s/_tcp/1/a.txcl": `EMIT .t = @tenant`})
	n.pushAs("acme", files{"s/_tcp/1/a.txcl": `EMIT .t = @tenant`})
	add := func(name, tenant string, verified bool) (control.Hostname, error) {
		return n.Hostnames.Add(t.Context(), control.Hostname{Name: name, Tenant: tenant, Stack: "s", Verified: verified})
	}
	const name = "xn--bcher-kva.example"
	if h := must(add("Bücher.example", "default", false))(t); h.Name != name || h.Verified {
		t.Errorf("%+v", h)
	}
	must(add(name, "acme", true))(t) // an unverified claim blocks nobody
	wantError(add(name, "default", true))(t, control.ErrConflict)
	check(t, n.Hostnames.Remove(t.Context(), "default", name))
	n.connect(sni(name)).expect("", `{"t":"acme"}`)
	check(t, n.Hostnames.Remove(t.Context(), "acme", name))
	must(add(name, "default", true))(t)
	n.connect(sni(name)).expect("", `{"t":"default"}`)
	if list := must(n.Hostnames.List(t.Context(), "acme"))(t); len(list) != 0 {
		t.Errorf("%+v", list)
	}
	for _, bad := range []string{"", "a b", "*.example", "tcp://a", "a:1", "127.0.0.1", "a..b", strings.Repeat("a", 64)} {
		wantError(add(bad, "default", true))(t, control.ErrInvalid)
	}
}

func TestOnlyTheOperatorVouchesForAName(t *testing.T) {
	n := open(t)
	_, changed := n.Certificates.Names()
	for _, name := range []string{"a.localhost", "a.example"} {
		if h := must(n.Hostnames.Claim(t.Context(), control.Hostname{Name: name, Tenant: "default", Stack: "s", Verified: true}))(t); h.Verified {
			t.Errorf("%+v", h)
		}
	}
	<-changed
	for _, name := range []string{"b.localhost", "b.example"} {
		must(n.Hostnames.Add(t.Context(), control.Hostname{Name: name, Tenant: "default", Stack: "s", Verified: true}))(t)
	}
	if names, _ := n.Certificates.Names(); !slices.Equal(names, []string{"b.example"}) || !n.Certificates.Allowed("B.example") || n.Certificates.Allowed("a.example") || n.Certificates.Allowed("b.localhost") {
		t.Error(names)
	}
}

func TestNamesUnderAWildcardAreMadeUpByItsOwner(t *testing.T) {
	n := open(t)
	check(t, n.Tenants.Create(t.Context(), "acme"))
	for name, tenant := range map[string]string{"*.a.example.com": "acme", "bound.example.com": "acme", "*.b.example.com": route.DefaultTenant} {
		must(n.Hostnames.Add(t.Context(), control.Hostname{Name: name, Tenant: tenant, Stack: "t", Verified: true}))(t)
		n.Agents.Expose(tenant, strings.Replace(name, "*", "me", 1))
	}
	for name, want := range map[string]string{"me.a.example.com": "acme", "me.b.example.com": route.DefaultTenant, "bound.example.com": "acme"} {
		if got, madeUp := n.Certificates.Owner(name); got != want || madeUp != strings.HasPrefix(name, "me.") {
			t.Errorf("%s belongs to %q, and is made up: %t", name, got, madeUp)
		}
	}
}

func TestOnlyBoundAndExposedNamesAreCertifiable(t *testing.T) {
	n, ctx := open(t), t.Context()
	wildcard := must(n.Hostnames.Add(ctx, control.Hostname{Name: "*.Dev.example.com", Tenant: route.DefaultTenant, Verified: true}))(t)
	if record, _ := control.VerificationRecord(wildcard); record != "_txco-verify.dev.example.com" {
		t.Errorf("the record is at %s", record)
	}
	must(n.Hostnames.Add(ctx, control.Hostname{Name: "bound.example.com", Tenant: route.DefaultTenant, Stack: "t", Verified: true}))(t)
	expect := func(want ...string) {
		t.Helper()
		names, _ := n.Certificates.Names()
		if !slices.Equal(names, want) || n.Certificates.Allowed("any.dev.example.com") || n.Certificates.Allowed("*.dev.example.com") {
			t.Errorf("the names are %q, want %q and no others", names, want)
		}
	}
	expect("bound.example.com")
	n.Agents.Expose(route.DefaultTenant, "me.dev.example.com")
	expect("bound.example.com", "me.dev.example.com")
	if err := n.Hostnames.Remove(ctx, route.DefaultTenant, "*.dev.example.com"); err != nil {
		t.Fatal(err)
	}
	expect("bound.example.com")
}
