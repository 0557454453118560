package ops

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"syscall"

	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
)

const secretFuel = 100

func (o *Caller) startHTTP(f *txcl.Frame) (Call, error) {
	r, err := o.describe(f)
	if err != nil {
		return Call{}, err
	}
	want := expectationOf(f)
	task := func(ctx context.Context, room *Allowance) (outcome Outcome, _ error) {
		if err := o.Watermark.Wait(ctx); err != nil {
			return outcome, err
		}
		pool := o.pool(r.tenant)
		waited, err := pool.enter(ctx)
		if waited {
			outcome.Queued = errQueued
		}
		if err != nil {
			return outcome, err
		}
		defer pool.leave()
		secrets, err := o.reveal(ctx, r)
		if err != nil {
			return outcome, err
		}
		answer, err := o.exchange(ctx, r, secrets, room)
		o.recordExchange(ctx, r, secrets, answer, err)
		outcome.Status = answer.status
		outcome.Result = func() (value.Value, error) { return want.result(f, answer, secrets) }
		if answer.unreadable != nil && want.needsBody(answer) {
			err = answer.unreadable
		} else if answer.unreadable != nil {
			outcome.Ignored = fmt.Errorf("a response's body was ignored, because %w", answer.unreadable)
		}
		return outcome, cmp.Or(err, want.checkStatus(answer))
	}
	return Call{Task: task, Fuel: secretFuel * int64(len(r.secretNames()))}, nil
}

// reveal returns the values of a request's secrets, by name.
func (o *Ops) reveal(ctx context.Context, r *request) (map[string]string, error) {
	secrets := map[string]string{}
	for _, name := range r.secretNames() {
		secret, err := o.Vault.Reveal(ctx, r.tenant, r.stack, name)
		if err != nil {
			return nil, err
		}
		secrets[name] = secret
	}
	return secrets, nil
}

// exchange sends the request and follows its redirects. Even with an error, the
// status is that of the last response that arrived, or 0.
func (o *Ops) exchange(ctx context.Context, r *request, secrets map[string]string, room *Allowance) (last answer, _ error) {
	h, err := o.firstHop(r, secrets, room)
	if err != nil {
		return last, err
	}
	for redirects := 0; ; redirects++ {
		response, err := h.send(ctx, o.pool(r.tenant).transport)
		if err != nil {
			return last, explain(err)
		}
		last = answer{status: response.StatusCode, contentType: response.Header.Get("Content-Type")}
		if !h.follows(response) {
			last.body, last.unreadable = o.receive(response, room)
			return last, cmp.Or(room.err(), ctx.Err())
		}
		discard(response)
		if redirects == maxRedirects {
			return last, errRedirects
		}
		h, err = r.follow(h, response, room)
		if err != nil {
			return last, err
		}
	}
}

// firstHop returns the request with its secrets filled in.
func (o *Ops) firstHop(r *request, secrets map[string]string, room *Allowance) (hop, error) {
	header, body := r.header.Clone(), r.body
	for _, use := range r.secrets {
		if text := use.before + secrets[use.name] + use.after; use.path != nil {
			a := value.NewArena(int(o.MaxPayloadBytes) + body.Size()*memoryPerByte)
			if err := value.Try(func() { body = a.With(body, use.path, value.NewString(text)) }); err != nil {
				return hop{}, err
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

// receive reads a response's body, and takes from room whatever it allocates.
func (o *Ops) receive(response *http.Response, room *Allowance) (body []byte, _ error) {
	const firstBytes = 512
	defer response.Body.Close()
	if response.ContentLength > o.MaxPayloadBytes {
		return nil, errPayload
	}
	for size := max(response.ContentLength+1, firstBytes); ; size *= 2 {
		size = min(size, o.MaxPayloadBytes+1)
		if !room.take(int(size)) {
			return nil, room.err()
		}
		body = append(make([]byte, 0, size), body...)
		for len(body) < cap(body) {
			n, err := response.Body.Read(body[len(body):cap(body)])
			body = body[:len(body)+n]
			switch {
			case int64(len(body)) > o.MaxPayloadBytes:
				return nil, errPayload
			case errors.Is(err, io.EOF):
				return body, nil
			case err != nil:
				return nil, explain(err)
			}
		}
	}
}

// memoryPerByte is the most memory that opening up a byte of JSON can take.
const memoryPerByte = 16

var errPayload = errors.New("the response is over --op-payload-max")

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
