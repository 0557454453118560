package admin

import (
	"context"
	"encoding/json"
	"iter"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/control"
)

// What a tenant's rules keep and use: kv and secrets.
var (
	getEntry     = define("GET", "/v1/kv/get", tenantsToo, (*server).entry)
	listEntries  = define("GET", "/v1/kv", tenantsToo, (*server).entries)
	setEntry     = define("POST", "/v1/kv/set", tenantsToo, (*server).setEntry)
	removeEntry  = define("POST", "/v1/kv/delete", tenantsToo, (*server).removeEntry)
	listSecrets  = define("GET", "/v1/secrets", tenantsToo, (*server).secrets)
	setSecret    = define("POST", "/v1/secrets/set", tenantsToo, (*server).setSecret)
	removeSecret = define("POST", "/v1/secrets/remove", tenantsToo, (*server).removeSecret)
)

type entryRequest struct {
	Value json.RawMessage `json:"value"`
	TTL   time.Duration   `json:"ttl_ns,omitempty"`
}

type secretRequest struct {
	Name  string `json:"name"`
	Value []byte `json:"value,omitempty"`
}

// Entry returns what a key holds.
func (c *Client) Entry(ctx context.Context, namespace, key string) (control.Entry, error) {
	return call(ctx, c, getEntry, scope{namespace: namespace, key: key}, none{})
}

// Entries yields a namespace's entries in order, fetching them a page at a time.
// An error is the last thing that it yields.
func (c *Client) Entries(ctx context.Context, namespace string) iter.Seq2[control.Entry, error] {
	return func(yield func(control.Entry, error) bool) {
		for after := (scope{namespace: namespace}); ; {
			page, err := call(ctx, c, listEntries, after, none{})
			if err != nil {
				yield(control.Entry{}, err)
				return
			}
			for _, entry := range page.Entries {
				if !yield(entry, nil) {
					return
				}
			}
			after.key = string(page.Next)
			if after.key == "" {
				return
			}
		}
	}
}

// SetEntry has a key hold a value for ttl, or for ever if that is 0.
func (c *Client) SetEntry(ctx context.Context, namespace, key string, value json.RawMessage, ttl time.Duration) error {
	_, err := call(ctx, c, setEntry, scope{namespace: namespace, key: key}, entryRequest{Value: value, TTL: ttl})
	return err
}

// RemoveEntry removes a key, if it exists.
func (c *Client) RemoveEntry(ctx context.Context, namespace, key string) error {
	_, err := call(ctx, c, removeEntry, scope{namespace: namespace, key: key}, none{})
	return err
}

// Secrets lists the tenant's secrets, without their values.
func (c *Client) Secrets(ctx context.Context) ([]control.Secret, error) {
	return call(ctx, c, listSecrets, scope{}, none{})
}

// SetSecret stores a secret for one stack, or with no stack for all the tenant's.
func (c *Client) SetSecret(ctx context.Context, name, stack string, value []byte) error {
	_, err := call(ctx, c, setSecret, scope{stack: stack}, secretRequest{Name: name, Value: value})
	return err
}

// RemoveSecret removes the secret that was set with the same name and stack.
func (c *Client) RemoveSecret(ctx context.Context, name, stack string) error {
	_, err := call(ctx, c, removeSecret, scope{stack: stack}, secretRequest{Name: name})
	return err
}

func (sc scope) kvKey() control.Key {
	return control.Key{Tenant: sc.tenant, Namespace: sc.namespace, Name: sc.key}
}

func (s *server) entry(ctx context.Context, sc scope, _ none) (control.Entry, error) {
	return s.Control.KV.Get(ctx, sc.kvKey())
}

func (s *server) entries(ctx context.Context, sc scope, _ none) (control.EntryPage, error) {
	return s.Control.KV.List(ctx, sc.kvKey())
}

func (s *server) setEntry(ctx context.Context, sc scope, req entryRequest) (none, error) {
	return none{}, s.Control.KV.Set(ctx, sc.kvKey(), req.Value, req.TTL)
}

func (s *server) removeEntry(ctx context.Context, sc scope, _ none) (none, error) {
	return none{}, s.Control.KV.Remove(ctx, sc.kvKey())
}

func (s *server) secrets(ctx context.Context, sc scope, _ none) ([]control.Secret, error) {
	return s.Control.Secrets.List(ctx, sc.filter())
}

func (s *server) setSecret(ctx context.Context, sc scope, req secretRequest) (none, error) {
	err := s.Control.Secrets.Set(ctx, control.Secret{Tenant: sc.tenant, Stack: sc.stack, Name: req.Name}, req.Value)
	return none{}, s.logged(err, "secret set", sc, zap.String("name", req.Name))
}

func (s *server) removeSecret(ctx context.Context, sc scope, req secretRequest) (none, error) {
	err := s.Control.Secrets.Remove(ctx, control.Secret{Tenant: sc.tenant, Stack: sc.stack, Name: req.Name})
	return none{}, s.logged(err, "secret removed", sc, zap.String("name", req.Name))
}
