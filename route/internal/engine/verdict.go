package engine

import (
	"encoding/base64"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

// Action is what a run asks to have done with its connection.
type Action uint8

// The actions.
const (
	Continue Action = iota
	Close
	StartTLS
	Unknown // a word that means nothing
)

// Action returns the verdict @tcp.res.action.
func (m *Machine) Action() Action {
	switch v := m.Env.Slot(envelope.Action); {
	case v.IsNull(), v.Is(""):
		return Continue
	case v.Is("close"):
		return Close
	case v.Is("starttls"):
		return StartTLS
	}
	return Unknown
}

// replySize estimates the bytes of the reply to a run that has written shared.
func (m *Machine) replySize(shared value.Value) int {
	for _, key := range []*envelope.Key{envelope.Send, envelope.Write} {
		if chosen := m.Env.Slot(key); chosen.IsString() {
			return chosen.Size()
		} else if !chosen.IsNull() {
			return m.Env.Arena.EncodedSize(chosen)
		}
	}
	return m.Env.Arena.EncodedSize(m.Env.Arena.Without(shared, envelope.Rest.Path))
}

// Replied reports whether the rules chose the bytes of the reply, or to send none.
func (m *Machine) Replied() bool {
	return !m.Env.Slot(envelope.Send).IsNull() || !m.Env.Slot(envelope.Write).IsNull()
}

// AppendWritten appends the bytes that the rules chose, and reports whether they have Replied. It
// fails for @tcp.res.write that is not base64.
func (m *Machine) AppendWritten(dst *[]byte) (replied bool, _ error) {
	switch send := m.Env.Slot(envelope.Send); {
	case send.IsString(): // as AppendText would, without the call
		*dst = append(*dst, send.Bytes()...)
		return true, nil
	case !send.IsNull():
		*dst = send.AppendText(*dst)
		return true, nil
	}
	write := m.Env.Slot(envelope.Write)
	if write.IsNull() {
		return false, nil
	}
	out, err := base64.StdEncoding.AppendDecode(*dst, m.Env.Arena.TextOf(write))
	if err == nil {
		*dst = out
	}
	return true, err
}

// Withdraw replaces the reply of a run whose verdict was refused, since that reply may
// promise what was not done. A verdict to close stands, and a connect run gets one.
// A raw client is told nothing.
func (m *Machine) Withdraw(why error, raw bool) {
	reply := value.Heap.With(value.Value{}, errorMessagePath, value.NewString(why.Error()))
	if m.Trace != nil {
		m.Trace.Refusal = why.Error()
	}
	connect := m.Env.Phase == envelope.PhaseConnect
	closes := m.Action() == Close || connect
	m.Env.Replace(reply)
	if connect && !raw {
		m.Env.MergeOne(envelope.Write, m.Env.Arena.Base64([]byte(reply.Text()+"\n")))
	}
	if closes {
		m.Env.MergeOne(envelope.Action, value.NewString("close"))
	}
	m.Status, m.Rejected = Failed, true
}
