package route

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

var (
	statePath  = envelope.At("tcp.res.state")
	writePath  = envelope.At("tcp.res.write")
	actionPath = envelope.At("tcp.res.action")

	errStateNotObject = errors.New("@tcp.res.state must be an object; write to a key under it, such as @tcp.res.state.user")
)

// remember merges a run's changes into the connection's state, by top-level key.
// It takes them all, or returns why it took none.
func (s *Session) remember(changes value.Value) error {
	if changes.IsNull() {
		return nil
	}
	if changes.Kind() != value.Object {
		s.Report(errlog.Verdict, errStateNotObject.Error(), "")
		return nil
	}
	limit := cmp.Or(s.router.options.MaxStateBytes, DefaultMaxStateBytes)
	s.mu.Lock()
	defer s.mu.Unlock()
	// Size is an estimate, so it only screens out what is not worth encoding.
	if changes.Size()/16 <= limit {
		members := append([]value.Member(nil), s.state.Members()...)
		for _, m := range changes.Clone().Members() {
			if m.Value.IsNull() {
				m.Value = value.Value{}
			}
			members = append(members, m)
		}
		if next := value.NewObject(members...); len(next.AppendJSON(nil)) <= limit {
			s.state = next
			return nil
		}
	}
	return fmt.Errorf("@tcp.res.state was refused, and the reply with it: a connection's state may be %d bytes of JSON; keep less, or raise --tcp-max-state-bytes", limit)
}

// withdraw replaces the reply of a run whose state was refused, since that reply may
// promise what was not kept. A verdict to close stands, and a connect run gets one.
func withdraw(out *engine.Outcome, connect bool, why error) {
	reply := value.Nest(nil, value.Path{"error", "message"}, value.NewString(why.Error()))
	action := out.Data.At(actionPath)
	if connect {
		greeting := base64.StdEncoding.EncodeToString(append(reply.AppendJSON(nil), '\n'))
		reply, action = reply.With(nil, writePath, value.NewString(greeting)), value.NewString("close")
	}
	if action.Exists() {
		reply = reply.With(nil, actionPath, action)
	}
	out.Status, out.Data = engine.Failed, reply
}
