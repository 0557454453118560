package control

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/table"
)

const lookupTimeout = 10 * time.Second

// VerificationRecord returns the name and the text of the TXT record that verifies h.
func VerificationRecord(h Hostname) (name, text string) {
	return "_txco-verify." + strings.TrimPrefix(h.Name, table.Wildcard), "txco-verify=" + h.Token
}

// Verify verifies a tenant's claim if DNS has its record. If not, the
// error is an ErrInvalid that says what DNS has instead.
func (s Hostnames) Verify(ctx context.Context, tenant, name string) (Hostname, error) {
	claim, err := findClaim(ctx, s.store.Reader, tenant, name)
	if err != nil || claim.Verified {
		return claim, err
	}
	if err := s.checkRecord(ctx, claim); err != nil {
		return Hostname{}, err
	}
	proved := claim.Token
	err = s.update(ctx, nil, func(tx *store.Tx) error {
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
	return claim, err
}

func (s Hostnames) checkRecord(ctx context.Context, h Hostname) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	name, want := VerificationRecord(h)
	// The last dot keeps the machine's search domains out of it.
	found, err := s.resolver.LookupTXT(ctx, name+".")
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
