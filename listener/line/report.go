package line

import (
	"bytes"
	"fmt"

	"go.uber.org/zap"

	"github.com/txco/txco/route/errlog"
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
		if bytes.HasPrefix(data, []byte(stranger.opening)) {
			s.report(errlog.Protocol, stranger.cause, "")
			s.foreign = true
		}
	}
}

// drop notes a line over the limit. Only a connection's first is logged, so that
// a client cannot fill the log.
func (s *session) drop() {
	s.report(errlog.Dropped, "a line was dropped, because it is longer than --tcp-max-line-bytes; send shorter lines, or raise the limit", fmt.Sprintf("the limit is %d bytes", s.lines.limit))
	s.dropped++
	if s.dropped == 1 {
		s.unit.Logger.Warn("dropped a line longer than --tcp-max-line-bytes",
			zap.String("conn", s.rc.ID), zap.String("tenant", s.rc.Tenant), zap.Int("limit", s.lines.limit))
	}
}

// abandon notes input that follows the line on which the connection ended.
func (s *session) abandon(data []byte) {
	if len(data) > 0 {
		s.rc.Annotate(zap.Int("abandoned_bytes", len(data)))
		s.report(errlog.Dropped, "lines were not run, because the connection was closed at an earlier one; the client must send them again", fmt.Sprintf("%d bytes", len(data)))
	}
}

// noteLosses accounts for the input that raised no event.
func (s *session) noteLosses() {
	if s.dropped > 0 {
		s.rc.Annotate(zap.Int64("dropped_lines", s.dropped))
	}
	if s.lines.partial == 0 {
		return
	}
	s.rc.Annotate(zap.Int64("partial_line_bytes", s.lines.partial))
	if s.foreign || s.refused {
		return
	}
	ending := "with no newline"
	if name := terminators[s.lines.last]; name != "" {
		ending = "in " + name + " and not a newline"
	}
	cause := "a message was never run, because it ended " + ending + "; end each message with LF, the last one too"
	s.report(errlog.Unfinished, cause, fmt.Sprintf("%d bytes", s.lines.partial))
}
