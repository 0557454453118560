package txcl

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// sinkCompiler turns a resolved sink into a Sink. Each mistake is an error, since a sink that can never
// deliver would hold its stream's records until the tenant has no room.
type sinkCompiler struct {
	*resolve.Sink
	options value.Value // an object of all that WITH gives
}

// compileSink adds to the tree's findings. Its result is good only if they have no error.
func compileSink(tree *resolve.Sink, folder *compiler) Sink {
	c := &sinkCompiler{Sink: tree, options: value.NewObject()}
	c.fold(folder)
	if len(c.Errors) > 0 {
		return Sink{}
	}
	c.checkOptions()
	if err := checkSinkURL(c.Kind, c.Exec.Pos, c.Exec.Value.Text(), c.option("secrets.url").Exists()); err != nil {
		c.Errorf(c.Exec.Pos, "%v", err)
	}
	return c.build()
}

// maxOptionKeys is how many secrets.headers.NAME.secret has.
const maxOptionKeys = 4

func (c *sinkCompiler) fold(folder *compiler) {
	for _, a := range c.With {
		switch keys, v := a.Target.Keys, folder.operand(a.Value).known; {
		case len(keys) > maxOptionKeys || slices.ContainsFunc(keys, value.IsPosition):
			c.Errorf(a.Target.Pos, `a sink has no such option; write a list whole, as in upsert = ["id"], and a header as headers.NAME`)
		case !v.Exists():
			c.Errorf(a.Value.Pos, "a sink's options are constant, and this is not; write out its value")
		default:
			c.options = value.Heap.With(c.options, keys, v)
		}
	}
}

// option returns what the sink gives an option, which may be missing.
func (c *sinkCompiler) option(name string) value.Value { return c.options.At(value.SplitPath(name)) }

// text returns an option that is a string, or else "".
func (c *sinkCompiler) text(name string) string {
	if v := c.option(name); v.IsString() {
		return v.Text()
	}
	return ""
}

// at returns where the option with some keys is written.
func (c *sinkCompiler) at(keys ...string) syntax.Pos {
	for _, a := range slices.Backward(c.With) {
		if a.Target.Keys.Related([]value.Path{keys}) {
			return a.Target.Pos
		}
	}
	return c.Pos
}

func (c *sinkCompiler) checkOptions() {
	for _, m := range c.options.Members() {
		if m.Key != "secrets" || m.Value.Kind() != value.Object {
			c.checkOption(m.Key, m.Value, c.at(m.Key))
			continue
		}
		for _, secret := range m.Value.Members() {
			c.checkOption("secrets."+secret.Key, secret.Value, c.at("secrets", secret.Key))
		}
	}
	if len(c.Errors) > 0 { // an option that is missing may be one that is misspelt
		return
	}
	for _, option := range c.Kind.AllOptions() {
		if !option.Optional && !c.option(option.Name).Exists() {
			c.Errorf(c.Pos, "sink %s needs WITH %s = …: %s", c.Name, option.Name, option.Type.Want)
		}
	}
	if c.option("column").Exists() && c.option("upsert").Exists() {
		c.Errorf(c.at("upsert"), "column puts the whole record in one column, which leaves upsert no key columns; leave out one of them")
	}
}

func (c *sinkCompiler) checkOption(name string, v value.Value, pos syntax.Pos) {
	option := c.Kind.Option(name)
	if option == nil {
		c.Errorf(pos, "a sink for %s has no option %.40s%s", c.Kind.Title, name, c.hintFor(name))
		return
	}
	switch t := option.Type; {
	case t == builtin.Secret && !t.Accepts(v):
		c.Errorf(pos, "write %s%s", name, t.Want)
	case !t.Accepts(v):
		hint := syntax.Suggest("", `"`+c.text(name)+`"`, builtin.Quoted(t.Words))
		if i := slices.IndexFunc(c.With, func(a resolve.Assign) bool { return a.Target.Pos == pos }); i >= 0 {
			hint.Fix.From = c.With[i].Value.Pos // which may be on a later line
		}
		c.Errorf(pos, "%s takes %s%s", name, t.Want, hint)
	case t.Vet != nil && t.Vet(v.Text()) != nil:
		c.Errorf(pos, "%v", t.Vet(v.Text()))
	}
}

// hintFor words the fix for an option that the sink's kind lacks.
func (c *sinkCompiler) hintFor(name string) syntax.Hint {
	var others, names []string
	for _, kind := range builtin.SinkKinds {
		if kind.Option(name) != nil {
			others = append(others, kind.Title)
		}
	}
	for _, option := range c.Kind.AllOptions() {
		names = append(names, option.Name)
	}
	switch {
	case others != nil:
		return syntax.Hint{Text: ", which is for " + builtin.Either(others) + "; remove it, or change the URL"}
	case c.Kind.Option("secrets."+name) != nil:
		return syntax.Hint{Text: `; store it with txco secrets set NAME, and write secrets.` + name + `.secret = "NAME"`}
	}
	return syntax.Suggest("", name, names).Or("; it takes " + builtin.Either(names))
}

func (c *sinkCompiler) build() Sink {
	s := Sink{
		Name: c.Name, Stream: c.text("stream"), Kind: c.Kind.Name, URL: c.Exec.Value.Text(),
		Batch: cmp.Or(c.Kind.Batch, builtin.DefaultSinkBatch), Timeout: builtin.DefaultSinkTimeout,
		Secrets: SinkSecrets{
			URL: c.text("secrets.url.secret"), Password: c.text("secrets.password.secret"), Sign: c.text("secrets.sign.secret"),
			CA: c.text("secrets.ca.secret"), ClientCert: c.text("secrets.client_cert.secret"),
		},
		Table: c.text("table"), Column: c.text("column"),
		Topic: c.text("topic"), Retain: c.option("retain").IsTrue(), Key: envelope.ParsePath(c.text("key")),
	}
	if batch, given := builtin.WholeOption(c.option("batch")); given {
		s.Batch = int(batch)
	}
	if timeout, given := builtin.Duration(c.option("timeout"), time.Millisecond); given {
		s.Timeout = timeout
	}
	for column := range c.option("upsert").Items() {
		s.Upsert = append(s.Upsert, column.Text())
	}
	if c.Kind.Option("format") != nil {
		s.Format = strings.ToLower(cmp.Or(c.text("format"), "array"))
		s.Headers = c.headers()
	}
	return s
}

// maxSinkHeaders bounds the headers of one sink.
const maxSinkHeaders = 64

// headers returns the headers of an HTTP sink, sorted by name.
func (c *sinkCompiler) headers() (headers []SinkHeader) {
	plain, secret := c.option("headers").Members(), c.option("secrets.headers").Members()
	if len(plain)+len(secret) > maxSinkHeaders {
		c.Errorf(c.Pos, "a sink may have %d headers, and this has %d", maxSinkHeaders, len(plain)+len(secret))
		return nil
	}
	for _, m := range plain {
		switch pos := c.at("headers", m.Key); m.Value.Kind() {
		case value.Null:
		case value.Object, value.Array:
			c.Errorf(pos, "a header takes a string; for a secret, write secrets.headers.%.60s.secret = \"NAME\"", m.Key)
		default:
			headers = c.addHeader(headers, SinkHeader{Name: m.Key, Text: m.Value.Text()}, pos)
		}
	}
	for _, m := range secret {
		pos := c.at("secrets", "headers", m.Key)
		headers = c.addHeader(headers, c.secretHeader(m, pos), pos)
	}
	slices.SortFunc(headers, func(a, b SinkHeader) int { return cmp.Compare(a.Name, b.Name) })
	return headers
}

func (c *sinkCompiler) secretHeader(m value.Member, pos syntax.Pos) SinkHeader {
	name := m.Value.Get("secret")
	header := SinkHeader{Name: m.Key, Text: "{}", Secret: name.Text()}
	if format := m.Value.Get("format"); format.Exists() {
		header.Text = format.Text()
	}
	isStray := func(m value.Member) bool { return m.Key != "secret" && m.Key != "format" }
	switch {
	case !name.IsString() || !builtin.IsName(header.Secret) || slices.ContainsFunc(m.Value.Members(), isStray):
		c.Errorf(pos, "this names no secret; write %s", builtin.SecretHeaders.Want)
	case strings.Count(header.Text, "{}") != 1:
		c.Errorf(pos, `a format holds exactly one {}, as in "Bearer {}"`)
	}
	return header
}

// The headers that an HTTP sink sets itself, and those that it adds when it signs.
var (
	ownHeaders       = []string{"Connection", "Content-Length", "Idempotency-Key", "Transfer-Encoding", "Txco-Epoch", "Txco-Positions"}
	signatureHeaders = []string{"Webhook-Id", "Webhook-Signature", "Webhook-Timestamp"}
)

func (c *sinkCompiler) addHeader(headers []SinkHeader, h SinkHeader, pos syntax.Pos) []SinkHeader {
	h.Name = http.CanonicalHeaderKey(h.Name)
	switch {
	case !httpguts.ValidHeaderFieldName(h.Name):
		c.Errorf(pos, "%.60q cannot name a header; use letters, digits and -", h.Name)
	case !httpguts.ValidHeaderFieldValue(h.Text) || !utf8.ValidString(h.Text):
		c.Errorf(pos, "the header %.60s has a line break or another character that HTTP does not allow; remove it", h.Name)
	case slices.Contains(ownHeaders, h.Name) || slices.Contains(signatureHeaders, h.Name) && c.option("secrets.sign").Exists():
		c.Errorf(pos, "the sink sets the header %s itself; leave it out", h.Name)
	case slices.ContainsFunc(headers, func(other SinkHeader) bool { return other.Name == h.Name }):
		c.Errorf(pos, "the header %.60s is given twice; leave out one", h.Name)
	}
	return append(headers, h)
}
