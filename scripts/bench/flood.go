package main

import (
	"errors"
	"io"
	"net"
	"os"
	"time"
)

// flood measures one tenant's round trip while another sends lines as fast as the
// node will read them.
func (b *bench) flood() {
	b.pinSelf(loadCore)
	n, flooded := b.serveTwoTenants("", readingRules)

	var p99 [2]series
	measure := func(i, flooders int) func() float64 {
		return func() float64 {
			conns, lines := make([]*net.TCPConn, flooders), newBatch(reading, 0, 1024).lines
			for i := range conns {
				conns[i] = dial(flooded).(*net.TCPConn)
				check(conns[i].SetLinger(0))
				newBatch(reading, 0, 64).roundTrip(conns[i])
			}
			var trips series
			together(1+2*flooders, func(i int) {
				switch {
				case i < flooders:
					for err := error(nil); err == nil; {
						_, err = conns[i].Write(lines)
					}
				case i < 2*flooders:
					if _, err := io.Copy(io.Discard, conns[i-flooders]); !errors.Is(err, net.ErrClosed) {
						check(errors.Join(errors.New("the node ended a flooding connection"), err))
					}
				default:
					for _, conn := range conns {
						defer conn.Close()
					}
					time.Sleep(b.span / 5) // for the queues to fill
					_, trips = load{1, 1, reading}.run(n.addr, b.span)
				}
			})
			check(os.Truncate(n.log, 0))
			p99[i] = append(p99[i], trips.quantile(0.99))
			return trips.median()
		}
	}
	r := b.alternate(measure(0, 16), measure(1, 0))
	report("A round trip while another tenant floods on 16 connections", " ms", r[0].median(), target{atMost: 1})
	compare("The same", " ms", r[0], "with no flood", r[1], target{})
	compare("The same, p99", " ms", p99[0][1:], "with no flood", p99[1][1:], target{})
}

// costly measures one tenant's round trip beside another's runs that each take seconds.
func (b *bench) costly() {
	b.pinSelf(loadCore)
	n, busy := b.serveTwoTenants("", map[string]string{
		"100/build": `WHEN @tcp.phase == "line" EMIT ._s = &repeat("a", 1000000)`,
		"200/match": `WHEN ._s =~ /[a-z]{1,1000}[0-9]/ EMIT .found = true`,
	}, "--tcp-resp-timeout", "10m")
	for range 100 {
		conn := dial(busy)
		defer conn.Close()
		must(conn.Write([]byte("x\n")))
	}
	r := b.alternate(func() float64 {
		_, trips := load{1, 1, reading}.run(n.addr, b.span)
		return trips.median()
	})
	report("A round trip beside 100 costly runs of another tenant", " ms", r[0].median(), target{atMost: 15})
}
