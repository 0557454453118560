package admin

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/txco/txco/route/control"
)

// maxTenantRequests is how many requests one tenant's tokens may have in progress,
// and how many traces besides.
const maxTenantRequests = 4

// errTokenReplaced ends the requests that were made with an operator's earlier token, or a deleted tenant's.
var errTokenReplaced = refuse(http.StatusUnauthorized, "the token is no longer accepted; give a current one")

// access is who may call an operation.
type access int

const (
	operatorOnly access = iota
	tenantsToo          // each confined to its own things
	agentsToo           // and a token that is only an agent's
)

// caller is who made a request. The zero caller is nobody.
type caller struct {
	operator bool
	tenant   string        // whose token it was, if not the operator's
	token    control.Token // the same
	// accepted, if not nil, ends when the token that was shown is replaced, or its tenant is deleted.
	accepted context.Context
}

// stillAccepted is false once accepted has ended.
func (c caller) stillAccepted() bool { return c.accepted == nil || c.accepted.Err() == nil }

// lapsed says why the token that was shown no longer holds, or returns "". It does not know of a revocation.
func (c caller) lapsed() string {
	switch {
	case c.token.Expired():
		return "its token has expired"
	case !c.stillAccepted():
		return "its token is no longer accepted"
	}
	return ""
}

func (c caller) String() string {
	if c.operator {
		return "operator"
	}
	return "tenant"
}

// mayName keeps a tenant from the operator's stacks and their namespaces. Package
// control takes such a name as the operator's, whichever tenant comes with it.
func (c caller) mayName(name string) error {
	if !c.operator && strings.HasPrefix(name, "_sys/") {
		return refuse(http.StatusForbidden, "%.80q is the operator's; a tenant's token touches nothing under _sys/", name)
	}
	return nil
}

// confine returns why a tenant's token may not make a request, or nil. It consults
// no store, so a refusal does not show what exists.
func confine(a access, sc scope) error {
	switch own := sc.caller.tenant; {
	case a != agentsToo && sc.caller.token.Expose != "":
		return refuse(http.StatusForbidden, "the token is only for txco expose, as the agent %s", sc.caller.token.Expose)
	case a == operatorOnly:
		return refuse(http.StatusForbidden, "only the operator can do this, and the token is tenant %s's", own)
	case sc.tenant != own:
		return refuse(http.StatusForbidden, "the token is tenant %s's, and acts for no other; leave out --tenant and --all-tenants", own)
	}
	if err := sc.caller.mayName(sc.stack); err != nil {
		return err
	}
	return sc.caller.mayName(sc.namespace)
}

// OperatorToken is the token that admits the operator. It may be replaced while it is in use.
type OperatorToken struct {
	mu sync.Mutex
	// hash is kept so that comparing does not give away the token's length.
	hash     [sha256.Size]byte
	accepted context.Context // ends when the token is replaced
	replace  context.CancelFunc
}

// NewOperatorToken returns an OperatorToken that holds token.
func NewOperatorToken(token string) *OperatorToken {
	t := &OperatorToken{hash: sha256.Sum256([]byte(token))}
	t.accepted, t.replace = context.WithCancel(context.Background())
	return t
}

// Set replaces the token. If the new one differs, what was begun with the old one ends.
func (t *OperatorToken) Set(token string) {
	hash := sha256.Sum256([]byte(token))
	t.mu.Lock()
	defer t.mu.Unlock()
	if hash == t.hash {
		return
	}
	t.replace()
	t.hash = hash
	t.accepted, t.replace = context.WithCancel(context.Background())
}

// match reports whether token is the operator's. The context ends when it no longer is.
func (t *OperatorToken) match(token string) (accepted context.Context, ok bool) {
	hash := sha256.Sum256([]byte(token))
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.accepted, subtle.ConstantTimeCompare(hash[:], t.hash[:]) == 1
}

// gate tells who holds a request's token.
type gate struct {
	node     *control.Node
	logger   *zap.Logger
	operator *OperatorToken
	warnings rate.Sometimes
}

func (g *gate) identify(r *http.Request) (caller, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	if token == "" || !strings.EqualFold(scheme, "Bearer") {
		return caller{}, refuse(http.StatusUnauthorized, "a token is required; send it as Authorization: Bearer TOKEN")
	}
	if accepted, ok := g.operator.match(token); ok {
		return caller{operator: true, accepted: accepted}, nil
	}
	known, err := g.node.Tokens.Identify(r.Context(), token)
	if errors.Is(err, control.ErrNotFound) {
		g.warnings.Do(func() { g.logger.Warn("admin token refused", zap.String("client", r.RemoteAddr)) })
		err = refuse(http.StatusUnauthorized, "%v; give the operator's, or one from `txco tenant token`", err)
	}
	return caller{tenant: known.Tenant, token: known, accepted: g.node.Tenants.Lifetime(known.Tenant)}, err
}

// headcount caps something for each tenant.
type headcount struct {
	most int
	full error

	mu       sync.Mutex
	byTenant map[string]int
}

// newHeadcount returns a headcount whose refusal is most, followed by what.
func newHeadcount(most int, what string) *headcount {
	return &headcount{most: most, full: refuse(http.StatusTooManyRequests, "%d %s", most, what), byTenant: map[string]int{}}
}

func (h *headcount) add(tenant string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byTenant[tenant] == h.most {
		return h.full
	}
	h.byTenant[tenant]++
	return nil
}

func (h *headcount) remove(tenant string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.byTenant[tenant]--
}
