package control

import (
	"cmp"
	"context"
	"crypto/rand"
	"net"
	"path"
	"regexp"
	"strings"

	"golang.org/x/net/idna"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/table"
)

// Hostnames binds names to stacks, and verifies that they are their tenants'.
type Hostnames struct {
	state
	autoVerifyLocal bool
	resolver        *net.Resolver
}

// Hostname is a tenant's claim on a name, and the stack that the name leads to.
type Hostname = store.Hostname

var (
	hostProfile = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.BidiRule(), idna.VerifyDNSLength(true))
	hostPattern = regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`)
)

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
	parent, isWildcard := strings.CutPrefix(strings.TrimSpace(name), table.Wildcard)
	parent, err := parseHostname(parent)
	switch {
	case err != nil || !isWildcard:
		return parent, err
	case !strings.Contains(parent, ".") && parent != "localhost":
		return "", refuse(ErrInvalid, "%.80q would cover a whole top-level domain: give one such as *.dev.example.com", name)
	}
	return table.Wildcard + parent, nil
}

// isLocal reports whether a name can only mean this machine.
func isLocal(name string) bool {
	return name == "localhost" || strings.HasSuffix(name, ".localhost") || strings.HasSuffix(name, ".local.thanks.computer")
}

// Add binds a name for the operator, or binds it anew. The name is
// verified if h says so, if it already was, or if it is local and
// Options.AutoVerifyLocal is set. The stack need not exist yet.
func (s Hostnames) Add(ctx context.Context, h Hostname) (Hostname, error) {
	return s.bind(ctx, h, true)
}

// Claim is Add for a tenant, who cannot declare a name verified.
func (s Hostnames) Claim(ctx context.Context, h Hostname) (Hostname, error) {
	return s.bind(ctx, h, false)
}

func (s Hostnames) bind(ctx context.Context, h Hostname, operator bool) (Hostname, error) {
	name, err := parseBinding(h.Name)
	if err != nil {
		return Hostname{}, err
	}
	err = route.Target{Tenant: h.Tenant, Stack: h.Stack}.Validate()
	if h.Stack == "" && strings.HasPrefix(name, table.Wildcard) {
		err = table.CheckSlug(h.Tenant)
	}
	if err != nil {
		return Hostname{}, invalid(err)
	}
	if parent, last := path.Split(h.Stack); parent != "" && strings.HasPrefix(last, "_") {
		return Hostname{}, refuse(ErrInvalid, "%s is an inlet: bind the name to %s, and each listener finds its own inlet", h.Stack, path.Clean(parent))
	}
	var claim Hostname
	err = s.update(ctx, nil, func(tx *store.Tx) error {
		claim, err = claimFor(ctx, tx, h.Tenant, name)
		if err != nil {
			return err
		}
		if isNew := claim.Token == ""; isNew && !operator {
			if err := checkClaims(ctx, tx, h.Tenant); err != nil {
				return err
			}
		}
		claim.Stack, claim.Token = h.Stack, cmp.Or(claim.Token, strings.ToLower(rand.Text()))
		claim.Verified = claim.Verified || operator && (h.Verified || s.autoVerifyLocal && isLocal(name))
		return tx.SaveHostname(ctx, claim)
	})
	return claim, err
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
func claimFor(ctx context.Context, tx *store.Tx, tenant, name string) (Hostname, error) {
	own := Hostname{Name: name, Tenant: tenant}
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

// Remove removes a tenant's claim on a name. Connections that it routed
// close at their next event.
func (s Hostnames) Remove(ctx context.Context, tenant, name string) error {
	return s.update(ctx, nil, func(tx *store.Tx) error {
		claim, err := findClaim(ctx, tx.Reader, tenant, name)
		if err != nil {
			return err
		}
		claim.Removed = true
		return tx.SaveHostname(ctx, claim)
	})
}

func findClaim(ctx context.Context, db store.Reader, tenant, name string) (Hostname, error) {
	name, err := parseBinding(name)
	if err != nil {
		return Hostname{}, err
	}
	claims, err := db.Claims(ctx, name)
	if err != nil {
		return Hostname{}, err
	}
	for _, claim := range claims {
		if claim.Tenant == tenant {
			return claim, nil
		}
	}
	return Hostname{}, refuse(ErrNotFound, "tenant %.80q has no hostname %s; txco hostnames list shows those it has", tenant, name)
}

// List returns a tenant's hostnames, or with no tenant everyone's.
func (s Hostnames) List(ctx context.Context, tenant string) ([]Hostname, error) {
	return listOf(ctx, s.store, tenant, s.store.Hostnames)
}
