package route_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/txco/txco/route"
)

func TestVersions(t *testing.T) {
	dir := t.TempDir()
	onDisk := func(o *route.Options) { o.DataDir = dir }
	n := open(t, onDisk)
	push := func(text string, version int, changed bool) {
		t.Helper()
		if got := n.push(files{"t/1/a.txcl": text}).Stacks[0]; got.Version != version || got.Changed != changed {
			t.Errorf("pushing %q: %+v", text, got)
		}
	}
	push("EMIT\n.v = 1\n", 1, true)
	push("\ufeffEMIT\r\n.v = 1", 1, false)
	push("EMIT .v = 2", 2, true)
	must(n.Activate(t.Context(), own("t"), 1))(t)
	n.connect().expect("", `{"v":1}`)
	push("EMIT .v = 2", 2, false)
	must(n.Deactivate(t.Context(), own("t")))(t)
	push("EMIT .v = 2", 2, false)
	n.bind("t.localhost", "t")
	n.push(files{"t/_tcp/1/a.txcl": `EMIT .inlet = 1`, "off/1/a.txcl": ``})
	must(n.Deactivate(t.Context(), own("off")))(t)
	wantError(n.Activate(t.Context(), own("t"), 3))(t, route.ErrNotFound)
	wantError(n.Deactivate(t.Context(), own("nope")))(t, route.ErrNotFound)
	n.close()

	n = open(t, onDisk)
	n.connect().expect("", `{"v":2}`)
	n.connect(sni("t.localhost")).expect("", `{"inlet":1}`)
	if stacks := must(n.Stacks(t.Context(), ""))(t); len(stacks) != 3 || stacks[0].Active || !stacks[1].Active {
		t.Errorf("%+v", stacks)
	}
	if versions := must(n.Versions(t.Context(), own("t")))(t); len(versions) != 2 || !versions[1].Current {
		t.Errorf("%+v", versions)
	}
}

func TestABadPushChangesNothing(t *testing.T) {
	n := open(t)
	n.push(files{"t/1/a.txcl": `EMIT .v = 1`})
	_, err := n.Push(t.Context(), "default", files{"t/1/a.txcl": `EMIT .v = 2`, "u/1/a.txcl": `EMIT`, "u/2/b.txcl": `WHEN .a = 1 EMIT .b = &nope()`}.sources(""))
	if refusal, ok := errors.AsType[*route.RulesError](err); !ok || len(refusal.Diagnostics) != 3 {
		t.Errorf("want three errors: %v", err)
	}
	wantError(n.Push(t.Context(), "nobody", files{"t/1/a.txcl": ``}.sources("")))(t, route.ErrNotFound)
	wantError(n.Push(t.Context(), "default", []route.Source{{Name: "t"}}))(t, route.ErrInvalid)
	n.connect().expect("", `{"v":1}`)
}

func TestHostnames(t *testing.T) {
	n := open(t)
	n.addTenant(route.Tenant{Slug: "acme"})
	n.push(files{"s/_tcp/1/a.txcl": `EMIT .t = @tenant`})
	n.pushAs("acme", files{"s/_tcp/1/a.txcl": `EMIT .t = @tenant`})
	add := func(name, tenant string, verified bool) (route.Hostname, error) {
		return n.AddHostname(t.Context(), route.Hostname{Name: name, Tenant: tenant, Stack: "s", Verified: verified})
	}
	const name = "xn--bcher-kva.example"
	if h := must(add("Bücher.example", "default", false))(t); h.Name != name || h.Verified {
		t.Errorf("%+v", h)
	}
	must(add(name, "acme", true))(t) // an unverified claim blocks nobody
	wantError(add(name, "default", true))(t, route.ErrConflict)
	check(t, n.RemoveHostname(t.Context(), "default", name))
	n.connect(sni(name)).expect("", `{"t":"acme"}`)
	check(t, n.RemoveHostname(t.Context(), "acme", name))
	must(add(name, "default", true))(t)
	n.connect(sni(name)).expect("", `{"t":"default"}`)
	if list := must(n.Hostnames(t.Context(), "acme"))(t); len(list) != 0 {
		t.Errorf("%+v", list)
	}
	for _, bad := range []string{"", "a b", "*.example", "tcp://a", "a:1", "127.0.0.1", "a..b", strings.Repeat("a", 64)} {
		wantError(add(bad, "default", true))(t, route.ErrInvalid)
	}
}
