package route_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route"
)

func TestTenants(t *testing.T) {
	n := open(t)
	check(t, n.CreateTenant(t.Context(), "acme"))
	wantError(0, n.CreateTenant(t.Context(), "acme"))(t, route.ErrConflict)
	wantError(0, n.CreateTenant(t.Context(), "Not ok"))(t, route.ErrInvalid)
	must(n.UpdateTenant(t.Context(), "acme", func(terms *route.Tenant) { terms.Rate = 5 }))(t)
	must(n.UpdateTenant(t.Context(), "acme", func(terms *route.Tenant) { terms.Suspended, terms.Slug = true, "default" }))(t)
	wantError(n.UpdateTenant(t.Context(), "nobody", func(*route.Tenant) {}))(t, route.ErrNotFound)
	wantError(n.UpdateTenant(t.Context(), "acme", func(terms *route.Tenant) { terms.Reason = "a\nb" }))(t, route.ErrInvalid)
	if got := must(n.Tenants(t.Context()))(t); !slices.Equal(got, []route.Tenant{{Slug: "acme", Suspended: true, Rate: 5}, {Slug: "default"}}) {
		t.Errorf("%+v", got)
	}
}

func TestTokens(t *testing.T) {
	n := open(t)
	n.addTenant(route.Tenant{Slug: "acme"})
	first, second := must(n.NewToken(t.Context(), "acme"))(t), must(n.NewToken(t.Context(), "acme"))(t)
	if tenant := must(n.Authenticate(t.Context(), first.Secret))(t); tenant != "acme" {
		t.Error(tenant)
	}
	for _, wrong := range []string{"", first.ID, first.Secret + "x", strings.Replace(first.Secret, first.ID, second.ID, 1)} {
		wantError(n.Authenticate(t.Context(), wrong))(t, route.ErrNotFound)
	}
	wantError(n.RevokeTokens(t.Context(), "default", first.ID))(t, route.ErrNotFound)
	must(n.RevokeTokens(t.Context(), "acme", first.ID))(t)
	wantError(n.Authenticate(t.Context(), first.Secret))(t, route.ErrNotFound)
	if left := must(n.Tokens(t.Context(), "acme"))(t); len(left) != 1 || left[0].ID != second.ID || left[0].Secret != "" {
		t.Errorf("%+v", left)
	}
	must(n.RevokeTokens(t.Context(), "acme", ""))(t)
	wantError(n.Authenticate(t.Context(), second.Secret))(t, route.ErrNotFound)
}

func TestOnlyTheOperatorVouchesForAName(t *testing.T) {
	n := open(t)
	_, changed := n.CertifiableNames()
	for _, name := range []string{"a.localhost", "a.example"} {
		if h := must(n.ClaimHostname(t.Context(), route.Hostname{Name: name, Tenant: "default", Stack: "s", Verified: true}))(t); h.Verified {
			t.Errorf("%+v", h)
		}
	}
	<-changed
	for _, name := range []string{"b.localhost", "b.example"} {
		must(n.AddHostname(t.Context(), route.Hostname{Name: name, Tenant: "default", Stack: "s", Verified: true}))(t)
	}
	if names, _ := n.CertifiableNames(); !slices.Equal(names, []string{"b.example"}) || !n.Certifiable("B.example") || n.Certifiable("a.example") || n.Certifiable("b.localhost") {
		t.Error(names)
	}
}

func TestABackupOpens(t *testing.T) {
	n := open(t, func(o *route.Options) { o.DataDir = t.TempDir() })
	n.push(kvRules("t"))
	n.connect().expect(`{"incr":"n"}`, `{"v":1}`)
	var copied bytes.Buffer
	check(t, n.Backup(t.Context(), &copied))
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "txco.db"), copied.Bytes(), 0o600))
	open(t, func(o *route.Options) { o.DataDir = dir }).connect().expect(`{"incr":"n"}`, `{"v":2}`)
}

func TestAPushIsBounded(t *testing.T) {
	n := open(t)
	large := route.File{Path: "1/a.txcl", Text: make([]byte, 1<<20)}
	for limit, files := range map[string][]route.File{"100000 files": make([]route.File, 100001), "32 MiB": slices.Repeat([]route.File{large}, 33)} {
		if _, err := n.Push(t.Context(), "default", []route.Source{{Name: "t", Files: files}}); err == nil || !strings.Contains(err.Error(), limit) {
			t.Errorf("%s: %.200v", limit, err)
		}
	}
}

func TestATenantsActiveRulesAreBounded(t *testing.T) {
	n := open(t, func(o *route.Options) { o.MaxRuleBytes = 1000 })
	n.addTenant(route.Tenant{Slug: "acme"})
	large := strings.Repeat("#", 600)
	n.push(files{"a/1/a.txcl": large})
	n.push(files{"a/1/a.txcl": large + "#"})
	n.pushAs("acme", files{"b/1/a.txcl": large})
	wantError(n.Push(t.Context(), "default", files{"b/1/a.txcl": large}.sources("")))(t, route.ErrConflict)
	must(n.Deactivate(t.Context(), own("a")))(t)
	n.push(files{"b/1/a.txcl": large})
	wantError(n.Activate(t.Context(), own("a"), 0))(t, route.ErrConflict)
}

func TestWhatIsCostlyToCompileIsRefusedByItsWeight(t *testing.T) {
	n := open(t, func(o *route.Options) { o.MaxRuleBytes = route.DefaultMaxRuleBytes })
	for name, rule := range map[string]string{
		"classes":  `WHEN .a =~ /[` + strings.Repeat(`\pL`, 300000) + `]/`,
		"folding":  `EMIT .a = &match(.b, "(?i)[` + strings.Repeat(`\x{41}-\x{1e000}`, 400) + `]")`,
		"brackets": `WHEN .a =~ /[` + strings.Repeat("[:a", 300000) + `]/`,
		"repeats":  `WHEN .a == 1` + strings.Repeat(` || .a =~ /a{1000}/`, 2000),
	} {
		_, err := n.Push(t.Context(), route.DefaultTenant, files{"t/1/fine.txcl": `EMIT .a = 1`, "t/2/" + name + ".txcl": rule}.sources(""))
		if !errors.Is(err, route.ErrConflict) || !strings.Contains(err.Error(), "t/2/"+name+".txcl") {
			t.Errorf("%s: %.300v", name, err)
		}
	}
}

func TestAStoredStackLoadsWhateverItWeighs(t *testing.T) {
	dir := t.TempDir()
	n := open(t, func(o *route.Options) { o.DataDir = dir })
	n.push(scopes(`WHEN @client.text =~ /^\pL+$/ EMIT .word = true`))
	n.close()
	open(t, func(o *route.Options) { o.DataDir, o.MaxRuleBytes = dir, 1 }).connect().expect("é", `{"word":true}`)
}
