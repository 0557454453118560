//go:build unix

package cmd

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/txco/txco/scripts/pgtest"
)

// faultsVariable chooses what a daemon of these tests does at each step of its store.
const faultsVariable = "STORE_FAULTS"

func init() {
	storeFaults = map[string]func(string) error{"print": printWork, "hang": hangIfAsked, "unfolded": refuseFolds}[os.Getenv(faultsVariable)]
}

func (s *site) launchWithFaults(faults string, args ...string) *process {
	c := s.command(args...)
	c.Env = append(c.Env, faultsVariable+"="+faults)
	return s.launch(c)
}

// printWork prints what a single node's store is doing, so that a kill can be aimed at it.
func printWork(step string) error {
	for _, work := range [][2]string{
		{"INSERT INTO journal", "commit"}, {"INSERT INTO kv ", "fold"}, {"DELETE FROM kv WHERE tenant", "fold"}, {"DELETE FROM journal", "trim"}, {"committed", "nothing"},
		{"replayed", "the start"}, {"replay", "replay"},
	} {
		if strings.HasPrefix(step, work[0]) {
			fmt.Println(work[1])
			break
		}
	}
	if step == "replay" {
		time.Sleep(100 * time.Microsecond) // or else it is over before a signal arrives
	}
	return nil
}

// refuseFolds keeps a single node's writes in its journal, and out of the kv table.
func refuseFolds(step string) error {
	if strings.HasPrefix(step, "INSERT INTO kv ") || strings.HasPrefix(step, "DELETE FROM kv WHERE tenant") {
		return errors.New("the test allows no fold")
	}
	return nil
}

// loadWindow is how many of its latest keys a writer keeps.
const loadWindow = 150

// Line n of a writer sets its key n and its count, and then deletes the key that has left the window.
// Each writer has a way of its own to tell of that.
const loadRules = `SCOPE 100
RULE connect WHEN @tcp.phase == "connect" EMIT @tcp.res.raw = true, @halt = true
RULE join WHEN @client.text == "join" EMIT @tcp.res.join = "t", @tcp.res.send = "0\n", @halt = true
RULE get WHEN @client.text == "get" WITH namespace = "read", key = "count", fallback = 0 EXEC "txco://kv/get"
RULE set WHEN exists @client.json.n WITH namespace = @client.json.way, items = @client.json.items EXEC "txco://kv/mset"
SCOPE 200
RULE got WHEN @client.text == "get" EMIT @tcp.res.send = f"{._kv}\n"
RULE delete WHEN exists @client.json.n WITH namespace = @client.json.way, key = @client.json.old EXEC "txco://kv/delete"
RULE reply WHEN @client.json.way == "replied" EMIT @tcp.res.send = f"{@client.json.n}\n"
RULE send WHEN @client.json.way == "sent" WITH topic = "t", text = f"{@client.json.n}\n" EXEC "txco://tcp/send"
RULE post WHEN @client.json.way == "posted" WITH body_path = "@client.json.n" EXEC "%s"
`

// writer makes numbered writes, and pipelines them.
type writer struct {
	way    string
	stored int          // how many the store held at the latest start
	told   atomic.Int64 // the highest that anybody outside has heard of
}

func loadValue(n int) string { return strconv.Quote(strings.Repeat(strconv.Itoa(n)+" ", 1+n%60)) }

func (w *writer) lines(from, count int) string {
	var b strings.Builder
	for n := from; n < from+count; n++ {
		fmt.Fprintf(&b, `{"way":%q,"n":%d,"old":"%d","items":[{"key":"%[2]d","value":%[4]s},{"key":"count","value":%[2]d}]}`+"\n", w.way, n, n-loadWindow, loadValue(n))
	}
	return b.String()
}

// hear takes note of a number in each line, until the end.
func (w *writer) hear(r io.Reader) {
	for lines := bufio.NewReader(r); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return
		}
		n, _ := strconv.ParseInt(strings.TrimSpace(line), 10, 64)
		w.told.Store(max(n, w.told.Load()))
	}
}

// load writes until the daemon is gone.
func (w *writer) load(p *process, running *sync.WaitGroup) {
	const batch = 32
	addr, from := p.addrs["default"], w.stored+1
	if w.way == "closed" {
		running.Go(func() {
			for n := from; sendAndAwaitClose(addr, w.lines(n, batch)) == nil; n += batch {
				w.told.Store(int64(n + batch - 1))
			}
		})
		return
	}
	repeat := func(c *client, text func(i int) string) {
		for i, err := 0, error(nil); err == nil; i++ {
			_, err = io.WriteString(c.conn, text(i))
		}
	}
	c := p.dial(addr, "")
	witness := c
	switch w.way {
	case "read":
		witness = p.dial(addr, "")
		running.Go(func() { repeat(witness, func(int) string { return strings.Repeat("get\n", batch) }) })
	case "sent":
		witness = p.dial(addr, "")
		witness.ask("join", "0")
	}
	running.Go(func() { w.hear(witness.r) })
	running.Go(func() { repeat(c, func(i int) string { return w.lines(from+i*batch, batch) }) })
}

// sendAndAwaitClose fails unless txco closes the connection in good order.
func sendAndAwaitClose(addr, text string) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, text); err != nil {
		return err
	}
	if err := conn.(*net.TCPConn).CloseWrite(); err != nil {
		return err
	}
	_, err = io.ReadAll(conn)
	return err
}

// check has the store hold the writes up to some point, each whole, and all that anybody has heard of.
func (w *writer) check(p *process) {
	p.Helper()
	held := map[string]string{}
	for entry, err := range p.api().Entries(p.Context(), w.way) {
		p.must(err)
		held[entry.Key] = string(entry.Value)
	}
	count, _ := strconv.Atoi(held["count"])
	if told := int(w.told.Load()); count < max(told, w.stored) {
		p.Fatalf("write %d was %s, and %d were there at the last start, but the store has %d", told, w.way, w.stored, count)
	}
	delete(held, "count")
	for n := max(count-loadWindow+1, 1); n <= count; n++ {
		if got := held[strconv.Itoa(n)]; got != loadValue(n) {
			p.Fatalf("%s: the store has %d writes, but key %d holds %.20q", w.way, count, n, got)
		}
		delete(held, strconv.Itoa(n))
	}
	if old := strconv.Itoa(count - loadWindow); held[old] != "" { // the kill came between a line's two writes
		p.must(p.api().RemoveEntry(p.Context(), w.way, old))
		delete(held, old)
	}
	if len(held) > 0 {
		p.Fatalf("%s: the store has %d writes, and keys that it should not: %.12v", w.way, count, held)
	}
	w.stored = count
}

func TestCrashesUnderLoadLoseNothingThatWasToldOf(t *testing.T) {
	s := newSite(t)
	landed := s.killUnderLoad([]string{"commit", "fold", "trim", "replay", ""}, "--kv-cache-bytes", "300000")
	t.Logf("the kills landed in: %v", landed)
	for _, work := range []string{"commit", "fold", "trim", "replay"} {
		if landed[work] == 0 && *kills >= 100 {
			t.Errorf("none landed in a %s", work)
		}
	}
	s.checkIntegrity()
}

func TestCrashesOfAFleetsNodeLoseNothingThatWasToldOf(t *testing.T) {
	s := newSite(t)
	s.write("password", pgtest.Password)
	s.killUnderLoad([]string{""}, "--store", pgtest.For(t).NewSchema(t), "--store-password-file", "password")
}

// killUnderLoad aims a kill at each kind of work in turn, or with "" at none. It returns how many
// landed in each.
func (s *site) killUnderLoad(aims []string, flags ...string) map[string]int {
	posted := &writer{way: "posted"}
	writers := []*writer{posted, {way: "replied"}, {way: "read"}, {way: "sent"}, {way: "closed"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var n int64
		if json.NewDecoder(r.Body).Decode(&n) == nil {
			posted.told.Store(max(n, posted.told.Load()))
		}
		w.WriteHeader(http.StatusNoContent)
	}))
	defer server.Close()
	args := serveShop(append(flags, "--usage-log", "off", "--egress-allow-cidrs", server.Listener.Addr().String())...)
	rng, landed := rand.New(rand.NewPCG(1, 3)), map[string]int{}
	kill := func(p *process) {
		p.stop(os.Kill)
		printed := strings.Split("the start\n"+p.stdout.String(), "\n")
		landed[printed[len(printed)-2]]++
	}

	p := s.launchWithFaults("print", args...)
	p.awaitReady()
	s.write("OPS/shop/_tcp/load.txcl", fmt.Sprintf(loadRules, server.URL))
	s.run("push", "shop/_tcp")
	for i := range *kills {
		var running sync.WaitGroup
		for _, w := range writers {
			w.load(p, &running)
		}
		for _, w := range writers {
			for end := time.Now().Add(patience); w.told.Load() <= int64(w.stored); time.Sleep(time.Millisecond) {
				if time.Now().After(end) {
					s.Fatalf("no write was %s", w.way)
				}
			}
		}
		pauseUpTo(rng, 100*time.Millisecond)
		aim := aims[i%len(aims)]
		if aim != "" && aim != "replay" {
			p.stdout.seen = len(p.stdout.String())
			p.stdout.await(aim)
		}
		kill(p)
		running.Wait()
		if aim == "replay" {
			p = s.launchWithFaults("print", args...)
			p.stdout.await("replay|the start")
			kill(p)
		}
		p = s.launchWithFaults("print", args...)
		p.awaitReady()
		for _, w := range writers {
			w.check(p)
		}
	}
	p.stop(os.Kill)
	for _, w := range writers {
		s.Logf("%d writes, of which %d were %s", w.stored, w.told.Load(), w.way)
	}
	return landed
}
