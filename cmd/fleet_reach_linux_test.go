package cmd

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestMessagesCrossAFleet(t *testing.T) {
	f := newFleet(t)
	f.write("OPS/shop/_tcp/shop.txcl", relayRules)
	var nodes []*process
	for range 2 {
		node := f.join("--tcp-listen-addrs", "127.0.0.1:0", "--ingress-listeners", "default=shop/_tcp", "--metrics-addr", "127.0.0.1:0")
		node.awaitReady()
		node.run("push", "shop/_tcp")
		nodes = append(nodes, node)
	}
	sender, _ := nodes[0].member()
	near, _ := nodes[0].member()
	far, farID := nodes[1].member()

	var text strings.Builder
	for i := range 500 {
		fmt.Fprintln(&text, i/2) // PostgreSQL must not take these for repeats
	}
	text.WriteString(strings.Repeat("\xff", 8<<20-1) + "\n")
	sender.send(text.String())
	for _, c := range []*client{far, near} {
		got := make([]byte, text.Len())
		if _, err := io.ReadFull(c.r, got); err != nil || string(got) != text.String() {
			t.Fatalf("got %.100q, %v", got, err)
		}
	}
	nodes[0].run("send", "--conn", farID, "for you")
	far.expect("for you")
	nodes[0].awaitMetrics("txco_store_notify_queue_ratio 0")

	f.must(f.db.Stop())
	sender.send("only here\n")
	near.expect("only here")
	nodes[0].awaitMetrics("txco_fleet_messages_unsent_total 1", "txco_store_notify_queue_ratio NaN")
	nodes[1].stderr.await("messages from other nodes are being missed")
	f.must(f.db.Start())
	for _, node := range nodes {
		node.stderr.await("messages from other nodes are arriving again")
	}
	far.send("kick\n")
	sender.expectClose()
	near.expectClose()
}

func TestMessagesFromAnotherNodeOutlastUpgrades(t *testing.T) {
	f := newFleet(t)
	f.write("OPS/shop/_tcp/shop.txcl", relayRules)
	other := f.join("--tcp-listen-addrs", "127.0.0.1:0", "--ingress-listeners", "default=shop/_tcp")
	other.awaitReady()
	other.run("push", "shop/_tcp")
	args := append(serveUpgradable("--takeover", "--secret-key-file", "fleet.key"), f.store...)
	node := f.start(args...)
	sender, _ := other.member()
	member, _ := node.member()

	var enough atomic.Bool
	var sending sync.WaitGroup
	defer sending.Wait()
	defer enough.Store(true)
	var sent atomic.Int64
	sending.Go(func() {
		for ; !enough.Load(); time.Sleep(time.Millisecond) {
			_, _ = fmt.Fprintln(sender.conn, sent.Add(1)) // the member will miss it
		}
	})
	heard := int64(0)
	catchUp := func() {
		f.must(errors.Join(sender.conn.SetDeadline(time.Now().Add(patience)), member.conn.SetDeadline(time.Now().Add(patience))))
		for upTo := sent.Load() + 10; heard < upTo; {
			heard++
			member.expect(fmt.Sprint(heard))
		}
	}
	for range 3 {
		doomed := f.launchHalting("received estate", args...)
		doomed.awaitHalt()
		doomed.stop(os.Kill)
		node.stderr.await("upgrade failed")
		catchUp()
		node = f.start(args...)
		catchUp()
	}
}

func TestAnAgentKeepsALinkToEachNode(t *testing.T) {
	f := newFleet(t)
	f.write("operator.token", strings.Repeat("operator", 4))
	var nodes []*process
	for range 2 {
		node := f.join("--tcp-listen-addrs", "127.0.0.1:0;self-signed;handler=forward", "--admin-addr", "127.0.0.1:0", "--admin-token-file", "operator.token")
		node.awaitReady()
		node.run("hostnames", "add", "*.dev.localhost")
		nodes = append(nodes, node)
	}
	agent := nodes[0].expose(nodes[0].token("default"), f.greeter("hello"), "--hostname", "a.dev.localhost", "--target", "http://"+nodes[1].addrs["admin"])
	agent.stdout.await("connected to")
	for _, node := range nodes {
		node.visit("a.dev.localhost").expect("hello")
	}
	nodes[0].stop(sigterm)
	nodes[1].visit("a.dev.localhost").expect("hello")
	nodes[1].run("tenant", "token", "default", "--revoke")
	agent.expectDismissal("revoked")
}
