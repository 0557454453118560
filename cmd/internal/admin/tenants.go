package admin

import (
	"cmp"
	"context"
	"net/http"

	"go.uber.org/zap"

	"github.com/txco/txco/route/control"
)

// Tenants, their terms and their tokens.
var (
	listTenants   = define("GET", "/v1/tenants", operatorOnly, (*server).tenants)
	createTenant  = define("POST", "/v1/tenants/create", operatorOnly, (*server).createTenant)
	suspendTenant = define("POST", "/v1/tenants/suspend", operatorOnly, (*server).suspend)
	resumeTenant  = define("POST", "/v1/tenants/resume", operatorOnly, (*server).resume)
	limitTenant   = define("POST", "/v1/tenants/limits", operatorOnly, (*server).limit)
	listTokens    = define("GET", "/v1/tokens", operatorOnly, (*server).tokens)
	createToken   = define("POST", "/v1/tokens/create", operatorOnly, (*server).createToken)
	revokeTokens  = define("POST", "/v1/tokens/revoke", operatorOnly, (*server).revokeTokens)
)

type suspension struct {
	Status int    `json:"status,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Limits is a change to a tenant's limits. A nil field keeps its value.
type Limits struct {
	Rate     *float64 `json:"rate,omitempty"`
	Burst    *int     `json:"burst,omitempty"`
	MaxConns *int     `json:"max_conns,omitempty"`
	ConnRate *float64 `json:"conn_rate,omitempty"`
}

type revocation struct {
	ID  string `json:"id,omitempty"`
	All bool   `json:"all,omitempty"`
}

// Tenants lists every tenant.
func (c *Client) Tenants(ctx context.Context) ([]control.Tenant, error) {
	return call(ctx, c, listTenants, scope{}, none{})
}

// CreateTenant creates the client's tenant.
func (c *Client) CreateTenant(ctx context.Context) (control.Tenant, error) {
	return call(ctx, c, createTenant, scope{}, none{})
}

// Suspend denies the tenant's events. A zero status or reason is the usual one.
func (c *Client) Suspend(ctx context.Context, status int, reason string) (control.Tenant, error) {
	return call(ctx, c, suspendTenant, scope{}, suspension{Status: status, Reason: reason})
}

// Resume ends the tenant's suspension.
func (c *Client) Resume(ctx context.Context) (control.Tenant, error) {
	return call(ctx, c, resumeTenant, scope{}, none{})
}

// Limit changes the tenant's limits.
func (c *Client) Limit(ctx context.Context, change Limits) (control.Tenant, error) {
	return call(ctx, c, limitTenant, scope{}, change)
}

// Tokens lists the tenant's tokens, without their secrets.
func (c *Client) Tokens(ctx context.Context) ([]control.Token, error) {
	return call(ctx, c, listTokens, scope{}, none{})
}

// CreateToken gives the tenant one more token.
func (c *Client) CreateToken(ctx context.Context, terms control.TokenTerms) (control.Token, error) {
	return call(ctx, c, createToken, scope{}, terms)
}

// RevokeTokens revokes one of the tenant's tokens, or with no id all of them.
func (c *Client) RevokeTokens(ctx context.Context, id string) ([]control.Token, error) {
	return call(ctx, c, revokeTokens, scope{}, revocation{ID: id, All: id == ""})
}

func (s *server) tenants(ctx context.Context, _ scope, _ none) ([]control.Tenant, error) {
	return s.Control.Tenants.List(ctx)
}

// terms returns those of each tenant in a scope.
func (s *server) terms(ctx context.Context, sc scope) ([]control.Tenant, error) {
	if sc.tenant != AllTenants {
		return []control.Tenant{s.Control.Tenants.Terms(sc.tenant)}, nil
	}
	tenants, err := s.Control.Tenants.List(ctx)
	for i, t := range tenants {
		tenants[i] = cmp.Or(s.Control.Tenants.Terms(t.Slug), t) // another node may have only just created it
	}
	return tenants, err
}

func (s *server) createTenant(ctx context.Context, sc scope, _ none) (control.Tenant, error) {
	err := s.Control.Tenants.Create(ctx, sc.tenant)
	return control.Tenant{Slug: sc.tenant}, s.logged(err, "tenant created", sc)
}

func (s *server) suspend(ctx context.Context, sc scope, req suspension) (control.Tenant, error) {
	t, err := s.Control.Tenants.Update(ctx, sc.tenant, func(t *control.Tenant) { t.Suspended, t.Status, t.Reason = true, req.Status, req.Reason })
	return t, s.logged(err, "tenant suspended", sc)
}

func (s *server) resume(ctx context.Context, sc scope, _ none) (control.Tenant, error) {
	t, err := s.Control.Tenants.Update(ctx, sc.tenant, func(t *control.Tenant) { t.Suspended, t.Status, t.Reason = false, 0, "" })
	return t, s.logged(err, "tenant resumed", sc)
}

func (s *server) limit(ctx context.Context, sc scope, req Limits) (control.Tenant, error) {
	t, err := s.Control.Tenants.Update(ctx, sc.tenant, func(t *control.Tenant) {
		assign(&t.Rate, req.Rate)
		assign(&t.Burst, req.Burst)
		assign(&t.MaxConns, req.MaxConns)
		assign(&t.ConnRate, req.ConnRate)
	})
	if err == nil && req != (Limits{}) {
		s.logChange("tenant limited", sc, zap.Float64("rate", t.Rate), zap.Int("burst", t.Burst), zap.Int("max_conns", t.MaxConns), zap.Float64("conn_rate", t.ConnRate))
	}
	return t, err
}

func assign[T any](field, given *T) {
	if given != nil {
		*field = *given
	}
}

func (s *server) tokens(ctx context.Context, sc scope, _ none) ([]control.Token, error) {
	return s.Control.Tokens.List(ctx, sc.filter())
}

func (s *server) createToken(ctx context.Context, sc scope, req control.TokenTerms) (control.Token, error) {
	token, err := s.Control.Tokens.Create(ctx, sc.tenant, req)
	return token, s.logged(err, "token created", sc, zap.String("id", token.ID))
}

func (s *server) revokeTokens(ctx context.Context, sc scope, req revocation) ([]control.Token, error) {
	if req.All == (req.ID != "") {
		return nil, refuse(http.StatusBadRequest, `give either a token's "id" or "all": true`)
	}
	revoked, err := s.Control.Tokens.Revoke(ctx, sc.tenant, req.ID)
	if err != nil {
		return nil, err
	}
	for _, token := range revoked {
		s.logChange("token revoked", sc, zap.String("id", token.ID))
	}
	return revoked, nil
}
