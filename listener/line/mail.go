package line

import (
	"context"
	"errors"

	"github.com/txco/txco/route/processor"
)

// deliver handles mail until there is none or the replies are due, and sends them.
func (s *session) deliver(ctx context.Context) error {
	framing, idle := s.cutter.Framing, s.idle
	rest, err := s.runMail(ctx)
	s.replies.stream(rest)
	switch {
	case errors.Is(err, errStartTLS):
		err = s.startTLS()
		s.awaitMessage()
	case s.idle.timeout != idle.timeout:
		s.resumeIdle(idle)
	}
	if err != nil {
		s.abandon()
		return err
	}
	s.recut = s.recut || s.cutter.Framing != framing
	return nil
}

// runMail queues what the mail comes to. It stops at a long message, which it returns, so
// that no connection has a copy of the whole.
func (s *session) runMail(ctx context.Context) (long string, _ error) {
	runs := s.rc.Batch(ctx, s.onWait)
	defer runs.End()
	defer s.replies.count()
	for !s.replies.due() {
		s.replies.commit(runs.AppendMail(s.replies.queued(), batchSize))
		data, verdict, err := runs.Deliver()
		switch {
		case errors.Is(err, processor.ErrNoMail):
			return "", nil
		case err != nil:
			return "", s.failed(err)
		case verdict.Passed && len(data) >= batchSize:
			return data, nil
		case verdict.Passed:
			s.replies.commit(append(s.replies.queued(), data...))
		default:
			err = s.follow(runs, verdict)
		}
		if err != nil {
			return "", err
		}
	}
	return "", nil
}

// onMail is what a read that mail has cut short leads to.
func (s *session) onMail(ctx context.Context) error {
	err := s.deliver(ctx)
	if waiting, _ := s.cutter.Waiting(); err == nil && s.recut && waiting > 0 {
		err = s.consume(ctx, nil)
	}
	s.recut = false
	return err
}

func noMail() bool { return false }
