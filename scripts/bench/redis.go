package main

import (
	"encoding/csv"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/txco/txco/scripts/internal/rig"
)

const redisExample = "docs/examples/redis/OPS/redis/_tcp/redis.txcl"

func (b *bench) redis() {
	b.againstRedis("Redis PING, 64 in flight, `--usage-log off`", "/s", b.pings, target{atLeast: 0.9})
}

func (b *bench) fanOut() {
	const workload = "Redis PUBLISH to 100 subscribers, %s, `--usage-log off`"
	for _, shape := range []struct {
		name  string
		ahead int
	}{{"waiting for them", 0}, {"running ahead", farAhead}} {
		measure := func(s *server) func() float64 { return b.deliveries(s, 100, shape.ahead) }
		b.againstRedis(fmt.Sprintf(workload, shape.name), " deliveries/s", measure, target{atLeast: 1.25})
		b.stopAll()
	}

	b.pinSelf(loadCore)
	counts, costs := []int{100, 2000, 5000}, []func() float64(nil)
	for _, count := range counts {
		costs = append(costs, b.deliveryCost(b.serveRedisExample(), count))
	}
	r := b.alternate(costs...)
	for i, count := range counts[1:] {
		compare(fmt.Sprintf("The CPU time of a delivery, at %d subscribers", count), " ns", r[i+1], "at 100", r[0], target{atMost: 2})
	}
}

func (b *bench) serveRedisExample() *server {
	return b.serve(serverCore, map[string]string{"redis": string(must(os.ReadFile(redisExample)))}, usageOff).server
}

func (b *bench) againstRedis(workload, unit string, measure func(*server) func() float64, t target) {
	if !hasRedis(workload) {
		return
	}
	b.pinSelf(loadCore)
	r := b.alternate(measure(b.serveRedisExample()), measure(b.redisServer()))
	compare(workload, unit, r[0], "redis-server", r[1], t)
}

func portOf(addr string) string {
	_, port, err := net.SplitHostPort(addr)
	check(err)
	return port
}

// pings returns a measurement by redis-benchmark, of a server that has been seen to answer rightly.
func (b *bench) pings(s *server) func() float64 {
	conn := dial(s.addr)
	defer conn.Close()
	newBatch(func(int) (string, string) { return "*1\r\n$4\r\nPING\r\n", "+PONG\r\n" }, 0, 64).roundTrip(conn)
	return b.redisBenchmark(s, 2e6, 16, 64, "-t", "ping_mbulk")
}

// redisBenchmark returns a measurement of commands a second. It sizes each round by the rate of the
// last, which it first takes for guess.
func (b *bench) redisBenchmark(s *server, guess float64, conns, inFlight int, work ...string) func() float64 {
	return func() float64 {
		count := max(int(guess*b.span.Seconds()), conns*inFlight)
		count -= count % inFlight // redis-benchmark may abort if its last pipeline overshoots
		args := []string{"-p", portOf(s.addr), "--csv", "-c", strconv.Itoa(conns), "-P", strconv.Itoa(inFlight), "-n", strconv.Itoa(count)}
		out := must(rig.Run(exec.CommandContext(b.ctx, "redis-benchmark", append(args, work...)...))) // which fails at an error reply
		_, results, found := strings.Cut(out, `"max_latency_ms"`)
		if !found {
			check(fmt.Errorf("redis-benchmark printed %q", out))
		}
		guess = must(strconv.ParseFloat(must(csv.NewReader(strings.NewReader(results)).Read())[1], 64))
		return guess
	}
}

// hasRedis reports whether Redis is installed, and otherwise skips a workload.
func hasRedis(workload string) bool {
	found := installed("redis-server") != "" && installed("redis-benchmark") != ""
	if !found {
		row(workload, "", "redis-server", "not installed", "", "skipped")
	}
	return found
}

func (b *bench) redisServer(options ...string) *server {
	addr, dir := freeAddr(), b.newPath("redis")
	check(os.Mkdir(dir, 0o700))
	return b.start(serverCore, addr, append([]string{"redis-server", "--bind", "127.0.0.1", "--port", portOf(addr), "--save", "", "--dir", dir}, options...)...)
}
