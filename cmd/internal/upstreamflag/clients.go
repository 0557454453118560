// Package upstreamflag reads --ahp-upstreams, and the files that it names.
package upstreamflag

import (
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/listener/upstream"
)

// Clients are those of a node's upstreams.
type Clients []client

type client struct {
	*channel.Client
	spec Spec
}

// Open starts to connect to every upstream, and waits for none. It adds them to set, which
// closes them.
func Open(specs []Spec, set *upstream.Set, version string, log *zap.Logger) (clients Clients, _ error) {
	for _, spec := range specs {
		o, err := spec.clientOptions()
		if err != nil {
			return nil, err
		}
		o.Version, o.Logger = version, log.With(zap.String("upstream", spec.Name))
		c, err := channel.NewClient(o)
		if err != nil {
			return nil, fmt.Errorf("upstream %q: %w", spec.Name, err)
		}
		set.AddHost(spec.Name, spec.Tenants, c)
		clients = append(clients, client{c, spec})
	}
	return clients, nil
}

// Reload reads each upstream's token and CA files again, for its later handshakes.
// Only a host that is no longer trusted is disconnected. An upstream with a broken
// file keeps what it had, and the error names it.
func (clients Clients) Reload() error {
	var problems []error
	for _, c := range clients {
		o, err := c.spec.clientOptions()
		if err != nil {
			problems = append(problems, err)
			continue
		}
		c.SetCredentials(o.Token, o.TLS)
	}
	return errors.Join(problems...)
}
