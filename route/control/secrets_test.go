package control_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/txco/txco/route/control"
)

// keyEcho answers an HTTP op with the length of its header X-Key.
type keyEcho struct{}

func (keyEcho) RoundTrip(r *http.Request) (*http.Response, error) {
	body := fmt.Sprintf(`{"length":%d}`, len(r.Header.Get("X-Key")))
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func TestSecretsAreStoredSealed(t *testing.T) {
	dir, ctx := t.TempDir(), t.Context()
	n := open(t, func(o *control.Options) { o.DataDir, o.SecretKey, o.Transport = dir, testKey, keyEcho{} })
	check(t, n.Tenants.Create(ctx, "acme"))
	ofStack := control.Secret{Tenant: "default", Stack: "t", Name: "A"}
	check(t, n.Secrets.Set(ctx, control.Secret{Tenant: "default", Name: "A"}, []byte("hush")))
	check(t, n.Secrets.Set(ctx, ofStack, []byte("hush hush")))
	n.push(scopes(`WITH secrets.headers.X-Key.secret = "A" EXEC "https://api.example/"`))
	n.connect().expect("x", `{"length":9}`)

	check(t, n.Secrets.Remove(ctx, ofStack))
	wantError(0, n.Secrets.Remove(ctx, control.Secret{Tenant: "acme", Name: "A"}))(t, control.ErrNotFound)
	if list := must(n.Secrets.List(ctx, "default"))(t); len(list) != 1 || list[0].Stack != "" {
		t.Errorf("%+v", list)
	}
	n.connect().expect("x", `{"length":4}`)

	var file bytes.Buffer
	check(t, n.Store.Backup(ctx, &file))
	n.close()
	if bytes.Contains(file.Bytes(), []byte("hush")) {
		t.Error("the store holds a secret in the clear")
	}
	wantError(control.Open(ctx, control.Options{DataDir: dir, Postgres: storeFor(t, dir), SecretKey: make([]byte, 32)}))(t, control.ErrWrongKey)
}
