package main

import (
	"bufio"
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

// receive has a subscriber read and check one batch.
func (c *broadcast) receive(from io.Reader, got []byte) {
	must(io.ReadFull(from, got))
	if !bytes.Equal(got, c.delivered) {
		check(fmt.Errorf("a subscriber got %.200q", got))
	}
}

// rate returns a measurement of the messages that all subscribers get each second. The
// publisher sends a batch as soon as the last is answered, unless it is far ahead of them.
func (c *broadcast) rate(span time.Duration) func() float64 {
	const maxAhead = 64 // batches
	return func() float64 {
		start, batches := time.Now(), 0
		due := make([]chan struct{}, len(c.subscribers))
		for i := range due {
			due[i] = make(chan struct{}, maxAhead)
		}
		together(1+len(due), func(i int) {
			if i < len(due) {
				defer func() {
					for range due[i] { // so that a failure does not block the publisher
					}
				}()
				in, got := bufio.NewReaderSize(c.subscribers[i], 128<<10), make([]byte, len(c.delivered))
				for range due[i] {
					c.receive(in, got)
				}
				return
			}
			for _, each := range due {
				defer close(each)
			}
			for ; time.Since(start) < span; batches++ {
				c.publish.roundTrip(c.publisher)
				for _, each := range due {
					each <- struct{}{}
				}
			}
		})
		return float64(batches*inFlight) / time.Since(start).Seconds()
	}
}

func (b *bench) deliveries(s *server) func() float64 {
	const subscribers = 100
	rate := b.newBroadcast(s.addr, slices.Repeat([]string{s.addr}, subscribers), subscribers, inFlight).rate(b.span)
	return func() float64 { return subscribers * rate() }
}

// fleet publishes on one node to a subscriber on each of two others.
func (b *bench) fleet() {
	const workload = "PUBLISH across three nodes and PostgreSQL, all on two cores"
	if !pgtest.Wanted() {
		row(workload, "", "PostgreSQL", "not installed", "", "skipped")
		return
	}
	b.pinSelf(bothCores)
	db := must(pgtest.New())
	b.cleanup = append(b.cleanup, func() { check(db.Close()) })
	flags := []string{
		usageOff, "--store", db.URL(), "--store-password-file", write(b.newPath("password"), pgtest.Password),
		"--secret-key-file", write(b.newPath("key"), strings.Repeat("A", 43)+"="),
	}
	var addrs []string
	for range 3 {
		addrs = append(addrs, b.serve(bothCores, map[string]string{"redis": string(must(os.ReadFile(redisExample)))}, flags...).addr)
	}
	report(workload, " messages/s", b.alternate(b.newBroadcast(addrs[0], addrs[1:], 0, inFlight).rate(b.span))[0].median(), target{})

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
