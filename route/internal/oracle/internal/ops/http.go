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
	"strings"
	"syscall"
	"time"

	"github.com/txco/txco/route/internal/oracle/egress"
	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/txcl"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

const (
	maxRedirects = 10
	secretFuel   = 100
	dialTimeout  = 30 * time.Second // net/http lets a dial outlive its request
)

// transport returns the tenant's pool of connections. Each has its own, since a
// connection that one tenant was allowed must not be lent to another.
func (o *Ops) transport(tenant string) http.RoundTripper {
	if o.Transport != nil {
		return o.Transport
	}
	t, ok := o.transports.Load(tenant)
	if !ok {
		t, _ = o.transports.LoadOrStore(tenant, &http.Transport{
			DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
				ctx, cancel := context.WithTimeout(ctx, dialTimeout)
				defer cancel()
				return o.Egress.Dial(ctx, tenant, address)
			},
			ForceAttemptHTTP2: true, TLSHandshakeTimeout: dialTimeout, MaxResponseHeaderBytes: 64 << 10,
			MaxIdleConns: 256, MaxIdleConnsPerHost: 128, IdleConnTimeout: time.Minute,
		})
	}
	return t.(*http.Transport)
}

// Close closes the pooled connections.
func (o *Ops) Close() {
	for _, t := range o.transports.Range {
		t.(*http.Transport).CloseIdleConnections()
	}
}

func (o *Ops) startHTTP(f *txcl.Frame) (task Task, fuel int64, err error) {
	r, err := o.describe(f)
	if err != nil {
		return nil, 0, err
	}
	into, statusInto := pathOption(f, "into"), pathOption(f, "status_into")
	if into == nil && f.Options.Get("into").Exists() { // or the server's answer could halt, jump and write
		return nil, 0, errNotAPath("into")
	}
	return func(ctx context.Context, room *Allowance) (Outcome, error) {
		secrets := map[string]string{}
		for _, name := range r.secretNames() {
			secret, err := o.Vault.Reveal(ctx, r.tenant, r.stack, name)
			if err != nil {
				return nil, err
			}
			secrets[name] = secret
		}
		status, text, err := o.exchange(ctx, r, secrets, room)
		return func() (value.Value, error) {
			b := f.Facts().Budget
			body, err := parseBody(b, text, secrets)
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
			return value.Overlay(b, body, place(f, statusInto, value.NewInt(int64(status)))), nil
		}, err
	}, secretFuel * int64(len(r.secretNames())), nil
}

func (o *Ops) exchange(ctx context.Context, r *request, secrets map[string]string, room *Allowance) (status int, text string, _ error) {
	header, body := r.header.Clone(), r.body
	for _, use := range r.secrets {
		if text := use.before + secrets[use.name] + use.after; use.path != nil {
			budget := value.NewBudget(int(o.MaxPayloadBytes)+body.Size()*memoryPerByte, nil)
			if body = body.With(&budget, use.path, value.NewString(text)); budget.Err() != nil {
				return 0, "", budget.Err()
			}
		} else if err := setHeader(header, use.header, text); err != nil {
			return 0, "", err
		}
	}
	encoded, ok := r.encode(body, room)
	if !ok {
		return 0, "", value.ErrMemory
	}
	req, err := http.NewRequestWithContext(ctx, r.method, r.url.String(), bytes.NewReader(encoded))
	if err != nil {
		return 0, "", explain(err)
	}
	req.Header, req.Host = header, header.Get("Host")
	client := http.Client{Transport: o.transport(r.tenant), CheckRedirect: func(next *http.Request, via []*http.Request) error {
		return r.redirect(next, via, room)
	}}
	response, err := client.Do(req)
	if err != nil {
		return 0, "", explain(err)
	}
	defer response.Body.Close()

	received := &cappedText{room: room, left: o.MaxPayloadBytes}
	if _, err := io.Copy(received, response.Body); err != nil {
		return 0, "", explain(err)
	}
	return response.StatusCode, received.text.String(), nil
}

// memoryPerByte is the most memory that opening up a byte of JSON can take.
const memoryPerByte = 16

var (
	errRedirects = fmt.Errorf("the server redirected more than %d times", maxRedirects)
	errPayload   = errors.New("the response is over --op-payload-max")
)

// redirect takes the secrets out of a request that has left the first host, even
// if it comes back.
func (r *request) redirect(next *http.Request, via []*http.Request, room *Allowance) error {
	if len(via) > maxRedirects {
		return errRedirects
	}
	next.Header.Del("Referer")
	elsewhere := func(hop *http.Request) bool {
		return hop.URL.Scheme != r.url.Scheme || !strings.EqualFold(hop.URL.Host, r.url.Host)
	}
	if len(r.secrets) == 0 || !elsewhere(next) && !slices.ContainsFunc(via, elsewhere) {
		return nil
	}
	for _, use := range r.secrets {
		next.Header.Del(use.header)
	}
	if next.Body != nil && next.Body != http.NoBody {
		clean, ok := r.encode(r.body, room)
		if !ok {
			return value.ErrMemory
		}
		next.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(clean)), nil }
		next.Body, next.ContentLength = io.NopCloser(bytes.NewReader(clean)), int64(len(clean))
	}
	return nil
}

type cappedText struct {
	text strings.Builder
	room *Allowance
	left int64
}

func (c *cappedText) Write(p []byte) (int, error) {
	if c.left -= int64(len(p)); c.left < 0 {
		return 0, errPayload
	}
	if !c.room.take(len(p)) {
		return 0, value.ErrMemory
	}
	return c.text.Write(p)
}

// explain says what went wrong in words of our own. net/http's quote the URL and
// what the server sent, and either may hold a secret.
func explain(err error) error {
	for _, known := range []error{context.DeadlineExceeded, context.Canceled, errRedirects, errPayload, value.ErrMemory} {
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
func parseBody(b *value.Budget, text string, secrets map[string]string) (value.Value, error) {
	if text = strings.TrimPrefix(text, "\ufeff"); strings.TrimSpace(text) == "" {
		return value.NewObject(), nil
	}
	body, err := value.Parse(b, text)
	if err != nil || len(secrets) == 0 {
		return body, err
	}
	return value.NewMask(slices.Collect(maps.Values(secrets))).Apply(b, body), nil
}

// permitted returns an op's result less what an author could not have written.
func permitted(f *txcl.Frame, result value.Value) value.Value {
	b, reserved := f.Facts().Budget, result.Get(envelope.Reserved)
	result = result.Without(b, value.Path{envelope.Reserved})
	for _, m := range reserved.Members() {
		field := value.Path{envelope.Reserved, m.Key}
		result = value.Overlay(b, result, place(f, field, m.Value))
		result = value.Overlay(b, result, place(f, append(field, "res"), m.Value.Get("res")))
	}
	return result
}
