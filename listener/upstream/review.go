package upstream

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/txco/txco/route/processor"
)

const (
	reviewEvery = 500 * time.Millisecond

	// An agent that has gone is listed for goneFor, if there are under maxGone of those.
	goneFor = 24 * time.Hour
	maxGone = 10000
)

// reviewLoop ends the agents that would no longer be admitted.
func (s *Set) reviewLoop(ctx context.Context) {
	tick := time.NewTicker(reviewEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			s.review(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (s *Set) review(ctx context.Context) {
	revision := s.options.Registry.Revision()
	s.mu.Lock()
	agents, unsure := s.connectedLocked(), s.unsure || revision != s.revision
	s.unsure, s.revision = false, revision
	s.forgetLocked()
	s.mu.Unlock()

	for _, a := range agents {
		if reason := s.objection(&a.Agent); reason != "" {
			a.dismiss(reason)
		}
	}
	if unsure && len(agents) > 0 && s.reviewStored(ctx, agents) != nil {
		s.mu.Lock()
		s.unsure = true
		s.mu.Unlock()
	}
}

// objection returns why an agent may not be connected, as far as that takes no store, or "".
func (s *Set) objection(a *Agent) string {
	switch lifetime, suspended := s.options.Registry.Standing(a.Tenant); {
	case lifetime == nil:
		return "there is no tenant " + a.Tenant
	case !isLive(a.lifetime):
		return "its tenant has been deleted"
	case suspended:
		return "its tenant is suspended"
	}
	return a.Lapsed()
}

// reviewStored checks what only a change to the store can take away.
func (s *Set) reviewStored(ctx context.Context, agents []*agent) error {
	for _, a := range agents {
		if a.Hostname == "" {
			continue
		}
		if _, err := s.options.Registry.CheckHostname(a.Tenant, a.Hostname); err != nil {
			a.dismiss("its hostname is no longer verified for its tenant")
		}
	}
	valid, err := s.options.Registry.TokenIDs(ctx)
	if err != nil {
		return err
	}
	for _, a := range agents {
		if a.TokenID != "" && !valid[a.TokenID] {
			a.dismiss("its token has been revoked")
		}
	}
	return nil
}

// AgentInfo describes an agent that is connected, or lately was.
type AgentInfo struct {
	Tenant   string `json:"tenant"`
	Name     string `json:"name"`
	Hostname string `json:"hostname,omitempty"`
	To       string `json:"to,omitempty"` // its one destination
	Client   string `json:"client"`
	Up       bool   `json:"up"`
	// Since is when it came or went.
	Since time.Time `json:"since"`
	Conns int       `json:"conns"`

	lifetime context.Context // of its tenant
}

func (a *agent) info() AgentInfo {
	return AgentInfo{Tenant: a.Tenant, Name: a.Name, Hostname: a.Hostname, To: a.To, Client: a.client, Since: a.since, lifetime: a.lifetime}
}

func (s *Set) rememberLocked(info AgentInfo) {
	if len(s.gone) < maxGone && isLive(info.lifetime) {
		info.Since = time.Now().UTC()
		s.gone[agentKey{info.Tenant, info.Name}] = info
	}
}

// forgetLocked also drops the agents of a deleted tenant, which one of the same name must not see.
func (s *Set) forgetLocked() {
	oldest := time.Now().Add(-goneFor)
	maps.DeleteFunc(s.gone, func(_ agentKey, info AgentInfo) bool {
		return info.Since.Before(oldest) || !isLive(info.lifetime)
	})
}

func isLive(lifetime context.Context) bool { return lifetime != nil && lifetime.Err() == nil }

// Agents describes a tenant's agents, or with no tenant all, by tenant and name. Their Conns include
// inherited, which counts by Tenant and Via the channels on links from before an upgrade, and may be nil.
func (s *Set) Agents(tenant string, inherited map[processor.Destination]int) []AgentInfo {
	s.mu.Lock()
	s.forgetLocked()
	onOldLinks := map[*agent]int{}
	for to, n := range inherited {
		name, _ := s.options.Registry.ParseName(to.Via) // no agent has an invalid one
		onOldLinks[s.agents[agentKey{to.Tenant, name}]] += n
	}
	infos := slices.Collect(maps.Values(s.gone))
	for _, a := range s.connectedLocked() {
		info := a.info()
		info.Up, info.Conns = true, a.conns()+onOldLinks[a]
		infos = append(infos, info)
	}
	s.mu.Unlock()
	infos = slices.DeleteFunc(infos, func(info AgentInfo) bool { return tenant != "" && info.Tenant != tenant || !isLive(info.lifetime) })
	slices.SortFunc(infos, func(a, b AgentInfo) int { return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Name, b.Name)) })
	return infos
}
