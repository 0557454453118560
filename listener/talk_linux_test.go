package listener

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/processor"
)

// talker connects to a node whose rules greet and parrot, and talks for a while.
// Both ends have small buffers, which a few answers fill.
func (n *node) talker() *client {
	check(n.t, shrink(must(n.server.listeners[0].socket.SyscallConn()), unix.SO_SNDBUF))
	c := n.dialWith(&net.Dialer{Control: func(_, _ string, raw syscall.RawConn) error { return shrink(raw, unix.SO_RCVBUF) }})
	c.expect("hello\n")
	for range talks {
		c.send("hi\n").expect("hi\n")
	}
	return c
}

func shrink(raw syscall.RawConn, buffer int) (err error) {
	failed := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, buffer, 4<<10) })
	return errors.Join(failed, err)
}

const (
	talks       = 4
	talkedBytes = talks * len("hi\n")
)

func TestManyTalkersAreAnsweredInOrderAndMetered(t *testing.T) {
	const clients, lines, width = 16, 400, 10
	n := start(t, setup{})
	var group sync.WaitGroup
	for i := range clients {
		c, text := n.talker(), numbered(i*lines, (i+1)*lines, width)
		group.Go(func() {
			// Half of the clients wait for each answer, and half are one line ahead.
			unread := ""
			for line := range strings.Lines(text) {
				_, _ = io.WriteString(c.conn, line)
				unread += line
				if len(unread) <= i%2*width {
					continue
				}
				if got, err := c.r.ReadString('\n'); got != unread[:width] {
					t.Errorf("read %q, %v; want %q", got, err, unread[:width])
					return
				}
				unread = unread[width:]
			}
			_ = c.conn.CloseWrite()
			if got, err := io.ReadAll(c.r); err != nil || string(got) != unread {
				t.Errorf("ended with %q, %v; want %q", got, err, unread)
			}
		})
	}
	group.Wait()
	for range clients {
		const bytesIn = talkedBytes + lines*width
		n.closed(reasonEOF).want(t, fields{"bytes_in": bytesIn, "bytes_out": len("hello\n") + bytesIn})
	}
}

func TestAnEndThatComesWithTheLastLineIsNoticed(t *testing.T) {
	for _, idle := range []string{"null", `"20ms"`} {
		n := start(t, setup{options: ";idle=0", rules: []string{greetRule, parrotRule, `WHEN @client.text == "last" EMIT @tcp.res.idle = ` + idle}})
		c := n.talker()
		// A cork holds the line back, so that it travels in one segment with the end.
		check(t, must(c.socket.SyscallConn()).Control(func(fd uintptr) {
			check(t, unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_CORK, 1))
		}))
		c.send("last\n").finishSending().expectLast("last\n")
		n.closed(reasonEOF)
	}
}

func TestAPauseEndsATalkersMessage(t *testing.T) {
	const frameRule = `WHEN @tcp.phase == "connect" EMIT @tcp.res.frame = [{start: "h", until: "\n"}, {quiet: "100ms"}]`
	n := start(t, setup{rules: []string{greetRule, frameRule, parrotRule}})
	n.talker().send("data").expect("data").send("hi\n").expect("hi\n")
}

func TestATalkerCanBeIdleKilledOrDrained(t *testing.T) {
	for want, end := range map[reason]func(*node){
		reasonIdle:     func(*node) {},
		reasonKilled:   func(n *node) { n.server.Kill(n.server.Conns()[0].ID, "") },
		reasonShutdown: func(n *node) { n.shutDown() },
	} {
		t.Run(string(want), func(t *testing.T) {
			n := start(t, setup{rules: []string{greetRule, parrotRule, `WHEN @client.text == "bye" EMIT @tcp.res.idle = "100ms"`}})
			c := n.talker()
			if want == reasonIdle {
				c.send("bye\n").expect("bye\n")
			}
			end(n)
			c.expectLast("")
			n.closed(want)
		})
	}
}

func TestATalkerGetsItsMail(t *testing.T) {
	n := start(t, setup{rules: []string{joinRule, parrotRule}})
	c := n.talker()
	for i := range 100 {
		message := fmt.Sprintln("mail", i)
		n.post(processor.Message{Topic: "t", Data: message})
		c.expect(message).send("hi\n").expect("hi\n")
	}
}

func TestEvictingATalkerDoesNotWaitForItsRun(t *testing.T) {
	n := start(t, setup{rules: []string{joinRule, parrotRule, `WHEN @client.text == "spin" EMIT @goto = 300`}, tune: func(_ *Options, r *control.Options) {
		r.MaxHops, r.MaxFuel, r.MaxRunBytes, r.MaxQueueBytes = 0, 0, 0, 1<<20
	}})
	c := n.talker().send("first\nspin\n").expect("first\n")
	id, evicted := n.server.Conns()[0].ID, make(chan struct{})
	go func() {
		defer close(evicted)
		for members := 1; members > 0; {
			members = n.post(processor.Message{Topic: "t", Data: strings.Repeat("x", 64<<10)})
		}
	}()
	await(t, evicted)
	n.server.Kill(id, "")
	if _, err := io.Copy(io.Discard, c.r); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a connection that lost its messages ended with %v", err)
	}
}

// talkUnheard sends brief lines, each once the last has run, and reads nothing. It returns what it
// has sent once the node stops running them.
func (n *node) talkUnheard(c *client) string {
	runs, stop := n.router.Watch(route.WatchOptions{})
	defer stop()
	var sent strings.Builder
	for i := 0; ; i++ {
		line := numbered(i, i+1, 1000)
		c.send(line)
		sent.WriteString(line)
		for ran := false; !ran; {
			select {
			case <-runs:
				ran = true
			case <-time.After(brief):
				if n.isBlocked() {
					return sent.String()
				}
			}
		}
	}
}

// isBlocked reports whether no open connection can write.
func (n *node) isBlocked() bool {
	roster := &n.server.roster
	roster.mu.Lock()
	defer roster.mu.Unlock()
	for c := range roster.open {
		if !full(c.stream.socket) {
			return false
		}
	}
	return true
}

func TestATalkerThatReadsLateLosesNothing(t *testing.T) {
	n := start(t, setup{})
	c := n.talker()
	sent := n.talkUnheard(c)
	c.finishSending().expectLast(sent)
	n.closed(reasonEOF).want(t, fields{"bytes_out": len("hello\n") + talkedBytes + len(sent)})
}

func TestATalkerThatStopsReadingIsReset(t *testing.T) {
	n := start(t, setup{options: ";idle=0", tune: func(o *Options, _ *control.Options) { o.RespTimeout = time.Second }})
	c := n.talker()
	n.talkUnheard(c)
	n.closed(reasonStalled)
}
