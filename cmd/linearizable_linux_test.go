package cmd

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"golang.org/x/sync/errgroup"
)

var histories = flag.Int("histories", 30, "how many histories each test of linearizability checks")

const (
	historyKeys    = 3
	historyClients = 6
	historyTurns   = 20 // how many times each client sends
)

// pipelineDepths is the most calls that each client sends before it reads. Clients take the nodes in
// turn, so each of two nodes has clients of both kinds.
var pipelineDepths = [historyClients]int{1, 1, 1, 1, 6, 6}

const historyRules = `SCOPE 100
RULE get WHEN @client.json.op == "get"
  WITH namespace = @client.json.namespace, key = @client.json.key, into = ".current" EXEC "txco://kv/get"
RULE set WHEN @client.json.op == "set"
  WITH namespace = @client.json.namespace, key = @client.json.key, value = @client.json.value EXEC "txco://kv/set"
RULE delete WHEN @client.json.op == "delete"
  WITH namespace = @client.json.namespace, key = @client.json.key EXEC "txco://kv/delete"
RULE incr WHEN @client.json.op == "incr"
  WITH namespace = @client.json.namespace, key = @client.json.key, into = ".current" EXEC "txco://kv/incr"
RULE create WHEN @client.json.op == "cas" && @client.json.expected == null
  WITH namespace = @client.json.namespace, key = @client.json.key, value = @client.json.value EXEC "txco://kv/cas"
  EMIT .swapped = ._kv.swapped, .current = ._kv.current
RULE swap WHEN @client.json.op == "cas" && @client.json.expected != null
  WITH namespace = @client.json.namespace, key = @client.json.key, value = @client.json.value, expected = @client.json.expected EXEC "txco://kv/cas"
  EMIT .swapped = ._kv.swapped, .current = ._kv.current
SCOPE 200
RULE reply WHEN @tcp.phase == "line" EMIT .failed = @error.message
`

// kvCall is one line of a client. Here and in kvReply, the value 0 stands for an absent key.
type kvCall struct {
	Op        string `json:"op"`
	Namespace string `json:"namespace"`
	Key       int    `json:"key,string"`
	Value     int    `json:"value,omitzero"`
	Expected  int    `json:"expected,omitzero"`

	client, position int // position counts the client's earlier calls
}

type kvReply struct {
	Current int
	Swapped bool
	Failed  string
}

func (c *client) readReply() (reply kvReply, _ error) {
	line, err := c.r.ReadBytes('\n')
	if err != nil {
		return reply, err
	}
	if json.Unmarshal(line, &reply) != nil || reply.Failed != "" {
		return reply, fmt.Errorf("the reply is %q", line)
	}
	return reply, nil
}

// apply returns what a key holds after the call, and the right reply.
func (c kvCall) apply(held int) (int, kvReply) {
	switch {
	case c.Op == "set":
		return c.Value, kvReply{}
	case c.Op == "delete":
		return 0, kvReply{}
	case c.Op == "incr":
		return held + 1, kvReply{Current: held + 1}
	case c.Op == "cas" && held == c.Expected:
		return c.Value, kvReply{Current: c.Value, Swapped: true}
	default:
		return held, kvReply{Current: held}
	}
}

type kvState struct {
	held [historyKeys]int
	// applied counts each client's calls. Pipelined calls overlap in time, yet must take effect in order.
	applied [historyClients]int
}

// kvModel is not partitioned by key, since a connection's order holds across keys too.
var kvModel = porcupine.Model{
	Init: func() any { return kvState{} },
	Step: func(before, input, output any) (bool, any) {
		state, call := before.(kvState), input.(kvCall)
		held, reply := call.apply(state.held[call.Key])
		if call.position != state.applied[call.client] || reply != output.(kvReply) {
			return false, nil
		}
		state.held[call.Key] = held
		state.applied[call.client]++
		return true, state
	},
}

// historian is a client that records its calls.
type historian struct {
	*client
	id        int
	rng       *rand.Rand
	namespace string
	guesses   [historyKeys]int // what it last knew each key to hold, so that a cas often swaps
	history   []porcupine.Operation
}

func (h *historian) newCall(position int) kvCall {
	ops := []string{"get", "get", "get", "set", "set", "delete", "incr", "incr", "cas", "cas"}
	call := kvCall{Op: ops[h.rng.IntN(len(ops))], Namespace: h.namespace, Key: h.rng.IntN(historyKeys), client: h.id, position: position}
	if call.Op == "set" || call.Op == "cas" {
		// Values are further apart than increments can reach, so a reply tells which write it saw.
		call.Value = (position*historyClients + h.id + 1) * 1000
	}
	if call.Op == "cas" {
		call.Expected = h.guesses[call.Key]
	}
	h.guesses[call.Key], _ = call.apply(h.guesses[call.Key])
	return call
}

// takeTurn sends some calls in one write, and reads their replies.
func (h *historian) takeTurn(epoch time.Time) error {
	var lines strings.Builder
	calls := make([]kvCall, 1+h.rng.IntN(pipelineDepths[h.id]))
	for i := range calls {
		calls[i] = h.newCall(len(h.history) + i)
		if err := json.NewEncoder(&lines).Encode(calls[i]); err != nil {
			return err
		}
	}
	sent := time.Since(epoch)
	if err := h.conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	if _, err := io.WriteString(h.conn, lines.String()); err != nil {
		return err
	}
	for _, call := range calls {
		reply, err := h.readReply()
		answered := time.Since(epoch)
		if err != nil {
			return fmt.Errorf("%+v: %w", call, err)
		}
		if call.Op != "set" && call.Op != "delete" {
			h.guesses[call.Key] = reply.Current
		}
		h.history = append(h.history, porcupine.Operation{ClientId: h.id, Input: call, Call: int64(sent), Output: reply, Return: int64(answered)})
	}
	return nil
}

// recordHistory has the clients work at once on keys that nobody has used. The seed fixes their ops
// and keys, though not how they interleave.
func (s *site) recordHistory(clients []*client, seed int) (history []porcupine.Operation) {
	var running errgroup.Group
	var historians []*historian
	epoch := time.Now()
	for id, c := range clients {
		h := &historian{client: c, id: id, rng: rand.New(rand.NewPCG(uint64(seed), uint64(id))), namespace: strconv.Itoa(seed)}
		historians = append(historians, h)
		running.Go(func() error {
			for range historyTurns {
				if err := h.takeTurn(epoch); err != nil {
					return err
				}
			}
			return nil
		})
	}
	s.must(running.Wait())
	for _, h := range historians {
		history = append(history, h.history...)
	}
	return history
}

// expectLinearizable checks many short histories, since the search grows much faster than a history does.
func (s *site) expectLinearizable(nodes ...*process) {
	var clients []*client
	for id := range historyClients {
		clients = append(clients, s.dial(nodes[id%len(nodes)].addrs["default"], ""))
	}
	calls, swaps := 0, 0
	for seed := range *histories {
		history := s.recordHistory(clients, seed)
		verdict, info := porcupine.CheckOperationsVerbose(kvModel, history, patience)
		if verdict != porcupine.Ok {
			page := filepath.Join(s.ArtifactDir(), "history.html")
			s.must(porcupine.VisualizePath(kvModel, info, page))
			s.Fatalf("the verdict on history %d is %s; go test -artifacts keeps a drawing of it, %s", seed, verdict, page)
		}
		calls += len(history)
		for _, op := range history {
			if op.Output.(kvReply).Swapped {
				swaps++
			}
		}
	}
	s.Logf("%d calls, of which %d were a cas that swapped", calls, swaps)
}

func TestKVIsLinearizableOnOneNode(t *testing.T) {
	s := newSite(t)
	s.write("OPS/shop/_tcp/kv.txcl", historyRules)
	node := s.start(serveShop("--usage-log", "off", "--kv-cache-bytes", "1")...)
	s.run("push", "shop/_tcp")

	flooder, ended := s.dial(node.addrs["default"], ""), make(chan error)
	s.must(flooder.conn.SetDeadline(time.Time{}))
	go func() { ended <- flooder.overflowCache() }()
	defer func() {
		_ = flooder.conn.Close()
		if err := <-ended; !errors.Is(err, net.ErrClosed) {
			t.Errorf("the large writes ended early: %v", err)
		}
	}()
	s.expectLinearizable(node)
}

// overflowCache makes large writes until one fails, so that other keys are folded, evicted and read again.
func (c *client) overflowCache() error {
	for n := 0; ; n++ {
		if _, err := fmt.Fprintf(c.conn, `{"op":"set","namespace":"large","key":"%d","value":"%060000d"}`+"\n", n%100, n); err != nil {
			return err
		}
		if _, err := c.readReply(); err != nil {
			return err
		}
	}
}

func TestKVIsLinearizableInAFleet(t *testing.T) {
	f := newFleet(t)
	f.write("OPS/shop/_tcp/kv.txcl", historyRules)
	join := func() *process {
		node := f.join(serveShop("--usage-log", "off")[1:]...)
		node.awaitReady()
		return node
	}
	first := join()
	first.run("push", "shop/_tcp")
	f.expectLinearizable(first, join()) // the second starts with the rules
}
