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
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/txco/txco/channel/syserr"
	"github.com/txco/txco/scripts/internal/rig"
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

// openHub starts a second node, for connections that hear from more than their client.
func (s *soak) openHub(ctx context.Context) (err error) {
	dir := filepath.Join(s.dir, "hub")
	data := "--data-dir=" + filepath.Join(dir, "data")
	args := []string{"serve", data, "--metrics-addr", anyPort, "--usage-log", "off", "--tcp-max-queue-bytes", "262144"}
	for _, slug := range hubTenants {
		args = append(args, "--tcp-listen-addrs", slug+"="+anyPort, "--ingress-listeners", slug+"="+slug+":hub/_tcp")
	}
	s.hub, err = s.startDaemon(ctx, "hub", []string{"ready"}, func(line *logLine) {
		if line.Msg == "connection closed" {
			s.count("members closed: "+line.Reason, 1)
		}
	}, args...)
	if err != nil {
		return err
	}
	if err := rig.Write(filepath.Join(dir, "OPS/hub/_tcp/hub.txcl"), hubRules); err != nil {
		return err
	}
	for _, slug := range hubTenants {
		if _, err := s.control(ctx, "tenant", "create", slug, data); err != nil {
			return err
		}
		if _, err := s.control(ctx, "apply", dir, "--tenant", slug, data); err != nil {
			return err
		}
	}
	return nil
}

// hubTraffic has publishers talk and members come and go, while the hub reloads.
func (s *soak) hubTraffic(going context.Context) {
	const publishers, members = 2, 4 // of each tenant
	var all sync.WaitGroup
	var streams uint64
	repeat := func(what string, step func(*rand.Rand) error) {
		streams++
		rng := rand.New(rand.NewPCG(s.seed, 1<<32+streams))
		all.Go(func() {
			for going.Err() == nil {
				if err := step(rng); err != nil && going.Err() == nil {
					s.violate(what, "%v", err)
					pause(going, rng, time.Second)
				}
			}
		})
	}
	for _, slug := range hubTenants {
		for range publishers {
			repeat("publishing", func(rng *rand.Rand) error { return s.publish(going, slug, rng) })
		}
		for range members {
			repeat("topics", func(rng *rand.Rand) error { return s.attend(going, slug, rng) })
		}
	}
	repeat("reloads", func(rng *rand.Rand) error {
		pause(going, rng, 2*time.Second)
		s.count("reloads", 1)
		if err := s.hub.serving.Load().Signal(syscall.SIGHUP); !errors.Is(err, os.ErrProcessDone) { // it may just have handed over
			return err
		}
		return nil
	})
	all.Wait()
}

// dialHub returns a connection that ends with ctx at the latest, and how to end it sooner.
func (s *soak) dialHub(ctx context.Context, slug string) (net.Conn, func(), error) {
	conn, err := net.Dial("tcp", s.hub.addrs[slug])
	if err != nil {
		return nil, nil, err
	}
	unbind := context.AfterFunc(ctx, func() { conn.Close() })
	return conn, func() {
		unbind()
		conn.Close()
	}, conn.SetDeadline(time.Now().Add(s.visitLimit()))
}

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
	return nil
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
