package tlsmgr

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"
)

const challengeReadTimeout = 5 * time.Second

// challenges is an acmez.Solver that keeps open challenges in storage, so that
// any process sharing the storage can answer the CA.
type challenges struct {
	storage certmagic.Storage
	allowed func(name string) bool
}

func challengeKey(kind, name string) string {
	return path.Join("challenges", kind, certmagic.StorageKeys.Safe(name)+".json")
}

func (c *challenges) Present(ctx context.Context, challenge acme.Challenge) error {
	return storeJSON(ctx, c.storage, challengeKey(challenge.Type, challenge.Identifier.Value), &challenge)
}

func (c *challenges) CleanUp(ctx context.Context, challenge acme.Challenge) error {
	return c.storage.Delete(context.WithoutCancel(ctx), challengeKey(challenge.Type, challenge.Identifier.Value))
}

// find reads storage only for an allowed name: anyone can ask for any other.
func (c *challenges) find(kind, name string) (challenge acme.Challenge, err error) {
	if !c.allowed(name) {
		return challenge, fs.ErrNotExist
	}
	ctx, cancel := context.WithTimeout(context.Background(), challengeReadTimeout)
	defer cancel()
	data, err := c.storage.Load(ctx, challengeKey(kind, name))
	if err == nil {
		err = json.Unmarshal(data, &challenge)
	}
	return challenge, err
}

// certificate answers TLS-ALPN-01.
func (c *challenges) certificate(name string) (*tls.Certificate, error) {
	challenge, err := c.find(acme.ChallengeTypeTLSALPN01, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no ACME challenge is open for %.255q", name)
	}
	if err != nil {
		return nil, fmt.Errorf("ACME challenge for %q: %w", name, err)
	}
	return acmez.TLSALPN01ChallengeCert(challenge)
}

// ServeHTTP answers HTTP-01.
func (c *challenges) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if certmagic.LooksLikeHTTPChallenge(r) {
		host := url.URL{Host: strings.ToLower(r.Host)}
		challenge, err := c.find(acme.ChallengeTypeHTTP01, host.Hostname())
		if err == nil && r.URL.Path == challenge.HTTP01ResourcePath() {
			w.Header().Set("Content-Type", "text/plain")
			_, _ = io.WriteString(w, challenge.KeyAuthorization)
			return
		}
	}
	http.NotFound(w, r)
}
