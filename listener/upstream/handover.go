package upstream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/route/errlog"
)

// expectFor is how long an agent has to make its new link. One that has just lost a link
// waits up to 5 s before it tries.
const expectFor = 6 * time.Second

var errHandedOver = errors.New("the node is being upgraded")

// Expected is an agent that has been asked for a new link. Its JSON is a stored format.
type Expected struct {
	Tenant   string `json:"tenant"`
	Name     string `json:"name"`
	Hostname string `json:"hostname,omitempty"`
}

// expectation holds an agent's names until its new link comes.
type expectation struct {
	Agent               // of which only the names are known
	over  chan struct{} // closed when it is no longer expected
}

func (e *expectation) await(ctx context.Context) error {
	select {
	case <-e.over:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the agent has yet to make its new link after an upgrade: %w", ctx.Err())
	}
}

// HandOver asks each agent for a new link, and returns those that the next Set is to Expect.
// From then on the Set does not use its Registry, and refuses agents and dials. Open channels go
// on, and each link is closed once it has none. It may be called once, before Close.
func (s *Set) HandOver() []Expected {
	s.stop()
	s.reviewer.Wait()
	s.joinMu.Lock()
	defer s.joinMu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handedOver = true
	clear(s.gone)

	var expected []Expected
	for _, e := range s.endExpectationsLocked() {
		expected = append(expected, Expected{e.Tenant, e.Name, e.Hostname})
	}
	agents := s.connectedLocked()
	for _, a := range agents {
		if a.dismissed.Err() == nil {
			expected = append(expected, Expected{a.Tenant, a.Name, a.Hostname})
		}
	}
	go s.retire(agents, maps.Clone(s.hosts))
	return expected
}

// retire closes each link after its last channel. Close cuts that short by ending the links.
func (s *Set) retire(agents []*agent, hosts map[string]host) {
	defer close(s.retired)
	var links sync.WaitGroup
	for _, a := range agents {
		links.Go(func() { s.retireAgent(a) })
	}
	for _, h := range hosts {
		links.Go(func() {
			s.dialing.Wait()
			_ = h.client.Shutdown(context.Background()) // Close gets the same error, and logs it
		})
	}
	links.Wait()
}

func (s *Set) retireAgent(a *agent) {
	<-a.ready
	if a.link == nil {
		return
	}
	// An agent that is only slow to answer keeps its channels.
	if err := a.link.Relink(a.dismissed); errors.Is(err, channel.ErrIncompatible) {
		s.log(a, "agent cannot keep its relays across an upgrade; upgrade txco expose", nil)
		a.dismiss("")
		return
	}
	s.dialing.Wait()
	if err := a.link.Shutdown(a.dismissed); err != nil {
		s.log(a, "left the agent with data undelivered", err)
	}
}

// Linger follows HandOver, and returns once no channel is open or ctx has ended.
func (s *Set) Linger(ctx context.Context) {
	select {
	case <-s.retired:
	case <-ctx.Done():
	}
}

// Expect takes what another Set's HandOver returned, before this one accepts any agent. For a few
// seconds, the agents' hostnames are exposed, and a dial to one of them waits for its new link.
func (s *Set) Expect(agents []Expected) {
	s.joinMu.Lock()
	defer s.joinMu.Unlock()
	for _, a := range agents {
		e := &expectation{Agent{Tenant: a.Tenant, Name: a.Name, Hostname: a.Hostname}, make(chan struct{})}
		e.lifetime, _ = s.options.Registry.Standing(e.Tenant)
		if e.Hostname != "" {
			if _, err := s.options.Registry.CheckHostname(e.Tenant, e.Hostname); err != nil {
				continue // the agent will be refused, and told why
			}
			s.options.Registry.Expose(e.Tenant, e.Hostname)
		}
		s.mu.Lock()
		for _, key := range e.keys() {
			s.expected[key] = e
		}
		s.mu.Unlock()
	}
	s.reviewer.Go(func() {
		select {
		case <-time.After(s.expectFor):
			s.giveUp()
		case <-s.reviewing.Done():
		}
	})
}

// AwaitExpected gives the agents that are still expected a moment to come, before a further
// HandOver. That would fail the dials that wait for them.
func (s *Set) AwaitExpected(ctx context.Context) {
	const moment = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, moment)
	defer cancel()
	s.mu.Lock()
	expected := maps.Clone(s.expected)
	s.mu.Unlock()
	for _, e := range expected {
		if e.await(ctx) != nil {
			return
		}
	}
}

// arrive ends the wait for whoever was expected under a's names. The caller holds joinMu.
func (s *Set) arrive(a *Agent) {
	for _, key := range a.keys() {
		s.mu.Lock()
		e := s.expected[key]
		if e != nil {
			s.endExpectationLocked(e)
		}
		s.mu.Unlock()
		if e != nil && e.Hostname != a.Hostname {
			s.withdraw(&e.Agent)
		}
	}
}

// giveUp treats the agents that are still expected as lost.
func (s *Set) giveUp() {
	s.joinMu.Lock()
	defer s.joinMu.Unlock()
	s.mu.Lock()
	lost := s.endExpectationsLocked()
	for _, e := range lost {
		s.rememberLocked(AgentInfo{Tenant: e.Tenant, Name: e.Name, Hostname: e.Hostname, lifetime: e.lifetime})
	}
	s.mu.Unlock()

	const cause = "an agent made no new link after an upgrade"
	for _, e := range lost {
		s.withdraw(&e.Agent)
		s.options.Logger.Info("agent disconnected", zap.String("tenant", e.Tenant), zap.String("agent", e.Name), zap.String("host", e.Hostname), zap.String("error", cause))
		if isLive(e.lifetime) {
			s.options.Errors.Add(errlog.Report{Tenant: e.Tenant, Kind: errlog.Unreachable, Cause: cause, Detail: e.Name})
		}
	}
}

func (s *Set) endExpectationLocked(e *expectation) {
	for _, key := range e.keys() {
		delete(s.expected, key)
	}
	close(e.over)
}

// endExpectationsLocked ends them all, and returns each once.
func (s *Set) endExpectationsLocked() (ended []*expectation) {
	for _, e := range s.expected { // an entry that has been deleted is not visited
		s.endExpectationLocked(e)
		ended = append(ended, e)
	}
	return ended
}
