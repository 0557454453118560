package line

import (
	"bytes"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/framing"
)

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

func (s *session) report(kind errlog.Kind, cause, detail string) {
	if s.rc.Report != nil {
		s.rc.Report(kind, cause, detail)
	}
}

// inspect looks at a stream's first bytes for a client that speaks something else.
func (s *session) inspect(data []byte) {
	for _, stranger := range strangers {
		if s.cutter.Framing == nil && bytes.HasPrefix(data, []byte(stranger.opening)) {
			s.report(errlog.Protocol, stranger.cause, "")
			s.explained, s.doubtful = true, false
		}
	}
}

// describe shows the first of count bytes, and the framing in force.
func (s *session) describe(count int64, data []byte) string {
	const shown = 48
	more := ""
	if count > shown {
		more = "…"
	}
	return fmt.Sprintf(`%d bytes, x"% x"%s, with the framing %v`, count, data[:min(len(data), shown)], more, s.cutter.Framing)
}

func (s *session) describeWaiting() string { return s.describe(s.cutter.Waiting()) }

// skip notes bytes that lie outside any message. Past a connection's first few, only
// each further 4 KiB is reported, so that noise costs little.
func (s *session) skip(cut framing.Cut) {
	const first, every = 256, 4 << 10
	before, data := s.skipped, cut.Bytes
	s.skipped += int64(len(data))
	if cut.Kind == framing.Broken {
		s.report(errlog.Framing, "a message was dropped, because the next one started before it had ended; if its start may recur within it, add restart: false to @tcp.res.frame", s.describe(int64(len(data)), data))
	} else if before < first || before/every != s.skipped/every {
		s.report(errlog.Framing, "bytes were skipped, because no message starts with them; check the start of @tcp.res.frame", s.describe(int64(len(data)), data))
	}
}

// misframed reports a stream that cannot be cut, and returns the error that ends it.
func (s *session) misframed(err error) error {
	s.report(errlog.Framing, "the connection was closed because "+err.Error()+"; check @tcp.res.frame", s.describeWaiting())
	return fmt.Errorf("%w: %w", tcp.ErrFraming, err)
}

var errAwaitedTooLong = errors.New("a message that the rules were waiting for is longer than the framing's max, or --tcp-max-line-bytes")

// drop notes a message over the limit, and fails if the rules would take the next for it. Only a connection's first is logged, so that
// a client cannot fill the log.
func (s *session) drop() error {
	s.dropped++
	if s.announced {
		return s.misframed(errAwaitedTooLong)
	}
	if s.cutter.Framing != nil {
		s.report(errlog.Dropped, "a message was dropped, because it is longer than the framing's max or --tcp-max-line-bytes; send shorter ones, or raise the limit", fmt.Sprintf("the framing is %v", s.cutter.Framing))
		return nil
	}
	s.report(errlog.Dropped, "a line was dropped, because it is longer than --tcp-max-line-bytes; send shorter lines, or raise the limit", fmt.Sprintf("the limit is %d bytes", s.cutter.Limit))
	if s.dropped == 1 {
		s.unit.Logger.Warn("dropped a line longer than --tcp-max-line-bytes",
			zap.String("conn", s.rc.ID), zap.String("tenant", s.rc.Tenant), zap.Int("limit", s.cutter.Limit))
	}
	return nil
}

// abandon notes input that follows the message on which the connection ended.
func (s *session) abandon() {
	count, _ := s.cutter.Waiting()
	if count == 0 {
		return
	}
	s.rc.Annotate(zap.Int64("abandoned_bytes", count))
	if s.cutter.Err() == nil {
		s.report(errlog.Dropped, "lines were not run, because the connection was closed at an earlier one; the client must send them again", fmt.Sprintf("%d bytes", count))
	}
	s.cutter.Discard()
}

// noteLosses accounts for the input that raised no event.
func (s *session) noteLosses() {
	if s.dropped > 0 {
		s.rc.Annotate(zap.Int64("dropped_lines", s.dropped))
	}
	if s.skipped > 0 {
		s.rc.Annotate(zap.Int64("skipped_bytes", s.skipped))
	}
	count, waiting := s.cutter.Waiting()
	if count == 0 {
		return
	}
	s.rc.Annotate(zap.Int64("partial_line_bytes", count))
	if !s.explained {
		s.report(errlog.Unfinished, s.whyUnfinished(waiting[len(waiting)-1]), s.describeWaiting())
	}
}

func (s *session) whyUnfinished(last byte) string {
	if s.cutter.Framing != nil {
		return "a message was never run, because the connection ended in the middle of it; if the client sent it whole, check @tcp.res.frame"
	}
	ending := "with no newline"
	if name := terminators[last]; name != "" {
		ending = "in " + name + " and not a newline"
	}
	return "a message was never run, because it ended " + ending + "; end each message with LF, the last one too, or set @tcp.res.frame"
}
