package ops

import (
	"context"
	"errors"

	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
	"github.com/txco/txco/route/processor"
)

var defaultTCPInto = value.Path{"_tcp"}

// receiverWork is what queuing a message for one connection counts as.
const receiverWork = 64

func (o *Ops) send(f *txcl.Frame) (Call, error) {
	text, a := f.Options.Get("text"), &f.Env.Arena
	if !text.Exists() {
		return Call{}, errors.New("give the option text")
	}
	if !a.Holds(text) || !a.Take(text.Size()) {
		return Call{}, a.Err()
	}
	m := MessageOf(text)
	m.Self = f.Options.Get("self").Truth()
	return o.post(f, m, "sent")
}

// MessageOf returns a message of a string's bytes, or of any other value as a line of JSON.
func MessageOf(v value.Value) processor.Message {
	if v.IsString() {
		return processor.Message{Data: v.Text()}
	}
	return processor.Message{Data: string(append(v.AppendStored(nil), '\n')), JSON: true}
}

func (o *Ops) dismiss(f *txcl.Frame) (Call, error) {
	return o.post(f, processor.Message{Close: true}, "closed")
}

// post sends m to whom the rule names, and gives their count under key.
func (o *Ops) post(f *txcl.Frame, m processor.Message, key string) (Call, error) {
	conn, a := f.Env.Conn, &f.Env.Arena
	topic, id := f.Options.Get("topic"), f.Options.Get("session_id")
	if topic.Kind() >= value.Array || id.Kind() >= value.Array {
		return Call{}, errors.New("topic and session_id take one name; send to several with a rule for each, or have them join one topic")
	}
	m.Topic, m.Conn = topic.Text(), id.Text()
	into := pathOption(f, "into")
	if into == nil {
		into = defaultTCPInto
	}
	switch {
	case a.Failed():
		return Call{}, a.Err()
	case conn.Tenant == "":
		return Call{}, errors.New("topics belong to a tenant, and the boot stack has none")
	case (m.Topic == "") == (m.Conn == ""):
		return Call{}, errors.New("give the option topic or session_id, and not both; it must not be empty")
	}
	receipt, err := o.Topics(conn.Tenant).Send(conn.ID, m)
	if err != nil {
		return Call{}, err
	}
	a.Work(receipt.Count * receiverWork)
	result := place(f, into, a.With(emptyObject, value.Path{key}, value.NewInt(int64(receipt.Count))))
	if !receipt.Ahead() {
		return Call{Result: result}, nil
	}
	return Call{Task: func(ctx context.Context, _ *Allowance) (Outcome, error) {
		receipt.Yield(ctx)
		return Outcome{Result: func() (value.Value, error) { return result, nil }}, nil
	}}, nil
}
