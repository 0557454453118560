package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"syscall"

	"github.com/txco/txco/cmd/internal/datadir"
	"github.com/txco/txco/route"
)

// ClientOptions say which daemon to reach, and on whose behalf.
type ClientOptions struct {
	DataDir string
	Tenant  string // a slug; AllTenants will do for Status, Hostnames, Secrets and Trace
	// OnThrowaway, if set, is called after a change that the daemon will not keep.
	OnThrowaway func()
}

// Client makes requests of a daemon.
type Client struct {
	options ClientOptions
	base    string
	http    *http.Client
}

// NewClient returns a client. It connects anew for each request.
func NewClient(o ClientOptions) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return dialSocket(ctx, o.DataDir) }
	return &Client{options: o, base: "http://txco", http: &http.Client{
		Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true, ResponseHeaderTimeout: requestTimeout},
	}}
}

func dialSocket(ctx context.Context, dir string) (net.Conn, error) {
	conn, err := datadir.Dial(ctx, dir)
	switch {
	case err == nil:
		return conn, nil
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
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

// Push deploys all of the stacks or none. Broken rules give a *route.RulesError.
func (c *Client) Push(ctx context.Context, stacks []route.Source) (route.PushResult, error) {
	return call(ctx, c, push, scope{}, pushRequest{Stacks: stacks})
}

// Activate makes a version of a stack live; 0 is its current one.
func (c *Client) Activate(ctx context.Context, stack string, version int) (route.Stack, error) {
	return call(ctx, c, activate, scope{stack: stack}, stackRequest{Version: version})
}

// Deactivate takes a stack out of service.
func (c *Client) Deactivate(ctx context.Context, stack string) (route.Stack, error) {
	return call(ctx, c, deactivate, scope{stack: stack}, stackRequest{})
}

// Versions lists a stack's history.
func (c *Client) Versions(ctx context.Context, stack string) ([]route.Version, error) {
	return call(ctx, c, listVersions, scope{stack: stack}, none{})
}

// Pull returns the files of a version of a stack; 0 is its current one.
func (c *Client) Pull(ctx context.Context, stack string, version int) (route.Source, error) {
	source, err := call(ctx, c, pull, scope{stack: stack, version: version}, none{})
	source.Name = stack // it names a folder, which is not for the daemon to choose
	return source, err
}

// Hostnames lists the tenant's hostnames.
func (c *Client) Hostnames(ctx context.Context) ([]route.Hostname, error) {
	return call(ctx, c, listHostnames, scope{}, none{})
}

// AddHostname binds a name to a stack; verified vouches for the name.
func (c *Client) AddHostname(ctx context.Context, name, stack string, verified bool) (route.Hostname, error) {
	return call(ctx, c, addHostname, scope{stack: stack}, hostnameRequest{Name: name, Verified: verified})
}

// RemoveHostname unbinds a name.
func (c *Client) RemoveHostname(ctx context.Context, name string) error {
	_, err := call(ctx, c, removeHostname, scope{}, hostnameRequest{Name: name})
	return err
}

// call makes a request that has one answer.
func call[In, Out any](ctx context.Context, c *Client, e endpoint[In, Out], sc scope, in In) (Out, error) {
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
func send[In, Out any](ctx context.Context, c *Client, e endpoint[In, Out], sc scope, in In) (*http.Response, error) {
	var body bytes.Buffer
	if e.method != http.MethodGet {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return nil, err
		}
	}
	if body.Len() > maxRequestBytes {
		return nil, errTooLarge
	}
	sc.tenant = c.options.Tenant
	req, err := http.NewRequestWithContext(ctx, e.method, c.base+e.path+"?"+sc.encode(), &body)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, explain(err)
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
	case err != nil || f.Error == "":
		return fmt.Errorf("the daemon answered %q; use the txco version that it runs", resp.Status)
	case f.Diagnostics != nil:
		return &route.RulesError{Diagnostics: f.Diagnostics}
	}
	return errors.New(f.Error)
}

// explain drops the URL, which means nothing to a user, from a request's error.
func explain(err error) error {
	failed, ok := errors.AsType[*url.Error](err)
	switch {
	case !ok:
		return err
	case failed.Timeout(), errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return fmt.Errorf("the daemon did not answer: %w\nsee its log, and `txco status` for what is deployed", failed.Err)
	}
	return failed.Err
}
