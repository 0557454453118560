package builtin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/value"
)

// Op is an entry of the table: something that EXEC can call. Package ops has its code.
type Op struct {
	Name    string // Jump, HTTP, or Scheme and a name
	Index   int    // in Ops
	Options []Param
	// OneOf names options of which a rule must give one, if there are any.
	OneOf []string
	// OnlyOne says that a rule may not give both of those.
	OnlyOne bool
	Doc     string // in Markdown

	Reach Reach
	// Jumps says that EXEC names a stage to go to, and Requests a URL to request.
	Jumps, Requests bool
	// MayGiveNothing says that there may be no result, unless the rule gives a fallback.
	MayGiveNothing bool
	// Inert says that the op takes no time and no options, so that a wrong one does no harm.
	Inert    bool
	BootOnly bool
	// NeedsTenant says that the op is not for the boot stack, which has none.
	NeedsTenant bool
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

func into(key string) Param {
	doc := "A path string for the result. The default is `." + key + "`, which stays out of the reply"
	return Param{Name: "into", Type: TargetPath, Optional: true, Default: value.Path{key}, Doc: doc}
}

// The options that several ops have.
var (
	keyOption       = required("key", Key, "The key's name in its namespace")
	namespaceOption = option("namespace", Any, "The default is `@stack`: the stack that the connection was routed to, such as `shop/_tcp`. A jump does not change it. Stacks share keys by naming the same namespace")
	valueOption     = option("value", Any, "The value to store")
	fromOption      = option("from", SourcePath, "A path string to take the value from. It overrides `value`, and the op fails if nothing is there").computed()
	ttlOption       = option("ttl", TTL, "When the key expires: seconds, or a duration such as `\"1h\"`. Every write replaces the expiry. With none, or 0, the key never expires")
	itemsOption     = required("items", List, "A list of up to 200 keys, or for `mset`, of `{key, value}`")
	kvInto          = into("_kv")
	topicOption     = option("topic", Receiver, "The topic whose subscribers are meant")
	sessionOption   = option("session_id", Receiver, "The `@tcp.session.id` of the one connection that is meant")
	tcpInto         = into("_tcp")

	aesOptions = takes(
		required("mode", choice("cbc", "ctr", "gcm"), "`\"cbc\"`, `\"ctr\"` or `\"gcm\"`"),
		required("iv", String, "16 bytes, or 12 for `\"gcm\"`. For `\"ctr\"` it is the first counter block, which counts big-endian"),
		required("data", String, "The bytes. Nothing is padded, so `\"cbc\"` takes a multiple of 16"),
		option("key", String, "16, 24 or 32 bytes").hidden(),
		option("secrets", SecretKey, "`secrets.key.secret` names a [secret](ops.md#secrets) that holds the key"),
		option("key_optional", Flag, "If true, and that secret does not exist, the op gives `null` and does not fail"),
		option("key_encoding", choice("raw", "hex", "base64"), "How the key or the secret is written: `\"raw\"`, the default, `\"hex\"` or `\"base64\"`"),
		into("_aes"),
	)
)

// Ops holds every op.
var Ops = []*Op{
	{Name: HTTP, Requests: true, Reach: Anything, Doc: "An HTTP request. It fails unless the status is 2xx", Options: takes(
		option("method", Method, "In any letter case; `POST` by default. Only `POST`, `PUT` and `PATCH` send a body. `CONNECT` is refused"),
		option("url", URL, "An `http://` or `https://` URL to use instead of the `EXEC` string"),
		option("headers", Headers, "`headers.NAME` is a header; `null` leaves it out. `User-Agent` is `txco/VERSION` unless set"),
		option("secrets", Secrets, "`secrets.headers.NAME.secret` and `secrets.body.PATH.secret` name a [secret](ops.md#secrets) to put there"),
		option("body_path", SourcePath, "A path string: send only what is there. The op fails if nothing is"),
		option("body_encoding", choice("json", "form", "urlencoded", "raw"), "`\"json\"`, the default, `\"form\"` or `\"raw\"`"),
		option("response", choice("json", "text"), "`\"json\"`, the default, or `\"text\"`, which puts the unparsed body at `into`"),
		option("into", TargetPath, "A path string for the response's body, of any JSON type"),
		option("status_into", TargetPath, "A path string for the response's status. With it, no status fails the op"),
		option("trust", Flag, "If true, a response with no `into` may also write keys that start with `_`, such as `@halt` and `@tcp.res.*`"),
	)},
	{Name: Jump, Jumps: true, Reach: Anything, Inert: true, Doc: "A jump to a stage, such as `\"billing/100\"`"},
	{Name: "txco://noop", Inert: true, Doc: "Nothing"},
	{Name: "txco://copy", Reach: Data, Doc: "Copies a value from one path to another", Options: takes(
		required("from", SourcePath, "A path string to read").computed(),
		required("to", TargetPath, "A path string to write").computed(),
		option("fallback", Any, "What stands, as text, for a missing or empty source; `\"\"` by default"),
		option("encode", choice("base64"), "`\"base64\"` encodes the value"),
	)},
	{Name: "txco://detect-tenant", Reach: Data, Inert: true, BootOnly: true, Doc: "Puts the route that txco would choose in `@route`"},
	{Name: "txco://route", Reach: Anything, Inert: true, BootOnly: true, Doc: "Ends the boot run, with the route in `@route`"},

	{Name: "txco://tcp/send", Reach: Data, OneOf: []string{"topic", "session_id"}, Doc: "Sends `text` to a topic's subscribers or to one connection. Gives `{sent}`, which counts only this node's connections", Options: takes(
		required("text", Any, "A string is sent unchanged, and any other value as a line of JSON"),
		topicOption, sessionOption,
		option("self", Flag, "The sender is skipped unless this is true"),
		tcpInto,
	)},
	{Name: "txco://tcp/close", Reach: Data, OneOf: []string{"topic", "session_id"}, Options: takes(topicOption, sessionOption, tcpInto),
		Doc: "Closes a topic's subscribers, or one connection, after their queued messages are written. The caller is skipped. Gives `{closed}`, counted as `sent` is"},

	{Name: "txco://kv/get", Reach: Data, MayGiveNothing: true, Options: takes(keyOption, option("fallback", Any, "The result if there is no such key"), namespaceOption, kvInto),
		Doc: "Gives the value, else `fallback`, else nothing. A stored `null` is a value"},
	{Name: "txco://kv/set", OneOf: []string{"value", "from"}, Options: takes(keyOption, valueOption, fromOption, ttlOption, namespaceOption),
		Doc: "Stores a value"},
	{Name: "txco://kv/delete", Options: takes(keyOption, namespaceOption), Doc: "Removes a key, which need not exist"},
	{Name: "txco://kv/incr", Reach: Data, Options: takes(keyOption, option("by", Step, "What to add; 1 by default"), ttlOption, namespaceOption, kvInto),
		Doc: "Adds to an integer, and gives the new value. An absent key counts as 0. Fails if the value is not an integer, or would overflow 64 bits"},
	{Name: "txco://kv/cas", Reach: Data, OneOf: []string{"value", "from"},
		Options: takes(keyOption, valueOption, fromOption, option("expected", Any, "What the key must hold. With none, it must be absent"), ttlOption, namespaceOption, kvInto),
		Doc:     "Stores a value only if the key holds `expected`. Gives `{swapped, current}`, where `current` is the value afterwards, if any"},
	{Name: "txco://kv/list", Reach: Data,
		Options: takes(option("after", Any, "The key to start after"), option("limit", Limit, "The most keys to give; 200 at most and by default"), namespaceOption, kvInto),
		Doc:     "Gives `{keys, count, next}`: the keys above `after`, in byte order. Pass `next` as `after` to get the next page. It is `\"\"` on the last page"},
	{Name: "txco://kv/mget", Reach: Data, Options: takes(itemsOption, namespaceOption, kvInto),
		Doc: "Gives `{items, count, found}`, from one read. Each key comes back as `{namespace, key, found, value}`, in the order asked"},
	{Name: "txco://kv/mset", Options: takes(itemsOption, ttlOption, namespaceOption),
		Doc: "Stores all the values, or none"},
	{Name: "txco://kv/mdelete", Reach: Data, Options: takes(itemsOption, namespaceOption, kvInto),
		Doc: "Removes keys, and gives `{deleted}`: how many existed"},

	{Name: "txco://stream/append", OneOf: []string{"value", "items"}, OnlyOne: true, NeedsTenant: true, Doc: "Adds records to the end of a stream, all or none", Options: takes(
		required("stream", StreamName, "The stream's name. It exists from its first record"),
		option("value", Any, "One record, of up to 1 MiB as JSON"),
		option("items", List, "A list of up to 10,000 records"),
	)},

	{Name: "txco://aes/encrypt", Reach: Data, OneOf: []string{"key", "secrets"}, OnlyOne: true, Options: aesOptions,
		Doc: "Gives `data` encrypted. With `\"gcm\"`, a tag of 16 bytes follows"},
	{Name: "txco://aes/decrypt", Reach: Data, OneOf: []string{"key", "secrets"}, OnlyOne: true, Options: aesOptions,
		Doc: "Gives `data` decrypted. With `\"gcm\"`, it fails unless the last 16 bytes are the right tag"},
}

func init() {
	for i, op := range Ops {
		op.Index = i
	}
}

// LookupOp returns the op that EXEC calls for a target, or nil. One with no scheme is taken for a stage.
func LookupOp(target string) *Op {
	switch scheme, _, hasScheme := strings.Cut(target, "://"); {
	case !hasScheme:
		target = Jump
	case scheme == "http" || scheme == "https":
		target = HTTP
	}
	if i := slices.IndexFunc(Ops, func(op *Op) bool { return op.Name == target }); i >= 0 {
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
