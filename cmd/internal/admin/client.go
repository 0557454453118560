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
	Tenant  string // a slug; AllTenants will do for Status and Hostnames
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
		Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true},
		Timeout:   requestTimeout,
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
	return call(ctx, c, getStatus, "", none{})
}

// Push deploys all of the stacks or none. Broken rules give a *route.RulesError.
func (c *Client) Push(ctx context.Context, stacks []route.Source) (route.PushResult, error) {
	return call(ctx, c, push, "", pushRequest{Stacks: stacks})
}

// Activate makes a version of a stack live; 0 is its current one.
func (c *Client) Activate(ctx context.Context, stack string, version int) (route.Stack, error) {
	return call(ctx, c, activate, stack, stackRequest{Version: version})
}

// Deactivate takes a stack out of service.
func (c *Client) Deactivate(ctx context.Context, stack string) (route.Stack, error) {
	return call(ctx, c, deactivate, stack, stackRequest{})
}

// Versions lists a stack's history.
func (c *Client) Versions(ctx context.Context, stack string) ([]route.Version, error) {
	return call(ctx, c, listVersions, stack, none{})
}

// Hostnames lists the tenant's hostnames.
func (c *Client) Hostnames(ctx context.Context) ([]route.Hostname, error) {
	return call(ctx, c, listHostnames, "", none{})
}

// AddHostname binds a name to a stack; verified vouches for the name.
func (c *Client) AddHostname(ctx context.Context, name, stack string, verified bool) (route.Hostname, error) {
	return call(ctx, c, addHostname, stack, hostnameRequest{Name: name, Verified: verified})
}

// RemoveHostname unbinds a name.
func (c *Client) RemoveHostname(ctx context.Context, name string) error {
	_, err := call(ctx, c, removeHostname, "", hostnameRequest{Name: name})
	return err
}

func call[In, Out any](ctx context.Context, c *Client, e endpoint[In, Out], stack string, in In) (Out, error) {
	var out Out
	var body []byte
	if e.method != http.MethodGet {
		var err error
		if body, err = json.Marshal(in); err != nil {
			return out, err
		}
	}
	query := url.Values{"tenant": {c.options.Tenant}, "stack": {stack}}
	req, err := http.NewRequestWithContext(ctx, e.method, c.base+e.path+"?"+query.Encode(), bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	req.Header.Set("Content-Type", "application/json")
	err = c.do(req, &out)
	return out, err
}

func (c *Client) do(req *http.Request, out any) error {
	if req.ContentLength > maxRequestBytes {
		return errTooLarge
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return explain(err)
	}
	defer resp.Body.Close()

	dec := json.NewDecoder(io.LimitReader(resp.Body, maxRequestBytes))
	if resp.StatusCode != http.StatusOK {
		var f failure
		switch err := dec.Decode(&f); {
		case err != nil || f.Error == "":
			return fmt.Errorf("the daemon answered %q; use the txco version that it runs", resp.Status)
		case f.Diagnostics != nil:
			return &route.RulesError{Diagnostics: f.Diagnostics}
		}
		return errors.New(f.Error)
	}
	if err := dec.Decode(out); err != nil {
		return fmt.Errorf("cannot read the daemon's answer: %w", err)
	}
	if resp.Header.Get(throwawayHeader) != "" && c.options.OnThrowaway != nil {
		c.options.OnThrowaway()
	}
	return nil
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
