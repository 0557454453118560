package listener

// talkative is after how many reads a connection is worth an exchange.
const talkative = 8

// converse is RoutedConn.Converse.
func (c *conn) converse(answer func([]byte) bool) (data []byte, err error) {
	s := &c.stream
	if c.reads < talkative {
		c.countRead()
	}
	switch {
	case !c.listen():
		return c.receiveBusy()
	case s.exchange != nil:
		data, err = s.exchange.receive(answer)
	default:
		data, err = s.receiver.receive()
	}
	return data, c.heard(len(data), err)
}

func (c *conn) countRead() {
	c.reads++
	if c.reads == talkative {
		c.stream.exchange = newExchange(c)
	}
}

// offer is RoutedConn.Offer.
func (s *stream) offer(p []byte) (taken bool, _ error) {
	if s.exchange == nil {
		return false, nil
	}
	return s.exchange.offer(p)
}

// The bits of stream.gate. Closing a socket waits for the read in progress, and so for any run
// that an exchange has within it. No closer can afford that, and the run may be the closer.
const (
	exchanging = 1 << iota
	closing
)

// closeSocket closes the socket, or else ends an exchange's waits and leaves that to it.
func (s *stream) closeSocket() {
	if s.gate.Or(closing)&exchanging == 0 {
		_ = s.socket.Close()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.socket.SetDeadline(longAgo)
}

func (s *stream) isClosing() bool { return s.gate.Load()&closing != 0 }
