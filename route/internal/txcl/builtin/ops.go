package builtin

import (
	"fmt"
	"slices"

	"github.com/txco/txco/route/internal/value"
)

// Op is an entry of the table: something that EXEC can call. Package ops has its code.
type Op struct {
	Name    string // Jump, HTTP, or Scheme and a name
	Options []Param
	// OneOf names options of which a rule must give one, if there are any.
	OneOf []string
	Doc   string // in Markdown

	Reach Reach
	// Inert says that the op takes no time and no options, so that a wrong one does no harm.
	Inert    bool
	BootOnly bool
}

// The names of the ops that a rule calls by a stage or a URL, and what others' begin with.
const (
	Jump   = "jump"
	HTTP   = "http"
	Scheme = "txco://"
)

// Reach is how much of the envelope an op's result can change.
type Reach uint8

// The reaches.
const (
	Nothing  Reach = iota
	Data           // any key
	Anything       // the verdicts too
)

// CommonOptions are those of every op. A rule with no op may have them too.
var CommonOptions = []Param{
	option("timeout", Timeout, "How long the op may take: milliseconds, or a duration such as `\"2s\"`. 5 seconds by default"),
	option("redact", PathList, "Paths that a trace shows as `[REDACTED]`"),
	option("omit", PathList, "Paths that a trace leaves out"),
}

func option(name string, t *Type, doc string) Param {
	return Param{Name: name, Type: t, Optional: true, Doc: doc}
}

func required(name string, t *Type, doc string) Param { return Param{Name: name, Type: t, Doc: doc} }

// The options that several ops have.
var (
	keyOption       = required("key", Key, "The key")
	namespaceOption = option("namespace", Any, "The keys' namespace. By default `@stack`, the stack that the connection was routed to")
	valueOption     = option("value", Any, "The value to store")
	fromOption      = option("from", SourcePath, "A path string to take the value from, in place of `value`")
	ttlOption       = option("ttl", TTL, "When the key expires: seconds, or a duration such as `\"1h\"`. With none, or 0, it never does")
	kvInto          = option("into", TargetPath, "A path string for the result; `._kv` by default")
	topicOption     = option("topic", Receiver, "The topic whose subscribers are meant")
	sessionOption   = option("session_id", Receiver, "The `@tcp.session.id` of the one connection that is meant")
	tcpInto         = option("into", TargetPath, "A path string for the result; `._tcp` by default")
)

// Ops holds every op.
var Ops = []*Op{
	{Name: HTTP, Reach: Anything, Doc: "An HTTP request. It fails unless the status is 2xx", Options: takes(
		option("method", Method, "`POST` by default. Only `POST`, `PUT` and `PATCH` send a body"),
		option("url", URL, "A URL to use in place of the `EXEC` string"),
		option("headers", Headers, "`headers.NAME` is a header; `null` leaves it out"),
		option("secrets", Secrets, "`secrets.headers.NAME.secret` and `secrets.body.PATH.secret` name a secret to put there"),
		option("body_path", SourcePath, "A path string: send only what is there"),
		option("body_encoding", choice("json", "form", "urlencoded", "raw"), "`\"json\"`, the default, `\"form\"` or `\"raw\"`"),
		option("response", choice("json", "text"), "`\"json\"`, the default, or `\"text\"`, which puts the unparsed body at `into`"),
		option("into", TargetPath, "A path string for the response's body"),
		option("status_into", TargetPath, "A path string for the response's status. With it, no status fails the op"),
		option("trust", Flag, "If true, a response with no `into` may also write keys that start with `_`, and so verdicts"),
	)},
	{Name: Jump, Reach: Anything, Inert: true, Doc: "A jump to a stage, such as `\"billing/100\"`"},
	{Name: "txco://noop", Inert: true, Doc: "Nothing"},
	{Name: "txco://copy", Reach: Data, Doc: "Copies a value from one path to another", Options: takes(
		required("from", SourcePath, "A path string to read"),
		required("to", TargetPath, "A path string to write"),
		option("fallback", Any, "What stands, as text, for a missing or empty source; `\"\"` by default"),
		option("encode", choice("base64"), "`\"base64\"` encodes the value"),
	)},
	{Name: "txco://detect-tenant", Reach: Data, Inert: true, BootOnly: true, Doc: "Puts the route that txco would choose in `@route`"},
	{Name: "txco://route", Reach: Anything, Inert: true, BootOnly: true, Doc: "Ends the boot run, with the route in `@route`"},

	{Name: "txco://tcp/send", Reach: Data, OneOf: []string{"topic", "session_id"}, Doc: "Sends to a topic or to one connection, and gives `{sent}`", Options: takes(
		required("text", Any, "A string is sent as it is, and any other value as a line of JSON"),
		topicOption, sessionOption,
		option("self", Flag, "If true, the sender gets the message too"),
		tcpInto,
	)},
	{Name: "txco://tcp/close", Reach: Data, OneOf: []string{"topic", "session_id"}, Options: takes(topicOption, sessionOption, tcpInto),
		Doc: "Closes a topic's other subscribers, or one connection, after their queued messages, and gives `{closed}`"},

	{Name: "txco://kv/get", Reach: Data, Options: takes(keyOption, option("fallback", Any, "The result if there is no such key"), namespaceOption, kvInto),
		Doc: "The value, else `fallback`, else nothing. A stored `null` is a value"},
	{Name: "txco://kv/set", OneOf: []string{"value", "from"}, Options: takes(keyOption, valueOption, fromOption, ttlOption, namespaceOption),
		Doc: "Stores a value"},
	{Name: "txco://kv/delete", Options: takes(keyOption, namespaceOption), Doc: "Removes a key, which need not exist"},
	{Name: "txco://kv/incr", Reach: Data, Options: takes(keyOption, option("by", Step, "What to add; 1 by default"), ttlOption, namespaceOption, kvInto),
		Doc: "Adds to a 64-bit integer, and gives the new value. An absent key counts as 0"},
	{Name: "txco://kv/cas", Reach: Data, OneOf: []string{"value", "from"},
		Options: takes(keyOption, valueOption, fromOption, option("expected", Any, "What the key must hold. With none, it must be absent"), ttlOption, namespaceOption, kvInto),
		Doc:     "Stores a value only if the key holds `expected`, and gives `{swapped, current}`"},
	{Name: "txco://kv/list", Reach: Data,
		Options: takes(option("after", Any, "The key to start after"), option("limit", Limit, "The most keys to give; 200 at most and by default"), namespaceOption, kvInto),
		Doc:     "`{keys, count, next}`: keys in byte order. `next` is the `after` of the next page, or `\"\"`"},
	{Name: "txco://kv/mget", Reach: Data, Options: takes(required("items", List, "Up to 200 keys"), namespaceOption, kvInto),
		Doc: "`{items, count, found}`, from one read. Each item is `{namespace, key, found, value}`, in the order asked"},
	{Name: "txco://kv/mset", Options: takes(required("items", List, "Up to 200 of `{key, value}`"), ttlOption, namespaceOption),
		Doc: "Stores all the values, or none"},
	{Name: "txco://kv/mdelete", Reach: Data, Options: takes(required("items", List, "Up to 200 keys"), namespaceOption, kvInto),
		Doc: "Removes keys, and gives `{deleted}`: how many existed"},
}

// LookupOp returns the op of a name, or nil.
func LookupOp(name string) *Op {
	if i := slices.IndexFunc(Ops, func(op *Op) bool { return op.Name == name }); i >= 0 {
		return Ops[i]
	}
	return nil
}

// harmlessInto is the option of an op that has no result to put anywhere.
var harmlessInto = option("into", Any, "")

// Option returns an option of the op, or nil.
func (op *Op) Option(name string) *Param {
	for _, options := range [...][]Param{op.Options, CommonOptions} {
		for i := range options {
			if options[i].Name == name {
				return &options[i]
			}
		}
	}
	if name == harmlessInto.Name {
		return &harmlessInto
	}
	return nil
}

// OptionNames returns the names of the op's options, the common ones too.
func (op *Op) OptionNames() (names []string) {
	for _, option := range slices.Concat(op.Options, CommonOptions) {
		names = append(names, option.Name)
	}
	return names
}

// CheckOption returns why the op cannot take a value for an option, or nil.
func (op *Op) CheckOption(name string, v value.Value) error {
	switch option := op.Option(name); {
	case op.Inert:
	case option == nil:
		return fmt.Errorf("there is no option %.40s", name)
	case !option.Type.Accepts(v):
		return fmt.Errorf("%s takes %s", name, option.Type.Want)
	}
	return nil
}

// CheckGiven returns which option the op lacks, or nil.
func (op *Op) CheckGiven(given func(name string) bool) error {
	for _, option := range op.Options {
		if !option.Optional && !given(option.Name) {
			return fmt.Errorf("it needs WITH %s = …", option.Name)
		}
	}
	if op.OneOf != nil && !slices.ContainsFunc(op.OneOf, given) {
		return fmt.Errorf("it needs WITH %s = … or %s = …", op.OneOf[0], op.OneOf[1])
	}
	return nil
}
