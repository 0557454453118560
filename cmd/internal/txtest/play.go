package txtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/sandbox"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
)

// Result is how a transcript and the rules differ.
type Result struct {
	transcript *Transcript
	failures   []failure
	losses     []string // of input, whether or not a step failed
	notes      []note
}

// note is a notice that its step does not expect.
type note struct {
	line int
	route.Notice
}

// failure is a step that did not go as written.
type failure struct {
	step   *step
	edits  []edit
	ended  error // why the connection failed, if it did
	traces []route.Trace
}

// Passed reports whether every step went as written.
func (r *Result) Passed() bool { return len(r.failures) == 0 }

type player struct {
	ctx      context.Context
	box      *sandbox.Sandbox
	services services
	named    map[string]*client
	clients  []*client
	current  *client
	calls    []*control.Call // that have yet to end
	traces   []route.Trace   // of the step in hand
	notices  []route.Notice  // of the step in hand
	records  []record        // of the step in hand
	runs     int             // message runs in a row
	abort    context.CancelCauseFunc
}

const (
	// maxRuns is how many message runs in a row are taken for rules that never come to rest.
	maxRuns = 20000
	// maxTraces is how many of a step's runs are kept to be shown, besides those that fail it.
	maxTraces = 1000
)

var errRestless = fmt.Errorf("this led to over %d message runs; look for a rule that answers a message with another", maxRuns)

func (p *player) note(trace route.Trace) {
	if len(p.traces) < maxTraces || refused(trace) && !slices.ContainsFunc(p.traces, refused) {
		p.traces = append(p.traces, trace)
	}
	if len(p.notices) < maxTraces {
		p.notices = append(p.notices, trace.Notices...)
	}
	if trace.Phase != "message" {
		p.runs = 0
	}
	p.runs++
	if p.runs > maxRuns {
		p.abort(errRestless)
	}
}

func (p *player) addRecord(stream, text string) {
	p.records = append(p.records, newRecord(stream, text))
}

// take returns what has come of the step in hand, and its runs. The next step starts with none of it.
func (p *player) take() (outcome, []route.Trace) {
	got := outcome{requests: p.services.take(), records: p.records, notices: p.notices, received: p.current.received.String(), eol: p.current.eol}
	traces := p.traces
	p.current.received.Reset()
	p.traces, p.notices, p.records, p.runs = nil, nil, nil, 0
	return got, traces
}

type client struct {
	*sandbox.Conn
	eol      string
	received strings.Builder
	closed   bool // whether a step has seen it end
}

// Play runs the transcript in a new sandbox, where no op reaches the network. An
// error is what no change of expectations could mend. The Result is never nil, and
// covers the steps before the error.
func (t *Transcript) Play(ctx context.Context, o sandbox.Options) (_ *Result, err error) {
	result := &Result{transcript: t}
	if !slices.ContainsFunc(t.steps, (*step).exchanges) {
		return result, t.errorAt(1, errors.New("this tests nothing; add a line that says connect"))
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	p := &player{ctx: ctx, abort: abort, named: map[string]*client{}}
	p.services.receivers = map[string]int{}
	o.Route.Transport, o.Route.Receivers = &p.services, p.services.countReceivers
	o.Start = t.start
	o.Trace, o.Append = p.note, p.addRecord
	p.box, err = sandbox.Open(ctx, o)
	if err != nil {
		return result, err
	}
	defer func() {
		err = errors.Join(err, p.box.Close())
		result.losses = p.box.Losses()
	}()

	for _, s := range t.steps {
		err := s.action.do(p)
		err = cmp.Or(context.Cause(ctx), err)
		if err == nil && s.exchanges() {
			err = p.check(s, result)
		}
		if err != nil {
			return result, t.errorAt(s.line, err)
		}
	}
	return result, nil
}

// Seed carries out the kv and secret lines alone.
func (t *Transcript) Seed(ctx context.Context, box *sandbox.Sandbox) error {
	for _, s := range t.steps {
		switch s.action.(type) {
		case seedKV, seedSecret:
			if err := s.action.do(&player{ctx: ctx, box: box}); err != nil {
				return t.errorAt(s.line, err)
			}
		}
	}
	return nil
}

// check notes how the outcome of the step just taken differs from what is written.
func (p *player) check(s *step, result *Result) error {
	p.collectAnswers()
	got, traces := p.take()
	f := failure{step: s, traces: traces}
	if !p.current.closed || s.closed != 0 {
		got.closed, f.ended = p.current.Ended()
		p.current.closed = got.closed
	}
	unexpected := s.unexpectedNotices(got.notices)
	for _, notice := range unexpected[:min(len(unexpected), maxNotes)] {
		result.notes = append(result.notes, note{s.line, notice})
	}
	for _, r := range got.requests {
		if !r.answered {
			return fmt.Errorf("an HTTP op has no response set; above this line, add one such as: respond %s %s 200 {}", r.method, plain.Line(r.url))
		}
	}
	f.edits = s.compare(got)
	if f.edits != nil {
		result.failures = append(result.failures, f)
	}
	if i := slices.IndexFunc(f.traces, refused); i >= 0 {
		return errors.New(f.traces[i].Error)
	}
	return nil
}

func (a seedKV) do(p *player) error {
	key := control.Key{Tenant: route.DefaultTenant, Namespace: cmp.Or(a.namespace, p.box.Stack()), Name: a.key}
	return p.box.Node.KV.Set(p.ctx, key, a.value, 0)
}

func (a unsetKV) do(p *player) error {
	key := control.Key{Tenant: route.DefaultTenant, Namespace: cmp.Or(a.namespace, p.box.Stack()), Name: a.key}
	return p.box.Node.KV.Remove(p.ctx, key)
}

func (a seedSecret) do(p *player) error {
	return p.box.Node.Secrets.Set(p.ctx, control.Secret{Tenant: route.DefaultTenant, Name: a.name}, []byte(a.value))
}

func (a connect) do(p *player) (err error) {
	for _, other := range p.clients {
		if ended, _ := other.Ended(); other.ID == a.facts.ID && !ended {
			return errors.New("a connection with this id is still open; drop it first, or choose another id")
		}
	}
	if !a.at.IsZero() {
		p.box.SetClock(a.at)
	}
	c := &client{eol: a.eol}
	c.Conn, err = p.box.Connect(p.ctx, a.facts, &c.received)
	if err != nil {
		return err
	}
	p.current, p.named[a.name], p.clients = c, c, append(p.clients, c)
	if a.facts.Standing != nil {
		_, err = c.Ended()
	}
	return err
}

func (a use) do(p *player) error {
	p.current = p.named[a.name]
	return nil
}

var errEnded = errors.New("the connection has closed, so this cannot be sent; connect again first")

func (a send) do(p *player) error {
	if ended, _ := p.current.Ended(); ended {
		return errEnded
	}
	if !a.raw {
		a.data += p.current.eol
	}
	p.current.Send([]byte(a.data))
	return nil
}

func (eof) do(p *player) error {
	if ended, _ := p.current.Ended(); ended {
		return errEnded
	}
	p.current.CloseWrite()
	return nil
}

// do ends the connection, and forgets all that comes of that.
func (drop) do(p *player) error {
	p.current.CloseWrite()
	p.current.closed = true
	p.take()
	return nil
}

func (a wait) do(p *player) error {
	p.box.Wait(a.Duration)
	return nil
}
