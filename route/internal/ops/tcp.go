package ops

import (
	"context"
	"errors"

	"github.com/txco/txco/route/internal/topics"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
	"github.com/txco/txco/route/processor"
)

// receiverWork is what queuing a message for one connection counts as.
const receiverWork = 64

func (o *Caller) send(f *txcl.Frame) (Call, error) {
	m := MessageOf(&f.Env.Arena, f.Option("text"))
	m.Self = f.Option("self").Truth()
	return o.post(f, m, "sent")
}

// MessageOf returns a message of a string's bytes, or of any other value as a line of JSON.
func MessageOf(a *value.Arena, v value.Value) processor.Message {
	if v.IsString() {
		return processor.Message{Data: a.Text(v)}
	}
	text := a.Stored(v)
	a.Charge(len(text))
	return processor.Message{Data: text + "\n", JSON: true}
}

func (o *Caller) dismiss(f *txcl.Frame) (Call, error) {
	return o.post(f, processor.Message{Close: true}, "closed")
}

// post sends m to whom the rule names, and gives their count under key.
func (o *Caller) post(f *txcl.Frame, m processor.Message, key string) (Call, error) {
	conn := f.Env.Conn
	m.Topic, m.Conn = textOption(f, "topic"), textOption(f, "session_id")
	switch {
	case conn.Tenant == "":
		return Call{}, errors.New("topics belong to a tenant, and the boot stack has none")
	case (m.Topic == "") == (m.Conn == ""):
		return Call{}, errors.New("give the option topic or session_id, and not both; it must not be empty")
	}
	space := o.Topics(conn.Tenant)
	if o.Watermark.Pending() != nil { // and the message may tell of that
		return Call{Task: func(ctx context.Context, _ *Allowance) (Outcome, error) {
			if err := o.Watermark.Wait(ctx); err != nil {
				return Outcome{}, err
			}
			receipt, err := space.Send(conn.ID, m, nil)
			receipt.Count = o.receivers(conn.ID, m, receipt.Count)
			return yield(ctx, f, key, receipt), err
		}}, nil
	}
	receipt, err := space.Send(conn.ID, m, &o.Wakes)
	receipt.Count = o.receivers(conn.ID, m, receipt.Count)
	if err != nil || !receipt.Ahead() {
		return Call{Result: counted(f, key, receipt.Count)}, err
	}
	return Call{Task: func(ctx context.Context, _ *Allowance) (Outcome, error) { return yield(ctx, f, key, receipt), nil }}, nil
}

func yield(ctx context.Context, f *txcl.Frame, key string, receipt topics.Receipt) Outcome {
	receipt.Yield(ctx)
	return Outcome{Result: func() (value.Value, error) { return counted(f, key, receipt.Count), nil }}
}

func counted(f *txcl.Frame, key string, receivers int) value.Value {
	f.Env.Arena.Work(receivers * receiverWork)
	return placeInto(f, object(&f.Env.Arena, member(key, value.NewInt(int64(receivers)))))
}
