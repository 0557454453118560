package mux

import "time"

// A small message cannot overtake a large one that is being encoded, encrypted or
// copied, at any stage of its way. So while one stream holds a conversation the
// others send in small portions, which costs them up to half of their speed.
const (
	chatBytes     = 1 << 10 // the most that a message of a conversation carries
	chatLasts     = 200 * time.Millisecond
	sharedPortion = 16 << 10
)

// chat is the latest conversation on a Link.
type chat struct {
	stream *Stream // nil if there is none
	until  time.Time
}

// noteLocked is told of each message of data, in either direction. One small
// message is not yet a conversation: it may be the tail of a large write.
func (s *Stream) noteLocked(payload int) {
	small := payload <= chatBytes
	if small && s.small {
		s.link.chat = chat{s, time.Now().Add(chatLasts)}
	}
	s.small = small
}

// portionLocked returns how much of size the stream is to send at once.
func (s *Stream) portionLocked(size int) int {
	c := &s.link.chat
	if c.stream == nil || c.stream == s || size <= sharedPortion {
		return size
	}
	if time.Now().After(c.until) {
		c.stream = nil
		return size
	}
	return sharedPortion
}

// batchLocked returns how much the writer is to gather before it writes.
func (l *Link) batchLocked() int {
	if l.chat.stream != nil {
		return sharedPortion
	}
	return batchBytes
}
