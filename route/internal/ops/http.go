package ops

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"syscall"

	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
)

const secretFuel = 100

func (o *Ops) startHTTP(f *txcl.Frame) (Call, error) {
	r, err := o.describe(f)
	if err != nil {
		return Call{}, err
	}
	into, statusInto := pathOption(f, "into"), pathOption(f, "status_into")
	if into == nil && f.Options.Get("into").Exists() { // or the server's answer could halt, jump and write
		return Call{}, errNotAPath("into")
	}
	task := func(ctx context.Context, room *Allowance) (outcome Outcome, _ error) {
		pool := o.pool(r.tenant)
		waited, err := pool.enter(ctx)
		if waited {
			outcome.Queued = errQueued
		}
		if err != nil {
			return outcome, err
		}
		defer pool.leave()
		secrets := map[string]string{}
		for _, name := range r.secretNames() {
			secret, err := o.Vault.Reveal(ctx, r.tenant, r.stack, name)
			if err != nil {
				return outcome, err
			}
			secrets[name] = secret
		}
		status, text, err := o.exchange(ctx, r, secrets, room)
		result := func() (value.Value, error) {
			a := &f.Env.Arena
			body, err := parseBody(a, text, r.asText, secrets)
			switch {
			case err != nil:
				return body, fmt.Errorf("the response, with status %d, is not JSON", status)
			case into != nil:
				body = place(f, into, body)
			case body.Kind() != value.Object:
				return body, fmt.Errorf("the response, with status %d, is not a JSON object: say where it goes WITH into", status)
			default:
				body = permitted(f, body)
			}
			return a.Overlay(body, place(f, statusInto, value.NewInt(int64(status)))), nil
		}
		outcome.Result, outcome.Status = result, status
		return outcome, err
	}
	return Call{Task: task, Fuel: secretFuel * int64(len(r.secretNames()))}, nil
}

// exchange sends the request and follows its redirects. Even with an error, the
// status is that of the last response that arrived, or 0.
func (o *Ops) exchange(ctx context.Context, r *request, secrets map[string]string, room *Allowance) (status int, text []byte, _ error) {
	h, err := o.firstHop(r, secrets, room)
	if err != nil {
		return 0, nil, err
	}
	for redirects := 0; ; redirects++ {
		response, err := h.send(ctx, o.pool(r.tenant).transport)
		if err != nil {
			return status, nil, explain(err)
		}
		status = response.StatusCode
		if !isRedirect(response) {
			text, err = o.receive(response, room)
			return status, text, err
		}
		discard(response)
		if redirects == maxRedirects {
			return status, nil, errRedirects
		}
		h, err = r.follow(h, response, room)
		if err != nil {
			return status, nil, err
		}
	}
}

// firstHop returns the request with its secrets filled in.
func (o *Ops) firstHop(r *request, secrets map[string]string, room *Allowance) (hop, error) {
	header, body := r.header.Clone(), r.body
	for _, use := range r.secrets {
		if text := use.before + secrets[use.name] + use.after; use.path != nil {
			a := value.NewArena(int(o.MaxPayloadBytes) + body.Size()*memoryPerByte)
			body = a.With(body, use.path, value.NewString(text))
			if a.Err() != nil {
				return hop{}, a.Err()
			}
		} else if err := setHeader(header, use.header, text); err != nil {
			return hop{}, err
		}
	}
	encoded, ok := r.encode(body, room)
	if !ok {
		return hop{}, room.err()
	}
	return hop{method: r.method, url: r.url, header: header, body: encoded, trusted: true}, nil
}

func (o *Ops) receive(response *http.Response, room *Allowance) ([]byte, error) {
	defer response.Body.Close()
	received := &cappedText{room: room, left: o.MaxPayloadBytes}
	_, err := io.Copy(received, response.Body)
	if err != nil {
		return nil, explain(err)
	}
	return received.text.Bytes(), nil
}

// memoryPerByte is the most memory that opening up a byte of JSON can take.
const memoryPerByte = 16

var errPayload = errors.New("the response is over --op-payload-max")

type cappedText struct {
	text bytes.Buffer
	room *Allowance
	left int64
}

func (c *cappedText) Write(p []byte) (int, error) {
	c.left -= int64(len(p))
	if c.left < 0 {
		return 0, errPayload
	}
	if !c.room.take(len(p)) {
		return 0, c.room.err()
	}
	return c.text.Write(p)
}

// explain says what went wrong in words of our own. net/http's quote the URL and
// what the server sent, and either may hold a secret.
func explain(err error) error {
	for _, known := range []error{context.DeadlineExceeded, context.Canceled, errPayload, value.ErrMemory, held.ErrNoRoom, held.ErrNoDescriptors, errConns} {
		if errors.Is(err, known) {
			return known
		}
	}
	if dial, ok := errors.AsType[*net.OpError](err); ok && errors.Is(err, egress.ErrDenied) {
		return dial.Err
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("the server's name does not resolve")
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("the server's certificate is not trusted")
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return fmt.Errorf("the request failed: %w", errno)
	}
	return errors.New("the request failed: the server gave no complete HTTP response")
}

// parseBody parses a response, and blots out any secret that the server sent back.
func parseBody(a *value.Arena, text []byte, asText bool, secrets map[string]string) (body value.Value, err error) {
	json := bytes.TrimPrefix(text, []byte("\ufeff"))
	switch {
	case asText:
		body = a.Borrow(text)
	case len(bytes.TrimSpace(json)) == 0:
		body = emptyObject
	default:
		body, err = a.Parse(json)
	}
	if err != nil || len(secrets) == 0 {
		return body, err
	}
	return value.NewMask(slices.Collect(maps.Values(secrets))).Apply(a, body), nil
}

// permitted returns an op's result less what an author could not have written.
func permitted(f *txcl.Frame, result value.Value) value.Value {
	a, reserved := &f.Env.Arena, result.Get(envelope.Reserved)
	result = a.Without(result, value.Path{envelope.Reserved})
	for _, m := range reserved.Members() {
		field := value.Path{envelope.Reserved, m.Key}
		result = a.Overlay(result, place(f, field, m.Value))
		result = a.Overlay(result, place(f, append(field, "res"), m.Value.Get("res")))
	}
	return result
}
