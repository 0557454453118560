package txcl

import (
	"slices"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/value"
)

// Rule is a compiled rule. Unless a Matcher stages its output, the engine takes one that fires
// through Prepare, its op if it has one, Finish, Merge and, once the whole scope is merged, SetAfter.
type Rule struct {
	Name          string
	ID            string // "stack/name"
	Scope         *Scope
	File          string // its path in the stack
	Line, EndLine int    // its first and its last, from 1
	Priority      int64
	Op            *builtin.Op // nil if it has no EXEC
	Target        string      // what EXEC names
	Prepares      bool        // whether it does more than EMIT to the envelope
	// SelectsAll says that the rule has SELECT *.
	SelectsAll bool
	Handling   Handling
	// FixedReport says that any text which it emits to @report is written out in it.
	FixedReport bool

	mentions []value.Path
	holds    condition // its WHEN
	terms    []term
	requires *requirement
	set      []assignment
	options  options
	picks    []pick
	emit     *emission // SELECT's targets, then EMIT's
	setAfter [][]assignment
	outputs  []*envelope.Key
	views    []string
	framed   bool // whether it cannot do without a Frame of its own
}

// Handling is which of the failures before it a rule deals with, when it fires.
type Handling uint8

// The kinds of Handling.
const (
	HandlesNone   Handling = iota // except by mentioning an op's status
	HandlesLatest                 // since its WHEN picks that out, by @error.status or @error.rule
	HandlesAll                    // since it mentions @error or .error
)

var (
	// failurePaths are where a run's latest failure shows, and pickingPaths tell it from others.
	failurePaths = []value.Path{envelope.At("error"), errorPath}
	pickingPaths = []value.Path{envelope.At("error.status"), envelope.At("error.rule")}
	errorPath    = value.Path{"error"}
)

func handlingOf(tree *resolve.Rule) Handling {
	switch {
	case anyUnder(tree.When.Paths(), pickingPaths...):
		return HandlesLatest
	case anyUnder(tree.Mentions, failurePaths...):
		return HandlesAll
	}
	return HandlesNone
}

func anyUnder(paths []value.Path, prefixes ...value.Path) bool {
	return slices.ContainsFunc(paths, func(path value.Path) bool { return slices.ContainsFunc(prefixes, path.HasPrefix) })
}

// MentionsStatus reports whether the rule reads the path at which an op puts its status.
func (r *Rule) MentionsStatus(status value.Path) bool { return anyUnder(r.mentions, status) }

// Mentions returns how many paths MentionsStatus looks at.
func (r *Rule) Mentions() int { return len(r.mentions) }

type (
	condition = func(*Frame) bool
	// An expression gives a missing value only if it fails, and then sets Frame.err.
	expression func(*Frame) value.Value
	// A reader gives what is at a path.
	reader func(*Frame) value.Value
)

type assignment struct {
	target *resolve.Place
	value  expression
}

type pick struct {
	assignment // whose value is the default
	source     reader
}

type emission struct {
	value  expression  // gives all that the output is to hold
	known  value.Value // what value always gives, or missing
	output int
	key    *envelope.Key // of that output; nil if the write is dropped
	next   *emission
}

// Frame is the working memory of one rule as it fires, and is used again for others.
type Frame struct {
	Env    *envelope.Envelope // fixed
	Tracer Tracer             // fixed; may be nil
	Rule   *Rule
	Result value.Value // what the op gave, for Finish to start from
	TTL    value.Value // what the rule emitted to @ttl

	err       error         // why the latest expression failed
	broken    error         // why a comparison outside WHEN has failed, until its condition is done
	output    []value.Value // for each of the rule's outputs
	view      []value.Value // for each of its views: missing until it is written to
	options   []value.Value // what WITH gave, for each of its names
	picked    []value.Value
	pair      [2]value.Value // the arguments of a call that has one or two
	stack     []value.Value  // those of other calls, which may be nested
	top       int            // how much of it is in use
	variables []value.Value  // by slot; in a function, a part of stack
	caller    *Rule          // that made the outermost of the calls in hand

	// While a scope is matched. Its rules tend to test the same path.
	tested int // the number of a probe
	found  value.Value
}

// fail makes an expression fail.
func (f *Frame) fail(err error) value.Value {
	f.err = err
	return value.Value{}
}

// Prepare does what comes before the op: SET, WITH and SELECT.
func (f *Frame) Prepare() error {
	r := f.Rule
	f.view = append(f.view[:0], make([]value.Value, len(r.views))...)
	f.options = append(f.options[:0], make([]value.Value, len(r.options.names))...)
	f.Result, f.TTL, f.picked = value.Value{}, value.Value{}, f.picked[:0]
	for _, set := range r.set {
		if !f.fill(set).Exists() && f.err != nil {
			return f.err
		}
	}
	if !f.evalOptions() {
		return f.err
	}
	for _, p := range r.picks {
		v := p.source(f)
		if !v.Exists() || v.Is("") {
			v = p.value(f)
		}
		if !v.Exists() {
			return f.err
		}
		f.shadow(p.target, v)
		f.picked = append(f.picked, v)
	}
	return nil
}

// fill does one assignment of a SET, and returns what it wrote. If that is missing,
// f.err says whether it failed.
func (f *Frame) fill(set assignment) value.Value {
	if f.readView(set.target).Exists() {
		return f.fail(nil)
	}
	v := set.value(f)
	if v.Exists() && set.target.View == 0 { // the guard has dropped it
		return f.fail(nil)
	}
	if v.Exists() {
		f.shadow(set.target, v)
	}
	return v
}

// shadow writes to the rule's view.
func (f *Frame) shadow(p *resolve.Place, v value.Value) {
	top := &f.view[p.View-1]
	if !top.Exists() && len(p.Keys) > 1 {
		*top = f.Env.Load(p.Keys[0])
	}
	*top = f.Env.Arena.With(*top, p.Keys[1:], v)
}

// readView reads a path as the rule sees it.
func (f *Frame) readView(p *resolve.Place) value.Value {
	if p.View == 0 || !f.view[p.View-1].Exists() {
		return f.Env.Read(&p.Ref)
	}
	a := &f.Env.Arena
	return a.Overlay(f.Env.Fact(&p.Ref), a.Find(f.view[p.View-1], p.Keys[1:]))
}

// Query reads a path of the rule's view that is known only at run time.
func (f *Frame) Query(path value.Path) value.Value {
	if i := slices.Index(f.Rule.views, path[0]); i >= 0 && f.view[i].Exists() {
		return f.Env.QueryOver(f.view[i], path)
	}
	return f.Env.Query(path)
}

var (
	opPath   = envelope.At("op")
	stepPath = envelope.At("step")
)

// Input returns what the rule's op receives: the view, or what SELECT picked.
func (f *Frame) Input() value.Value {
	a := &f.Env.Arena
	fact := func(key string) value.Member { return value.Member{Key: key, Value: f.Query(value.Path{key})} }
	var members []value.Member
	if len(f.Rule.picks) == 0 {
		written := f.Env.Object().Members()
		members = append(a.Fields(len(written)+len(f.view)+2), written...)
		for i, key := range f.Rule.views {
			if f.view[i].Exists() {
				members = append(members, value.Member{Key: key, Value: f.view[i]})
			}
		}
		members = append(members, fact(envelope.Reserved))
	}
	input := a.Object(append(members, fact(envelope.Timestamp)))
	for i, p := range f.Rule.picks {
		input = a.With(input, p.target.Keys, f.picked[i])
	}
	input = a.With(input, opPath, value.NewString(f.Rule.ID))
	return a.With(input, stepPath, value.NewInt(int64(f.Rule.Scope.Number)))
}

// privateFacts are what a request's body leaves out unless its rule selects them.
var privateFacts = []value.Path{envelope.At("tcp.state"), envelope.At("tcp.res"), envelope.At("ahp.token")}

// PublicInput is Input, less what is private and has not been selected.
func (f *Frame) PublicInput() value.Value {
	a, input := &f.Env.Arena, f.Input()
	if len(f.Rule.picks) > 0 || f.Rule.SelectsAll {
		return input
	}
	for _, path := range privateFacts {
		input = a.Without(input, path)
	}
	return a.Filter(input, func(key string) bool {
		return !value.IsPrivate(key) || key == envelope.Reserved || key == envelope.Timestamp
	})
}

// Lookup reads one path of the op's input, mostly without building the rest.
func (f *Frame) Lookup(path value.Path) value.Value {
	if len(f.Rule.picks) > 0 || opPath.HasPrefix(path) || stepPath.HasPrefix(path) {
		return f.Env.Arena.Query(f.Input(), path)
	}
	return f.Query(path)
}

// Finish builds the output: the op's result, then SELECT's targets, then EMIT.
func (f *Frame) Finish() error {
	f.makeOutput()
	for e := f.Rule.emit; e != nil; e = e.next {
		v := e.value(f)
		if !v.Exists() {
			return f.err
		}
		f.output[e.output] = v
	}
	return nil
}

func (f *Frame) makeOutput() {
	if n := len(f.Rule.outputs); len(f.output) <= n {
		f.output = make([]value.Value, n+1) // and one for what is dropped
	}
}

// Recall stands in for Finish after the rule has staged its output. Merge must not follow.
func (f *Frame) Recall() {
	f.makeOutput()
	for i, key := range f.Rule.outputs {
		f.output[i] = f.Env.Staged(key)
	}
}

// Output returns what Finish built, as one object.
func (f *Frame) Output() value.Value {
	output := value.NewObject()
	if f.Rule.Op != nil && f.Result.Exists() {
		output = f.Result
	}
	for i, key := range f.Rule.outputs {
		output = f.Env.Arena.With(output, key.Path, f.output[i])
	}
	return output
}

// Reply is what a rule has for @tcp.res.send, or else for @tcp.res.write.
type Reply struct {
	Rule   *Rule
	Value  value.Value // may be missing
	Base64 bool        // whether it is for @tcp.res.write
}

// Reply returns the one that Finish built.
func (f *Frame) Reply() Reply {
	var send, write value.Value
	for i, key := range f.Rule.outputs {
		switch key {
		case envelope.Send:
			send = f.output[i]
		case envelope.Write:
			write = f.output[i]
		case envelope.Rest:
			send, write = f.output[i].At(envelope.Send.Path[1:]), f.output[i].At(envelope.Write.Path[1:])
		}
	}
	if send.IsNull() && write.Exists() {
		return Reply{Rule: f.Rule, Value: write, Base64: true}
	}
	return Reply{Rule: f.Rule, Value: send}
}

// Merge moves what Finish built into the envelope.
func (f *Frame) Merge() { f.Env.Merge(f.Rule.outputs, f.output) }

// MergeResult comes before Merge, and moves what the rule has left of its op's result.
func (f *Frame) MergeResult() {
	rest := f.Result
	if !rest.Exists() {
		return
	}
	for _, key := range f.Rule.outputs {
		rest = f.Env.Arena.Without(rest, key.Path)
	}
	f.Env.MergeObject(rest)
}

// SetAfter does each SET that follows the SELECT, on the merged envelope, and
// returns what they wrote. One that fails writes nothing, and its error goes to failed.
func (f *Frame) SetAfter(failed func(*Rule, error)) (wrote value.Value) {
	for _, clause := range f.Rule.setAfter {
		clear(f.view)
		all, err := wrote, error(nil)
		for i := 0; i < len(clause) && err == nil; i++ {
			if v := f.fill(clause[i]); v.Exists() {
				all = f.Env.Arena.With(all, clause[i].target.Keys, v)
			} else {
				err = f.err
			}
		}
		if err != nil {
			failed(f.Rule, err)
			continue
		}
		wrote = all
		for i, key := range f.Rule.views {
			if f.view[i].Exists() {
				f.Env.Store(key, f.view[i])
			}
		}
	}
	return wrote
}
