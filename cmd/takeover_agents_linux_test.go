package cmd

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/route/errlog"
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

// relaysAcrossUpgrades opens a relay in each of three processes, and returns the earlier two.
func (s *site) relaysAcrossUpgrades(node *process) (relays []*client, earlier []*process) {
	for i := range 3 {
		if i > 0 {
			earlier = append(earlier, node)
			node = s.door("--takeover")
		}
		c := node.visit("a.dev.localhost")
		c.expect("hello")
		relays = append(relays, c)
	}
	for _, c := range relays {
		c.ask("still there", "still there")
	}
	return relays, earlier
}

func TestAnAgentsRelaysGoOnAcrossUpgrades(t *testing.T) {
	s := newSite(t)
	node, agent := s.exposedDoor()
	relays, earlier := s.relaysAcrossUpgrades(node)
	var status admin.Status
	s.must(json.Unmarshal([]byte(s.run("status", "--json")), &status))
	if len(status.Agents) != 1 || status.Agents[0].Conns != len(relays) {
		t.Errorf("with a relay on each of %d links, the agents are %+v", len(relays), status.Agents)
	}
	s.must(relays[0].conn.Close())
	earlier[0].awaitExit()
	relays[1].ask("and now", "and now")

	if code := agent.stop(sigterm); code != 0 {
		t.Errorf("the agent ended with %d", code)
	}
	relays[1].expectReset()
	relays[2].expectReset()
	earlier[1].awaitExit()
}

func TestARevokedTokenEndsTheRelaysOfOldLinks(t *testing.T) {
	s := newSite(t)
	node, agent := s.exposedDoor()
	relays, earlier := s.relaysAcrossUpgrades(node)
	s.must(agent.cmd.Process.Signal(syscall.SIGSTOP)) // so that it ends none itself
	s.run("tenant", "token", "default", "--revoke")
	for _, c := range relays {
		c.expectReset()
	}
	s.expectError(errlog.Unreachable, "no longer has its agent")
	for _, p := range earlier {
		p.awaitExit()
	}
}
