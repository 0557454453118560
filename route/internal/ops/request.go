package ops

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/value"
)

// request is an HTTP op as its rule describes it, less the values of its secrets.
type request struct {
	tenant, stack string
	method        string
	url           *url.URL
	header        http.Header
	body          value.Value // missing for none
	form, raw     bool        // how the body is encoded, if not as JSON
	bodyBytes     int         // about how many the body takes as JSON, or raw
	secrets       []secretUse
}

// secretUse is one place that a secret goes to: a header, or a path in the body.
type secretUse struct {
	name, before, after string
	header              string
	path                value.Path
}

// urlCopies is how many times its length a URL takes while it is escaped, parsed and sent.
const urlCopies = 24

// headerBytes is what a header takes besides its text.
const headerBytes = 256

// maxSecretUses bounds the secrets' options of one op.
const maxSecretUses = 64

func (o *Ops) describe(f *txcl.Frame) (r *request, err error) {
	r = &request{
		tenant: f.Env.Conn.Tenant, stack: f.Rule.Scope.Stack.Name,
		method: strings.ToUpper(cmp.Or(textOption(f, "method"), http.MethodPost)),
		header: http.Header{"User-Agent": {o.UserAgent}},
	}
	a, target := &f.Env.Arena, f.Rule.Target
	if f.Option("url").Exists() {
		target = textOption(f, "url")
	}
	a.Charge(urlCopies * len(target))
	r.url, err = builtin.ParseURL(target)
	if err != nil {
		return nil, err
	}
	if builtin.SendsBody(r.method) {
		if err := r.describeBody(f); err != nil {
			return nil, err
		}
	}
	for _, m := range a.Members(f.Option("headers")) {
		if m.Value.IsNull() {
			continue
		}
		a.Charge(headerBytes + len(m.Key))
		if err := setHeader(r.header, m.Key, a.Text(m.Value)); err != nil {
			return nil, err
		}
	}
	secrets := f.Option("secrets")
	a.Charge(secrets.Size() * memoryPerByte)
	for _, m := range secrets.Get("headers").Members() {
		if err := r.useSecret(m.Value, secretUse{header: m.Key}); err != nil {
			return nil, err
		}
	}
	if r.body.Exists() && secrets.Get("body").Exists() {
		if r.body.Kind() != value.Object {
			return nil, errors.New("secrets.body needs a body that is an object")
		}
		err = r.useBodySecrets(secrets.Get("body"), nil)
	}
	return r, err
}

func setHeader(h http.Header, name, text string) error {
	if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(text) {
		const problem = " has a line break or another character that HTTP does not allow"
		return builtin.WithData("a header"+problem, fmt.Errorf("the header %.60q"+problem, name))
	}
	h.Set(name, text)
	return nil
}

func (r *request) describeBody(f *txcl.Frame) error {
	switch strings.ToLower(textOption(f, "body_encoding")) {
	case "urlencoded", "form":
		r.form = true
		r.header.Set("Content-Type", "application/x-www-form-urlencoded")
	case "raw":
		r.raw = true
		r.header.Set("Content-Type", "application/octet-stream")
	default:
		r.header.Set("Content-Type", "application/json")
	}
	if path := pathOption(f, "body_path"); path != nil {
		r.body = f.Lookup(path)
	} else {
		r.body = f.PublicInput()
	}
	if !r.body.Exists() {
		return errors.New("there is nothing at the path that body_path names")
	}
	if r.raw && !r.body.IsString() {
		return errors.New("a raw body needs a string at body_path")
	}
	if r.form && r.body.Kind() != value.Object {
		return errors.New("a form needs an object")
	}
	f.Env.Arena.Limit(r.body)
	r.bodyBytes = r.body.Size()
	if !r.raw {
		r.bodyBytes = f.Env.Arena.EncodedSize(r.body)
	}
	return nil
}

func (r *request) useSecret(option value.Value, use secretUse) error {
	format := "{}"
	if given := option.Get("format"); given.Exists() {
		format = given.Text()
	}
	use.name = option.Get("secret").Text()
	use.before, use.after, _ = strings.Cut(format, "{}")
	switch {
	case use.name == "":
		return errors.New(`a secret's option must end in .secret = "NAME"`)
	case strings.Count(format, "{}") != 1:
		return errors.New(`a secret's format must hold exactly one {}`)
	case len(r.secrets) == maxSecretUses:
		return fmt.Errorf("an op may use secrets in %d places", maxSecretUses)
	}
	r.secrets = append(r.secrets, use)
	return nil
}

func (r *request) useBodySecrets(option value.Value, path value.Path) error {
	if path != nil && (option.Kind() != value.Object || option.Get("secret").Kind() == value.String) {
		return r.useSecret(option, secretUse{path: path})
	}
	for _, m := range option.Members() {
		if err := r.useBodySecrets(m.Value, append(slices.Clip(path), m.Key)); err != nil {
			return err
		}
	}
	return nil
}

// secretNames returns the distinct secrets that the request uses.
func (r *request) secretNames() (names []string) {
	for _, use := range r.secrets {
		if !slices.Contains(names, use.name) {
			names = append(names, use.name)
		}
	}
	return names
}

// encode returns a body as it goes on the wire, or false if room does not allow it.
func (r *request) encode(body value.Value, room *Allowance) ([]byte, bool) {
	switch {
	case !body.Exists():
		return nil, true
	case !room.take(max(r.bodyBytes, body.Size())):
		return nil, false
	case r.raw:
		return bytes.Clone(body.Bytes()), true // the transport may read it after the run has ended
	case !r.form:
		return body.AppendJSON(make([]byte, 0, r.bodyBytes)), true
	}
	pairs := form{room: room}
	for _, m := range body.Members() {
		pairs.add(formEscape(m.Key), m.Value)
	}
	return pairs.text, room.err() == nil
}

// formCopies is how many times its size a value takes while it is escaped and appended.
const formCopies = 6

// form flattens a value into pairs such as list[0][key]=text.
type form struct {
	text []byte
	room *Allowance
}

func (f *form) add(name string, v value.Value) {
	if !f.room.take(formCopies * len(name)) { // a long name repeats for everything below it
		return
	}
	switch v.Kind() {
	case value.Object:
		for _, m := range v.Members() {
			f.add(name+"["+formEscape(m.Key)+"]", m.Value)
		}
	case value.Array:
		i := 0
		for item := range v.Items() {
			f.add(name+"["+strconv.Itoa(i)+"]", item)
			i++
		}
	default:
		if !f.room.take(formCopies * v.Size()) {
			return
		}
		if len(f.text) > 0 {
			f.text = append(f.text, '&')
		}
		f.text = fmt.Appendf(f.text, "%s=%s", name, formEscape(v.Text()))
	}
}

func formEscape(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }
