package txcl

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/value"
)

// messageFacts are those that the connect run lacks.
var messageFacts = []value.Path{
	envelope.At("client.text"), envelope.At("client.json"), envelope.At("client.body"), envelope.At("client.bytes"), envelope.At("client.args"),
}

// rehearsalBudget bounds work as well as memory, since calls can take long and allocate nothing.
func rehearsalBudget() *value.Budget {
	const mostPolls = 64
	polls := 0
	budget := value.NewBudget(1<<20, func() error {
		polls++
		if polls > mostPolls {
			return value.ErrMemory
		}
		return nil
	})
	return &budget
}

// rehearseConnect returns a rule that is meant for messages but fires on the connect run, and fails
// there, which would turn every client away if no rule handles failures. It runs the rules for as long
// as no op or jump decides what comes next.
func (s *Stack) rehearseConnect() (culprit *Rule, err error) {
	address := netip.MustParseAddrPort("192.0.2.1:50000")
	f := &Frame{Env: new(envelope.Envelope)}
	f.Env.Reset(rehearsalBudget())
	f.Env.Event = envelope.Event{Conn: &envelope.Conn{Client: address, Local: address}, Source: "tcp", Phase: envelope.PhaseConnect}
	f.Env.Use(&s.Layout)
	_ = value.Try(func() { // rules that need more than the budget get no warning
		for _, scope := range s.Scopes {
			var known bool
			culprit, known, err = f.rehearse(scope)
			if err != nil && f.wouldHandle(scope.Next) {
				err = nil
			}
			if !known || f.Env.Steered() {
				return
			}
		}
	})
	if err == nil || !slices.ContainsFunc(culprit.mentions, func(p value.Path) bool { return p.Related(messageFacts) }) {
		return nil, nil
	}
	return culprit, err
}

// rehearse runs a scope without its ops, and reports whether what it leaves is known.
func (f *Frame) rehearse(scope *Scope) (culprit *Rule, known bool, _ error) {
	var fired []*Rule
	f.tested = 0
	for _, rule := range scope.Rules {
		if (fired == nil || rule.Priority == fired[0].Priority) && rule.holds(f) {
			fired = append(fired, rule)
		}
	}
	known = true
	for _, rule := range fired {
		f.Rule = rule
		err := f.Prepare()
		switch {
		case err == nil && rule.Op != nil:
			known, err = false, f.rehearseOptions()
		case err == nil:
			err = f.Finish()
		}
		if err != nil {
			return rule, false, err
		}
		if rule.Op == nil {
			f.Merge()
		}
	}
	return nil, known, nil
}

// wouldHandle reports whether a rule that handles failures would fire after one, from a scope on.
func (f *Frame) wouldHandle(scope *Scope) bool {
	failure := value.NewObject(value.Member{Key: "message", Value: value.NewString("failed")})
	f.Env.Fail(failure)
	f.Env.Set(errorPath, failure)
	for ; scope != nil; scope = scope.Next {
		f.tested = 0
		if slices.ContainsFunc(scope.Rules, func(r *Rule) bool { return r.Handling == HandlesLatest || r.Handling == HandlesAll && r.holds(f) }) {
			return true
		}
	}
	return false
}

// rehearseOptions returns why a prepared rule's op would fail for want of a message.
func (f *Frame) rehearseOptions() error {
	for i, name := range f.Rule.options.names {
		switch option, given := f.Rule.options.params[i], f.options[i]; {
		case option == nil:
		case option.Type == builtin.Key && given.IsNull():
			return fmt.Errorf("%s is null", name)
		case name == "body_path" && given.IsString() && !given.Is("") && !given.Is(".") && !f.Lookup(f.Env.PathOf(given)).Exists():
			return errors.New("there is nothing at body_path")
		}
	}
	return nil
}
