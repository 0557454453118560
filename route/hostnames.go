package route

import (
	"cmp"
	"context"
	"crypto/rand"
	"net"
	"path"
	"regexp"
	"strings"

	"golang.org/x/net/idna"

	"github.com/txco/txco/route/internal/store"
)

// Hostname binds a name to a stack. Once it is verified, connections that ask
// for the name enter that stack's inlet. A Name such as *.dev.example.com stands for every name
// directly under it that has no verified binding of its own. It needs no Stack, if it is for agents only.
type Hostname struct {
	Name     string `json:"name"`
	Tenant   string `json:"tenant"`
	Stack    string `json:"stack"`
	Verified bool   `json:"verified"`
	// Token is what the name's DNS must show for it to be verified.
	Token string `json:"token,omitempty"`
}

func hostnameOf(h store.Hostname) Hostname {
	return Hostname{h.Name, h.Tenant, h.Stack, h.Verified, h.Token}
}

// canonicalHost returns an SNI in lower case, less any port and last dot.
func canonicalHost(sni string) string {
	if strings.Contains(sni, ":") {
		if host, _, err := net.SplitHostPort(sni); err == nil {
			sni = host
		}
	}
	return strings.ToLower(strings.TrimSuffix(sni, "."))
}

var (
	hostProfile = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.BidiRule(), idna.VerifyDNSLength(true))
	hostPattern = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)
)

// wildcard begins a binding that covers every name directly under the rest.
const wildcard = "*."

// parseHostname returns a name as clients will send it.
func parseHostname(name string) (string, error) {
	ascii, err := hostProfile.ToASCII(strings.TrimSuffix(strings.TrimSpace(name), "."))
	if err != nil || !hostPattern.MatchString(ascii) || net.ParseIP(ascii) != nil {
		return "", refuse(ErrInvalid, "%.80q is not a hostname: give a DNS name such as shop.example.com, with no scheme or port", name)
	}
	return ascii, nil
}

// parseBinding is parseHostname for what may be a wildcard.
func parseBinding(name string) (string, error) {
	parent, isWildcard := strings.CutPrefix(strings.TrimSpace(name), wildcard)
	parent, err := parseHostname(parent)
	switch {
	case err != nil || !isWildcard:
		return parent, err
	case !strings.Contains(parent, ".") && parent != "localhost":
		return "", refuse(ErrInvalid, "%.80q would cover a whole top-level domain: give one such as *.dev.example.com", name)
	}
	return wildcard + parent, nil
}

// isLocal reports whether a name can only mean this machine.
func isLocal(name string) bool {
	return name == "localhost" || strings.HasSuffix(name, ".localhost") || strings.HasSuffix(name, ".local.thanks.computer")
}

// AddHostname binds a name on the operator's word, or binds it anew. The name is
// verified if h says so, if it already was, or if it is local and
// Options.AutoVerifyLocal is set. The stack need not exist yet.
func (r *Router) AddHostname(ctx context.Context, h Hostname) (Hostname, error) {
	return r.bind(ctx, h, true)
}

// ClaimHostname is AddHostname on a tenant's word, which verifies nothing.
func (r *Router) ClaimHostname(ctx context.Context, h Hostname) (Hostname, error) {
	return r.bind(ctx, h, false)
}

func (r *Router) bind(ctx context.Context, h Hostname, operator bool) (Hostname, error) {
	name, err := parseBinding(h.Name)
	if err != nil {
		return Hostname{}, err
	}
	err = Target{h.Tenant, h.Stack}.Validate()
	if h.Stack == "" && strings.HasPrefix(name, wildcard) {
		err = checkSlug(h.Tenant)
	}
	if err != nil {
		return Hostname{}, err
	}
	if parent, last := path.Split(h.Stack); parent != "" && strings.HasPrefix(last, "_") {
		return Hostname{}, refuse(ErrInvalid, "%s is an inlet: bind the name to %s, and each listener finds its own inlet", h.Stack, path.Clean(parent))
	}
	var claim store.Hostname
	err = r.update(ctx, nil, func(tx *store.Tx) error {
		claim, err = claimFor(ctx, tx, h.Tenant, name)
		if err != nil {
			return err
		}
		if !operator && claim.Token == "" {
			if err := checkClaims(ctx, tx, h.Tenant); err != nil {
				return err
			}
		}
		claim.Stack, claim.Token = h.Stack, cmp.Or(claim.Token, strings.ToLower(rand.Text()))
		claim.Verified = claim.Verified || operator && (h.Verified || r.options.AutoVerifyLocal && isLocal(name))
		return tx.SaveHostname(ctx, claim)
	})
	if err != nil {
		return Hostname{}, err
	}
	return hostnameOf(claim), nil
}

// checkClaims keeps a tenant from filling the store with names that are not its own.
func checkClaims(ctx context.Context, tx *store.Tx, tenant string) error {
	const most = 1000
	n, err := tx.CountUnverified(ctx, tenant)
	if err == nil && n >= most {
		return refuse(ErrConflict, "the tenant has %d hostnames that are not verified: verify or remove some first", most)
	}
	return err
}

// claimFor returns a tenant's claim on a name, or a blank one, unless the name
// belongs to another.
func claimFor(ctx context.Context, tx *store.Tx, tenant, name string) (store.Hostname, error) {
	own := store.Hostname{Name: name, Tenant: tenant}
	claims, err := tx.Claims(ctx, name)
	for _, claim := range claims {
		if claim.Tenant == tenant {
			own = claim
		} else if claim.Verified {
			return own, refuse(ErrConflict, "%s belongs to another tenant, which must remove it first", name)
		}
	}
	return own, cmp.Or(err, requireTenant(ctx, tx.Reader, tenant))
}

// RemoveHostname removes a tenant's claim on a name. Connections that it routed
// close at their next event.
func (r *Router) RemoveHostname(ctx context.Context, tenant, name string) error {
	return r.update(ctx, nil, func(tx *store.Tx) error {
		claim, err := findClaim(ctx, tx.Reader, tenant, name)
		if err != nil {
			return err
		}
		claim.Removed = true
		return tx.SaveHostname(ctx, claim)
	})
}

func findClaim(ctx context.Context, db store.Reader, tenant, name string) (store.Hostname, error) {
	name, err := parseBinding(name)
	if err != nil {
		return store.Hostname{}, err
	}
	claims, err := db.Claims(ctx, name)
	if err != nil {
		return store.Hostname{}, err
	}
	for _, claim := range claims {
		if claim.Tenant == tenant {
			return claim, nil
		}
	}
	return store.Hostname{}, refuse(ErrNotFound, "tenant %.80q has no hostname %s; txco hostnames list shows those it has", tenant, name)
}

// Hostnames returns a tenant's hostnames, or with no tenant everyone's.
func (r *Router) Hostnames(ctx context.Context, tenant string) ([]Hostname, error) {
	return listOf(ctx, r, tenant, r.store.Hostnames, hostnameOf)
}
