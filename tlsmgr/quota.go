package tlsmgr

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/caddyserver/certmagic"
	"golang.org/x/net/publicsuffix"
)

// Let's Encrypt's limits on new names. Neither applies to a renewal.
const (
	// DefaultCertsPerDomain is how many certificates one registered domain gets in a week.
	DefaultCertsPerDomain = 50
	domainWindow          = 7 * day

	ordersPerAccount = 300
	accountWindow    = 3 * time.Hour
)

// quotaRecheck bounds a wait for a quota, since an order that fails gives its place back.
const quotaRecheck = time.Hour

// quota is what has been used of one of the CA's limits. It is kept in storage, so that it
// binds a whole fleet and outlives a restart.
type quota struct {
	Uses []use `json:"uses"` // oldest first

	key    string
	limit  int
	window time.Duration
}

type use struct {
	Time   time.Time `json:"time"`
	Name   string    `json:"name"`
	Tenant string    `json:"tenant,omitempty"`
}

// wait returns how long a tenant must wait for room. A fifth of the limit is kept back, for
// what never waits, and of the rest a tenant may have only as much as it leaves to the others.
func (q *quota) wait(tenant string, now time.Time) time.Duration {
	room := max(q.limit*4/5, 1) - len(q.Uses)
	for _, u := range q.Uses {
		if u.Tenant == tenant {
			room--
		}
	}
	until := now
	for _, u := range q.Uses {
		if room > 0 {
			break
		}
		until = u.Time.Add(q.window)
		room++
		if u.Tenant == tenant {
			room++
		}
	}
	return until.Sub(now)
}

// forget drops what no longer counts, and what only a wrong clock can have written.
func (q *quota) forget(now time.Time) {
	q.Uses = slices.DeleteFunc(q.Uses, func(u use) bool { return now.Sub(u.Time).Abs() >= q.window })
	q.Uses = q.Uses[max(len(q.Uses)-q.limit, 0):]
}

// remove reports whether the name had a place.
func (q *quota) remove(name string) bool {
	before := len(q.Uses)
	q.Uses = slices.DeleteFunc(q.Uses, func(u use) bool { return u.Name == name })
	return len(q.Uses) < before
}

// quotas shares a CA's limits among tenants.
type quotas struct {
	storage   certmagic.Storage
	ca        string
	perDomain int // zero if the CA has no limits
	owner     func(name string) (tenant string, madeUp bool)
	onWait    func(tenant, name, cause string)
}

// take counts an order for a new name, or returns a *postponedError. It reports whether
// the name has taken a place among its domain's certificates that it did not have before.
//
// Only a name that a tenant has made up waits for its domain. Whoever could verify any
// other name could as well have asked the CA for it.
func (qs *quotas) take(ctx context.Context, name string) (placed bool, _ error) {
	if qs.perDomain == 0 {
		return false, nil
	}
	tenant, madeUp := qs.owner(name)
	err := qs.update(ctx, name, func(domain, account *quota) error {
		order := use{Time: time.Now(), Name: name, Tenant: tenant}
		placed = !domain.remove(name)
		if wait := domain.wait(tenant, order.Time); wait > 0 && madeUp && placed {
			return qs.postpone(order, wait, fmt.Sprintf("%s may have %d new certificates a week", registeredDomain(name), domain.limit))
		}
		if wait := account.wait(tenant, order.Time); wait > 0 {
			return qs.postpone(order, wait, fmt.Sprintf("the CA takes %d orders in three hours", account.limit))
		}
		account.Uses = append(account.Uses, order)
		if !madeUp {
			order.Tenant = "" // so that it is no part of the tenant's share
		}
		domain.Uses = append(domain.Uses, order)
		return nil
	})
	return placed && err == nil, err
}

// giveBack frees the place of a name for which the CA has issued nothing. Its order still counts.
func (qs *quotas) giveBack(ctx context.Context, name string) error {
	return qs.update(ctx, name, func(domain, _ *quota) error {
		domain.remove(name)
		return nil
	})
}

func (qs *quotas) postpone(order use, wait time.Duration, limit string) error {
	reason := limit + ", and the tenant's share of them is used up; reuse names, or give the node a wildcard certificate"
	qs.onWait(order.Tenant, order.Name, reason)
	return &postponedError{until: order.Time.Add(min(wait, quotaRecheck)), reason: reason}
}

// update changes the two quotas that a name comes under, unless change fails.
func (qs *quotas) update(ctx context.Context, name string, change func(domain, account *quota) error) error {
	lock := "quotas_" + qs.ca
	if err := qs.storage.Lock(ctx, lock); err != nil {
		return err
	}
	defer func() { _ = qs.storage.Unlock(context.WithoutCancel(ctx), lock) }()

	safe := certmagic.StorageKeys.Safe
	dir := path.Join("quotas", safe(qs.ca))
	domain := &quota{key: path.Join(dir, "domains", safe(registeredDomain(name))+".json"), limit: qs.perDomain, window: domainWindow}
	account := &quota{key: path.Join(dir, "account.json"), limit: ordersPerAccount, window: accountWindow}
	if err := errors.Join(qs.load(ctx, domain), qs.load(ctx, account)); err != nil {
		return err
	}
	if err := change(domain, account); err != nil {
		return err
	}
	return errors.Join(storeJSON(ctx, qs.storage, domain.key, domain), storeJSON(ctx, qs.storage, account.key, account))
}

func (qs *quotas) load(ctx context.Context, q *quota) error {
	stored, err := loadJSON[quota](ctx, qs.storage, q.key)
	q.Uses = stored.Uses
	q.forget(time.Now())
	return err
}

// registeredDomain returns the part of a name that was bought, such as example.co.uk.
func registeredDomain(name string) string {
	domain, err := publicsuffix.EffectiveTLDPlusOne(name)
	if err != nil { // The name is a public suffix itself.
		return name
	}
	return domain
}
