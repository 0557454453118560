package envelope

import (
	"slices"

	"github.com/txco/txco/route/internal/value"
)

// Field describes one name under "@": a fact, which rules read, or a verdict, which
// they write.
type Field struct {
	Name   string
	Values []string // all that it can hold, if that is known

	Verdict bool
	Open    bool // whether a verdict may have fields of its own
	Boot    bool // whether only the boot stack may write it
	Key     *Key // the slot of a verdict that the engine acts on

	// get is nil for a verdict, and for a fact that a handler or a rule supplies.
	get fact
	// byName leaves a fact out of what holds it, where it would repeat the line or @rid.
	byName bool
	path   value.Path
}

type fact func(*Envelope) value.Value

// Fields is every name under "@" that txco gives a meaning. Other handlers have more.
var Fields = []Field{
	{Name: "halt", Verdict: true, Key: Halt},
	{Name: "goto", Verdict: true, Key: Goto},
	{Name: "delete", Verdict: true, Key: Delete, Open: true},
	{Name: "telemetry", Verdict: true, Open: true},
	{Name: "route", Verdict: true, Open: true, Boot: true},
	{Name: "tcp.res.send", Verdict: true, Key: Send},
	{Name: "tcp.res.write", Verdict: true, Key: Write},
	{Name: "tcp.res.action", Verdict: true, Key: Action, Values: []string{"close", "starttls"}},
	{Name: "tcp.res.state", Verdict: true, Key: State, Open: true},
	{Name: "tcp.res.frame", Verdict: true, Key: Frame, Open: true},
	{Name: "tcp.res.raw", Verdict: true, Key: Raw},
	{Name: "tcp.res.idle", Verdict: true, Key: Idle},
	{Name: "tcp.res.events", Verdict: true, Key: Events, Open: true},
	{Name: "tcp.res.join", Verdict: true, Key: Join, Open: true},
	{Name: "tcp.res.leave", Verdict: true, Key: Leave, Open: true},
	{Name: "tcp.res.timer", Verdict: true, Key: Timer, Open: true},

	{Name: "src", get: func(e *Envelope) value.Value { return value.NewString(e.Source) }},
	{Name: "rid", get: (*Envelope).runID},
	{Name: "ttl", get: (*Envelope).ttl},
	{Name: "fuel_used", get: func(e *Envelope) value.Value { return value.NewInt(e.Fuel) }},
	{Name: "error", get: func(e *Envelope) value.Value { return e.failure }},
	{Name: "error.rule"}, {Name: "error.message"}, {Name: "error.status"},
	{Name: "op"}, {Name: "step"},

	{Name: "tenant", get: func(e *Envelope) value.Value { return observed(e.Conn.Tenant) }},
	{Name: "stack", get: func(e *Envelope) value.Value { return observed(e.Conn.Stack) }},
	{Name: "ingress", get: func(e *Envelope) value.Value { return observed(e.Conn.Ingress) }},
	{Name: "hostname_verified", get: (*Envelope).hostnameVerified},
	{Name: "route.tenant"}, {Name: "route.stack"},

	{Name: "client.ip", get: func(e *Envelope) value.Value { return e.ip(e.Conn.Client) }},
	{Name: "client.body", get: (*Envelope).body},
	{Name: "client.bytes", get: (*Envelope).bytes, byName: true},
	{Name: "client.args", get: (*Envelope).args, byName: true},
	{Name: "client.text", get: (*Envelope).text, byName: true},
	{Name: "client.json", get: (*Envelope).json, byName: true},

	{Name: "tcp.phase", get: (*Envelope).phase, Values: phaseNames},
	{Name: "tcp.session.id", get: func(e *Envelope) value.Value { return observed(e.Conn.ID) }, byName: true},
	{Name: "tcp.message", get: (*Envelope).message},
	{Name: "tcp.topic", get: subjectOf(PhaseMessage)},
	{Name: "tcp.timer", get: subjectOf(PhaseTimer)},
	{Name: "tcp.close.reason", get: subjectOf(PhaseClose)},
	{Name: "tcp.state", get: func(e *Envelope) value.Value { return e.State }},
	{Name: "tcp.listener", get: func(e *Envelope) value.Value { return observed(e.Conn.Listener) }},
	{Name: "tcp.inlet", get: func(e *Envelope) value.Value { return observed(e.Conn.Inlet) }},
	{Name: "tcp.host", get: func(e *Envelope) value.Value { return observed(e.Conn.Host) }},
	{Name: "tcp.local.ip", get: func(e *Envelope) value.Value { return e.ip(e.Conn.Local) }},
	{Name: "tcp.local.port", get: func(e *Envelope) value.Value { return port(e.Conn.Local) }},
	{Name: "tcp.remote.port", get: func(e *Envelope) value.Value { return port(e.Conn.Client) }},
	{Name: "tcp.tls.enabled", get: func(e *Envelope) value.Value { return value.NewBool(e.Conn.TLS) }},
	{Name: "tcp.tls.sni", get: func(e *Envelope) value.Value { return observed(e.Conn.SNI) }},
	{Name: "tcp.tls.alpn", get: func(e *Envelope) value.Value { return observed(e.Conn.ALPN) }},
	{
		Name: "tcp.tls.version", get: func(e *Envelope) value.Value { return observed(e.Conn.Version) },
		Values: []string{"TLS 1.3", "TLS 1.2", "TLS 1.1", "TLS 1.0"},
	},
	{Name: "tcp.tls.client.subject", get: certified(subject)},
	{Name: "tcp.tls.client.sans", get: certified(alternativeNames)},
	{Name: "tcp.tls.client.fingerprint", get: certified(fingerprint)},

	{Name: "forward.phase", Values: []string{"open", "tick", "close"}},
	{Name: "forward.bytes_in"}, {Name: "forward.bytes_out"}, {Name: "forward.to"}, {Name: "forward.via"},
	{Name: "forward.reason", Values: []string{"eof", "unreachable", "idle", "denied", "shutdown", "reset"}},
	{Name: "forward.res.to", Verdict: true, Open: true},
	{Name: "forward.res.via", Verdict: true},
	{Name: "forward.res.proxy", Verdict: true},

	{Name: "ahp.phase", Values: []string{"upgrade", "open", "tick"}},
	{Name: "ahp.token"}, {Name: "ahp.host"}, {Name: "ahp.port"},
	{Name: "ahp.res.allow", Verdict: true},
	{Name: "ahp.res.to", Verdict: true},
	{Name: "ahp.res.via", Verdict: true},

	{Name: "echo.bytes"},
	{Name: "echo.reason", Values: []string{"limit", "eof", "idle", "error"}},
}

// The slots that every Layout has. Rest holds what is written under "@" outside the others.
const (
	restSlot = iota
	haltSlot
	gotoSlot
	deleteSlot
	sendSlot
	writeSlot
	actionSlot
	stateSlot
	frameSlot
	rawSlot
	idleSlot
	eventsSlot
	joinSlot
	leaveSlot
	timerSlot
	fixedSlots
)

// Sets of them.
const (
	restBit  Slots = 1 << restSlot
	steering Slots = 1<<haltSlot | 1<<gotoSlot | 1<<deleteSlot
	replying Slots = 1<<sendSlot | 1<<writeSlot
	mailing  Slots = 1<<joinSlot | 1<<leaveSlot | 1<<timerSlot
	deciding Slots = 1<<actionSlot | 1<<stateSlot | 1<<frameSlot | 1<<rawSlot | 1<<idleSlot | 1<<eventsSlot | mailing
)

// Their keys.
var (
	Rest   = fixedKey(restSlot)
	Halt   = fixedKey(haltSlot)
	Goto   = fixedKey(gotoSlot)
	Delete = fixedKey(deleteSlot)
	Send   = fixedKey(sendSlot)
	Write  = fixedKey(writeSlot)
	Action = fixedKey(actionSlot)
	State  = fixedKey(stateSlot)
	Frame  = fixedKey(frameSlot)
	Raw    = fixedKey(rawSlot)
	Idle   = fixedKey(idleSlot)
	Events = fixedKey(eventsSlot)
	Join   = fixedKey(joinSlot)
	Leave  = fixedKey(leaveSlot)
	Timer  = fixedKey(timerSlot)

	verdictKeys = make([]*Key, fixedSlots-1) // all but Rest, by slot
)

func fixedKey(slot uint) *Key { return &Key{slot: slot, bit: 1 << slot} }

func init() {
	Rest.Path = value.Path{Reserved}
	for i := range Fields {
		field := &Fields[i]
		field.path = At(field.Name)
		if key := field.Key; key != nil {
			key.Path, verdictKeys[key.slot-1] = field.path, key
		}
	}
}

// Path returns where the field lies.
func (f *Field) Path() value.Path { return f.path }

// FieldNamed returns the zero Field for a name that Fields lacks.
func FieldNamed(name string) Field {
	if i := slices.IndexFunc(Fields, func(f Field) bool { return f.Name == name }); i >= 0 {
		return Fields[i]
	}
	return Field{}
}

// Below returns the names that can follow a field's, such as "tcp.res", and a dot.
func Below(name string) (names []string) {
	above := At(name)
	for _, f := range Fields {
		if len(f.path) > len(above) && f.path.HasPrefix(above) && !slices.Contains(names, f.path[len(above)]) {
			names = append(names, f.path[len(above)])
		}
	}
	return names
}

// Guard decides what an author may write. Every write that reaches the
// envelope passes it, whether from a rule or from an op.
type Guard struct {
	// Handlers names the handlers whose verdicts, @NAME.res, may be written.
	Handlers []string
	// Boot is set for the boot stack.
	Boot bool
}

// Allows reports whether path may be written or deleted.
func (g Guard) Allows(path value.Path) bool {
	if len(path) < 2 || path[0] != Reserved {
		return len(path) > 0 && path[0] != Reserved
	}
	if len(path) > 2 && path[2] == "res" && g.speaks(path[1]) {
		return true
	}
	return slices.ContainsFunc(Fields, func(f Field) bool { return f.Verdict && f.Name == path[1] && (g.Boot || !f.Boot) })
}

// Reaches reports whether anything at or below path may be written.
func (g Guard) Reaches(path value.Path) bool {
	return len(path) == 1 || len(path) == 2 && g.speaks(path[1]) || g.Allows(path)
}

func (g Guard) speaks(name string) bool { return name == "tcp" || slices.Contains(g.Handlers, name) }

// factAt returns the fact that path reads, or nil, and the rest of the path.
func factAt(path value.Path) (fact, value.Path) {
	switch {
	case path[0] == Timestamp:
		return (*Envelope).timestamp, path[1:]
	case path[0] != Reserved || (Guard{}).Allows(path):
		return nil, nil
	}
	var below []*Field
	ours := false // whether no handler's facts can lie here
	for i := range Fields {
		switch f := &Fields[i]; {
		case f.get == nil:
		case path.HasPrefix(f.path):
			return f.get, path[len(f.path):]
		case f.path.HasPrefix(path) && !f.byName:
			below = append(below, f)
		case len(path) > 1 && f.path[1] == path[1]:
			ours = true
		}
	}
	switch {
	case below != nil:
		return func(e *Envelope) value.Value { return e.gather(below, len(path)) }, nil
	case ours:
		return nil, nil
	}
	return func(e *Envelope) value.Value {
		if e.Source != path[1] {
			return value.Value{}
		}
		return e.Handler
	}, path[2:]
}

// gather returns facts as one object, less the first depth names of their paths.
func (e *Envelope) gather(fields []*Field, depth int) (tree value.Value) {
	for _, f := range fields {
		if v := f.get(e); v.Exists() {
			tree = e.Arena.With(tree, f.path[depth:], v)
		}
	}
	if depth == 1 && e.Handler.Exists() && !tree.Get(e.Source).Exists() {
		tree = e.Arena.With(tree, value.Path{e.Source}, e.Handler)
	}
	return tree
}
