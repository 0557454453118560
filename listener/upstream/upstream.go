// Package upstream holds the AHP hosts that a node's relays can go through: those that the
// operator has named, to which the node connects, and tenants' agents, which connect to it.
package upstream

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/processor"
)

// partingTime is how long Close waits for hosts to take the last data.
const partingTime = 2 * time.Second

// Registry is the node's record of tenants, hostnames and tokens, which decides which agents may connect.
type Registry interface {
	// ParseName returns an agent's name in its usual form.
	ParseName(name string) (string, error)
	// CheckHostname returns a hostname in its usual form, if the tenant may expose it.
	CheckHostname(tenant, hostname string) (string, error)
	// Expose routes such a hostname to the tenant's agent, until Withdraw.
	Expose(tenant, hostname string)
	Withdraw(tenant, hostname string)

	// Standing gives a lifetime that ends when the tenant is deleted, or nil if there is no such tenant.
	Standing(tenant string) (lifetime context.Context, suspended bool)
	// Hold returns a new Hold on the tenant's memory.
	Hold(tenant string) *held.Hold

	// TokenIDs returns the tokens that have not been revoked. It reads the store.
	TokenIDs(context.Context) (map[string]bool, error)
	// Revision changes whenever a token is revoked or a hostname is removed.
	Revision() int64
}

// Options configure a Set.
type Options struct {
	Registry Registry
	Logger   *zap.Logger
	// Errors, if not nil, is told of agents that are lost.
	Errors *errlog.Log
	// Version is told to agents.
	Version string
}

// Set is a node's upstreams and agents. It is safe for concurrent use.
type Set struct {
	options   Options
	expectFor time.Duration
	reviewing context.Context // ends at HandOver or Close
	stop      context.CancelFunc
	reviewer  sync.WaitGroup
	dialing   sync.WaitGroup // counts the calls of Dial
	retired   chan struct{}  // closed when the last link has ended after HandOver
	linked    sync.WaitGroup // counts the agents from join to leave

	joinMu sync.Mutex // held while an agent comes or goes, so that the Registry hears of those in order

	mu         sync.Mutex
	hosts      map[string]host
	agents     map[agentKey]*agent       // under each one's name and its hostname
	expected   map[agentKey]*expectation // likewise
	gone       map[agentKey]AgentInfo
	unsure     bool // whether a token may have been revoked since it was checked
	closed     bool
	handedOver bool  // set under joinMu too
	revision   int64 // of the tokens, when they were last checked
}

type host struct {
	client  *channel.Client
	tenants []string
}

// Open returns an empty Set, which the caller must Close.
func Open(options Options) *Set {
	s := &Set{
		options: options, expectFor: expectFor, retired: make(chan struct{}),
		hosts: map[string]host{}, agents: map[agentKey]*agent{}, expected: map[agentKey]*expectation{}, gone: map[agentKey]AgentInfo{},
	}
	s.reviewing, s.stop = context.WithCancel(context.Background())
	s.reviewer.Go(func() { s.reviewLoop(s.reviewing) })
	return s
}

// AddHost lets tenants dial through a client, which the Set then owns.
func (s *Set) AddHost(name string, tenants []string, client *channel.Client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hosts[name] = host{client, tenants}
}

// Dial connects through to.Via. A tenant cannot tell what is closed to it from what does not exist.
func (s *Set) Dial(ctx context.Context, to processor.Destination) (net.Conn, error) {
	h, a, err := s.beginDial(ctx, to)
	if err != nil {
		return nil, err
	}
	defer s.dialing.Done()

	var dial func(context.Context, string) (*channel.Conn, error)
	address := to.Address
	switch {
	case slices.Contains(h.tenants, to.Tenant):
		dial = h.client.Dial
	case a != nil && isLive(a.lifetime):
		dial, address = a.dial, cmp.Or(address, a.To)
	default:
		return nil, fmt.Errorf("no agent of that name is connected, and --ahp-upstreams has no upstream %.64q for this tenant", to.Via)
	}
	address = cmp.Or(address, to.Asked)
	if address == "" {
		return nil, fmt.Errorf("%.64q has no one port, so the rule must set @forward.res.to", to.Via)
	}
	conn, err := dial(ctx, address)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// beginDial finds what to.Via names, if anything, and waits for an agent that is expected.
// Unless it fails, it has counted the dial.
func (s *Set) beginDial(ctx context.Context, to processor.Destination) (host, *agent, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.handedOver {
		name, _ := s.options.Registry.ParseName(to.Via) // no agent has an invalid one
		key := agentKey{to.Tenant, name}
		h, e := s.hosts[to.Via], s.expected[key]
		if e == nil || slices.Contains(h.tenants, to.Tenant) {
			s.dialing.Add(1)
			return h, s.agents[key], nil
		}
		s.mu.Unlock()
		err := e.await(ctx)
		s.mu.Lock()
		if err != nil {
			return host{}, nil, err
		}
	}
	return host{}, nil, errHandedOver
}

// Has reports whether a tenant has an upstream or an agent of that name, or one is expected.
func (s *Set) Has(tenant, via string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handedOver { // it is for the next Set to say
		return true
	}
	name, _ := s.options.Registry.ParseName(via) // no agent has an invalid one
	key := agentKey{tenant, name}
	return slices.Contains(s.hosts[via].tenants, tenant) || s.agents[key] != nil || s.expected[key] != nil
}

// HostInfo describes an upstream of the operator's.
type HostInfo struct {
	Name string `json:"name"`
	Up   bool   `json:"up"`
}

// Hosts describes the upstreams that a tenant may use, or with no tenant all, by name.
func (s *Set) Hosts(tenant string) (infos []HostInfo) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.hosts)) {
		if h := s.hosts[name]; tenant == "" || slices.Contains(h.tenants, tenant) {
			infos = append(infos, HostInfo{name, h.client.Connected()})
		}
	}
	return infos
}

// Close leaves every host and ends every agent's link. A host that does not answer must not
// hold up the node's exit, so its client is left to run out its linger time.
func (s *Set) Close() {
	s.stop()
	s.reviewer.Wait()
	s.mu.Lock()
	s.closed = true
	hosts, agents, handedOver := maps.Clone(s.hosts), s.connectedLocked(), s.handedOver
	s.endExpectationsLocked()
	s.mu.Unlock()

	late, cancel := context.WithTimeout(context.Background(), partingTime)
	defer cancel()
	closed := make(chan struct{}, len(hosts))
	for name, h := range hosts {
		go func() {
			if err := h.client.Close(); err != nil {
				s.options.Logger.Warn("left the host with data undelivered", zap.String("upstream", name), zap.Error(err))
			}
			closed <- struct{}{}
		}()
	}
	for _, a := range agents {
		a.dismiss("")
	}
	s.linked.Wait()
	for range hosts {
		select {
		case <-closed:
		case <-late.Done():
			return
		}
	}
	if handedOver {
		s.Linger(late)
	}
}
