package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

var readingRules = map[string]string{
	"100/parse": `WHEN @tcp.phase == "line" EMIT ._m = @client.json`,
	"200/hot":   `WHEN ._m.temp > 30 EMIT .id = ._m.id, .alert = true`,
	"200/ok":    `WHEN ._m.temp <= 30 EMIT .id = ._m.id, .alert = false`,
}

var (
	pipelined = load{16, 64, reading}
	oneByOne  = load{64, 1, reading}
)

func (b *bench) lines() {
	b.pinSelf(loadCore)
	txco, byHand := b.serve(serverCore, readingRules).server, b.peer("json")
	quiet := b.serve(serverCore, readingRules, usageOff).server
	r := b.alternate(b.rate(quiet, pipelined, nil), b.rate(txco, pipelined, nil), b.rate(byHand, pipelined, nil), b.rate(b.haproxyWithLua(), pipelined, nil))
	compare("JSON lines, 64 in flight, `--usage-log off`", "/s", r[0], "Go by hand", r[2], target{atLeast: 3.5})
	compare("JSON lines, 64 in flight", "/s", r[1], "Go by hand", r[2], target{atLeast: 1.5})
	compare("JSON lines, 64 in flight", "/s", r[1], "HAProxy with Lua", r[3], target{atLeast: 1.25})

	var ours, theirs series
	r = b.alternate(b.rate(txco, oneByOne, &ours), b.rate(byHand, oneByOne, &theirs))
	compare("JSON lines, 1 in flight", "/s", r[0], "Go by hand", r[1], target{atLeast: 0.7})
	compare("p99 round trip, 64 connections", " ms", ours[1:], "Go by hand", theirs[1:], target{})

	shared := b.withNeighbour()
	r = b.alternate(b.rate(shared, pipelined, nil), b.rate(txco, pipelined, nil), b.rate(shared, oneByOne, nil), b.rate(txco, oneByOne, nil))
	compare("JSON lines, 64 in flight, taking turns with an idle tenant", "/s", r[0], "txco alone", r[1], target{})
	compare("JSON lines, 1 in flight, taking turns with an idle tenant", "/s", r[2], "txco alone", r[3], target{})

	r = b.alternate(b.rate(b.serve(bothCores, readingRules).server, pipelined, nil), b.rate(txco, pipelined, nil))
	compare("JSON lines on two cores, one shared with the load", "/s", r[0], "txco on one", r[1], target{})
}

// serveTwoTenants starts a node on which a second tenant has rules, and a listener with some options.
func (b *bench) serveTwoTenants(options string, rules map[string]string, flags ...string) (n *node, other string) {
	other = freeAddr()
	n = b.serve(serverCore, readingRules, append(flags, "--tcp-listen-addrs", "other="+other+options, "--ingress-listeners", "other=other:t/_tcp")...)
	b.control(n, "tenant", "create", "other")
	b.apply(n, "t/_tcp", rules, "--tenant", "other")
	return n, other
}

// withNeighbour returns a node on which another tenant has a connection, until the node stops.
func (b *bench) withNeighbour() *server {
	n, other := b.serveTwoTenants(";idle=1h", readingRules)
	conn := dial(other)
	context.AfterFunc(b.ctx, func() { conn.Close() })
	return n.server
}

func (b *bench) textLines() {
	b.pinSelf(loadCore)
	txco := b.serve(serverCore, map[string]string{
		"100/split":   `WHEN @tcp.phase == "line" EMIT ._w = &fields(&upper(@client.text))`,
		"200/ping":    `WHEN ._w.0 == "PING" EMIT @tcp.res.send = "+PONG\r\n"`,
		"200/add":     `WHEN ._w.0 == "ADD" EMIT @tcp.res.send = f":{._w.1 + ._w.2}\r\n"`,
		"200/unknown": `WHEN @tcp.phase == "line" PRIORITY -1 EMIT @tcp.res.send = "-ERR\r\n"`,
	}, usageOff)
	l := load{16, 64, command}
	r := b.alternate(b.rate(txco.server, l, nil), b.rate(b.peer("text"), l, nil))
	compare("Text commands, 64 in flight, `--usage-log off`", "/s", r[0], "Go by hand", r[1], target{})
}

func (b *bench) scale() {
	b.pinSelf(loadCore)
	small, large := b.crowded(10), b.crowded(10000)
	manyRules := map[string]string{"100/parse": readingRules["100/parse"]}
	fewRules := maps.Clone(manyRules)
	for i := range 500 {
		manyRules[fmt.Sprint("200/", i)] = fmt.Sprintf(`WHEN ._m.device == "sensor-%d" EMIT .id = ._m.id, .alert = true`, 1000+i)
	}
	fewRules["200/one"] = `WHEN ._m.device != "" EMIT .id = ._m.id, .alert = true`
	spread := load{16, 64, func(n int) (string, string) { return reading(n%50*10 + 5) }}

	cost := func(s *server, l load) func() float64 {
		rate := b.rate(s, l, nil)
		return func() float64 { return 1e6 / rate() }
	}
	r := b.alternate(cost(large.server, pipelined), cost(small.server, pipelined),
		cost(b.serve(serverCore, manyRules).server, spread), cost(b.serve(serverCore, fewRules).server, spread))
	compare("An event among 10,000 stacks and hostnames", " µs", r[0], "among 10", r[1], target{atMost: 1.5})
	compare("An event with 500 rules on one path", " µs", r[2], "with 1", r[3], target{atMost: 1.5})

	push := func(n *node) func() float64 {
		return func() float64 {
			var times series
			for range 9 {
				dir := b.newPath("push")
				write(filepath.Join(dir, "OPS/s0/_tcp/100/a.txcl"), fmt.Sprintf("EMIT .v = %d", b.names))
				start := time.Now()
				b.control(n, "push", "s0/_tcp", dir)
				times = append(times, time.Since(start).Seconds()*1000)
			}
			return times.median()
		}
	}
	r = b.alternate(push(large), push(small))
	compare("txco push among 10,000 stacks", " ms", r[0], "among 10", r[1], target{atMost: 3})
}

// crowded returns a node with that many more stacks and hostnames.
func (b *bench) crowded(count int) *node {
	n, rules := b.serve(serverCore, readingRules), map[string]string{}
	client := admin(n)
	defer client.CloseIdleConnections()
	for i := range count {
		for name, text := range readingRules {
			rules[fmt.Sprintf("s%d/_tcp/%s", i, name)] = text
		}
		response, err := client.Post(fmt.Sprint("http://txco/v1/hostnames/add?stack=s", i), "application/json", strings.NewReader(fmt.Sprintf(`{"name":"s%d.localhost"}`, i)))
		check(err)
		answer := must(io.ReadAll(response.Body))
		response.Body.Close()
		if response.StatusCode != http.StatusOK {
			check(fmt.Errorf("adding a hostname: %s", answer))
		}
	}
	b.apply(n, "", rules)
	return n
}

func (b *bench) longLines() {
	b.pinSelf(loadCore)
	var memory [2]series
	measure := func(i, size int) func() float64 {
		line := `{"id":1010,"temp":31,"log":[` + strings.Repeat(`{"t":1766682000,"v":"ok"},`, size/26) + "0]}\n"
		one := newBatch(func(int) (string, string) { return line, `{"alert":true,"id":1010}` + "\n" }, 0, 1)
		return func() float64 {
			defer b.stopAll()
			n := b.serve(serverCore, readingRules)
			conn := dial(n.addr)
			defer conn.Close()
			newBatch(reading, 0, 1).roundTrip(conn)
			before, start := n.memory("VmRSS"), time.Now()
			one.roundTrip(conn)
			elapsed := time.Since(start)
			memory[i] = append(memory[i], (n.memory("VmHWM")-before)/1024)
			return elapsed.Seconds() * 1000
		}
	}
	r := b.alternate(measure(0, 10e6), measure(1, 1e6))
	compare("A 10 MB line: time", " ms", r[0], "a 1 MB line", r[1], target{atMost: 12})
	compare("A 10 MB line: peak memory", " MiB", memory[0][1:], "a 1 MB line", memory[1][1:], target{atMost: 12})
}

// each returns how much resident memory a server gains for each of many
// connections to addr, once they have each had one exchange.
func each(s *server, addr string, count int, one *batch) float64 {
	first := dial(addr)
	defer first.Close()
	one.roundTrip(first)
	before := s.memory("VmRSS")
	conns := make([]net.Conn, count)
	for i := range conns {
		conns[i] = dial(addr)
		defer conns[i].Close()
	}
	for _, conn := range conns {
		one.roundTrip(conn)
	}
	time.Sleep(3 * time.Second) // for them to be idle
	return (s.memory("VmRSS") - before) / float64(count)
}

func (b *bench) idleConns() {
	n := b.serve(bothCores, readingRules, "--tcp-max-idle-timeout", "10m")
	plain := each(n.server, n.addr, 9000, newBatch(reading, 0, 1))
	report("An idle connection, at 9,000", " KiB", plain, target{atMost: 10})
	b.stopAll()

	rules := maps.Clone(readingRules)
	rules["100/join"] = `WHEN @tcp.phase == "line" EMIT @tcp.res.join = @tcp.session.id, @tcp.res.timer.later = "1h"`
	n = b.serve(bothCores, rules, "--tcp-max-idle-timeout", "10m")
	report("More, with a topic of its own and a timer", " KiB", each(n.server, n.addr, 9000, newBatch(reading, 0, 1))-plain, target{atMost: 1})
}

func (b *bench) connects() {
	b.pinSelf(loadCore)
	n := b.serve(serverCore, readingRules)
	measure := func(addr string, config *tls.Config) func() float64 {
		return func() float64 {
			var count atomic.Int64
			start := time.Now()
			together(16, func(int) {
				for one := newBatch(reading, 0, 1); time.Since(start) < b.span; count.Add(1) {
					socket := dial(addr).(*net.TCPConn)
					check(socket.SetLinger(0)) // or loopback runs out of ports
					if config == nil {
						one.roundTrip(socket)
					} else {
						one.roundTrip(tls.Client(socket, config))
					}
					socket.Close()
				}
			})
			return float64(count.Load()) / time.Since(start).Seconds()
		}
	}
	// Checking the certificate would only slow the load generator.
	r := b.alternate(measure(n.addr, nil), measure(b.peer("json").addr, nil),
		measure(n.tlsAddr, &tls.Config{ServerName: "t.localhost", InsecureSkipVerify: true}))
	compare("New connections, one line each", "/s", r[0], "Go by hand", r[1], target{})
	report("New TLS connections, no resumption", "/s", r[2].median(), target{})
}
