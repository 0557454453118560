package control_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route/control"
)

func TestTenants(t *testing.T) {
	n := open(t)
	check(t, n.Tenants.Create(t.Context(), "acme"))
	wantError(0, n.Tenants.Create(t.Context(), "acme"))(t, control.ErrConflict)
	wantError(0, n.Tenants.Create(t.Context(), "Not ok"))(t, control.ErrInvalid)
	must(n.Tenants.Update(t.Context(), "acme", func(terms *control.Tenant) { terms.Rate = 5 }))(t)
	must(n.Tenants.Update(t.Context(), "acme", func(terms *control.Tenant) { terms.Suspended, terms.Slug = true, "default" }))(t)
	wantError(n.Tenants.Update(t.Context(), "nobody", func(*control.Tenant) {}))(t, control.ErrNotFound)
	wantError(n.Tenants.Update(t.Context(), "acme", func(terms *control.Tenant) { terms.Reason = "a\nb" }))(t, control.ErrInvalid)
	if got := must(n.Tenants.List(t.Context()))(t); !slices.Equal(got, []control.Tenant{{Slug: "acme", Suspended: true, Rate: 5}, {Slug: "default"}}) {
		t.Errorf("%+v", got)
	}
}

func TestTokens(t *testing.T) {
	n := open(t)
	check(t, n.Tenants.Create(t.Context(), "acme"))
	first, second := must(n.Tokens.Create(t.Context(), "acme", control.TokenTerms{}))(t), must(n.Tokens.Create(t.Context(), "acme", control.TokenTerms{}))(t)
	if tenant := must(n.Tokens.Identify(t.Context(), first.Secret))(t).Tenant; tenant != "acme" {
		t.Error(tenant)
	}
	for _, wrong := range []string{"", first.ID, first.Secret + "x", strings.Replace(first.Secret, first.ID, second.ID, 1)} {
		wantError(n.Tokens.Identify(t.Context(), wrong))(t, control.ErrNotFound)
	}
	wantError(n.Tokens.Revoke(t.Context(), "default", first.ID))(t, control.ErrNotFound)
	must(n.Tokens.Revoke(t.Context(), "acme", first.ID))(t)
	wantError(n.Tokens.Identify(t.Context(), first.Secret))(t, control.ErrNotFound)
	if left := must(n.Tokens.List(t.Context(), "acme"))(t); len(left) != 1 || left[0].ID != second.ID || left[0].Secret != "" {
		t.Errorf("%+v", left)
	}
	must(n.Tokens.Revoke(t.Context(), "acme", ""))(t)
	wantError(n.Tokens.Identify(t.Context(), second.Secret))(t, control.ErrNotFound)
}

func TestABackupOpens(t *testing.T) {
	n := open(t, func(o *control.Options) { o.DataDir = t.TempDir() })
	n.push(kvRules("t"))
	n.connect().expect(`{"incr":"n"}`, `{"v":1}`)
	var copied bytes.Buffer
	check(t, n.Store.Backup(t.Context(), &copied))
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "txco.db"), copied.Bytes(), 0o600))
	open(t, func(o *control.Options) { o.DataDir = dir }).connect().expect(`{"incr":"n"}`, `{"v":2}`)
}
