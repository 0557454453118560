package engine

import (
	"slices"
	"strings"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
)

// Notice is the error of a Problem that fails nothing: a rule's @report, or a reply that is lost.
type Notice struct {
	Text     string
	Computed bool // whether Text may hold the run's data
}

func (n *Notice) Error() string { return n.Text }

// maxReportBytes bounds the text that is kept of @report.
const maxReportBytes = 256

var tokenPath = envelope.At("ahp.token")

func (m *Machine) notice(kind errlog.Kind, rule *txcl.Rule, n *Notice) {
	if m.notices < maxProblems {
		m.notices++
		m.Problems = append(m.Problems, Problem{kind, rule.ID, n})
	}
}

// takeReport moves what a rule has written to @report from the envelope to the problems.
func (m *Machine) takeReport(rule *txcl.Rule, fixed bool) {
	report := m.Env.Take(envelope.Report)
	if report.IsNull() || report.Is("") {
		return
	}
	text := m.Env.Arena.TextOf(report)
	kept := string(text[:min(len(text), maxReportBytes)])
	if len(kept) < len(text) {
		kept = strings.ToValidUTF8(kept, "") + "…"
	}
	if !fixed && m.Env.Handler.Exists() && m.Env.Query(tokenPath).Exists() {
		kept = value.Redacted // as the token always is
	}
	m.notice(errlog.Reported, rule, &Notice{Text: kept, Computed: !fixed})
}

// noteLostReply reports a rule's reply that another rule of the scope displaces. It comes before their outputs are merged.
func (m *Machine) noteLostReply(scope *txcl.Scope, staged envelope.Slots, firings []*firing) {
	replies := func(f *firing) bool { return f.err == nil && f.Reply().Value.Exists() }
	if !slices.ContainsFunc(firings, replies) {
		return
	}
	var earlier txcl.Reply
	if staged.HasReply() && !m.matcher.Observed { // or else that rule is among the firings
		earlier = m.matcher.StagedReply(scope)
	}
	for _, f := range firings {
		if !replies(f) {
			continue
		}
		kept, displaced := chooseReply(earlier, f.Reply())
		if isLost(displaced, kept) {
			text := "rule " + earlier.Rule.Name + " of the same scope also sends, so one reply is lost; narrow a WHEN, give one rule a PRIORITY, or send both from one rule"
			m.notice(errlog.Overwritten, f.Rule, &Notice{Text: text})
			return
		}
		earlier = kept
	}
}

// chooseReply returns the reply that the client gets, and the other. Of two for one field the later
// wins. Otherwise @tcp.res.send does, unless it is null.
func chooseReply(earlier, later txcl.Reply) (kept, displaced txcl.Reply) {
	if earlier.Base64 && !later.Base64 && later.Value.IsNull() || !earlier.Base64 && later.Base64 && !earlier.Value.IsNull() {
		return earlier, later
	}
	return later, earlier
}

// isLost reports whether a displaced reply had something to say that the kept one does not.
func isLost(displaced, kept txcl.Reply) bool {
	d, k := displaced.Value, kept.Value
	switch {
	case d.IsNull() || d.Is(""):
		return false
	case displaced.Base64 != kept.Base64 || d.Kind() != k.Kind():
		return true
	case d.Kind() == value.Array || d.Kind() == value.Object: // which merge
		return false
	}
	return d.Text() != k.Text()
}

// Ignored reports whether a run went well and left no sign of itself: it sent nothing, ran no op,
// decided nothing about its connection and had nothing to report.
func (m *Machine) Ignored() bool {
	return m.Status == OK && !m.ranOp && m.Problems == nil && !m.Replied() && !m.Env.SurelyDecided()
}
