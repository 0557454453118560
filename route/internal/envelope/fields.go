package envelope

import (
	"slices"
	"strings"
	"sync"

	"github.com/txco/txco/route/internal/value"
)

// Field describes one name under "@": a fact, which rules read, or a verdict, which
// they write.
type Field struct {
	Name   string
	Doc    string   // in Markdown, with links into the manual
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
	{Name: "halt", Verdict: true, Key: Halt, Doc: "If true, ends the run and replies"},
	{Name: "goto", Verdict: true, Key: Goto, Doc: "Jumps to a scope (`300`) or to a **stage**, which is a scope in one of the tenant's stacks (`\"billing/100\"`)"},
	{Name: "delete", Verdict: true, Key: Delete, Open: true, Doc: "Removes a path string, or an array of them, from the envelope"},
	{Name: "report", Verdict: true, Key: Report, Doc: "Adds this text to [`txco errors`](errors.md#nothing-vanishes). `null` and `\"\"` add nothing"},
	{Name: "telemetry", Verdict: true, Open: true, Doc: "No effect. Use the fields below it for your own data"},
	{Name: "route", Verdict: true, Open: true, Boot: true, Doc: "Where the connection goes. Only the stack `_sys/boot` may [write it](routing.md#boot-rules)"},
	{Name: "tcp.res.send", Verdict: true, Key: Send, Doc: "Replies with these bytes, as they are"},
	{Name: "tcp.res.write", Verdict: true, Key: Write, Doc: "Replies with bytes that are given in base64. Ignored if `send` is set"},
	{Name: "tcp.res.action", Verdict: true, Key: Action, Values: []string{"close", "starttls"},
		Doc: "`\"close\"` hangs up after the reply, and `\"starttls\"` [starts TLS](framing.md#starttls)"},
	{Name: "tcp.res.state", Verdict: true, Key: State, Open: true,
		Doc: "`.KEY` sets `@tcp.state.KEY` for the connection's later events; `null` deletes it. The state is [limited](listeners.md#lines) to 64 KiB (`--tcp-max-state-bytes`)"},
	{Name: "tcp.res.frame", Verdict: true, Key: Frame, Open: true, Doc: "The connection's [framing](framing.md)"},
	{Name: "tcp.res.raw", Verdict: true, Key: Raw, Doc: "If true, txco writes [only what the rules send](framing.md#settings)"},
	{Name: "tcp.res.idle", Verdict: true, Key: Idle, Doc: "The connection's [idle timeout](framing.md#settings), such as `\"10m\"`"},
	{Name: "tcp.res.name", Verdict: true, Key: Name, Doc: "[Names the connection](operations.md#finding-one-device): text of up to 128 bytes, or a number"},
	{Name: "tcp.res.events", Verdict: true, Key: Events, Open: true,
		Doc: "The [further events](topics.md#message-events) that start runs: a list of `\"message\"` and `\"close\"`"},
	{Name: "tcp.res.join", Verdict: true, Key: Join, Open: true, Doc: "Joins a [topic](topics.md#topics), or a list of topics"},
	{Name: "tcp.res.leave", Verdict: true, Key: Leave, Open: true, Doc: "Leaves a topic, or a list of topics"},
	{Name: "tcp.res.timer", Verdict: true, Key: Timer, Open: true, Doc: "`.NAME = \"30s\"` sets a [timer](topics.md#timers), and `null` cancels it"},
	{Name: "tcp.res.answer", Verdict: true, Key: Answer, Open: true, Doc: "Gives this value to the [call](topics.md#calls) that is waiting for the connection's answer, if any"},

	{Name: "src", get: func(e *Envelope) value.Value { return value.NewString(e.Source) }, Doc: "`tcp`, or the name of the handler that emitted the event"},
	{Name: "rid", get: (*Envelope).runID, Doc: "The run's id"},
	{Name: "ttl", get: (*Envelope).ttl, Doc: "The [hops](txcl.md#budgets) that were left before this scope was entered. `EMIT` may lower it"},
	{Name: "fuel_used", get: func(e *Envelope) value.Value { return value.NewInt(e.Fuel) },
		Doc: "The [fuel](txcl.md#budgets) that was spent before this scope was entered"},
	{Name: "error", get: func(e *Envelope) value.Value { return e.failure }, Doc: "The run's latest [failure](txcl.md#failures)"},
	{Name: "error.rule", Doc: "The rule that failed"},
	{Name: "error.message", Doc: "Why the rule failed"},
	{Name: "error.status", Doc: "The status, if the failed rule's [HTTP op](ops.md#http) got a response"},
	{Name: "op", Doc: "In an op's input only: its stack and rule, as `stack/rule`"},
	{Name: "step", Doc: "In an op's input only: the number of its scope"},

	{Name: "tenant", get: func(e *Envelope) value.Value { return observed(e.Conn.Tenant) }, Doc: "The tenant that the connection was [routed](routing.md) to"},
	{Name: "stack", get: func(e *Envelope) value.Value { return observed(e.Conn.Stack) }, Doc: "The stack that the connection was routed to"},
	{Name: "ingress", get: func(e *Envelope) value.Value { return observed(e.Conn.Ingress) }, Doc: "The hostname that the connection was routed by, or else the name of its listener"},
	{Name: "hostname_verified", get: (*Envelope).hostnameVerified, Doc: "Whether the connection was routed by a [verified hostname](routing.md#hostnames)"},
	{Name: "route.tenant", Doc: "In `_sys/boot`, the tenant that the connection is to go to"},
	{Name: "route.stack", Doc: "In `_sys/boot`, the stack that the connection is to go to"},

	{Name: "client.ip", get: func(e *Envelope) value.Value { return e.ip(e.Conn.Client) }, Doc: "The client's address. An IPv4-mapped address reads as IPv4"},
	{Name: "client.body", get: (*Envelope).body, Doc: "The line in base64, with its terminator. Absent on the connect run"},
	{Name: "client.bytes", get: (*Envelope).bytes, byName: true,
		Doc: "The line with its terminator, not encoded. [Other framings](framing.md#cutting-messages) have facts of their own"},
	{Name: "client.args", get: (*Envelope).args, byName: true, Doc: "Under the framing `\"resp\"`, the command's words"},
	{Name: "client.text", get: (*Envelope).text, byName: true, Doc: "The line without its LF or CRLF, and without a byte-order mark that begins the stream"},
	{Name: "client.json", get: (*Envelope).json, byName: true, Doc: "The line parsed, ignoring any byte-order mark. Absent if it is not JSON or nests too deep"},

	{Name: "tcp.phase", get: (*Envelope).phase, Values: phaseNames, Doc: "`connect` or `line`; for a stack that asks, [`message`, `timer` or `close`](topics.md)"},
	{Name: "tcp.session.id", get: func(e *Envelope) value.Value { return observed(e.Conn.ID) }, byName: true, Doc: "The connection's id, as in `txco conns`"},
	{Name: "tcp.name", get: func(e *Envelope) value.Value { return observed(e.Name) }, Doc: "What an earlier run on this connection wrote to `@tcp.res.name`"},
	{Name: "tcp.message", get: (*Envelope).message, Doc: "The string or value of a [message event](topics.md#message-events)"},
	{Name: "tcp.topic", get: subjectOf(PhaseMessage), Doc: "The topic of a message event, if any"},
	{Name: "tcp.timer", get: subjectOf(PhaseTimer), Doc: "The name of the [timer](topics.md#timers) that started the run"},
	{Name: "tcp.close.reason", get: subjectOf(PhaseClose), Doc: "In [the close event](topics.md#the-close-event), why the connection ended"},
	{Name: "tcp.state", get: func(e *Envelope) value.Value { return e.State }, Doc: "What earlier runs on this connection wrote under `@tcp.res.state`"},
	{Name: "tcp.listener", get: func(e *Envelope) value.Value { return observed(e.Conn.Listener) }, Doc: "The listener's name"},
	{Name: "tcp.inlet", get: func(e *Envelope) value.Value { return observed(e.Conn.Inlet) }, Doc: "`_tcp`, or `_NAME` under `;handler=NAME`"},
	{Name: "tcp.host", get: func(e *Envelope) value.Value { return observed(e.Conn.Host) },
		Doc: "The SNI in lower case, without a port or a trailing dot. Routing uses this"},
	{Name: "tcp.local.ip", get: func(e *Envelope) value.Value { return e.ip(e.Conn.Local) }, Doc: "The address that the client connected to"},
	{Name: "tcp.local.port", get: func(e *Envelope) value.Value { return port(e.Conn.Local) }, Doc: "The port that the client connected to"},
	{Name: "tcp.remote.port", get: func(e *Envelope) value.Value { return port(e.Conn.Client) }, Doc: "The client's port"},
	{Name: "tcp.tls.enabled", get: func(e *Envelope) value.Value { return value.NewBool(e.Conn.TLS) }, Doc: "Whether the client used TLS. Always present"},
	{Name: "tcp.tls.sni", get: func(e *Envelope) value.Value { return observed(e.Conn.SNI) }, Doc: "The server name, as the client sent it"},
	{Name: "tcp.tls.alpn", get: func(e *Envelope) value.Value { return observed(e.Conn.ALPN) }, Doc: "The protocol that the client negotiated"},
	{
		Name: "tcp.tls.version", get: func(e *Envelope) value.Value { return observed(e.Conn.Version) },
		Doc:    "Such as `TLS 1.3`, whether txco or an edge did the handshake",
		Values: []string{"TLS 1.3", "TLS 1.2", "TLS 1.1", "TLS 1.0"},
	},
	{Name: "tcp.tls.client.subject", get: certified(subject), Doc: "The subject of the [client's certificate](listeners.md#client-certificates)"},
	{Name: "tcp.tls.client.sans", get: certified(alternativeNames), Doc: "A list of the alternative names in the client's certificate"},
	{Name: "tcp.tls.client.fingerprint", get: certified(fingerprint), Doc: "The SHA-256 of the client's certificate, in lower-case hex"},

	{Name: "forward.phase", Values: []string{"open", "tick", "close"}, Doc: "The event of [a relay](relays.md#the-forward-handler): `open`, `tick` or `close`"},
	{Name: "forward.bytes_in", Doc: "At a relay's close, the bytes from the client"},
	{Name: "forward.bytes_out", Doc: "At a relay's close, the bytes to the client"},
	{Name: "forward.to", Doc: "At a relay's close, the destination that was used"},
	{Name: "forward.via", Doc: "At a relay's close, the upstream or agent that was used"},
	{Name: "forward.reason", Values: []string{"eof", "unreachable", "idle", "denied", "shutdown", "reset"}, Doc: "[How a relay ended](relays.md#how-a-relay-ends)"},
	{Name: "forward.res.to", Verdict: true, Open: true, Doc: "Where [a relay](relays.md#the-forward-handler) goes: `\"host:port\"`, or a list to try in order"},
	{Name: "forward.res.via", Verdict: true, Doc: "The upstream or agent that a relay goes through"},
	{Name: "forward.res.proxy", Verdict: true, Doc: "If true, a relay starts with a PROXY header"},

	{Name: "ahp.phase", Values: []string{"upgrade", "open", "tick"}, Doc: "The event of [a tunnel client](relays.md#the-ahp-handler): `upgrade`, `open` or `tick`"},
	{Name: "ahp.token", Doc: "The tunnel client's token, if it sent one"},
	{Name: "ahp.host", Doc: "The host that a channel asks for"},
	{Name: "ahp.port", Doc: "The port that a channel asks for"},
	{Name: "ahp.res.allow", Verdict: true, Doc: "If true, admits [a tunnel client or channel](relays.md#the-ahp-handler)"},
	{Name: "ahp.res.to", Verdict: true, Doc: "A `\"host:port\"` for a channel, in place of the one asked for"},
	{Name: "ahp.res.via", Verdict: true, Doc: "The upstream or agent that a channel goes through"},

	{Name: "echo.bytes", Doc: "The bytes that [the echo handler](listeners.md#echo) wrote back"},
	{Name: "echo.reason", Values: []string{"limit", "eof", "idle", "error"}, Doc: "Why the echo handler ended: `limit`, `eof`, `idle` or `error`"},
}

// The slots that every Layout has. Rest holds what is written under "@" outside the others.
const (
	restSlot = iota
	haltSlot
	gotoSlot
	deleteSlot
	reportSlot
	sendSlot
	writeSlot
	actionSlot
	stateSlot
	frameSlot
	rawSlot
	idleSlot
	nameSlot
	eventsSlot
	joinSlot
	leaveSlot
	timerSlot
	answerSlot
	fixedSlots
)

// Sets of them.
const (
	restBit  Slots = 1 << restSlot
	steering Slots = 1<<haltSlot | 1<<gotoSlot | 1<<deleteSlot
	replying Slots = 1<<sendSlot | 1<<writeSlot
	mailing  Slots = 1<<joinSlot | 1<<leaveSlot | 1<<timerSlot
	deciding Slots = 1<<actionSlot | 1<<stateSlot | 1<<frameSlot | 1<<rawSlot | 1<<idleSlot | 1<<nameSlot | 1<<eventsSlot | 1<<answerSlot | mailing
)

// Their keys.
var (
	Rest   = fixedKey(restSlot)
	Halt   = fixedKey(haltSlot)
	Goto   = fixedKey(gotoSlot)
	Delete = fixedKey(deleteSlot)
	Report = fixedKey(reportSlot)
	Send   = fixedKey(sendSlot)
	Write  = fixedKey(writeSlot)
	Action = fixedKey(actionSlot)
	State  = fixedKey(stateSlot)
	Frame  = fixedKey(frameSlot)
	Raw    = fixedKey(rawSlot)
	Idle   = fixedKey(idleSlot)
	Name   = fixedKey(nameSlot)
	Events = fixedKey(eventsSlot)
	Join   = fixedKey(joinSlot)
	Leave  = fixedKey(leaveSlot)
	Timer  = fixedKey(timerSlot)
	Answer = fixedKey(answerSlot)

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
// The caller must not change them.
func Below(name string) []string { return namesBelow()[name] }

// namesBelow is worked out once, since lint asks at every "@" path.
var namesBelow = sync.OnceValue(func() map[string][]string {
	below := map[string][]string{}
	for _, f := range Fields {
		keys := f.path[1:]
		for i, key := range keys {
			if above := strings.Join(keys[:i], "."); !slices.Contains(below[above], key) {
				below[above] = slices.Clip(append(below[above], key))
			}
		}
	}
	return below
})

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
