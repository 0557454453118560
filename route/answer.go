package route

import (
	"fmt"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
)

// maxAnswerBytes bounds @tcp.res.answer, as JSON.
const maxAnswerBytes = 1 << 20

var errLongAnswer = fmt.Errorf("@tcp.res.answer was ignored, because it is over %d MiB of JSON; answer with less", maxAnswerBytes>>20)

// CallQueued reports whether the mail has a message whose sender waits for an answer.
func (m Mailbox) CallQueued() bool { return m.box.CallQueued() }

// answerCall gives the run's @tcp.res.answer to the call that has the connection's turn, if any.
func (b *Batch) answerCall() {
	m, box := b.machine, b.session.mailbox.Load()
	answer := m.Env.Slot(envelope.Answer)
	if answer.IsNull() || box == nil {
		return
	}
	call := box.Owed()
	if call == "" {
		return
	}
	// Size is an estimate, so it only screens out what is not worth encoding.
	if answer.Size()/16 > maxAnswerBytes || !answer.FitsJSON(maxAnswerBytes) {
		m.Note(engine.Problem{Kind: errlog.Verdict, Err: errLongAnswer})
		return
	}
	if b.awaitDurable() != nil {
		return // the failure stays in the watermark and ends the connection, which the caller is told
	}
	text := string(answer.AppendStored(nil))
	if !box.Answer(call, text) {
		b.session.Report(errlog.Dropped, "an answer came after its caller had stopped waiting; give txco send a longer --wait", "")
		return
	}
	if recorder := m.Ops.Recorder; recorder != nil {
		recorder.Add(len(text), func(saw *Saw) { saw.Answer = text })
	}
}
