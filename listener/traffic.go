package listener

import (
	"time"

	"github.com/txco/txco/route"
)

// maxCountedStacks is how many stacks of one tenant are counted apart. Any more share the empty name.
const maxCountedStacks = 10_000

// Traffic is what a stack's connections have done on a Server.
type Traffic struct {
	Messages, BytesIn, BytesOut int64
	Conns                       int // open now
}

// add adds a routed connection's lifetime counts, times a sign.
func (t *Traffic) add(c *conn, session *route.Session, sign int64) {
	t.Messages += sign * session.Messages()
	t.BytesIn += sign * c.stream.meter.in.Load()
	t.BytesOut += sign * c.stream.meter.out.Load()
}

// trafficTotals holds, by tenant, the traffic that the roster's connections do not account for. Events
// never touch it: a connection counts for itself, and is added here as it leaves the roster.
type trafficTotals map[string]*tenantTraffic

type tenantTraffic struct {
	// deleted is when a tenant of this slug was last deleted, in Unix nanoseconds. Earlier connections were its.
	deleted int64
	stacks  map[string]*Traffic
}

// of returns the totals that a connection counts towards and their key, or nil if it counts towards none.
func (t trafficTotals) of(c *conn, target route.Target) (*Traffic, route.Target) {
	tenant := t[target.Tenant]
	if tenant == nil {
		tenant = &tenantTraffic{stacks: map[string]*Traffic{}}
		t[target.Tenant] = tenant
	}
	if c.started < tenant.deleted {
		return nil, target
	}
	if tenant.stacks[target.Stack] == nil && len(tenant.stacks) >= maxCountedStacks {
		target.Stack = ""
	}
	if tenant.stacks[target.Stack] == nil {
		tenant.stacks[target.Stack] = new(Traffic)
	}
	return tenant.stacks[target.Stack], target
}

// add adds a connection's lifetime counts, times a sign, if it was routed.
func (t trafficTotals) add(c *conn, sign int64) {
	session := c.session()
	if session == nil {
		return
	}
	if totals, _ := t.of(c, session.Target()); totals != nil {
		totals.add(c, session, sign)
	}
}

// Traffic returns the traffic of each stack that has had a connection, for one tenant or with "" for all.
// It leaves out what connections did before this Server adopted them.
func (s *Server) Traffic(tenant string) map[route.Target]Traffic {
	// The lock keeps a connection from being counted twice, or not at all, as it ends.
	r := &s.roster
	r.mu.Lock()
	defer r.mu.Unlock()
	sums := map[route.Target]Traffic{}
	for slug, t := range r.traffic {
		if tenant != "" && tenant != slug {
			continue
		}
		for stack, totals := range t.stacks {
			sums[route.Target{Tenant: slug, Stack: stack}] = *totals
		}
	}
	count := func(c *conn, open bool) {
		session := c.session()
		if session == nil || tenant != "" && tenant != session.Target().Tenant {
			return
		}
		totals, key := r.traffic.of(c, session.Target())
		if totals == nil {
			return
		}
		sum := sums[key]
		sum.add(c, session, 1)
		if open {
			sum.Conns++
		}
		sums[key] = sum
	}
	for c := range r.open {
		count(c, true)
	}
	for c := range r.leaving {
		count(c, false)
	}
	return sums
}

// ForgetTraffic drops the traffic of a tenant that has been deleted, so that no heir to its slug sees it.
func (s *Server) ForgetTraffic(tenant string) {
	s.roster.mu.Lock()
	defer s.roster.mu.Unlock()
	s.roster.traffic[tenant] = &tenantTraffic{deleted: time.Now().UnixNano(), stacks: map[string]*Traffic{}}
}
