package ops

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/value"
)

// answer is the last response to an HTTP op.
type answer struct {
	status      int
	contentType string
	body        []byte
	unreadable  error // why there is no body, if that is so
}

func (r answer) succeeded() bool { return r.status/100 == 2 }

// expectation is what a rule wants of a response.
type expectation struct {
	into, statusInto value.Path // either may be nil
	asText           bool
	trusted          bool // whether the body may write private keys
}

func expectationOf(f *txcl.Frame) expectation {
	return expectation{
		into: pathOption(f, "into"), statusInto: StatusPath(f),
		asText: strings.EqualFold(textOption(f, "response"), "text"), trusted: f.Option("trust").IsTrue(),
	}
}

// checkStatus fails an op whose rule would not otherwise learn that the request did not succeed.
func (e expectation) checkStatus(r answer) error {
	switch {
	case r.succeeded() || e.statusInto != nil:
		return nil
	case r.status == http.StatusFound:
		return errors.New("the server answered with status 302, and may not have taken the body; use the new URL, or read the status WITH status_into")
	}
	return fmt.Errorf("the server answered with status %d", r.status)
}

// needsBody reports whether a body that cannot be read fails the op. That of an error, such as a
// proxy's page, need not be what the rule expects of a success.
func (e expectation) needsBody(r answer) bool { return e.into != nil && r.succeeded() }

// result returns what a response adds to the envelope.
func (e expectation) result(f *txcl.Frame, r answer, secrets map[string]string) (value.Value, error) {
	a := &f.Env.Arena
	body, err := e.parse(a, r)
	if err != nil && e.needsBody(r) {
		return body, fmt.Errorf("the response, with status %d, %w", r.status, err)
	}
	if len(secrets) > 0 { // which the server may have sent back
		body = a.Mask(slices.Collect(maps.Values(secrets))).Apply(body)
	}
	switch {
	case e.into != nil:
		body = place(f, e.into, body)
	case body.Kind() != value.Object:
		body = value.Value{}
	case e.trusted:
		body = permitted(f, body)
	default:
		body = a.Filter(body, func(key string) bool { return !value.IsPrivate(key) })
	}
	return a.Overlay(body, place(f, e.statusInto, value.NewInt(int64(r.status)))), nil
}

// parse gives a missing value with its error.
func (e expectation) parse(a *value.Arena, r answer) (value.Value, error) {
	text, err := r.decoded(a)
	if err != nil {
		return value.Value{}, err
	}
	if e.asText {
		return a.Borrow(text), nil
	}
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if len(bytes.TrimSpace(text)) == 0 {
		return emptyObject, nil
	}
	body, err := a.Parse(text)
	if err != nil {
		return body, errors.New(`is not JSON; to take it as it is, add response = "text"`)
	}
	return body, nil
}

// decoded returns the body in UTF-8, if it declares another character set.
func (r answer) decoded(a *value.Arena) ([]byte, error) {
	_, params, _ := mime.ParseMediaType(r.contentType) // one that is malformed declares nothing
	name := params["charset"]
	if name == "" || strings.EqualFold(name, "binary") {
		return r.body, nil
	}
	set, err := builtin.Charset(name)
	switch {
	case err == nil && set == unicode.UTF8, err != nil && utf8.Valid(r.body):
		return r.body, nil
	case err != nil:
		return nil, errors.New("declares a character set that txco does not know")
	}
	text, err := builtin.Transcode(a, set.NewDecoder(), r.body)
	if err != nil {
		return nil, errors.New("is not in the character set that it declares")
	}
	return text.Bytes(), nil
}

// permitted returns a response less what an author could not have written.
func permitted(f *txcl.Frame, result value.Value) value.Value {
	a, reserved := &f.Env.Arena, result.Get(envelope.Reserved)
	result = a.Without(result, value.Path{envelope.Reserved})
	for _, m := range a.Members(reserved) {
		field := value.Path{envelope.Reserved, m.Key}
		result = a.Overlay(result, place(f, field, m.Value))
		result = a.Overlay(result, place(f, append(field, "res"), m.Value.Get("res")))
	}
	return result
}
