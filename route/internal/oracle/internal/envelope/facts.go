package envelope

import (
	"encoding/base64"
	"strconv"
	"strings"
	"time"

	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// Event is what a run starts from.
type Event struct {
	Conn     *Conn
	Started  Instant
	Seq      uint64      // numbers the run among its connection's
	Source   string      // "tcp", or a handler's name
	Connect  bool        // whether this is the connect run
	Body     []byte      // borrowed for the run
	Handler  value.Value // the handler's own facts, under Source
	State    value.Value
	Proposal value.Value // the route that detection found, for the boot stack
}

// Facts is everything that a run knows without having been told by a rule.
type Facts struct {
	Event
	Budget *value.Budget
	// Document is where the line is parsed into.
	Document *value.Document

	// The engine updates these as the run goes.
	TTL   value.Value
	Fuel  int64
	Error value.Value

	// Worked out on first use.
	line      string
	encoded   string
	json      value.Value
	jsonErr   error
	unstamped bool
}

// AppendRunID appends the id of a connection's seq'th run.
func AppendRunID(dst []byte, connID string, seq uint64) []byte {
	return strconv.AppendUint(append(append(dst, connID...), '-'), seq, 10)
}

// Line returns the event's body, which is "" if it has none.
func (f *Facts) Line() string {
	if len(f.line) != len(f.Body) {
		f.line = string(f.Body)
	}
	return f.line
}

func trimLineEnd(line string) string {
	if text, ok := strings.CutSuffix(line, "\n"); ok {
		return strings.TrimSuffix(text, "\r")
	}
	return line
}

// ParseJSON parses s, remembering the result if s is the line, so that the line
// is parsed once however many rules ask.
func (f *Facts) ParseJSON(s string) (value.Value, error) {
	if s != f.line && s != trimLineEnd(f.line) {
		return value.Parse(f.Budget, s)
	}
	if s == "" {
		return value.Parse(nil, s)
	}
	if !f.json.Exists() && f.jsonErr == nil {
		f.json, f.jsonErr = f.Document.Parse(f.Budget, s)
	}
	return f.json, f.jsonErr
}

// runFact is a fact that differs from one run to the next.
type runFact struct {
	path value.Path
	get  func(*Facts) value.Value
	// named facts appear only when asked for by name, not in @client as a whole:
	// they would repeat the line.
	named bool
}

var runFacts = []runFact{
	{path: At("src"), get: func(f *Facts) value.Value { return value.NewString(f.Source) }},
	{path: At("rid"), get: (*Facts).runID},
	{path: At("ttl"), get: func(f *Facts) value.Value { return f.TTL }},
	{path: At("fuel_used"), get: func(f *Facts) value.Value { return value.NewInt(f.Fuel) }},
	{path: At("error"), get: func(f *Facts) value.Value { return f.Error }},
	{path: At("client.body"), get: (*Facts).body},
	{path: At("client.text"), get: (*Facts).text, named: true},
	{path: At("client.json"), get: (*Facts).parsedLine, named: true},
	{path: At("tcp.phase"), get: (*Facts).phase},
	{path: At("tcp.state"), get: func(f *Facts) value.Value { return f.State }},
}

// factAt returns the fact that path reads, or nil, and the rest of the path.
func factAt(path value.Path) (func(*Facts) value.Value, value.Path) {
	if path[0] == Timestamp {
		return (*Facts).timestamp, path[1:]
	}
	if path[0] != Reserved || (Guard{}).Allows(path) {
		return nil, nil
	}
	for _, fact := range runFacts {
		if path.HasPrefix(fact.path) {
			return fact.get, path[len(fact.path):]
		}
		if fact.path.HasPrefix(path) {
			return (*Facts).all, path[1:]
		}
	}
	field := path[1]
	return func(f *Facts) value.Value {
		if v := f.Conn.facts().Get(field); v.Exists() || field != f.Source {
			return v
		}
		return f.Handler
	}, path[2:]
}

// all returns every fact under "@".
func (f *Facts) all() value.Value {
	tree := f.Conn.facts()
	if f.Handler.Exists() && !tree.Get(f.Source).Exists() {
		tree = tree.With(f.Budget, value.Path{f.Source}, f.Handler)
	}
	for _, fact := range runFacts {
		if fact.named {
			continue
		}
		if v := fact.get(f); v.Exists() {
			tree = tree.With(f.Budget, fact.path[1:], v)
		}
	}
	return tree
}

func (f *Facts) timestamp() value.Value {
	if f.unstamped {
		return value.Value{}
	}
	return value.NewString(f.Started.Time().UTC().Format(time.RFC3339))
}

func (f *Facts) runID() value.Value {
	return value.NewString(string(AppendRunID(nil, f.Conn.ID, f.Seq)))
}

func (f *Facts) body() value.Value {
	if f.encoded == "" {
		f.encoded = base64.StdEncoding.EncodeToString(f.Body)
	}
	return observed(f.encoded)
}

func (f *Facts) text() value.Value {
	if len(f.Body) == 0 {
		return value.Value{}
	}
	return value.NewString(trimLineEnd(f.Line()))
}

func (f *Facts) parsedLine() value.Value {
	v, _ := f.ParseJSON(f.Line()) // a line that is not JSON is simply absent
	return v
}

func (f *Facts) phase() value.Value {
	switch {
	case f.Connect:
		return value.NewString("connect")
	case f.Source == "tcp":
		return value.NewString("line")
	}
	return value.Value{}
}

// observed returns s, or missing if it is empty.
func observed(s string) value.Value {
	if s == "" {
		return value.Value{}
	}
	return value.NewString(s)
}
