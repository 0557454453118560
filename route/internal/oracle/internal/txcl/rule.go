package txcl

import (
	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// Rule is a compiled rule. The engine takes one that fires through Prepare, its
// op if it has one, Finish and, once the scope is merged, SetAfter.
type Rule struct {
	Name     string
	ID       string // "stack/name"
	Scope    *Scope
	Priority int64
	Op       Op
	Target   string // what EXEC names
	Prepares bool   // whether it does more than EMIT

	when     condition // nil matches always
	terms    []term
	requires *requirement
	set      []assignment
	options  []assignment
	picks    []pick
	emit     []assignment
	setAfter [][]assignment
	direct   []field
}

type (
	condition  func(*Frame) bool
	expression func(*Frame) (value.Value, error) // never missing
)

// destination is a path that a rule writes to.
type destination struct {
	path     value.Path
	ref      envelope.Ref
	writable bool // whether the write may reach the envelope
	ttl      bool // whether it is @ttl
}

type assignment struct {
	destination
	value expression
	known value.Value // what value always gives, or missing
}

type pick struct {
	destination
	source   envelope.Ref
	fallback expression
}

// Frame is the working memory of one rule as it fires. It is reused from rule
// to rule, and holds nothing after Reset.
type Frame struct {
	Rule    *Rule
	Options value.Draft // what WITH gave
	Result  value.Value // what the op gave, for Finish to start from
	Output  value.Draft // what the rule contributes
	TTL     value.Value // what the rule emitted to @ttl

	env     *envelope.Envelope // the run's envelope, or view once the rule has written to it
	view    envelope.Envelope
	picked  []value.Value
	args    []value.Value  // a stack, shared by nested calls
	members []value.Member // what a direct rule is about to write

	// While a scope is matched. Its rules tend to test the same path.
	tested     *envelope.Ref
	found      value.Value
	candidates []int
}

// Begin readies f to read env on behalf of rule.
func (f *Frame) Begin(env *envelope.Envelope, rule *Rule) { f.env, f.Rule = env, rule }

// Reset lets go of all that f holds.
func (f *Frame) Reset() {
	f.Output.Reset()
	if f.Rule.Prepares {
		f.Options.Reset()
		f.view.Data.Reset()
		clear(f.picked)
		f.picked, f.Result, f.view.Facts = f.picked[:0], value.Value{}, nil
	}
	f.Rule, f.env, f.TTL = nil, nil, value.Value{}
}

// Facts returns the facts of the run.
func (f *Frame) Facts() *envelope.Facts { return f.env.Facts }

func (f *Frame) budget() *value.Budget { return f.env.Facts.Budget }

// detach gives the rule a view of its own to write to.
func (f *Frame) detach() {
	if f.env != &f.view {
		f.view.Facts = f.env.Facts
		f.view.Data.Load(f.env.Data.Members())
		f.env = &f.view
	}
}

var (
	opPath   = envelope.At("op")
	stepPath = envelope.At("step")
	tsRef    = envelope.NewRef(value.Path{envelope.Timestamp})
)

// Input returns what the rule's op receives: the view, or what SELECT picked.
func (f *Frame) Input() value.Value {
	b := f.budget()
	var input value.Value
	if len(f.Rule.picks) == 0 {
		input = f.env.Whole()
	} else {
		input = value.NewObject(value.Member{Key: envelope.Timestamp, Value: f.env.Read(&tsRef)})
		for i, p := range f.Rule.picks {
			input = input.With(b, p.path, f.picked[i])
		}
	}
	return input.With(b, opPath, value.NewString(f.Rule.ID)).With(b, stepPath, value.NewInt(int64(f.Rule.Scope.Number)))
}

// Lookup reads one path of the op's input, mostly without building the rest.
func (f *Frame) Lookup(path value.Path) value.Value {
	if len(f.Rule.picks) > 0 || opPath.HasPrefix(path) || stepPath.HasPrefix(path) {
		return f.Input().Query(f.budget(), path)
	}
	return f.env.Query(path)
}

// Prepare does what comes before the op: SET, WITH and SELECT.
func (r *Rule) Prepare(f *Frame) error {
	if err := f.fill(r.set, true); err != nil {
		return err
	}
	for i := range r.options {
		v, err := r.options[i].value(f)
		if err != nil {
			return err
		}
		f.Options.Set(f.budget(), r.options[i].path, v)
	}
	for i := range r.picks {
		p := &r.picks[i]
		v := f.env.Read(&p.source)
		if !v.Exists() || v.Kind() == value.String && v.Len() == 0 {
			var err error
			if v, err = p.fallback(f); err != nil {
				return err
			}
		}
		f.detach()
		f.env.Data.Set(f.budget(), p.path, v)
		f.picked = append(f.picked, v)
	}
	return nil
}

// fill writes into the view, only where nothing is yet.
func (f *Frame) fill(assignments []assignment, private bool) error {
	for i := range assignments {
		a := &assignments[i]
		if f.env.Read(&a.ref).Exists() {
			continue
		}
		v, err := a.value(f)
		if err != nil {
			return err
		}
		if private || a.writable {
			f.detach()
			f.env.Data.Set(f.budget(), a.path, v)
		}
		if !private && a.writable {
			f.Output.Set(f.budget(), a.path, v)
		}
	}
	return nil
}

// Finish builds the output: the op's result, then SELECT's targets, then EMIT.
func (r *Rule) Finish(f *Frame) error {
	b := f.budget()
	if f.Result.Exists() {
		f.Output.Load(f.Result.Members())
	}
	for i := range r.picks {
		if r.picks[i].writable {
			f.Output.Set(b, r.picks[i].path, f.picked[i])
		}
	}
	for i := range r.emit {
		a := &r.emit[i]
		switch v, err := a.value(f); {
		case err != nil:
			return err
		case a.writable:
			f.Output.Set(b, a.path, v)
		case a.ttl:
			f.TTL = v
		}
	}
	return nil
}

// SetAfter does each SET that follows the SELECT, on the merged envelope, and
// leaves what they wrote in Output. One that fails writes nothing, and its error
// goes to failed.
func (r *Rule) SetAfter(f *Frame, env *envelope.Envelope, failed func(*Rule, error)) {
	f.Output.Reset()
	for _, clause := range r.setAfter {
		f.env, f.Result = env, value.Value{}
		if err := f.fill(clause, false); err != nil {
			f.Output.Reset()
			failed(r, err)
		} else if f.env != env {
			env.Data.Load(f.view.Data.Members())
		}
	}
}
