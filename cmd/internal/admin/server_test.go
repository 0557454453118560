package admin

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/txco/txco/route/control"
)

// endless is a JSON string that never closes.
type endless struct{}

func (endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = 'a'
	}
	return len(p), nil
}

func TestBadRequests(t *testing.T) {
	node, err := control.Open(t.Context(), control.Options{Logger: zap.NewNop()})
	if err != nil {
		t.Fatal(err)
	}
	defer node.Close()
	handler := NewServer(ServerOptions{Control: node, Logger: zap.NewNop()}).Handler

	for _, c := range []struct {
		name, path string
		body       io.Reader
		length     int64
		want       int
	}{
		{"too long by its header", push.path, strings.NewReader("{}"), maxRequestBytes + 1, http.StatusRequestEntityTooLarge},
		{"too long in fact", push.path, io.MultiReader(strings.NewReader(`{"`), endless{}), -1, http.StatusRequestEntityTooLarge},
		{"too many values", push.path, strings.NewReader(`{"stacks":[` + strings.Repeat("{},", maxRequestCommas+1) + "{}]}"), -1, http.StatusRequestEntityTooLarge},
		{"too long for a change", setEntry.path, strings.NewReader("{}"), maxChangeBytes + 1, http.StatusRequestEntityTooLarge},
		{"unknown route", "/v1/stacks", strings.NewReader("{}"), -1, http.StatusNotFound},
		{"not JSON", push.path, strings.NewReader("stacks"), -1, http.StatusBadRequest},
		{"a misspelt query", "/v1/tenants/suspend?tenat=acme", strings.NewReader("{}"), -1, http.StatusBadRequest},
		{"a malformed query", "/v1/tenants/suspend?tenant=acme;x", strings.NewReader("{}"), -1, http.StatusBadRequest},
		{"more after the JSON", push.path, strings.NewReader("{} junk"), -1, http.StatusBadRequest},
		{"unknown field", activate.path + "?stack=a", strings.NewReader(`{"to":1}`), -1, http.StatusBadRequest},
		{"unknown stack", activate.path + "?stack=a", strings.NewReader("{}"), -1, http.StatusNotFound},
		{"every tenant", push.path + "?tenant=*", strings.NewReader(`{"stacks":[{"name":"a","files":[{"path":"1/a.txcl"}]}]}`), -1, http.StatusNotFound},
	} {
		req, resp := httptest.NewRequest(http.MethodPost, c.path, c.body), httptest.NewRecorder()
		req.ContentLength = c.length
		handler.ServeHTTP(resp, req)
		if resp.Code != c.want || !strings.HasPrefix(resp.Body.String(), `{"error":"`) {
			t.Errorf("%s: got %d %s, want %d", c.name, resp.Code, resp.Body, c.want)
		}
	}
}
