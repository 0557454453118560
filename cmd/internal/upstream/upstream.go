// Package upstream keeps a node's connections to the AHP hosts that its operator
// has named, and lets the listed tenants dial through them.
package upstream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/route/processor"
)

// partingTime is how long Close waits for hosts to take the last data.
const partingTime = 2 * time.Second

// Set is a node's upstreams, by name. It is safe for concurrent use.
type Set map[string]upstream

type upstream struct {
	client *channel.Client
	spec   Spec
	log    *zap.Logger
}

// Open starts to connect to every upstream, and waits for none. The caller must
// Close the Set.
func Open(specs []Spec, version string, log *zap.Logger) (_ Set, err error) {
	set := Set{}
	defer func() {
		if err != nil {
			set.Close()
		}
	}()
	for _, spec := range specs {
		o, err := spec.clientOptions()
		if err != nil {
			return nil, err
		}
		o.Version, o.Logger = version, log.With(zap.String("upstream", spec.Name))
		client, err := channel.NewClient(o)
		if err != nil {
			return nil, fmt.Errorf("upstream %q: %w", spec.Name, err)
		}
		set[spec.Name] = upstream{client, spec, o.Logger}
	}
	return set, nil
}

// Reload reads each upstream's token and CA files again, for its later handshakes.
// No connection is dropped. An upstream with a broken file keeps what it had, and
// the error names it.
func (s Set) Reload() error {
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(s)) {
		u := s[name]
		o, err := u.spec.clientOptions()
		if err != nil {
			problems = append(problems, err)
			continue
		}
		u.client.SetCredentials(o.Token, o.TLS)
	}
	return errors.Join(problems...)
}

// Dial connects through the upstream to.Via. A tenant cannot tell one that is
// closed to it from one that does not exist.
func (s Set) Dial(ctx context.Context, to processor.Destination) (net.Conn, error) {
	u := s[to.Via]
	if !slices.Contains(u.spec.Tenants, to.Tenant) {
		return nil, fmt.Errorf("--ahp-upstreams has no upstream %.64q for this tenant", to.Via)
	}
	return u.client.DialContext(ctx, "tcp", to.Address)
}

// Close leaves every host. One that does not answer must not hold up the node's
// exit, so its client is left to run out its linger time.
func (s Set) Close() {
	closed := make(chan struct{}, len(s))
	for _, u := range s {
		go func() {
			if err := u.client.Close(); err != nil {
				u.log.Warn("left the host with data undelivered", zap.Error(err))
			}
			closed <- struct{}{}
		}()
	}
	late := time.After(partingTime)
	for range s {
		select {
		case <-closed:
		case <-late:
			return
		}
	}
}
