package route

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/txco/txco/route/internal/store"
)

const lookupTimeout = 10 * time.Second

// Record returns the name and the text of the TXT record that verifies h.
func (h Hostname) Record() (name, text string) {
	return "_txco-verify." + strings.TrimPrefix(h.Name, wildcard), "txco-verify=" + h.Token
}

// VerifyHostname verifies a tenant's claim if DNS has its record. If not, the
// error is an ErrInvalid that says what DNS has instead.
func (r *Router) VerifyHostname(ctx context.Context, tenant, name string) (Hostname, error) {
	claim, err := findClaim(ctx, r.store.Reader, tenant, name)
	if err != nil || claim.Verified {
		return hostnameOf(claim), err
	}
	if err := r.checkRecord(ctx, hostnameOf(claim)); err != nil {
		return Hostname{}, err
	}
	proved := claim.Token
	err = r.update(ctx, nil, func(tx *store.Tx) error {
		claim, err = claimFor(ctx, tx, tenant, claim.Name)
		if err != nil {
			return err
		}
		if claim.Token != proved {
			return refuse(ErrConflict, "%s was removed while it was being verified: add it again", claim.Name)
		}
		claim.Verified = true
		return tx.SaveHostname(ctx, claim)
	})
	if err != nil {
		return Hostname{}, err
	}
	return hostnameOf(claim), nil
}

func (r *Router) checkRecord(ctx context.Context, h Hostname) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	name, want := h.Record()
	// The last dot keeps the machine's search domains out of it.
	found, err := cmp.Or(r.options.Resolver, net.DefaultResolver).LookupTXT(ctx, name+".")
	failure, _ := errors.AsType[*net.DNSError](err)
	switch {
	case slices.ContainsFunc(found, func(text string) bool { return strings.TrimSpace(text) == want }):
		return nil
	case len(found) > 0:
		return refuse(ErrInvalid, "the TXT record %s holds %.100q, not %q: correct it, or wait for the old one to expire", name, found[:min(len(found), 5)], want)
	case failure == nil || failure.IsNotFound:
		return refuse(ErrInvalid, "found no TXT record at %s: add one that holds %q, and try again once DNS has it", name, want)
	}
	return refuse(ErrInvalid, "cannot look up the TXT record %s (%s): try again, or check --dns-resolver", name, failure.Err)
}

// Certifiable reports whether a public certificate may be ordered for a name: it is verified
// itself or an agent exposes it, and it is not local. It reads no store.
func (r *Router) Certifiable(name string) bool {
	return r.table.Load().certifiable(canonicalHost(name))
}

// CertifiableNames returns every name that is Certifiable, and a channel that is
// closed at the next change of any kind.
func (r *Router) CertifiableNames() (names []string, changed <-chan struct{}) {
	t := r.table.Load()
	names = slices.AppendSeq(slices.Collect(t.hosts.Keys()), t.exposed.Keys())
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !t.certifiable(name) }), t.replaced
}

func (t *table) certifiable(name string) bool {
	return !isLocal(name) && !strings.HasPrefix(name, wildcard) && (t.hosts.Get(name) != Target{} || t.exposes(name))
}
