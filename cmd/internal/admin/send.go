package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/txco/txco/listener"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/processor"
)

var (
	sendMessage = define("POST", sendPath, tenantsToo, (*server).send)
	listTopics  = define("GET", "/v1/topics", tenantsToo, (*server).topics)
)

// Message is for a topic or a connection, and has one of Text, Data and Value.
type Message struct {
	Topic string `json:"topic,omitempty"`
	Conn  string `json:"conn,omitempty"`

	Text  *string         `json:"text,omitempty"` // sent as it is
	Data  []byte          `json:"data,omitempty"` // the same, for bytes that are not text
	Value json.RawMessage `json:"value,omitempty"`

	// Wait, such as "10s", makes it a call: the request lasts until a receiver answers.
	Wait string `json:"wait,omitempty"`
}

// Sent is what came of a Message. Only a call's has Conn and Answer.
type Sent struct {
	control.Sent
	Conn   string          `json:"conn,omitempty"` // the one that answered
	Answer json.RawMessage `json:"answer,omitempty"`
}

// Nobody returns the error for a message to a topic, or else to a connection, that had no receiver.
func Nobody(topic, conn string) error {
	if conn != "" {
		return fmt.Errorf("nobody got it: no open connection that takes messages has the ID %q; txco conns lists those there are", conn)
	}
	return fmt.Errorf("nobody got it: topic %q has no members; a connection joins one with @tcp.res.join", topic)
}

// Send sends a message to connections of the tenant's.
func (c *Client) Send(ctx context.Context, m Message) (Sent, error) {
	return call(ctx, c, sendMessage, scope{}, m)
}

// Topics returns how many members each of the tenant's topics has on the node.
func (c *Client) Topics(ctx context.Context) (map[string]int, error) {
	return call(ctx, c, listTopics, scope{}, none{})
}

func (m Message) content() (processor.Message, error) {
	switch {
	case m.Text != nil && m.Data == nil && m.Value == nil:
		return processor.Message{Data: *m.Text}, nil
	case m.Text == nil && m.Data != nil && m.Value == nil:
		return processor.Message{Data: string(m.Data)}, nil
	case m.Text == nil && m.Data == nil && m.Value != nil:
		return control.JSONMessage(m.Value)
	}
	return processor.Message{}, refuse(http.StatusBadRequest, `give one of "text", "data" in base64, and "value"`)
}

func (s *server) send(ctx context.Context, sc scope, req Message) (Sent, error) {
	m, err := req.content()
	if err != nil {
		return Sent{}, err
	}
	m.Topic, m.Conn = req.Topic, req.Conn
	tenant := sc.tenant
	if m.Conn != "" && sc.connFilter() == "" { // the operator need not know whose it is
		for _, c := range s.Head.Conns() {
			if c.ID == m.Conn && c.Tenant != "" {
				tenant = c.Tenant
			}
		}
	}
	if req.Wait != "" {
		return s.call(sc, tenant, m, req.Wait)
	}
	sent, err := s.Control.Topics.Send(ctx, tenant, m)
	return Sent{Sent: sent}, err
}

func (s *server) topics(_ context.Context, sc scope, _ none) (map[string]int, error) {
	return s.Control.Topics.Names(sc.tenant), nil
}

// membersOnly leaves of conns those that are in their tenant's topic of this name.
func (s *server) membersOnly(conns []listener.ConnInfo, topic string) []listener.ConnInfo {
	asked, members := map[string]bool{}, map[string]bool{}
	return slices.DeleteFunc(conns, func(c listener.ConnInfo) bool {
		if !asked[c.Tenant] {
			asked[c.Tenant] = true
			for _, id := range s.Control.Topics.Members(c.Tenant, topic) {
				members[id] = true
			}
		}
		return !members[c.ID]
	})
}
