package cmd

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/txco/txco/scripts/brokertest"
)

// messageBroker is one that a test can stop and start.
type messageBroker interface {
	Start()
	Stop()
	Read(more func(brokertest.Message) bool)
}

// brokerSite is a daemon's site whose stack appends each line to a stream, which a sink takes to a broker.
type brokerSite struct {
	*site
	broker messageBroker
	addr   string // the broker's
	sink   string // the sink's options and URL
}

const brokerRules = `SCOPE 100
RULE store WHEN exists @client.json.n WITH stream = "lines", value = @client.json EXEC "txco://stream/append"
SCOPE 200
RULE stored WHEN exists @client.json.n && @error == null EMIT .stored = @client.json.n
RULE failed WHEN @error != null EMIT .failed = @error.message
SINK out WITH stream = "lines", secrets.password.secret = "PASSWORD", `

func kafkaSite(s *site, k *brokertest.Kafka) *brokerSite {
	return &brokerSite{s, k, k.Addrs[0], fmt.Sprintf(`topic = %q, key = ".id" EXEC "kafka://txco@%s"`, brokertest.Topic, k.Addrs[0])}
}

func forEachBroker(t *testing.T, test func(*brokerSite)) {
	t.Parallel()
	t.Run("mqtt", func(t *testing.T) {
		s, m := newSite(t), brokertest.NewMosquitto(t)
		test(&brokerSite{s, m, m.Addr, fmt.Sprintf(`topic = "fleet/{id}" EXEC "mqtt://txco@%s"`, m.Addr)})
	})
	t.Run("kafka", func(t *testing.T) { test(kafkaSite(newSite(t), brokertest.NewKafka(t))) })
}

func (s *brokerSite) serve(flags ...string) *process {
	return s.start(serveShop(append(flags, "--egress-allow-cidrs", "127.0.0.1/32")...)...)
}

// setUp starts the first daemon, and gives it the stack and a password.
func (s *brokerSite) setUp(password string, flags ...string) *process {
	p := s.serve(flags...)
	s.must(p.api().SetSecret(s.Context(), "PASSWORD", "", []byte(password)))
	s.write("OPS/shop/_tcp/shop.txcl", brokerRules+s.sink+"\n")
	s.run("push", "shop/_tcp")
	return p
}

// deviceLine is line N, from 1, of the connection called ID.
type deviceLine struct {
	ID string `json:"id"`
	N  int    `json:"n"`
}

// appendLines keeps a few lines in flight until so many have been acknowledged or the connection
// ends, and returns how many were.
func (p *process) appendLines(id string, most int) (acknowledged int) {
	const inFlight = 8
	conn, err := net.Dial("tcp", p.addrs["default"])
	if err != nil {
		return 0
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(patience))
	replies, sent := bufio.NewReader(conn), 0
	for ; acknowledged < most; acknowledged++ {
		for sent < min(acknowledged+inFlight, most) {
			sent++
			_ = json.NewEncoder(conn).Encode(deviceLine{id, sent})
		}
		reply, err := replies.ReadString('\n')
		if err != nil {
			break
		}
		if reply != fmt.Sprintf("{\"stored\":%d}\n", acknowledged+1) {
			p.Errorf("the reply to line %d is %q", acknowledged+1, reply)
			break
		}
	}
	return acknowledged
}

// expectArrivals checks that the broker gets each connection's acknowledged lines, with none before its turn.
func (s *brokerSite) expectArrivals(acknowledged map[string]int) {
	s.Helper()
	total, repeats, latest := 0, 0, map[string]int{}
	for _, n := range acknowledged {
		total += n
	}
	if total == 0 {
		s.Fatal("no line was acknowledged")
	}
	missing := total
	s.broker.Read(func(m brokertest.Message) bool {
		var line deviceLine
		s.must(json.Unmarshal([]byte(m.Value), &line))
		switch {
		case m.Key != line.ID && m.Topic != "fleet/"+line.ID:
			s.Fatalf("%v has the wrong key or topic", m)
		case line.N > latest[line.ID]+1:
			s.Fatalf("line %d of %s came after line %d", line.N, line.ID, latest[line.ID])
		case line.N <= latest[line.ID]:
			repeats++
		default:
			latest[line.ID] = line.N
			if line.N <= acknowledged[line.ID] {
				missing--
			}
		}
		return missing > 0
	})
	s.Logf("%d acknowledged lines arrived, with %d repeats", total, repeats)
}

func TestBrokersGetEveryAcknowledgedRecordThroughCrashes(t *testing.T) {
	forEachBroker(t, func(s *brokerSite) {
		rng, p := rand.New(rand.NewPCG(1, 26)), s.setUp(brokertest.Password)
		var mu sync.Mutex
		acknowledged := map[string]int{}
		for round := range *kills {
			var writers sync.WaitGroup
			for writer := range 3 {
				writers.Go(func() {
					id := fmt.Sprintf("%d-%d", round, writer)
					n := p.appendLines(id, 5000)
					mu.Lock()
					defer mu.Unlock()
					acknowledged[id] = n
				})
			}
			pauseUpTo(rng, 150*time.Millisecond)
			outage := rng.IntN(3)
			if outage > 0 {
				s.broker.Stop()
				pauseUpTo(rng, 50*time.Millisecond)
			}
			if outage == 1 { // The broker comes back to the same daemon.
				s.broker.Start()
				pauseUpTo(rng, 300*time.Millisecond)
			}
			p.stop(os.Kill)
			writers.Wait()
			if outage == 2 { // It comes back to the next.
				s.broker.Start()
			}
			p = s.serve()
		}
		s.expectArrivals(acknowledged)
	})
}

func TestAWrongPasswordForABrokerLosesNothing(t *testing.T) {
	forEachBroker(t, func(s *brokerSite) {
		const wrong = "hunter2-is-wrong"
		p := s.setUp(wrong)
		acknowledged := map[string]int{"a": p.appendLines("a", 200)}
		p.stderr.await(`sink failing.*secrets\.password`)
		if told := s.run("errors") + p.stderr.String(); strings.Contains(told, wrong) {
			s.Errorf("the password is in:\n%s", told)
		}
		s.must(p.api().SetSecret(s.Context(), "PASSWORD", "", []byte(brokertest.Password)))
		s.expectArrivals(acknowledged)
	})
}

// denying returns the flags that deny one port on loopback.
func denying(addr string) []string {
	return []string{"--egress-deny-cidrs", strings.Replace(addr, ":", "/32:", 1)}
}

func TestADeniedBrokerIsNotDialled(t *testing.T) {
	forEachBroker(t, func(s *brokerSite) {
		s.broker.Stop()
		ln, err := net.Listen("tcp", s.addr)
		s.must(err)
		defer ln.Close()
		p := s.setUp(brokertest.Password, denying(s.addr)...)
		p.appendLines("a", 1)
		p.stderr.await(`sink failing.*--egress-deny-cidrs`)
		s.must(ln.(*net.TCPListener).SetDeadline(time.Now().Add(10 * time.Millisecond)))
		if _, err := ln.Accept(); err == nil {
			s.Error("it was dialled")
		}
	})
}

// countingListener counts the connections that it accepts.
type countingListener struct {
	net.Listener
	accepted atomic.Int32
}

func (l *countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.accepted.Add(1)
	}
	return conn, err
}

func TestADeniedBrokerIsNotDialledWhenKafkaAdvertisesIt(t *testing.T) {
	site, listeners := newSite(t), map[string]*countingListener{}
	k := brokertest.NewKafka(t, kfake.ListenFn(func(network, address string) (net.Listener, error) {
		ln, err := net.Listen(network, address)
		listeners[address] = &countingListener{Listener: ln}
		return listeners[address], err
	}))
	for partition := range int32(4) {
		site.must(k.Cluster.MoveTopicPartition(brokertest.Topic, partition, 1))
	}
	s, leader := kafkaSite(site, k), k.Addrs[1]
	p := s.setUp(brokertest.Password, denying(leader)...)
	acknowledged := map[string]int{"a": p.appendLines("a", 10)}
	p.stderr.await(`sink failing.*` + leader + `.*--egress-deny-cidrs`)
	p.stop(os.Kill)
	if n := listeners[leader].accepted.Load(); n > 0 {
		t.Errorf("it was dialled %d times", n)
	}
	s.serve()
	s.expectArrivals(acknowledged)
}
