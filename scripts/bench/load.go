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
)

// exchange gives the nth line of a workload and the reply that it must get.
type exchange func(n int) (line, reply string)

func reading(n int) (line, reply string) {
	id, temp := 1000+n%9000, 25.5+float64(n%10)
	return fmt.Sprintf(`{"id":%d,"device":"sensor-%[1]d","temp":%.1f,"hum":48,"site":"ams-3","tags":["roof","north"],"ts":1766682000}`+"\n", id, temp),
		fmt.Sprintf(`{"alert":%t,"id":%d}`+"\n", temp > 30, id)
}

func command(n int) (line, reply string) {
	if n%2 == 0 {
		return "ping\r\n", "+PONG\r\n"
	}
	return fmt.Sprintf("ADD %d 17\r\n", n), fmt.Sprintf(":%d\r\n", n+17)
}

// batch is lines that are sent together.
type batch struct{ lines, replies, got []byte }

func newBatch(e exchange, first, count int) *batch {
	var lines, replies strings.Builder
	for n := range count {
		line, reply := e(first + n)
		lines.WriteString(line)
		replies.WriteString(reply)
	}
	return &batch{[]byte(lines.String()), []byte(replies.String()), make([]byte, replies.Len())}
}

func (b *batch) roundTrip(conn net.Conn) {
	must(conn.Write(b.lines))
	must(io.ReadFull(conn, b.got))
	if !bytes.Equal(b.got, b.replies) {
		check(fmt.Errorf("%s answered %.80q, not %.80q", conn.RemoteAddr(), b.got, b.replies))
	}
}

// load is connections that each keep some lines in flight.
type load struct {
	conns, inFlight int
	exchange        exchange
}

// run returns lines a second, and each round trip's milliseconds.
func (l load) run(addr string, span time.Duration) (rate float64, trips series) {
	conns, batches, times := make([]net.Conn, l.conns), make([]*batch, l.conns), make([]series, l.conns)
	for i := range conns {
		conns[i], batches[i] = dial(addr), newBatch(l.exchange, i*l.inFlight, l.inFlight)
		defer conns[i].Close()
	}
	start := time.Now()
	together(l.conns, func(i int) {
		for sent := time.Since(start); sent < span; {
			batches[i].roundTrip(conns[i])
			now := time.Since(start)
			times[i], sent = append(times[i], (now-sent).Seconds()*1000), now
		}
	})
	elapsed := time.Since(start)
	trips = slices.Concat(times...)
	return float64(len(trips)*l.inFlight) / elapsed.Seconds(), trips
}

// rate returns a measurement of lines a second, or nil if there is no server. It
// adds each round's 99th percentile to p99, if that is not nil.
func (b *bench) rate(s *server, l load, p99 *series) func() float64 {
	if s == nil {
		return nil
	}
	return func() float64 {
		rate, trips := l.run(s.addr, b.span)
		if p99 != nil {
			*p99 = append(*p99, trips.quantile(0.99))
		}
		if s.logsUsage {
			s.awaitUsage(len(trips) * l.inFlight)
		}
		check(os.Truncate(s.log, 0)) // or writing it to disk would slow the next round, whoever's it is
		return rate
	}
}

// awaitUsage fails unless the log comes to hold a usage line for each event.
func (s *server) awaitUsage(events int) {
	log := must(os.Open(s.log))
	defer log.Close()
	lines, found, whole := bufio.NewReaderSize(log, 1<<20), 0, true
	for deadline := time.Now().Add(10 * time.Second); found < events; {
		line, err := lines.ReadSlice('\n')
		if !whole || bytes.Contains(line, []byte(`"usage"`)) {
			found += bytes.Count(line, []byte("\n"))
		}
		whole = err == nil
		if !whole {
			if time.Now().After(deadline) {
				check(fmt.Errorf("%d events left %d usage lines", events, found))
			}
			time.Sleep(10 * time.Millisecond)
		}
	}
}
