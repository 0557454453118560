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
	if installed("redis-server") == "" || installed("redis-benchmark") == "" {
		row(workload, "", "redis-server", "not installed", "", "skipped")
		return
	}
	b.pinSelf(loadCore)
	txco := b.serveRedisExample()
	addr := freeAddr()
	peer := b.start(serverCore, addr, "redis-server", "--bind", "127.0.0.1", "--port", portOf(addr), "--save", "", "--dir", b.dir)
	r := b.alternate(measure(txco), measure(peer))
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
	count := strconv.Itoa(int(2e6 * b.span.Seconds()))
	return func() float64 {
		out := must(rig.Run(exec.CommandContext(b.ctx, "redis-benchmark", "-p", portOf(s.addr), "-t", "ping_mbulk", "-c", "16", "-P", "64", "-n", count, "--csv")))
		_, result, found := strings.Cut(out, `"PING_MBULK",`)
		if !found {
			check(fmt.Errorf("redis-benchmark printed %q", out))
		}
		return must(strconv.ParseFloat(must(csv.NewReader(strings.NewReader(result)).Read())[0], 64))
	}
}
