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
	b.againstRedis("Redis PUBLISH to 100 subscribers, 64 in flight, `--usage-log off`", " deliveries/s", b.deliveries, target{atLeast: 1.25})
}

func (b *bench) againstRedis(workload, unit string, measure func(*server) func() float64, t target) {
	if installed("redis-server") == "" || installed("redis-benchmark") == "" {
		row(workload, "", "redis-server", "not installed", "", "skipped")
		return
	}
	b.pinSelf(loadCore)
	txco := b.serve(serverCore, map[string]string{"redis": string(must(os.ReadFile(redisExample)))}, usageOff)
	addr := freeAddr()
	peer := b.start(serverCore, addr, "redis-server", "--bind", "127.0.0.1", "--port", portOf(addr), "--save", "", "--dir", b.dir)
	r := b.alternate(measure(txco.server), measure(peer))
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
