package cmd

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// exposedDoor is a node with an agent, which greets the visitors of a.dev.localhost with "hello".
func (s *site) exposedDoor() (node, agent *process) {
	node = s.door()
	s.run("hostnames", "add", "*.dev.localhost")
	return node, node.expose(s.token("default"), s.greeter("hello"), "--hostname", "a.dev.localhost")
}

func greetedAt(addr string) error {
	conn, err := tls.Dial("tcp", addr, &tls.Config{ServerName: "a.dev.localhost", InsecureSkipVerify: true})
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	if line, err := bufio.NewReader(conn).ReadString('\n'); line != "hello\n" {
		return fmt.Errorf("a visitor got %q: %w", line, err)
	}
	return nil
}

func TestAnExposedHostnameRefusesNobodyAcrossUpgrades(t *testing.T) {
	s := newSite(t)
	node, _ := s.exposedDoor()
	addr := node.addrs["default"]
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var visitors errgroup.Group
	for range 3 {
		visitors.Go(func() (err error) {
			for err == nil && ctx.Err() == nil {
				err = greetedAt(addr)
			}
			return err
		})
	}
	var earlier []*process
	for range 4 {
		earlier = append(earlier, node)
		node = s.door("--takeover")
	}
	s.must(greetedAt(addr))
	stop()
	s.must(visitors.Wait())
	for _, p := range earlier {
		p.awaitExit()
	}
}

func TestAnAgentRelinksAtEachUpgrade(t *testing.T) {
	s := newSite(t)
	node, agent := s.exposedDoor()
	for range 3 {
		old := node
		node = s.door("--takeover")
		s.must(greetedAt(node.addrs["default"]))
		agent.stdout.await("is being upgraded")
		old.awaitExit()
	}
	node.awaitMetrics("txco_agents_connected 1")
	if errors := s.errors(); len(errors) > 0 {
		t.Errorf("the upgrades caused errors: %v", errors)
	}
}
