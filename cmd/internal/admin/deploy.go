package admin

import (
	"context"
	"net/http"
	"strings"

	"go.uber.org/zap"

	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/lang"
)

// PushResult is what a push did, and the terms of the tenant whose stacks they are.
// The boot stack has none.
type PushResult struct {
	control.PushResult
	Terms control.Tenant `json:"terms,omitzero"`
}

// Activated is a stack that is now active, and the terms of its tenant.
type Activated struct {
	control.Stack
	Terms control.Tenant `json:"terms,omitzero"`
}

func (s *server) push(ctx context.Context, sc scope, req pushRequest) (PushResult, error) {
	for _, source := range req.Stacks {
		if err := sc.caller.mayName(source.Name); err != nil {
			return PushResult{}, err
		}
	}
	pushed, err := s.Control.Stacks.Push(ctx, sc.tenant, req.Stacks)
	if err != nil {
		return PushResult{}, err
	}
	result := PushResult{PushResult: pushed}
	for _, p := range result.Stacks {
		if !strings.HasPrefix(p.Stack, "_sys/") {
			result.Terms = s.Control.Tenants.Terms(sc.tenant)
		}
		sc.stack = p.Stack
		s.logChange("stack pushed", sc, zap.Int("version", p.Version), zap.Bool("changed", p.Changed), zap.Bool("activated", p.Activated))
	}
	return result, nil
}

func (s *server) activate(ctx context.Context, sc scope, req stackRequest) (Activated, error) {
	if err := s.reserveVersion(ctx, sc, req.Version); err != nil {
		return Activated{}, err
	}
	stack, err := s.Control.Stacks.Activate(ctx, sc.target(), req.Version)
	return Activated{Stack: stack, Terms: s.Control.Tenants.Terms(stack.Tenant)}, s.logged(err, "stack activated", sc, zap.Int("version", stack.Version))
}

func (s *server) deactivate(ctx context.Context, sc scope, _ stackRequest) (control.Stack, error) {
	stack, err := s.Control.Stacks.Deactivate(ctx, sc.target())
	return stack, s.logged(err, "stack deactivated", sc)
}

func (s *server) versions(ctx context.Context, sc scope, _ none) ([]control.Version, error) {
	return s.Control.Stacks.Versions(ctx, sc.target())
}

func (s *server) pull(ctx context.Context, sc scope, _ none) (lang.Source, error) {
	if err := s.reserveVersion(ctx, sc, sc.version); err != nil {
		return lang.Source{}, err
	}
	return s.Control.Stacks.Pull(ctx, sc.target(), sc.version)
}

// reserveVersion counts against a tenant's memory the version that it has asked to have read.
func (s *server) reserveVersion(ctx context.Context, sc scope, number int) error {
	if sc.hold == nil {
		return nil
	}
	versions, err := s.Control.Stacks.Versions(ctx, sc.target())
	for _, v := range versions {
		if v.Number == number || number == 0 && v.Current {
			return sc.hold.Grow(ctx, copies*int(v.Bytes))
		}
	}
	return err
}

func (s *server) hostnames(ctx context.Context, sc scope, _ none) ([]control.Hostname, error) {
	hostnames, err := s.Control.Hostnames.List(ctx, sc.filter())
	return list(hostnames), err
}

func (s *server) addHostname(ctx context.Context, sc scope, req hostnameRequest) (control.Hostname, error) {
	bind := s.Control.Hostnames.Claim
	if sc.caller.operator {
		bind = s.Control.Hostnames.Add
	} else if req.Verified {
		return control.Hostname{}, refuse(http.StatusForbidden, "only the operator can vouch for a name; add it without --verified, and prove it by DNS")
	}
	h, err := bind(ctx, control.Hostname{Name: req.Name, Tenant: sc.tenant, Stack: sc.stack, Verified: req.Verified})
	return h, s.logged(err, "hostname added", sc, zap.String("host", h.Name), zap.Bool("verified", h.Verified))
}

func (s *server) verifyHostname(ctx context.Context, sc scope, req hostnameRequest) (control.Hostname, error) {
	h, err := s.Control.Hostnames.Verify(ctx, sc.tenant, req.Name)
	return h, s.logged(err, "hostname verified", sc, zap.String("host", h.Name))
}

func (s *server) removeHostname(ctx context.Context, sc scope, req hostnameRequest) (none, error) {
	err := s.Control.Hostnames.Remove(ctx, sc.tenant, req.Name)
	return none{}, s.logged(err, "hostname removed", sc, zap.String("host", req.Name))
}
