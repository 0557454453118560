package main

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"

	"github.com/txco/txco/scripts/internal/rig"
	"github.com/txco/txco/scripts/pgtest"
)

// storingRules are one rule for each command.
var storingRules = map[string]string{"store": `SCOPE 100
RULE open WHEN @tcp.phase == "connect"
  EMIT @tcp.res.frame = "resp", @tcp.res.idle = "1h"
RULE set WHEN @client.args.0 == "SET"
  WITH key = @client.args.1, value = @client.args.2 EXEC "txco://kv/set"
  EMIT @tcp.res.send = "+OK\r\n"
RULE get WHEN @client.args.0 == "GET"
  WITH key = @client.args.1 EXEC "txco://kv/get"
  EMIT @tcp.res.send = &if(exists ._kv, f"${&len(._kv)}\r\n{._kv}\r\n", "$-1\r\n")
RULE unknown PRIORITY -1 WHEN @tcp.phase == "line"
  EMIT @tcp.res.send = "-ERR unknown command\r\n"
`}

// durableRedis syncs before it answers, as txco does.
var durableRedis = []string{"--appendonly", "yes", "--appendfsync", "always"}

const usualKeys = 100000

// commands returns a measurement of one command, with values of 100 bytes under so many keys.
func (b *bench) commands(s *server, command string, conns, inFlight, keys int) func() float64 {
	return b.redisBenchmark(s, 20000, conns, inFlight, "-t", command, "-d", "100", "-r", strconv.Itoa(keys))
}

// fill gives a server each of the keys that redis-benchmark uses, and checks that it returns them.
func fill(s *server, keys int) {
	const perBatch = 1000
	conn := dial(s.addr)
	defer conn.Close()
	key := func(n int) string { return fmt.Sprintf("key:%012d", n) }
	text := func(n int) string { return fmt.Sprintf("%0100d", n) }
	for first := 0; first < keys; first += perBatch {
		newBatch(func(n int) (string, string) { return "*3\r\n" + bulk("SET", key(n), text(n)), "+OK\r\n" }, first, perBatch).roundTrip(conn)
	}
	newBatch(func(n int) (string, string) { return "*2\r\n" + bulk("GET", key(n)), bulk(text(n)) }, 0, 64).roundTrip(conn)
}

func (b *bench) storing() {
	if !hasRedis("SET and GET") {
		return
	}
	b.pinSelf(loadCore)
	txco, redis := b.serve(serverCore, storingRules, usageOff).server, b.redisServer(durableRedis...)
	fill(txco, usualKeys)
	fill(redis, usualKeys)
	for _, work := range []struct {
		command         string
		conns, inFlight int
		floor           float64
	}{{"SET", 50, 1, 0.7}, {"SET", 1, 64, 0.4}, {"SET", 16, 64, 0.4}, {"GET", 16, 64, 0.3}} {
		measure := func(s *server) func() float64 {
			return b.alone(s, b.commands(s, work.command, work.conns, work.inFlight, usualKeys))
		}
		r := b.alternate(measure(txco), measure(redis))
		compare(fmt.Sprintf("%s, %d × %d in flight", work.command, work.conns, work.inFlight), "/s", r[0], "redis-server, `appendfsync always`", r[1], target{atLeast: work.floor})
	}
}

// alone returns a measurement outside which its server is frozen. So what the server has put off,
// such as a fold or the rewriting of a log, is done in its own time and in no other's.
func (b *bench) alone(s *server, measure func() float64) func() float64 {
	s.signal("STOP")
	return func() float64 {
		s.signal("CONT")
		defer s.signal("STOP")
		return measure()
	}
}

func (s *server) signal(name string) {
	must(rig.Run(exec.Command("sh", "-c", fmt.Sprintf("kill -%s %d", name, s.PID()))))
}

// coldKeys has ten times the keys that the cache holds.
func (b *bench) coldKeys() {
	const workload, keys = "SET, 16 × 64 in flight, ten times more keys than are cached", 1000000
	if !hasRedis(workload) {
		return
	}
	b.pinSelf(loadCore)
	txco, redis := b.serve(serverCore, storingRules, usageOff, "--kv-cache-bytes=36000000").server, b.redisServer(durableRedis...)
	fill(txco, keys/4)
	early := txco.memory("VmHWM")
	fill(txco, keys)
	fill(redis, keys)
	for _, command := range []string{"SET", "GET"} {
		r := b.alternate(b.alone(txco, b.commands(txco, command, 16, 64, keys)), b.alone(redis, b.commands(redis, command, 16, 64, keys)))
		compare(strings.Replace(workload, "SET", command, 1), "/s", r[0], "redis-server, `appendfsync always`", r[1], target{})
	}
	compare("Peak memory after that", " MiB", series{txco.memory("VmHWM") / 1024}, "with a quarter of the keys", series{early / 1024}, target{atMost: 1.5})
}

func (b *bench) storingInPostgres() {
	const workload = "SET on PostgreSQL, "
	if !pgtest.Wanted() {
		row(workload+"with one node or two", "", "PostgreSQL", "not installed", "", "skipped")
		return
	}
	if !hasRedis(workload + "with one node or two") {
		return
	}
	b.pinSelf(bothCores)
	flags := b.fleetFlags()
	first, second := b.serve(bothCores, storingRules, flags...).server, b.serve(bothCores, storingRules, flags...).server
	fill(first, usualKeys)
	report(workload+"1 × 64 in flight", "/s", b.alternate(b.commands(first, "SET", 1, 64, usualKeys))[0].median(), target{atLeast: 16000})

	halves := []func() float64{b.commands(first, "SET", 25, 1, usualKeys), b.commands(second, "SET", 25, 1, usualKeys)}
	both := func() float64 {
		var rates [2]float64
		together(2, func(i int) { rates[i] = halves[i]() })
		return rates[0] + rates[1]
	}
	r := b.alternate(both, b.commands(first, "SET", 50, 1, usualKeys))
	compare(workload+"50 × 1 in flight over two nodes", "/s", r[0], "one node", r[1], target{atLeast: 0.7})
}
