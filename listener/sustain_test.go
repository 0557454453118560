package listener

import (
	"io"
	"testing"
	"time"

	"github.com/txco/txco/route/control"
)

func (n *node) billed() (fuel int64) {
	for _, line := range n.usage() {
		fuel += line.Fuel
	}
	return fuel
}

func TestRelayBillsEveryByteAsItGoes(t *testing.T) {
	const up, down = 5*mib + 12345, 9*mib + 1
	data := noise(down)
	eachDoorAtOnce(t, func(t *testing.T, options string) {
		n := startRelay(t, options, func(_ *Options, r *control.Options) { r.MaxFuel = 400 })
		n.saveTenant(control.Tenant{Rate: 0.001, Burst: 3}) // for connect, open and close alone
		near, far := n.pair()
		began, sent := time.Now(), far.upload(data)
		near.expect(data)
		check(t, await(t, sent))
		n.event("tick")
		if time.Since(began) >= tickEvery {
			t.Error("the tick waited for its time, though a run's worth was owed")
		}
		sent = near.upload(data[:up])
		far.expectLast(data[:up])
		check(t, await(t, sent))

		const fuel = 100 + (up+down+2)*fuelPerMiB/mib
		n.closed(reasonEOF).want(t, fields{"bytes_in": up + 1, "bytes_out": down + 1, "conn_fuel": fuel, "conn_fuel_unbilled": 0})
		n.event("close").want(t, fields{"in": float64(up + 1), "out": float64(down + 1), "reason": "eof"})
		ruleFuel := int64(len(n.usage())) * 2 * scopeFuel
		if carried := n.billed() - ruleFuel; carried != fuel {
			t.Errorf("runs carried %d of %d, in %v", carried, fuel, n.usage())
		}
	})
}

func TestIdleRelayIsReset(t *testing.T) {
	t.Parallel()
	n := startRelay(t, ";idle=1s")
	near, far := n.pair()
	for range 15 { // one direction is enough to keep it open
		far.send("x")
		near.expect("x")
		time.Sleep(brief)
	}
	near.expectReset()
	far.expectReset()
	n.event("close").want(t, fields{"reason": "idle"})
	n.closed(reasonIdle)
}

func TestRelayIsResetWhenItMayNotGoOn(t *testing.T) {
	t.Parallel()
	for why, end := range map[reason]func(*relayNode){
		reasonRerouted: func(n *relayNode) { must(n.control.Stacks.Deactivate(n.t.Context(), shop("_forward"))) },
		reasonDenied:   func(n *relayNode) { n.saveTenant(control.Tenant{Suspended: true}) },
		reasonShutdown: func(n *relayNode) { n.shutDown() },
		reasonKilled: func(n *relayNode) {
			for _, c := range n.server.roster.list() {
				n.server.Kill(c.id, "")
			}
		},
	} {
		t.Run(string(why), func(t *testing.T) {
			t.Parallel()
			var waits []func()
			for _, options := range doors {
				n := startRelay(t, options, func(o *Options, _ *control.Options) { o.DrainTimeout = 2 * drainGrace })
				idleNear, idleFar := n.pair()
				doneNear, waitingFar := n.pair()
				doneNear.finishSending()
				must(io.ReadAll(waitingFar.r))
				waitingNear, doneFar := n.pair()
				doneFar.finishSending()
				must(io.ReadAll(waitingNear.r))
				_, floodingFar := n.pair()
				floodingFar.flood(noise(64 << 10)) // at a client that never reads

				end(n)
				waits = append(waits, func() {
					for _, c := range []*client{idleNear, idleFar, doneNear, doneFar} {
						c.expectReset()
					}
					for range 4 {
						if line := n.closed(why); why != reasonRerouted {
							line.want(t, fields{"conn_fuel_unbilled": 0})
						}
					}
					waitingNear.expectWritesToFail()
					waitingFar.expectWritesToFail()
				})
			}
			began := time.Now()
			for _, wait := range waits {
				wait()
			}
			if took := time.Since(began); took > 10*time.Second {
				t.Errorf("took %v", took)
			}
		})
	}
}
