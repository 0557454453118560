package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
)

// agentBytes is what an idle agent counts against its tenant's memory.
const agentBytes = 32 << 10

// agentLimits are below a client's own, since a node has many agents.
var agentLimits = channel.Limits{MaxBufferBytes: 256 << 20}

// Why an agent is turned away, for errors.Is.
var (
	// ErrBarred will not pass by itself.
	ErrBarred = errors.New("barred")
	// ErrBusy may.
	ErrBusy = errors.New("busy")
)

type refusal struct {
	kind error
	error
}

func (r refusal) Is(target error) bool { return target == r.kind }

func barred(format string, args ...any) error { return refusal{ErrBarred, fmt.Errorf(format, args...)} }

const replacedReason = "a newer agent has taken its name"

// Agent is one that asks to be connected.
type Agent struct {
	Tenant string
	// Name is the Hostname if it is empty. Hostname and To, its one destination, may be empty.
	Name, Hostname, To string
	// Started decides which of two agents is the newer. Process tells them apart, and Link
	// tells apart the links of one.
	Started time.Time
	Process string
	Link    int

	// TokenID is that of the token that it showed, or empty for the operator's.
	TokenID string
	// OnlyName, if not empty, is the one name that its token allows.
	OnlyName string
	// Lapsed says why its token no longer holds, or returns "". It is asked twice a second.
	Lapsed func() string

	lifetime context.Context // of its tenant, whose name another may take
}

type agentKey struct{ tenant, name string }

// agent is one that is connected.
type agent struct {
	Agent
	client string
	since  time.Time
	hold   *held.Hold
	ready  chan struct{}       // closed when its handshake is over
	link   *channel.RemoteHost // nil until then, and if that failed

	dismissed context.Context
	cancel    context.CancelCauseFunc
}

// dismiss ends the link. With a reason, the agent is told that and does not come back.
func (a *agent) dismiss(reason string) { a.cancel(errors.New(reason)) }

func (a *agent) dial(ctx context.Context, address string) (*channel.Conn, error) {
	select {
	case <-a.ready:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if a.link == nil {
		return nil, errors.New("the agent failed its handshake")
	}
	return a.link.Dial(ctx, address)
}

// isUp reports whether the agent's handshake has succeeded.
func (a *agent) isUp() bool {
	select {
	case <-a.ready:
		return a.link != nil
	default:
		return false
	}
}

func (a *agent) conns() int {
	if !a.isUp() {
		return 0
	}
	return a.link.Conns()
}

func (a *Agent) keys() []agentKey {
	if a.Hostname == "" || a.Hostname == a.Name {
		return []agentKey{{a.Tenant, a.Name}}
	}
	return []agentKey{{a.Tenant, a.Name}, {a.Tenant, a.Hostname}}
}

// Accept takes an agent's request from its HTTP server. The agent has its names before it is
// answered, so it can be reached as soon as it says so. If Accept returns an error, it has not answered.
func (s *Set) Accept(w http.ResponseWriter, r *http.Request, asking Agent) error {
	a := &agent{Agent: asking, client: r.RemoteAddr, since: time.Now().UTC(), ready: make(chan struct{})}
	a.dismissed, a.cancel = context.WithCancelCause(context.Background())
	replaced, err := s.join(a)
	if err != nil {
		return err
	}
	defer close(a.ready)
	link, err := channel.AcceptHost(a.dismissed, w, r, channel.AcceptOptions{
		Limits: agentLimits, Memory: a.hold, Version: s.options.Version, OnEnd: func(cause error) { s.leave(a, cause) },
	})
	for _, old := range replaced {
		if err == nil && old.Process != a.Process {
			old.dismiss(replacedReason)
		} else { // so that it may come back
			old.dismiss("")
		}
	}
	if err != nil {
		s.leave(a, err)
		return nil
	}
	a.link = link
	context.AfterFunc(a.dismissed, func() { link.Dismiss(context.Cause(a.dismissed).Error()) })
	return nil
}

// admit puts an agent's names in their usual form, and returns why it may not connect, or nil.
func (s *Set) admit(a *Agent) (err error) {
	if a.Hostname != "" {
		a.Hostname, err = s.options.Registry.CheckHostname(a.Tenant, a.Hostname)
		if err != nil {
			return err
		}
	}
	a.Name, err = s.options.Registry.ParseName(cmp.Or(a.Name, a.Hostname))
	if err != nil {
		return err
	}
	if only := a.OnlyName; only != "" && (a.Name != only || cmp.Or(a.Hostname, only) != only) {
		return barred("the token is only for the agent %s; it may give that as --name or as --hostname, and no other", only)
	}
	a.lifetime, _ = s.options.Registry.Standing(a.Tenant)
	if reason := s.objection(a); reason != "" {
		return barred("%s", reason)
	}
	return nil
}

// conflictLocked returns why a cannot have its names, or nil.
func (s *Set) conflictLocked(a *Agent) error {
	if s.closed {
		return refusal{ErrBusy, errors.New("the node is shutting down")}
	}
	for _, key := range a.keys() {
		switch holder := s.agents[key]; {
		case slices.Contains(s.hosts[key.name].tenants, a.Tenant):
			return barred("%s is the name of an upstream of the operator's; choose another", key.name)
		case holder == nil:
		case holder.Process == a.Process && holder.Link != a.Link:
			return refusal{ErrBusy, errors.New("another --target of this agent leads to the same node")}
		case holder.Process == a.Process || !holder.Started.After(a.Started):
		case holder.isUp():
			return barred(replacedReason)
		default:
			return refusal{ErrBusy, errors.New("a newer agent is connecting under its name")}
		}
	}
	return nil
}

// join admits a and gives it its names. It returns the agents that had them, for the caller to dismiss.
func (s *Set) join(a *agent) ([]*agent, error) {
	s.joinMu.Lock()
	defer s.joinMu.Unlock()
	if s.handedOver {
		return nil, refusal{ErrBusy, errHandedOver}
	}
	if err := s.admit(&a.Agent); err != nil {
		return nil, err
	}
	a.hold = s.options.Registry.Hold(a.Tenant)
	if !a.hold.TryGrow(agentBytes) {
		return nil, held.ErrNoRoom
	}
	replaced, err := s.take(a)
	if err != nil {
		a.hold.Close()
		return nil, err
	}
	s.arrive(&a.Agent)
	for _, old := range replaced {
		if old.Hostname != a.Hostname {
			s.withdraw(&old.Agent)
		}
	}
	if a.Hostname != "" {
		s.options.Registry.Expose(a.Tenant, a.Hostname)
	}
	s.log(a, "agent connected", nil)
	return replaced, nil
}

func (s *Set) take(a *agent) (replaced []*agent, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.conflictLocked(&a.Agent); err != nil {
		return nil, err
	}
	for _, key := range a.keys() {
		if old := s.agents[key]; old != nil {
			s.dropLocked(old)
			replaced = append(replaced, old)
		}
		s.agents[key] = a
		delete(s.gone, key)
	}
	s.unsure = true
	s.linked.Add(1)
	return replaced, nil
}

// dropLocked takes a's names from it, and reports whether it had them.
func (s *Set) dropLocked(a *agent) bool {
	if s.agents[agentKey{a.Tenant, a.Name}] != a {
		return false
	}
	for _, key := range a.keys() {
		delete(s.agents, key)
	}
	return true
}

func (s *Set) withdraw(a *Agent) {
	if a.Hostname != "" {
		s.options.Registry.Withdraw(a.Tenant, a.Hostname)
	}
}

// leave follows the end of a link.
func (s *Set) leave(a *agent, cause error) {
	defer s.linked.Done()
	defer a.dismiss("")
	s.joinMu.Lock()
	defer s.joinMu.Unlock()
	s.mu.Lock()
	named := s.dropLocked(a)
	if named && !s.handedOver {
		s.rememberLocked(a.info())
	}
	s.mu.Unlock()

	a.hold.Close()
	if s.handedOver { // the agent is the next Set's
		return
	}
	s.log(a, "agent disconnected", cause)
	if named {
		s.withdraw(&a.Agent)
	}
	if named && isLive(a.lifetime) {
		s.options.Errors.Add(errlog.Report{Tenant: a.Tenant, Kind: errlog.Unreachable, Cause: "an agent's link ended, and its relays with it", Detail: a.Name + ": " + cause.Error()})
	}
}

func (s *Set) log(a *agent, msg string, err error) {
	s.options.Logger.Info(msg, zap.String("tenant", a.Tenant), zap.String("agent", a.Name), zap.String("host", a.Hostname), zap.String("client", a.client), zap.Error(err))
}

// connectedLocked returns each agent once.
func (s *Set) connectedLocked() (agents []*agent) {
	for key, a := range s.agents {
		if key.name == a.Name {
			agents = append(agents, a)
		}
	}
	return agents
}
