package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"time"

	"github.com/txco/txco/channel/syserr"
)

// hubTenants use the same names for their topics, so that a crossing would show.
var hubTenants = []string{"north", "south"}

// hubRules take messages that come after their length. A member gets each as a line, through
// a message event if it asks, and a numbered line from a timer.
const hubRules = `SCOPE 100
RULE open WHEN @tcp.phase == "connect" EMIT @tcp.res.frame = {length: "u16"}, @tcp.res.idle = "1h"
RULE read WHEN @tcp.phase == "line" EMIT ._w = &fields(@client.text, 3)
RULE tick WHEN @tcp.phase == "timer"
  SET .n = &coalesce(@tcp.state.ticks, 0) + 1
  EMIT @tcp.res.state.ticks = .n, @tcp.res.timer.tick = "20ms", @tcp.res.send = f"{@tenant} timer {.n} .\n"
RULE pass WHEN @tcp.phase == "message" EMIT @tcp.res.send = @tcp.message
SCOPE 200
RULE join WHEN ._w.0 == "join"
  EMIT @tcp.res.join = ._w.1, @tcp.res.events = &json(._w.2), @tcp.res.timer.tick = "10ms"
RULE leave WHEN ._w.0 == "leave" EMIT @tcp.res.leave = ._w.1
RULE say WHEN ._w.0 == "say" WITH topic = ._w.1, text = f"{@tenant} {._w.2}\n" EXEC "txco://tcp/send"
`

func framed(format string, args ...any) []byte {
	text := fmt.Sprintf(format, args...)
	return append(binary.BigEndian.AppendUint16(nil, uint16(len(text))), text...)
}

// publish sends numbered messages to one topic, in bursts.
func (s *soak) publish(ctx context.Context, slug string, rng *rand.Rand) error {
	conn, hangUp, err := s.dialHub(ctx, slug)
	if err != nil {
		return err
	}
	defer hangUp()
	name, topic, sent := rng.Uint64(), rng.IntN(2), 0
	for range 50 {
		var burst []byte
		for range 1 + rng.IntN(20) {
			sent++
			burst = append(burst, framed("say %d %x %d %s", topic, name, sent, strings.Repeat("x", 1+rng.IntN(8<<10)))...)
		}
		if _, err := conn.Write(burst); err != nil {
			return err
		}
		pause(ctx, rng, 50*time.Millisecond)
	}
	s.count("messages published", int64(sent))
	// Without this wait, publishers would pile up on a hub that is slower than they are.
	if err := conn.(*net.TCPConn).CloseWrite(); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, conn)
	return err
}

// attend is one member's stay. From each sender it must get consecutive numbers, and
// nothing of another tenant's.
func (s *soak) attend(ctx context.Context, slug string, rng *rand.Rand) error {
	conn, hangUp, err := s.dialHub(ctx, slug)
	if err != nil {
		return err
	}
	defer hangUp()
	topic, events := rng.IntN(2), []string{`[]`, `["message"]`}[rng.IntN(2)]
	if _, err := conn.Write(framed("join %d %s", topic, events)); err != nil {
		return err
	}
	stalls, leaves := rng.IntN(4) == 0, rng.IntN(300)
	lines, latest := bufio.NewReader(conn), map[string]int{"timer": 0}
	for read := range 300 {
		if stalls && read == 10 {
			pause(ctx, rng, 8*time.Second)
		}
		if read == leaves {
			_, _ = conn.Write(framed("leave %d", topic)) // the read will say so
		}
		line, err := lines.ReadString('\n')
		if stalls && (errors.Is(err, io.EOF) || syserr.IsReset(err)) {
			return nil // closed as slow
		}
		if err != nil {
			return err
		}
		var tenant, sender string
		var number int
		_, err = fmt.Sscan(line, &tenant, &sender, &number)
		if before, heard := latest[sender]; err != nil || tenant != slug || heard && number != before+1 {
			return fmt.Errorf("a member of %s got %.60q after number %d of that sender", slug, line, before)
		}
		latest[sender] = number
		s.count("messages and timers checked", 1)
	}
	return nil
}
