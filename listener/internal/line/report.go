package line

import (
	"bytes"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/framing"
)

// losses is what a Session knows of input that raised no event.
type losses struct {
	dropped    int64 // messages over the limit
	skipped    int64 // bytes outside any message
	unanswered int   // bytes that were run after a write had failed
	begun      bool  // whether the client has sent anything
	explained  bool  // whether the tenant has been told why what is waiting will never run
}

// strangers are the openings of streams that are not lines, with what to do about each.
var strangers = []struct{ opening, cause string }{
	{"\x16\x03", "a client began a TLS handshake on a listener that expects lines; add ;tls to the listener, or turn TLS off in the client"},
	{"\r\n\r\n\x00\r\nQUIT\n", "a proxy sent a PROXY header that the listener does not expect; add ;proxy=NETWORK to the listener"},
	{"PROXY TCP", "a proxy sent a version 1 PROXY header; have it send version 2, and add ;proxy=NETWORK to the listener"},
	{"\xff\xfe", "a client sends UTF-16; have it send UTF-8"},
	{"\xfe\xff", "a client sends UTF-16; have it send UTF-8"},
}

// terminators names the bytes that other protocols end a message with.
var terminators = map[byte]string{
	0x00: "NUL", 0x03: "ETX", 0x04: "EOT", 0x1c: "FS", '\r': "CR", ';': "';'", '#': "'#'", '*': "'*'",
}

// inspect looks at a stream's first bytes for a client that speaks something else.
func (s *Session) inspect(data []byte) {
	for _, stranger := range strangers {
		if s.cutter.Framing == nil && bytes.HasPrefix(data, []byte(stranger.opening)) {
			s.route.Report(errlog.Protocol, stranger.cause, "")
			s.losses.explained = true
			s.trust &^= untried
		}
	}
}

// describe shows the first of count bytes, and the framing in force.
func (s *Session) describe(count int64, data []byte) string {
	const shown = 48
	more := ""
	if count > shown {
		more = "…"
	}
	return fmt.Sprintf(`%d bytes, x"% x"%s, with the framing %v`, count, data[:min(len(data), shown)], more, s.cutter.Framing)
}

func (s *Session) describeWaiting() string { return s.describe(s.cutter.Waiting()) }

// lose accounts for a cut that is no message, and fails if the connection cannot go on.
func (s *Session) lose(cut framing.Cut) error {
	switch cut.Kind {
	case framing.Invalid:
		s.out.queued = append(s.out.queued, s.cutter.Farewell()...)
		return s.misframed(s.cutter.Err())
	case framing.Dropped:
		return s.drop()
	}
	s.skip(cut)
	return nil
}

// skip notes bytes that lie outside any message. Past a connection's first few, only
// each further 4 KiB is reported, so that noise costs little.
func (s *Session) skip(cut framing.Cut) {
	const first, every = 256, 4 << 10
	before, data := s.losses.skipped, cut.Bytes
	s.losses.skipped += int64(len(data))
	cause := "bytes were skipped, because no message starts with them; check the start of @tcp.res.frame, and any length and end"
	if cut.Kind == framing.Broken {
		cause = "a message was dropped, because the next one started before it had ended; the client cut it short, or a framing with until needs restart: false because its start recurs within messages"
	}
	if cut.Kind == framing.Broken || before < first || before/every != s.losses.skipped/every {
		s.route.Report(errlog.Framing, cause, s.describe(int64(len(data)), data))
	}
	s.note(route.NoteSkipped, cause, int64(len(data)), data)
}

// note shows traces count bytes that raised no event, which begin with data.
func (s *Session) note(kind route.NoteKind, cause string, count int64, data []byte) {
	s.route.NoteInput(kind, count, data, func() string { return cause + " (" + s.describe(count, data) + ")" })
}

// misframed reports a stream that cannot be cut, and returns the error that ends it.
func (s *Session) misframed(err error) error {
	s.losses.explained = true
	cause := "the connection was closed because " + err.Error() + "; check @tcp.res.frame"
	count, data := s.cutter.Waiting()
	s.route.Report(errlog.Framing, cause, s.describe(count, data))
	s.note(route.NoteSkipped, cause, count, data)
	return fmt.Errorf("%w: %w", tcp.ErrFraming, err)
}

var errAwaitedTooLong = errors.New("a message that the rules were waiting for is longer than the framing's max, or --tcp-max-line-bytes")

// drop notes a message over the limit, and fails if the rules would take the next for it. Only a
// connection's first is logged, so that a client cannot fill the log.
func (s *Session) drop() error {
	s.losses.dropped++
	if s.trust&awaited != 0 {
		return s.misframed(errAwaitedTooLong)
	}
	if s.cutter.Framing != nil {
		s.route.Report(errlog.Dropped, "a message was dropped, because it is longer than the framing's max or --tcp-max-line-bytes; send shorter ones, or raise the limit", fmt.Sprintf("the framing is %v", s.cutter.Framing))
		return nil
	}
	s.route.Report(errlog.Dropped, "a line was dropped, because it is longer than --tcp-max-line-bytes; send shorter lines, or raise the limit", fmt.Sprintf("the limit is %d bytes", s.cutter.Limit))
	if s.losses.dropped == 1 {
		s.Logger.Warn("dropped a line longer than --tcp-max-line-bytes",
			zap.String("conn", s.route.ID()), zap.String("tenant", s.route.Target().Tenant), zap.Int("limit", s.cutter.Limit))
	}
	return nil
}

// abandon notes input that follows the message on which the connection ended.
func (s *Session) abandon() {
	count := s.discardInput()
	if count == 0 {
		return
	}
	s.conn.Annotate(zap.Int64("abandoned_bytes", count))
	if !s.losses.explained {
		s.route.Report(errlog.Dropped, "lines were not run, because the connection was closed at an earlier one; the client must send them again", fmt.Sprintf("%d bytes", count))
	}
}

// noteLosses accounts for the input that raised no event.
func (s *Session) noteLosses() {
	if s.losses.dropped > 0 {
		s.conn.Annotate(zap.Int64("dropped_lines", s.losses.dropped))
	}
	if s.losses.skipped > 0 {
		s.conn.Annotate(zap.Int64("skipped_bytes", s.losses.skipped))
	}
	count, waiting := s.cutter.Waiting()
	if count == 0 {
		return
	}
	s.conn.Annotate(zap.Int64("partial_line_bytes", count))
	s.noteWaiting("the connection ended in the middle of a message")
	if !s.losses.explained {
		s.route.Report(errlog.Unfinished, s.whyUnfinished(waiting[len(waiting)-1]), s.describeWaiting())
	}
}

func (s *Session) whyUnfinished(last byte) string {
	if s.cutter.Framing != nil {
		return "a message was never run, because the connection ended in the middle of it; if the client sent it whole, check @tcp.res.frame"
	}
	ending := "with no newline"
	if name := terminators[last]; name != "" {
		ending = "in " + name + " and not a newline"
	}
	return "a message was never run, because it ended " + ending + "; end each message with LF, the last one too, or set @tcp.res.frame"
}
