package table

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"sync/atomic"

	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/fairrate"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/internal/topics"
	"github.com/txco/txco/route/internal/turns"
	"github.com/txco/txco/route/internal/usage"
	"github.com/txco/txco/route/processor"
)

var slugPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)

// CheckSlug returns why slug cannot name a tenant, or nil.
func CheckSlug(slug string) error {
	if !slugPattern.MatchString(slug) {
		return fmt.Errorf("%.80q is not a tenant's name: use up to 63 lower-case letters, digits, _ and -, starting with a letter or digit", slug)
	}
	return nil
}

// Tenant is a tenant as one Table has it.
type Tenant struct {
	store.Tenant // its terms, with the node's MaxConns if it has none of its own
	*Shares
	Limiter *fairrate.Limiter // nil for no limit
}

// Shares are a tenant's shares of the node. They pass from Table to Table until it is deleted.
type Shares struct {
	Conns      atomic.Int64 // the connections that have a slot
	Memory     *held.Account
	Turns      *turns.Gate
	Topics     *topics.Space
	UsageLines usage.Share
	Traffic    usage.TenantTraffic
	// Lifetime ends when the tenant is deleted, and stays so if another takes its name.
	Lifetime context.Context

	end       context.CancelFunc
	compiling chan struct{} // a lock that a context can give up on
}

func (l *Live) newShares(slug string) *Shares {
	s := &Shares{Memory: l.options.Memory.Account(), Turns: l.options.Scheduler.Gate(), compiling: make(chan struct{}, 1)}
	s.Topics = topics.NewSpace(slug, s.Memory, l.options.Topics)
	s.Lifetime, s.end = context.WithCancel(context.Background())
	return s
}

// Shares returns a tenant's shares, or the operator's if there is no such tenant.
func (l *Live) Shares(slug string) *Shares {
	if t := l.Load().Tenants.Get(slug); t != nil {
		return t.Shares
	}
	return l.operator
}

// newTenant returns a tenant with new terms. Old is nil for a tenant that is itself new.
func (l *Live) newTenant(terms store.Tenant, old *Tenant) *Tenant {
	t := &Tenant{Tenant: terms}
	t.MaxConns = cmp.Or(t.MaxConns, l.options.MaxConns)
	if t.Rate > 0 {
		t.Limiter = fairrate.New(t.Rate, cmp.Or(t.Burst, int(math.Ceil(t.Rate))))
	}
	if old == nil {
		t.Shares = l.newShares(t.Slug)
		return t
	}
	t.Shares = old.Shares
	if old.Rate == t.Rate && old.Burst == t.Burst {
		t.Limiter = old.Limiter
	}
	return t
}

// TakeSlot counts one more connection in Conns, unless the tenant has all that it may.
func (t *Tenant) TakeSlot() bool {
	for {
		open := t.Conns.Load()
		if t.MaxConns > 0 && open >= int64(t.MaxConns) {
			return false
		}
		if t.Conns.CompareAndSwap(open, open+1) {
			return true
		}
	}
}

// Denial returns why a connection's events are turned away, whatever their rate, or nil.
func (t *Tenant) Denial(hasSlot bool) *processor.DeniedError {
	switch {
	case t.Suspended:
		return &processor.DeniedError{Status: cmp.Or(t.Status, 403), Reason: cmp.Or(t.Reason, "suspended"), Suspended: true}
	case !hasSlot:
		return &processor.DeniedError{Status: 503, Reason: "too many connections"}
	}
	return nil
}
