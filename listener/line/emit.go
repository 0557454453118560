package line

import (
	"context"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route/processor"
)

type emitFunc = func(context.Context, tcp.Event) (processor.Result, error)

// batchOver serves a connection that has only Emit, as when another handler hands it on.
func batchOver(emit emitFunc, mailbox func() processor.Mailbox) func(context.Context, func()) processor.Batch {
	return func(ctx context.Context, onWait func()) processor.Batch {
		return &emitter{ctx: ctx, emit: emit, mailbox: mailbox, onWait: onWait}
	}
}

// emitter is a Batch that runs each line alone.
type emitter struct {
	ctx     context.Context
	emit    emitFunc
	mailbox func() processor.Mailbox
	onWait  func()
	payload processor.Payload // of the latest run
}

func (e *emitter) Run(line []byte) (processor.Verdict, error) {
	res, err := e.emit(e.ctx, tcp.Event{Body: line, OnWait: e.onWait})
	e.payload = res.Payload
	return processor.Verdict{Close: res.Payload.Get("@tcp.res.action").String() == "close", Took: res.Duration}, err
}

func (*emitter) Admit() error { return nil }

func (*emitter) AppendMail(dst []byte, _ int) []byte { return dst }

// Deliver is called only if that other handler has opened the mailbox. Its timers come to nothing.
func (e *emitter) Deliver() (string, processor.Verdict, error) {
	mail, err := e.mailbox().Next()
	return mail.Data, processor.Verdict{Passed: true}, err
}

func (e *emitter) AppendReply(dst []byte) (_ []byte, ok bool) {
	verdict := e.payload.Get("@tcp.res")
	if !verdict.Get("send").Exists() && !verdict.Get("write").Exists() {
		return append(e.payload.AppendPublic(dst), '\n'), true
	}
	reply, err := verdict.Reply()
	if err != nil {
		return dst, false
	}
	return append(dst, reply...), true
}

func (*emitter) End() {}
