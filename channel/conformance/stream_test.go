package conformance

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
)

// stream is a peer's end of one TCP channel. The peer's lock guards it.
type stream struct {
	*peer
	uri      string
	isClient bool

	offer, in, out    limits // in and out are zero until subscribed
	received, granted int
	sent, consumed    int

	pieces                   string
	data                     []byte
	snapshots                int
	eof, reset, unsubscribed bool
}

func (p *peer) stream(uri string, isClient bool) *stream {
	s := &stream{peer: p, uri: uri, isClient: isClient}
	p.update(func() { p.streams[uri] = s })
	return s
}

func (s *stream) subscribedLocked(result []byte) error {
	var r struct {
		Snapshot    json.RawMessage
		FlowControl struct{ ClientReceive, HostReceive limits }
	}
	if err := json.Unmarshal(result, &r); err != nil {
		return err
	}
	s.in, s.out = r.FlowControl.ClientReceive, r.FlowControl.HostReceive
	switch {
	case r.Snapshot != nil:
		return errors.New("a snapshot in a windowed result")
	case s.in.Window > s.offer.Window || s.in.Frame > s.offer.Frame:
		return errors.New("limits above the offer")
	case min(s.in.Frame, s.out.Frame) < 1024 || min(s.in.Window, s.out.Window) < 1:
		return errors.New("limits below the minimum")
	}
	return nil
}

func (s *stream) handleLocked(m *message, size int) error {
	switch {
	case m.Method == "unsubscribe" && !s.isClient:
		s.unsubscribed = true
	case s.reset || s.unsubscribed:
		return errors.New("a message after the channel's end")
	case m.Method == "tcp/reset":
		s.reset = true
	case s.in.Window == 0:
		return errors.New("a message before the subscription")
	case m.Method == "channel/credit":
		if m.Params.ConsumedBytes > s.sent {
			return fmt.Errorf("credit above the %d bytes sent", s.sent)
		}
		s.consumed = max(s.consumed, m.Params.ConsumedBytes)
	case size > s.in.Frame:
		return fmt.Errorf("%d bytes overstep the frame limit of %d", size, s.in.Frame)
	case s.received-s.granted >= s.in.Window:
		return fmt.Errorf("sent with %d outstanding in a window of %d", s.received-s.granted, s.in.Window)
	default:
		s.received += size
		return s.deliverLocked(m)
	}
	return nil
}

func (s *stream) deliverLocked(m *message) error {
	switch {
	case m.Method == "channel/frame":
		if s.pieces += m.Params.Data; !m.Params.Final {
			return nil
		}
		var inner message
		err := json.Unmarshal([]byte(s.pieces), &inner)
		if s.pieces = ""; err != nil || inner.Params.Channel != s.uri {
			return errors.New("fragments of no message for this channel")
		}
		return s.deliverLocked(&inner)
	case m.Method == "channel/snapshot" && s.isClient:
		s.snapshots++
		want, _ := json.Marshal(s.snapshot())
		if !sameJSON(m.Params.Snapshot, want) {
			return errors.New("a wrong snapshot")
		}
	case s.isClient && s.snapshots == 0:
		return errors.New("data before the snapshot")
	case s.eof:
		return errors.New("data after tcp/eof")
	case m.Method == "tcp/eof":
		s.eof = true
	case m.Method == "tcp/data":
		data, err := base64.StdEncoding.DecodeString(m.Params.Data)
		if err != nil || len(data) == 0 || base64.StdEncoding.EncodeToString(data) != m.Params.Data {
			return errors.New("data that is not plain, padded base64")
		}
		s.data = append(s.data, data...)
	default:
		return errors.New("an unknown method")
	}
	return nil
}

func (s *stream) snapshot() object { return object{"resource": s.uri, "state": object{}, "fromSeq": 0} }

// text spells a notification for the channel from pairs of names and values.
func (s *stream) text(method string, pairs ...any) string {
	params := object{"channel": s.uri}
	for i := 0; i < len(pairs); i += 2 {
		params[pairs[i].(string)] = pairs[i+1]
	}
	return s.notification(method, params)
}

func (s *stream) dataText(data []byte) string {
	return s.text("tcp/data", "data", base64.StdEncoding.EncodeToString(data))
}

// signal sends an uncounted message.
func (s *stream) signal(method string, pairs ...any) { s.write(s.text(method, pairs...)) }

// send sends a counted message once there is room, unless the channel has ended.
func (s *stream) send(text string) (sent bool) {
	s.wait(func() bool {
		if sent = !s.reset && !s.unsubscribed && s.sent-s.consumed < s.out.Window; sent {
			s.sent += size(text)
		}
		return sent || s.reset || s.unsubscribed
	})
	if sent {
		s.write(text)
	}
	return sent
}

// sendPieces sends a message as fragments of n characters.
func (s *stream) sendPieces(text string, n int) {
	for rest := []rune(text); len(rest) > 0; {
		piece := string(rest[:min(n, len(rest))])
		rest = rest[min(n, len(rest)):]
		pairs := []any{"data", piece}
		if len(rest) == 0 || len(rest)%2 == 0 {
			pairs = append(pairs, "final", len(rest) == 0)
		}
		if !s.send(s.text("channel/frame", pairs...)) {
			return
		}
	}
}

// sendAll sends data and tcp/eof within the smallest frame limit, among messages
// that mean nothing.
func (s *stream) sendAll(data []byte) {
	for i := 0; len(data) > 0; i++ {
		n := min(len(data), 1+i*37%90)
		switch i % 16 {
		case 3:
			n = min(len(data), 700)
			s.sendPieces(s.dataText(data[:n]), 60)
		case 7:
			s.send(s.text("tcp/novelty", "data", "😀"))
			fallthrough
		default:
			s.send(s.dataText(data[:n]))
		}
		data = data[n:]
	}
	s.sendPieces(s.text("tcp/eof"), 20)
}

// receive grants credit until done is true. The credit stops short of message
// boundaries where the window allows, and is followed by a stale one.
func (s *stream) receive(what string, done func() bool) {
	s.t.Helper()
	for finished := false; !finished; {
		var credit int
		s.await(what, func() bool {
			if due := s.received - min(3, s.in.Window-1); due > s.granted && !s.reset {
				s.granted, credit = due, due
			}
			finished = done()
			return finished || credit > 0
		})
		if credit > 0 {
			s.signal("channel/credit", "consumedBytes", credit)
			s.signal("channel/credit", "consumedBytes", credit/2)
		}
	}
}

// wantAll receives up to tcp/eof.
func (s *stream) wantAll(want []byte) {
	s.t.Helper()
	var got []byte
	var reset bool
	s.receive("tcp/eof", func() bool { got, reset = s.data, s.reset; return s.eof || s.reset })
	if reset || !bytes.Equal(got, want) {
		s.t.Fatalf("got %d bytes (reset: %t), which are not the %d wanted", len(got), reset, len(want))
	}
}

// wantEcho expects the other end to return what it is sent.
func (s *stream) wantEcho(data []byte) {
	s.t.Helper()
	var sender sync.WaitGroup
	defer sender.Wait()
	sender.Go(func() { s.sendAll(data) })
	s.wantAll(data)
}

func (s *stream) awaitReset() {
	s.t.Helper()
	s.await("tcp/reset", func() bool { return s.reset })
}

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(data)
	return data
}

// offences are the ways to break a channel's rules. They expect a frame limit of
// 1024, and a reader that may stall but does not end the channel.
var offences = map[string]func(*stream){
	"credit above what was sent": func(s *stream) { s.signal("channel/credit", "consumedBytes", 1<<40) },
	"oversized message":          func(s *stream) { s.write(s.dataText(noise(400))) },
	"oversized in UTF-16 only":   func(s *stream) { s.write(s.text("x", "data", strings.Repeat("😀", 230))) },
	"sending at a full window": func(s *stream) {
		for text, reset := s.dataText(noise(150)), false; !reset; {
			s.update(func() { s.sent += size(text); reset = s.reset || s.closed })
			s.write(text)
		}
	},
	"empty data":        func(s *stream) { s.send(s.text("tcp/data", "data", "")) },
	"no data":           func(s *stream) { s.send(s.text("tcp/data")) },
	"data not a string": func(s *stream) { s.send(s.text("tcp/data", "data", 7)) },
	"unpadded data":     func(s *stream) { s.send(s.text("tcp/data", "data", "SGVsbG8")) },
	"data with newline": func(s *stream) { s.send(s.text("tcp/data", "data", "SGVs\nbG8=")) },
	"URL alphabet":      func(s *stream) { s.send(s.text("tcp/data", "data", "-_-_")) },
	"padding inside":    func(s *stream) { s.send(s.text("tcp/data", "data", "QQ==QQ==")) },
	"data after eof":    func(s *stream) { s.send(s.text("tcp/eof")); s.send(s.dataText(noise(1))) },
	"empty fragment":    func(s *stream) { s.send(s.text("channel/frame", "data", "")) },
	"fragments of junk": func(s *stream) { s.sendPieces("{not json", 4) },
	"fragments for another channel": func(s *stream) {
		s.sendPieces(s.notification("tcp/data", object{"channel": "ahp-tcp:/other", "data": "QQ=="}), 50)
	},
	"fragmented credit": func(s *stream) { s.sendPieces(s.text("channel/credit", "consumedBytes", 0), 50) },
	"message among fragments": func(s *stream) {
		s.send(s.text("channel/frame", "data", "{"))
		s.send(s.dataText(noise(1)))
	},
}
