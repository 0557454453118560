package main

import (
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

func (b *bench) upgrades() {
	b.upgradeUnder("An upgrade under 10,000 connections: the longest wait for a reply", 0)
	b.upgradeUnder("The same, when 3,000 have TLS", 3000)
}

// upgradeUnder takes over from a new node in each round, since only its first upgrade moves TLS to a pump.
func (b *bench) upgradeUnder(workload string, secured int) {
	var longest series
	for range b.rounds {
		longest = append(longest, b.upgradeOnce(secured))
		b.stopAll()
	}
	report(workload, " ms", slices.Max(longest), target{atMost: 1000})
}

// upgradeOnce returns the longest round trip, in milliseconds, of connections that each send a line a second.
func (b *bench) upgradeOnce(secured int) float64 {
	const count = 10000
	b.pinSelf(bothCores)
	rules := maps.Clone(readingRules)
	rules["100/open"] = `WHEN @tcp.phase == "connect"
		EMIT @tcp.res.join = @tcp.session.id, @tcp.res.timer.later = "1h", @tcp.res.state.imei = "356307042441013", @tcp.res.idle = "1h"`
	n := b.serve(bothCores, rules)
	conns := make([]net.Conn, count)
	for i := range conns {
		if i < secured {
			conns[i] = tls.Client(dial(n.tlsAddr), &tls.Config{ServerName: "t.localhost", InsecureSkipVerify: true}) // the bench made that server
		} else {
			conns[i] = dial(n.addr)
		}
		b.cleanup = append(b.cleanup, func() { conns[i].Close() })
		newBatch(reading, i, 1).roundTrip(conns[i])
	}

	var upgraded atomic.Bool
	waits := make([]float64, count)
	together(count+1, func(i int) {
		if i == count {
			defer upgraded.Store(true)
			time.Sleep(time.Second)
			b.start(bothCores, n.addr, slices.Concat(n.command, []string{"--takeover"})...).awaitLog(`"msg":"ready"`)
			return
		}
		time.Sleep(time.Second * time.Duration(i) / count)
		for line, last := newBatch(reading, i, 1), false; !last; time.Sleep(time.Second) {
			last = upgraded.Load()
			sent := time.Now()
			line.roundTrip(conns[i])
			waits[i] = max(waits[i], time.Since(sent).Seconds()*1000)
		}
	})
	return slices.Max(waits)
}

func (s *server) awaitLog(text string) {
	for giveUp := time.Now().Add(time.Minute); !strings.Contains(string(must(os.ReadFile(s.log))), text); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(giveUp) {
			check(fmt.Errorf("%s was never logged:\n%.2000s", text, must(os.ReadFile(s.log))))
		}
	}
}
