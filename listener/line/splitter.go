package line

import "bytes"

// splitter cuts a stream into lines, however it was cut into reads. It copies
// only a line that spans reads, and holds nothing between lines.
type splitter struct {
	limit   int    // on a line, its LF or CRLF not counted
	partial int64  // bytes since the last newline
	held    []byte // those bytes, unless they are already too many
	last    byte   // the last of them
}

// cut takes data up to its first newline and returns the rest. If there was a
// newline, ended is true and line is the whole line with its terminator, or nil
// if it was over the limit. line may share data's memory.
func (s *splitter) cut(data []byte) (line, rest []byte, ended bool) {
	end := bytes.IndexByte(data, '\n') + 1
	if end == 0 {
		s.hold(data)
		return nil, nil, false
	}
	line, rest = data[:end], data[end:]
	if s.partial > 0 {
		s.hold(line)
		line, s.held, s.partial = s.held, nil, 0
	}
	if len(line) > s.limit && len(bytes.TrimSuffix(line[:len(line)-1], []byte("\r"))) > s.limit {
		line = nil
	}
	return line, rest, true
}

func (s *splitter) hold(data []byte) {
	const crlf = 2
	if len(data) > 0 {
		s.last = data[len(data)-1]
	}
	if s.partial += int64(len(data)); s.partial-crlf > int64(s.limit) {
		s.held = nil
		return
	}
	if need := int(s.partial); need > cap(s.held) {
		// Doubling copies a long line twice in all; append's slower growth, five times.
		s.held = append(make([]byte, 0, min(2*need, s.limit)+crlf), s.held...)
	}
	s.held = append(s.held, data...)
}
