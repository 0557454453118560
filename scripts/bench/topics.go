package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/txco/txco/scripts/pgtest"
)

const inFlight = 64

func bulk(words ...string) (text string) {
	for _, word := range words {
		text += fmt.Sprintf("$%d\r\n%s\r\n", len(word), word)
	}
	return text
}

// broadcast is a Redis publisher and its subscribers, who check every byte.
type broadcast struct {
	publisher   net.Conn
	subscribers []net.Conn
	publish     *batch
	delivered   []byte
}

// newBroadcast has count messages of 100 bytes in flight. The publisher's node has local of the subscribers.
func (b *bench) newBroadcast(publisher string, subscribers []string, local, count int) *broadcast {
	channel := fmt.Sprint("c", len(b.cleanup))
	text := func(n int) string { return fmt.Sprintf("%0100d", n) }
	c := &broadcast{publisher: dial(publisher)}
	c.publish = newBatch(func(n int) (string, string) {
		c.delivered = append(c.delivered, "*3\r\n"+bulk("message", channel, text(n))...)
		return "*3\r\n" + bulk("PUBLISH", channel, text(n)), fmt.Sprintf(":%d\r\n", local)
	}, 0, count)
	subscribe := newBatch(func(int) (string, string) {
		return "*2\r\n" + bulk("SUBSCRIBE", channel), "*3\r\n" + bulk("subscribe", channel) + ":1\r\n"
	}, 0, 1)
	for _, addr := range subscribers {
		conn := dial(addr)
		subscribe.roundTrip(conn)
		c.subscribers = append(c.subscribers, conn)
	}
	b.cleanup = append(b.cleanup, func() {
		for _, conn := range append(c.subscribers, c.publisher) {
			conn.Close()
		}
	})
	return c
}

// receive has a subscriber read and check as many batches as fill got.
func (c *broadcast) receive(from io.Reader, got []byte) {
	must(io.ReadFull(from, got))
	for batch := range slices.Chunk(got, len(c.delivered)) {
		if !bytes.Equal(batch, c.delivered) {
			check(fmt.Errorf("a subscriber got %.200q", batch))
		}
	}
}

// farAhead is how many batches a publisher that does not wait may be ahead of its subscribers.
const farAhead = 64

// rate returns a measurement of the messages that all subscribers get each second. The publisher
// sends a batch once the last is answered, and the subscribers lack no more than ahead batches.
func (c *broadcast) rate(span time.Duration, ahead int) func() float64 {
	return func() float64 {
		start, batches := time.Now(), 0
		unread := make(chan struct{}, ahead+1) // has a token for each batch that a subscriber lacks
		due := make(chan struct{}, ahead+1)
		stopped := make(chan struct{})
		together(2, func(i int) {
			if i == 0 {
				defer close(stopped)
				c.receiveAll(due, unread)
				return
			}
			defer close(due)
			for ; time.Since(start) < span; batches++ {
				select {
				case unread <- struct{}{}:
				case <-stopped:
					return
				}
				c.publish.roundTrip(c.publisher)
				due <- struct{}{}
			}
		})
		return float64(batches*inFlight) / time.Since(start).Seconds()
	}
}

// receiveAll has each subscriber in turn read all the batches that are due.
func (c *broadcast) receiveAll(due, unread <-chan struct{}) {
	got := make([]byte, (cap(due)+1)*len(c.delivered))
	for range due {
		count := 1 + len(due)
		for _, conn := range c.subscribers {
			c.receive(conn, got[:count*len(c.delivered)])
		}
		for i := range count {
			<-unread
			if i > 0 {
				<-due
			}
		}
	}
}

func (b *bench) deliveries(s *server, subscribers, ahead int) func() float64 {
	rate := b.newBroadcast(s.addr, slices.Repeat([]string{s.addr}, subscribers), subscribers, inFlight).rate(b.span, ahead)
	return func() float64 { return float64(subscribers) * rate() }
}

// deliveryCost returns a measurement of the server's CPU time for each delivery, in nanoseconds.
func (b *bench) deliveryCost(s *server, subscribers int) func() float64 {
	rate := b.deliveries(s, subscribers, 0)
	return func() float64 {
		before, start := must(s.CPUTime()), time.Now()
		deliveries := rate() * time.Since(start).Seconds()
		return float64(must(s.CPUTime())-before) / deliveries
	}
}

// fleet publishes on one node to a subscriber on each of two others.
func (b *bench) fleet() {
	const workload = "PUBLISH across three nodes and PostgreSQL, all on two cores"
	if !pgtest.Wanted() {
		row(workload, "", "PostgreSQL", "not installed", "", "skipped")
		return
	}
	b.pinSelf(bothCores)
	flags := b.fleetFlags()
	var addrs []string
	for range 3 {
		addrs = append(addrs, b.serve(bothCores, map[string]string{"redis": string(must(os.ReadFile(redisExample)))}, flags...).addr)
	}
	report(workload, " messages/s", b.alternate(b.newBroadcast(addrs[0], addrs[1:], 0, inFlight).rate(b.span, farAhead))[0].median(), target{})

	single := b.newBroadcast(addrs[0], addrs[1:], 0, 1)
	var delays series
	for range 1000 {
		start := time.Now()
		single.publish.roundTrip(single.publisher)
		for _, conn := range single.subscribers {
			single.receive(conn, make([]byte, len(single.delivered)))
		}
		delays = append(delays, time.Since(start).Seconds()*1000)
	}
	report("The delay of one such message, median", " ms", delays.median(), target{})
	report("The same, p99", " ms", delays.quantile(0.99), target{})
}

// fleetFlags starts PostgreSQL, and returns the flags of a node that uses it.
func (b *bench) fleetFlags() []string {
	db := must(pgtest.New("fsync=on"))
	b.cleanup = append(b.cleanup, func() { check(db.Close()) })
	return []string{
		usageOff, "--store", db.URL(), "--store-password-file", write(b.newPath("password"), pgtest.Password),
		"--secret-key-file", write(b.newPath("key"), strings.Repeat("A", 43)+"="),
	}
}
