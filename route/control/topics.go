package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/ops"
	"github.com/txco/txco/route/internal/table"
	"github.com/txco/txco/route/internal/topics"
	"github.com/txco/txco/route/internal/value"
	"github.com/txco/txco/route/processor"
)

// Topics reaches the connections of a node from outside.
type Topics struct {
	table *table.Live
	fleet *topics.Fleet // nil on a single node
}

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

// Send sends a message to a tenant's connections. If they are far behind, it then waits for
// them to catch up, unless their sockets are full.
func (t Topics) Send(ctx context.Context, slug string, m processor.Message) (Sent, error) {
	space, err := t.spaceOf(slug)
	if err != nil {
		return Sent{}, err
	}
	receipt, err := space.Send("", m, nil)
	if err != nil {
		return Sent{}, sendFailure(err)
	}
	receipt.Yield(ctx)
	return Sent{Count: receipt.Count, Fleet: t.fleet != nil && (m.Topic != "" || receipt.Count == 0)}, nil
}

// spaceOf returns the Space of a tenant whose connections may be sent to.
func (t Topics) spaceOf(slug string) (*topics.Space, error) {
	tenant := t.table.Load().Tenants.Get(slug)
	if tenant == nil {
		return nil, errNoTenant(slug)
	}
	if denial := tenant.Denial(true); denial != nil {
		return nil, refuse(ErrConflict, "tenant %s is suspended (%v), so nothing is sent to its connections", slug, denial)
	}
	return tenant.Topics, nil
}

// sendFailure makes a Space's error an ErrInvalid, unless it is that memory has run out.
func sendFailure(err error) error {
	if errors.Is(err, held.ErrNoRoom) {
		return err
	}
	return invalid(err)
}

// Members returns the ids of a topic's members on this node.
func (t Topics) Members(tenant, topic string) []string {
	return t.table.Shares(tenant).Topics.Members(topic)
}

// Names returns how many members each of a tenant's topics has on this node.
func (t Topics) Names(tenant string) map[string]int {
	return t.table.Shares(tenant).Topics.Topics()
}

// Unsent returns how many messages have not reached the other nodes of the fleet.
func (t Topics) Unsent() uint64 {
	if t.fleet == nil {
		return 0
	}
	return t.fleet.Unsent()
}

// reportLost returns a function that tells a tenant of messages that were lost between nodes.
func reportLost(errors *errlog.Log) func(tenant string, count int, cause error) {
	return func(tenant string, count int, cause error) {
		errors.Add(errlog.Report{
			Tenant: tenant, Kind: errlog.Dropped, Cause: "messages did not get from one node to another", Detail: fmt.Sprintf("%d of them: %v", count, cause),
		})
	}
}
