package route

import (
	"cmp"
	"context"
	"errors"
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

// Tenant is an owner of stacks, and the terms on which its events are admitted.
type Tenant struct {
	Slug string `json:"slug"`
	// Suspended denies every event with Status and Reason, or "403 suspended".
	Suspended bool   `json:"suspended"`
	Status    int    `json:"status,omitempty"`
	Reason    string `json:"reason,omitempty"`
	// Rate is the events allowed each second, with bursts of Burst, or of a
	// second's worth if that is zero. A zero Rate is no limit.
	Rate  float64 `json:"rate,omitempty"`
	Burst int     `json:"burst,omitempty"`
	// MaxConns, unless zero, stands in for Options.MaxConnsPerTenant.
	MaxConns int `json:"max_conns,omitempty"`
	// ConnRate is the events that one connection may raise each second, with bursts of a
	// second's worth. Further ones wait. Zero is no limit.
	ConnRate float64 `json:"conn_rate,omitempty"`
}

var (
	slugPattern   = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)
	reasonPattern = regexp.MustCompile(`^[ -~]{0,128}$`)
)

func checkSlug(slug string) error {
	if !slugPattern.MatchString(slug) {
		return refuse(ErrInvalid, "%.80q is not a tenant's name: use up to 63 lower-case letters, digits, _ and -, starting with a letter or digit", slug)
	}
	return nil
}

func (t Tenant) check() error {
	switch {
	case t.Status != 0 && (t.Status < 400 || t.Status > 599):
		return refuse(ErrInvalid, "the status must be from 400 to 599, not %d", t.Status)
	case !reasonPattern.MatchString(t.Reason):
		return refuse(ErrInvalid, "the reason must be up to 128 printable ASCII characters, such as payment_required")
	case !(t.Rate >= 0 && t.Rate <= math.MaxInt32) || !(t.ConnRate >= 0 && t.ConnRate <= math.MaxInt32) || t.Burst < 0 || t.MaxConns < 0:
		return refuse(ErrInvalid, "a limit must be a positive number, or 0 for none")
	}
	return nil
}

// CreateTenant adds a tenant, with no limits.
func (r *Router) CreateTenant(ctx context.Context, slug string) error {
	if err := checkSlug(slug); err != nil {
		return err
	}
	return r.update(ctx, nil, func(tx *store.Tx) error {
		if err := requireTenant(ctx, tx.Reader, slug); !errors.Is(err, ErrNotFound) {
			return cmp.Or(err, refuse(ErrConflict, "tenant %s exists already", slug))
		}
		// Writes that were under way when an earlier tenant of this name was deleted may have left keys.
		if err := tx.RemoveTenant(ctx, slug); err != nil {
			return err
		}
		return tx.SaveTenant(ctx, store.Tenant{Slug: slug})
	})
}

// UpdateTenant changes a tenant's terms, from its next event on, and returns them.
// Its slug cannot be changed.
func (r *Router) UpdateTenant(ctx context.Context, slug string, change func(*Tenant)) (t Tenant, _ error) {
	err := r.updateUrgently(ctx, func(tx *store.Tx) (err error) {
		t, err = findTenant(ctx, tx.Reader, slug)
		if err != nil {
			return err
		}
		change(&t)
		t.Slug = slug
		if err := t.check(); err != nil {
			return err
		}
		return tx.SaveTenant(ctx, store.Tenant(t))
	})
	return t, err
}

// Tenants lists every tenant.
func (r *Router) Tenants(ctx context.Context) ([]Tenant, error) {
	tenants, err := r.store.Tenants(ctx)
	return mapped(tenants, func(t store.Tenant) Tenant { return Tenant(t) }), err
}

func findTenant(ctx context.Context, db store.Reader, slug string) (Tenant, error) {
	t, err := db.Tenant(ctx, slug)
	if errors.Is(err, store.ErrNotFound) {
		err = errNoTenant(slug)
	}
	return Tenant(t), err
}

func errNoTenant(slug string) error {
	return refuse(ErrNotFound, "there is no tenant %.80q; txco tenant list shows those there are", slug)
}

func requireTenant(ctx context.Context, db store.Reader, slug string) error {
	_, err := findTenant(ctx, db, slug)
	return err
}

// tenant is the admission gate of one tenant, as its terms stand in one table.
type tenant struct {
	Tenant
	*shares
	limiter *fairrate.Limiter // nil for no limit
}

// shares is what a tenant has of the node. It is handed on from table to table.
type shares struct {
	conns      atomic.Int64
	memory     *held.Account
	turns      *turns.Gate
	topics     *topics.Space
	usageLines usage.Share
	compiling  chan struct{} // a lock that a context can give up on
}

func (r *Router) newShares(slug string) *shares {
	s := &shares{memory: r.options.Memory.Account(), turns: r.scheduler.Gate(), compiling: make(chan struct{}, 1)}
	s.topics = topics.NewSpace(slug, s.memory, topics.Options{
		MaxQueueBytes: cmp.Or(r.options.MaxQueueBytes, DefaultMaxQueueBytes), Clock: r.options.Clock, Fleet: r.fleet,
	})
	return s
}

func (r *Router) newTenant(terms Tenant, old *tenant) *tenant {
	t := &tenant{Tenant: terms}
	if terms.Rate > 0 {
		t.limiter = fairrate.New(terms.Rate, cmp.Or(terms.Burst, int(math.Ceil(terms.Rate))))
	}
	if old == nil {
		t.shares = r.newShares(terms.Slug)
		return t
	}
	t.shares = old.shares
	if old.Rate == terms.Rate && old.Burst == terms.Burst {
		t.limiter = old.limiter
	}
	return t
}

// sharesOf returns the operator's own for no such tenant.
func (r *Router) sharesOf(slug string) *shares {
	if t := r.table.Load().tenants.Get(slug); t != nil {
		return t.shares
	}
	return r.own
}

// NewHold returns a Hold on the memory of one of r's tenants, for a request that is made in its name.
func NewHold(r *Router, tenant string) *held.Hold { return r.sharesOf(tenant).memory.Hold() }

// connect takes a slot, if there is one.
func (t *tenant) connect(defaultCap int) bool {
	most := int64(cmp.Or(t.MaxConns, defaultCap))
	for {
		open := t.conns.Load()
		if most > 0 && open >= most {
			return false
		}
		if t.conns.CompareAndSwap(open, open+1) {
			return true
		}
	}
}

// denial returns why a connection's events are turned away, whatever their rate, or nil.
func (t *tenant) denial(hasSlot bool) *processor.DeniedError {
	switch {
	case t.Suspended:
		return &processor.DeniedError{Status: cmp.Or(t.Status, 403), Reason: cmp.Or(t.Reason, "suspended")}
	case !hasSlot:
		return &processor.DeniedError{Status: 503, Reason: "too many connections"}
	}
	return nil
}
