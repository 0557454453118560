package admin

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// NewRemoteServer returns the API's server for a network address. Every request
// needs a bearer token.
func NewRemoteServer(o ServerOptions, operatorToken string) *http.Server {
	srv := NewServer(o)
	api, want := srv.Handler, sha256.Sum256([]byte(operatorToken))
	srv.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		if got := sha256.Sum256([]byte(token)); !ok || token == "" || subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			reply(w, http.StatusUnauthorized, failure{Error: "the token is not accepted"})
			return
		}
		api.ServeHTTP(w, r)
	})
	return srv
}
