// Package trace owns the record of what one run did, and what is kept out of it.
package trace

import (
	"slices"
	"time"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
)

// maxRules bounds the rules that one Run records, since a loop can test millions.
const maxRules = 1000

// These bound the calls that are recorded for one rule in one scope, and for a Run. A rule
// may have twice as many if the later ones failed.
const (
	maxRuleCalls = 8
	maxCalls     = 1000
)

// Run is filled in as a run goes, and may be shown only after Conceal.
type Run struct {
	Line    string
	LineHex string // if it is binary
	HasLine bool
	Hidden  bool // whether Line is left out, for what it may hold
	// Written is what goes to the client, and WrittenAsJSON says that it is the envelope's public keys.
	// Conceal makes Sent of it.
	Written       []byte
	WrittenAsJSON bool
	Message, Sent Bytes
	Unmatched     bool // whether no rule did anything with the message
	Scopes        []Scope
	Truncated     bool
	Reply         value.Value // what the rules wrote, or the budget reply
	Refusal       string      // why what they wrote was refused, if it was
	// Notices are the texts of the errors that failed nothing, which Conceal treats as it does a rule's error.
	Notices []string

	rules     int
	calls     int
	pending   map[*txcl.Rule]*Made // in the scope in hand
	decodings int
	blind     bool
	hints     txcl.Hints
	stacks    []*txcl.Stack
	texts     []string // found at the hinted paths
	shortened bool     // whether any of texts is only the start of what was found
}

// Scope is one visit to a scope.
type Scope struct {
	Stage string
	Stack string
	Fuel  int64 // used by the run once the scope was done
	Rules []Rule
}

// Rule is what became of one rule.
type Rule struct {
	Rule   *txcl.Rule
	Fired  bool
	Miss   txcl.Miss // why it did not
	Wrote  value.Value
	Err    string
	Waited time.Duration
	Made
}

// Made is the calls that a rule has made, whether or not it fired.
type Made struct {
	Calls            []txcl.Call // of the stack's functions: the first few, and those that failed
	Decoded          []Decoding
	DecodedTruncated bool // whether Decoded lacks calls or fields, for want of room
}

// Blind notes that the trace has run out of memory or time, and so has missed things.
func (t *Run) Blind() { t.blind, t.Truncated = true, true }

// Deny stands in for Conceal when no rule has run, and so none has said which part of the message is secret.
func (t *Run) Deny(env *envelope.Envelope, secret bool) {
	t.Message = Plain(messageOf(env))
	if secret {
		t.Message = hidden(messageOf(env))
	}
	t.Hidden = t.Message.Hidden
}

// Enter records a scope, and why each of its rules fires or does not.
func (t *Run) Enter(scope *txcl.Scope, env *envelope.Envelope, fired []*txcl.Rule) {
	t.heed(scope.Stack)
	t.Truncated = t.Truncated || t.rules >= maxRules
	if t.Truncated {
		return
	}
	visit := Scope{Stage: scope.Stage, Stack: scope.Stack.Name}
	for _, rule := range scope.Rules {
		switch {
		case len(fired) > 0 && fired[0] == rule:
			visit.Rules, fired = append(visit.Rules, Rule{Rule: rule, Fired: true}), fired[1:]
		case t.rules+len(visit.Rules) < maxRules:
			visit.Rules = append(visit.Rules, Rule{Rule: rule, Miss: rule.Explain(env)})
		default:
			t.Truncated = true
		}
	}
	t.Scopes, t.rules = append(t.Scopes, visit), t.rules+len(visit.Rules)
}

// Fired records what a rule of the latest scope gave.
func (t *Run) Fired(f *txcl.Frame, err error, waited time.Duration) {
	if f.Rule.Prepares {
		t.noteHiddenOptions(f)
		t.hints.Add(f.Option("redact"), f.Option("omit"))
		t.collect(f.Query)
	}
	var wrote value.Value
	if err == nil {
		wrote = f.Output()
		t.collect(wrote.At)
	}
	if r := t.find(f.Rule); r != nil {
		r.Wrote, r.Waited = wrote, waited
		t.Amended(f.Rule, value.Value{}, err)
	}
}

// Called records a call that a rule makes. Its WHEN may make one before its scope is entered.
func (t *Run) Called(rule *txcl.Rule, call txcl.Call) {
	made := t.madeBy(rule)
	if n := len(made.Calls); t.calls >= maxCalls || n >= 2*maxRuleCalls || n >= maxRuleCalls && call.Result.Exists() {
		return
	}
	call.Args = slices.Clone(call.Args)
	made.Calls = append(made.Calls, call)
	t.calls++
}

func (t *Run) madeBy(rule *txcl.Rule) *Made {
	if t.pending == nil {
		t.pending = map[*txcl.Rule]*Made{}
	}
	if t.pending[rule] == nil {
		t.pending[rule] = new(Made)
	}
	return t.pending[rule]
}

// Amended records what a rule's SET after SELECT wrote, or its failure.
func (t *Run) Amended(rule *txcl.Rule, wrote value.Value, err error) {
	if r := t.find(rule); r != nil && err != nil {
		r.Err = err.Error()
	} else if r != nil {
		r.Wrote = value.Heap.Overlay(r.Wrote, wrote)
	}
}

// find returns the record of a rule in the scope in hand, if that is recorded.
func (t *Run) find(rule *txcl.Rule) *Rule {
	if visit := t.current(); visit != nil {
		for i := range visit.Rules {
			if visit.Rules[i].Rule == rule {
				return &visit.Rules[i]
			}
		}
	}
	return nil
}

func (t *Run) current() *Scope {
	if n := len(t.Scopes); n > 0 && t.Scopes[n-1].Fuel == 0 {
		return &t.Scopes[n-1]
	}
	return nil
}

// Leave ends the scope in hand.
func (t *Run) Leave(env *envelope.Envelope, fuel int64) {
	t.collect(env.Query)
	if visit := t.current(); visit != nil {
		visit.Fuel = fuel
		for i := range visit.Rules {
			if made := t.pending[visit.Rules[i].Rule]; made != nil {
				visit.Rules[i].Made = *made
			}
		}
	}
	clear(t.pending)
}
