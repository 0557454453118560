package admin

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/txco/txco/channel/syserr"
	"github.com/txco/txco/cmd/internal/datadir"
	"github.com/txco/txco/route/connfilter"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/lang"
)

// askFirstBytes is the size of body above which a client waits to be admitted
// before it sends. A refusal that came in mid-body could be lost to a reset.
const askFirstBytes = 32 << 10

// ClientOptions say which daemon to reach, and on whose behalf.
type ClientOptions struct {
	// Target is the daemon's URL. If it is nil, the daemon is the one on DataDir.
	Target  *url.URL
	Token   string
	Roots   *x509.CertPool // nil is the system's
	DataDir string

	// Tenant is a slug, or AllTenants for a listing. Empty is the token's tenant,
	// or for the operator the default one.
	Tenant string
	// OnThrowaway, if set, is called after a change that the daemon will not keep.
	OnThrowaway func()
}

// Client makes requests of a daemon.
type Client struct {
	only    connfilter.Filter
	options ClientOptions
	base    string
	// transport is used without an http.Client, so that no redirect is followed.
	transport *http.Transport
}

// NewClient returns a client. It connects anew for each request.
func NewClient(o ClientOptions) *Client {
	t := &http.Transport{DisableKeepAlives: true, ResponseHeaderTimeout: requestTimeout, ExpectContinueTimeout: 2 * time.Second}
	if o.Target == nil {
		t.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return dialSocket(ctx, o.DataDir) }
		return &Client{options: o, base: "http://txco", transport: t}
	}
	t.DialContext = (&net.Dialer{Timeout: 10 * time.Second}).DialContext
	t.TLSClientConfig, t.TLSHandshakeTimeout = &tls.Config{RootCAs: o.Roots}, 10*time.Second
	if o.Target.Scheme == "https" { // a proxy would see a plain request's token
		t.Proxy = http.ProxyFromEnvironment
	}
	return &Client{options: o, base: strings.TrimSuffix(o.Target.String(), "/"), transport: t}
}

// For returns a client like c that acts for another tenant.
func (c *Client) For(tenant string) *Client {
	other := *c
	other.options.Tenant = tenant
	return &other
}

// Only returns a client like c whose Conns, Errors and Trace cover the connections that pass a filter.
func (c *Client) Only(filter connfilter.Filter) *Client {
	other := *c
	other.only = filter
	return &other
}

// patient returns a client like c that waits however long an answer takes to begin.
func (c *Client) patient() *Client {
	other := *c
	other.transport = c.transport.Clone()
	other.transport.ResponseHeaderTimeout = 0
	return &other
}

func dialSocket(ctx context.Context, dir string) (net.Conn, error) {
	conn, err := datadir.Dial(ctx, dir)
	switch {
	case err == nil:
		return conn, nil
	case errors.Is(err, fs.ErrNotExist), syserr.IsRefused(err):
		return nil, fmt.Errorf("no daemon is running on the data directory %s\nstart one with `txco serve`, or name the right directory with --data-dir", dir)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("the data directory %s belongs to another user\nrun this as that user or as root, or name another directory with --data-dir", dir)
	}
	return nil, fmt.Errorf("cannot reach a daemon: %w\nstart one with `txco serve`, or name the right directory with --data-dir", err)
}

// Status reports the daemon, its listeners and the tenant's stacks.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return call(ctx, c, getStatus, scope{}, none{})
}

// Push deploys all of the stacks or none. Broken rules give a *lang.RulesError.
func (c *Client) Push(ctx context.Context, stacks []lang.Source) (PushResult, error) {
	return call(ctx, c, push, scope{}, pushRequest{Stacks: stacks})
}

// Activate makes a version of a stack live; 0 is its current one.
func (c *Client) Activate(ctx context.Context, stack string, version int) (Activated, error) {
	return call(ctx, c, activate, scope{stack: stack}, stackRequest{Version: version})
}

// Deactivate takes a stack out of service.
func (c *Client) Deactivate(ctx context.Context, stack string) (control.Stack, error) {
	return call(ctx, c, deactivate, scope{stack: stack}, stackRequest{})
}

// Versions lists a stack's history.
func (c *Client) Versions(ctx context.Context, stack string) ([]control.Version, error) {
	return call(ctx, c, listVersions, scope{stack: stack}, none{})
}

// Pull returns the files of a version of a stack; 0 is its current one.
func (c *Client) Pull(ctx context.Context, stack string, version int) (lang.Source, error) {
	source, err := call(ctx, c, pull, scope{stack: stack, version: version}, none{})
	source.Name = stack // it names a folder, which is not for the daemon to choose
	return source, err
}

// Hostnames lists the tenant's hostnames.
func (c *Client) Hostnames(ctx context.Context) ([]control.Hostname, error) {
	return call(ctx, c, listHostnames, scope{}, none{})
}

// AddHostname binds a name to a stack; verified vouches for the name.
func (c *Client) AddHostname(ctx context.Context, name, stack string, verified bool) (control.Hostname, error) {
	return call(ctx, c, addHostname, scope{stack: stack}, hostnameRequest{Name: name, Verified: verified})
}

// VerifyHostname has the daemon look up the record that verifies a name.
func (c *Client) VerifyHostname(ctx context.Context, name string) (control.Hostname, error) {
	return call(ctx, c, verifyHostname, scope{}, hostnameRequest{Name: name})
}

// RemoveHostname unbinds a name.
func (c *Client) RemoveHostname(ctx context.Context, name string) error {
	_, err := call(ctx, c, removeHostname, scope{}, hostnameRequest{Name: name})
	return err
}

// call makes a request that has one answer.
func call[In, Out any](ctx context.Context, c *Client, e operation[In, Out], sc scope, in In) (Out, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var out Out
	resp, err := send(ctx, c, e, sc, in)
	if err != nil {
		return out, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxRequestBytes)).Decode(&out); err != nil {
		return out, fmt.Errorf("cannot read the daemon's answer: %w", err)
	}
	if resp.Header.Get(throwawayHeader) != "" && c.options.OnThrowaway != nil {
		c.options.OnThrowaway()
	}
	return out, nil
}

// send makes a request for the client's tenant. Any answer but 200 is an error.
func send[In, Out any](ctx context.Context, c *Client, e operation[In, Out], sc scope, in In) (*http.Response, error) {
	var body bytes.Buffer
	if e.method != http.MethodGet {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return nil, err
		}
	}
	if int64(body.Len()) > e.maxBytes() {
		return nil, e.tooLarge()
	}
	sc.tenant, sc.only = c.options.Tenant, c.only
	req, err := http.NewRequestWithContext(ctx, e.method, c.base+e.path+"?"+sc.encode(), &body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.options.Target != nil {
		req.Header.Set("Authorization", "Bearer "+c.options.Token)
	}
	if body.Len() > askFirstBytes {
		req.Header.Set("Expect", "100-continue")
	}
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, c.explain(err)
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		return nil, refusal(resp)
	}
	return resp, nil
}

func refusal(resp *http.Response) error {
	var f failure
	switch err := json.NewDecoder(io.LimitReader(resp.Body, maxRequestBytes)).Decode(&f); {
	case resp.StatusCode == http.StatusRequestHeaderFieldsTooLarge:
		return errors.New("a name or key is far too long")
	case resp.StatusCode/100 == 3:
		return fmt.Errorf("the target redirects to %.200q, and txco follows no redirect; give the daemon's own URL in --target", resp.Header.Get("Location"))
	case resp.StatusCode == http.StatusBadRequest && err != nil && resp.TLS == nil:
		return fmt.Errorf("the target answered %q; if it serves TLS, begin --target with https://", resp.Status)
	case err != nil || f.Error == "":
		return fmt.Errorf("the answer was %q, and not from a txco of this version; check --target, and the daemon's version", resp.Status)
	case f.Diagnostics != nil:
		return &lang.RulesError{Diagnostics: f.Diagnostics}
	}
	return errors.New(f.Error)
}

// explain adds to a request's error what the user can do about it.
func (c *Client) explain(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, misnamed := errors.AsType[x509.HostnameError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	op, _ := errors.AsType[*net.OpError](err)
	var advice string
	switch {
	case misnamed:
		advice = "put a name that the daemon's certificate covers in --target"
	case untrusted:
		advice = "name the daemon's certificate or its CA with --ca-file (for ;self-signed, tls/self-signed.pem in its data directory)"
	case notTLS:
		advice = "the target does not speak TLS; add ;tls or ;self-signed to the daemon's --admin-addr"
	case c.options.Target != nil && op != nil && op.Op == "dial":
		advice = "check that --target is the daemon's --admin-addr, and that the daemon is running"
	case os.IsTimeout(err), errors.Is(err, io.EOF), syserr.IsReset(err), syserr.IsBrokenPipe(err):
		return fmt.Errorf("the daemon did not answer: %w\nsee its log, and `txco status` for what is deployed", err)
	default:
		return err
	}
	return fmt.Errorf("cannot reach %s: %w\n%s", c.base, err, advice)
}
