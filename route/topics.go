package route

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/ops"
	"github.com/txco/txco/route/internal/topics"
	"github.com/txco/txco/route/internal/value"
	"github.com/txco/txco/route/processor"
)

// Topics reaches the connections of a Router from outside. It is safe for concurrent use.
type Topics struct{ router *Router }

// NewTopics returns the Topics of r.
func NewTopics(r *Router) *Topics { return &Topics{r} }

// Sent is what came of a message.
type Sent struct {
	// Count is how many connections of this node it was queued for.
	Count int `json:"sent"`
	// Fleet says that it is on its way to the other nodes too.
	Fleet bool `json:"fleet,omitempty"`
}

// JSONMessage returns a message of a value, as the op tcp/send would make it.
func JSONMessage(text json.RawMessage) (processor.Message, error) {
	v, err := value.Heap.ParseStored(string(text))
	if err != nil {
		return processor.Message{}, refuse(ErrInvalid, "the value: %v", err)
	}
	return ops.MessageOf(value.Heap, v), nil
}

// Send sends a message to a tenant's connections. It lets them catch up first, unless their
// sockets are full.
func (t *Topics) Send(ctx context.Context, slug string, m processor.Message) (Sent, error) {
	tenant := t.router.table.Load().tenants.Get(slug)
	if tenant == nil {
		return Sent{}, errNoTenant(slug)
	}
	if denial := tenant.denial(true); denial != nil {
		return Sent{}, refuse(ErrConflict, "tenant %s is suspended (%v), so nothing is sent to its connections", slug, denial)
	}
	receipt, err := tenant.topics.Send("", m, nil)
	switch {
	case errors.Is(err, held.ErrNoRoom):
		return Sent{}, err
	case err != nil:
		return Sent{}, refuse(ErrInvalid, "%v", err)
	}
	receipt.Yield(ctx)
	return Sent{Count: receipt.Count, Fleet: t.router.fleet != nil && (m.Topic != "" || receipt.Count == 0)}, nil
}

// Members returns the ids of a topic's members on this node.
func (t *Topics) Members(tenant, topic string) []string {
	return t.router.sharesOf(tenant).topics.Members(topic)
}

// Names returns how many members each of a tenant's topics has on this node.
func (t *Topics) Names(tenant string) map[string]int {
	return t.router.sharesOf(tenant).topics.Topics()
}

// Unsent returns how many messages have not reached the other nodes of the fleet.
func (t *Topics) Unsent() uint64 {
	if t.router.fleet == nil {
		return 0
	}
	return t.router.fleet.Unsent()
}

func (r *Router) openFleet() {
	if !r.store.Shared() || r.options.SecretKey == nil {
		return
	}
	r.fleet = topics.OpenFleet(topics.FleetOptions{
		Store: r.store, Logger: r.logger, Key: r.options.SecretKey,
		Space: func(tenant string) *topics.Space { return r.sharesOf(tenant).topics },
		Lost: func(tenant string, count int, cause error) {
			r.options.Errors.Add(errlog.Report{
				Tenant: tenant, Kind: errlog.Dropped, Cause: "messages did not get from one node to another", Detail: fmt.Sprintf("%d of them: %v", count, cause),
			})
		},
	})
}

func (r *Router) closeFleet() {
	if r.fleet != nil {
		r.fleet.Close()
	}
}
