package route

import (
	"errors"
	"fmt"
	"strings"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/value"
)

// Notice is an error of a run that fails nothing: a rule's @report, a message that no rule
// handled, or a reply that another replaced.
type Notice struct {
	Kind errlog.Kind `json:"kind"`
	Rule string      `json:"rule,omitempty"`
	Text string      `json:"text"`
}

// String returns the Notice as one phrase. It may hold control characters.
func (n Notice) String() string {
	if n.Rule == "" {
		return fmt.Sprintf("%s: %s", n.Kind, n.Text)
	}
	return fmt.Sprintf("%s: %s: %s", n.Kind, n.Rule, n.Text)
}

const (
	unhandledCause = `no rule answered a message, ran an op or changed state; add a rule for it, or send "" to ignore it`
	// shownBytes is how much of an unhandled message is shown.
	shownBytes = 32
)

func noticeText(n *engine.Notice, redacts bool) string {
	if redacts && n.Computed {
		return value.Redacted
	}
	return n.Text
}

// unhandled reports whether the latest run was of a raw connection's message, and ignored it.
func (b *Batch) unhandled() bool {
	m := b.machine
	return b.replies != nil && m.Env.Phase == envelope.PhaseLine && b.session.Settings().Raw && m.Ignored()
}

func (b *Batch) reportUnhandled() {
	s := b.session
	detail := describeMessage(b.machine.Env.Body, s.redacts.Load())
	s.router.report(&s.facts, s.Name(), errlog.Report{Kind: errlog.Unhandled, Cause: unhandledCause, Detail: detail})
}

// describeMessage returns the first bytes of a message, in hex.
func describeMessage(message []byte, hidden bool) string {
	switch {
	case hidden:
		return value.Redacted
	case len(message) > shownBytes:
		return fmt.Sprintf(`x"% x"… of %d bytes`, message[:shownBytes], len(message))
	}
	return fmt.Sprintf(`x"% x"`, message)
}

// noticesOf returns the Notices among a run's problems.
func noticesOf(m *engine.Machine, redacts bool) (notices []Notice) {
	for _, p := range m.Problems {
		if n, ok := errors.AsType[*engine.Notice](p.Err); ok {
			notices = append(notices, Notice{p.Kind, p.Rule, noticeText(n, redacts)})
		}
	}
	return notices
}

// notices returns all those of the latest run, for its trace.
func (b *Batch) notices() []Notice {
	if b.unhandled() {
		return []Notice{{Kind: errlog.Unhandled, Text: unhandledCause}}
	}
	return noticesOf(b.machine, b.session.redacts.Load())
}

// endTrace ends a run's trace, and returns its notices with no more in them than the trace may show.
func endTrace(m *engine.Machine, notices []Notice) []Notice {
	for _, n := range notices {
		m.Trace.Notices = append(m.Trace.Notices, n.Text)
	}
	m.EndTrace()
	for i := range notices {
		notices[i].Text = value.Redacted
		if i < len(m.Trace.Notices) { // a trace that ran out of budget has none
			notices[i].Text = m.Trace.Notices[i]
		}
		if notices[i].Kind == errlog.Unhandled {
			message := m.Env.Body
			shown := strings.HasPrefix(m.Trace.Line, string(message[:min(len(message), shownBytes)]))
			notices[i].Text += " (" + describeMessage(message, m.Redacts() || !shown) + ")"
		}
	}
	return notices
}
