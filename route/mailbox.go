package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/topics"
	"github.com/txco/txco/route/internal/value"
	"github.com/txco/txco/route/processor"
)

// joinTimeout bounds the wait for a fleet to know of a node's first member.
const joinTimeout = time.Second

// Reader is a connection as its mailbox sees it.
type Reader = topics.Reader

// Mailbox is a Session's processor.Mailbox. The zero Mailbox is one that has not been opened.
type Mailbox struct {
	session *Session
	box     *topics.Mailbox
}

// OpenMailbox gives the connection a mailbox, unless it has one.
func (s *Session) OpenMailbox(reader Reader) Mailbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mailbox.Load() == nil {
		s.mailbox.Store(s.shares.Topics.Open(s.facts.ID, reader, s.hold))
	}
	return s.Mailbox()
}

// Mailbox returns what OpenMailbox did.
func (s *Session) Mailbox() Mailbox { return Mailbox{s, s.mailbox.Load()} }

// IsOpen reports whether the other methods may be called.
func (m Mailbox) IsOpen() bool { return m.box != nil }

// Join is as in processor.Mailbox.
func (m Mailbox) Join(ctx context.Context, topic string) error {
	changes := envelope.Changes{Join: []string{topic}}
	if err := m.box.Check(changes); err != nil {
		return err
	}
	awaitFleet(ctx, m.box.Apply(changes))
	return nil
}

// Leave is as in processor.Mailbox.
func (m Mailbox) Leave(topic string) { m.box.Apply(envelope.Changes{Leave: []string{topic}}) }

// SetTimer is as in processor.Mailbox.
func (m Mailbox) SetTimer(name string, after time.Duration) error {
	changes := envelope.Changes{Timers: map[string]time.Duration{name: after}}
	if err := m.box.Check(changes); err != nil {
		return err
	}
	m.box.Apply(changes)
	return nil
}

// Send is as in processor.Mailbox.
func (m Mailbox) Send(ctx context.Context, message processor.Message) (int, error) {
	if err := m.session.Check(); err != nil {
		return 0, err
	}
	receipt, err := m.session.shares.Topics.Send(m.session.facts.ID, message, nil)
	m.box.SetBusy(true)
	defer m.box.SetBusy(false)
	receipt.Yield(ctx)
	return receipt.Count, err
}

// Ready is as in processor.Mailbox.
func (m Mailbox) Ready() bool { return m.box.Ready() }

// Next is as in processor.Mailbox.
func (m Mailbox) Next() (processor.Mail, error) {
	if err := m.session.Check(); err != nil {
		return processor.Mail{}, err
	}
	return m.box.Next()
}

// Seal has the mailbox take nothing more, and reports whether messages are still queued.
func (m Mailbox) Seal() bool { return m.box.Seal() }

// Close leaves all topics, stops the timers, and returns how many messages were never taken.
func (m Mailbox) Close() int { return m.box.Close() }

func awaitFleet(ctx context.Context, heard <-chan struct{}) {
	if heard == nil {
		return
	}
	select {
	case <-heard:
	case <-ctx.Done():
	case <-time.After(joinTimeout):
	}
}

var errNoMailbox = errors.New("@tcp.res.join, leave and timer were ignored, because this listener's handler takes no messages")

// changesOf returns what a run asks of its mailbox, if that can be done.
func (s *Session) changesOf(m *engine.Machine) (*envelope.Changes, error) {
	if !m.Env.ChangesMailbox() || m.Env.Phase == envelope.PhaseClose {
		return nil, nil
	}
	box := s.mailbox.Load()
	if box == nil {
		m.Note(engine.Problem{Kind: errlog.Verdict, Err: errNoMailbox})
		return nil, nil
	}
	changes, err := envelope.ParseChanges(m.Env.Slot(envelope.Join), m.Env.Slot(envelope.Leave), m.Env.Slot(envelope.Timer))
	if err == nil {
		err = box.Check(changes)
	}
	if err != nil {
		return nil, fmt.Errorf("the run's topics and timers were refused, and the reply with them: %w", err)
	}
	return &changes, nil
}

// Deliver takes the connection's next mail, and fails as Mailbox.Next does. It runs the rules on a
// timer, and on a message if they have asked for that. Other messages it appends to the replies,
// for as long as those grow by less than limit, or returns if they are that long alone.
func (b *Batch) Deliver(limit int) (long string, _ Action, _ error) {
	if err := b.Admit(); err != nil {
		return "", engine.Continue, err
	}
	box, passes := b.session.mailbox.Load(), !b.session.Settings().MessageEvents
	if passes {
		start := len(*b.replies)
		*b.replies = box.AppendData(*b.replies, start+limit)
		b.session.noteSent((*b.replies)[start:])
	}
	mail, err := box.Next()
	if err != nil || mail.Timer == "" && passes {
		b.session.noteSent(value.NewString(mail.Data).Bytes())
		if len(mail.Data) >= limit {
			return mail.Data, engine.Continue, nil
		}
		*b.replies = append(*b.replies, mail.Data...)
		return "", engine.Continue, err
	}
	env := &b.machine.Env
	env.Phase, env.Subject, env.Message, env.JSON = envelope.PhaseMessage, mail.Topic, mail.Data, mail.JSON
	if mail.Timer != "" {
		env.Phase, env.Subject = envelope.PhaseTimer, mail.Timer
	}
	action, err := b.run(0, true)
	return "", action, err
}

var errCloseFailed = errors.New("a rule or an op failed, or a budget ran out")

// RunClose runs the close event, if the stack has asked for one, and returns what its rules
// send. No rate limit applies, since the connection has passed one to come in.
func (s *Session) RunClose(ctx context.Context, reason string, options BatchOptions) (reply []byte, _ error) {
	defer s.recordEnd(reason)
	if !s.Settings().CloseEvent {
		return nil, nil
	}
	options.Replies = &reply
	b := s.Batch(ctx, options)
	defer b.End()
	b.machine.Abort = nil
	b.machine.Env.Phase, b.machine.Env.Subject = envelope.PhaseClose, reason
	_, err := b.run(0, false)
	err = cmp.Or(b.awaitDurable(), err)
	if err != nil && ctx.Err() == nil { // or else the node is gone, and its errors with it
		firstLine, _, _ := strings.Cut(err.Error(), "\n")
		s.Report(errlog.Dropped, "a close event did not run to its end, so what it was to save or send may be lost", firstLine)
	}
	if err != nil {
		return nil, err
	}
	if b.machine.Status != engine.OK {
		return reply, errCloseFailed
	}
	return reply, nil
}
