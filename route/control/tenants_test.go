package control_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/txco/txco/route"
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

// heldRequests answers each HTTP op once the test has received from it twice.
type heldRequests chan struct{}

func (h heldRequests) RoundTrip(*http.Request) (*http.Response, error) {
	h <- struct{}{}
	h <- struct{}{}
	return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
}

func TestADeletedTenantLeavesNothingToTheNextOfItsName(t *testing.T) {
	ctx, requests, steps := t.Context(), make(heldRequests), new(atomic.Int64)
	n := open(t, func(o *control.Options) {
		o.Transport, o.Listeners = requests, map[string]route.Target{"default": {Tenant: "acme", Stack: "t"}}
		o.Faults = func(step string) error {
			if strings.Contains(step, "DELETE FROM kv WHERE (tenant") && strings.Contains(step, "tenant = $1") {
				steps.Add(1)
			}
			return nil
		}
	})
	check(t, n.Tenants.Create(ctx, "acme"))
	n.pushAs("acme", scopes(
		`WHEN exists @client.json.0 WITH items = [{key: key, value: 1} FOR key IN @client.json] EXEC "txco://kv/mset"`,
		`WHEN @client.text == "late" EXEC "http://slow.test/"`,
		`WHEN @client.text == "late" WITH key = "late", value = 1 EXEC "txco://kv/set"`))
	c := n.connect()
	for i := range 11 {
		var names []int
		for len(names) < 200 {
			names = append(names, 200*i+len(names))
		}
		must(c.try(string(must(json.Marshal(names))(t))))(t)
	}
	keys := func() []control.Entry {
		return must(n.KV.List(ctx, control.Key{Tenant: "acme", Namespace: "t"}))(t).Entries
	}
	if len(keys()) == 0 {
		t.Fatal("nothing was stored")
	}
	late := make(chan error)
	go func() {
		_, err := c.try("late")
		late <- err
	}()
	<-requests
	check(t, n.Tenants.Delete(ctx, "acme"))
	check(t, n.Tenants.Create(ctx, "acme"))
	<-requests
	if err := <-late; !errors.Is(err, route.ErrRerouted) || len(keys()) > 0 {
		t.Errorf("the earlier tenant's run gave %v, and the later one has the keys %v", err, keys())
	}
	if postgres != nil && steps.Load() != 3 { // a single node has yet to fold them
		t.Errorf("2,200 keys were deleted in %d steps", steps.Load())
	}
}
