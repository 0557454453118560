package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/txco/txco/scripts/internal/rig"
)

const (
	hogsHeldBytes = 256 << 20
	hogsMostKiB   = 1 << 20 // resident
)

// hog is one way for a tenant's clients to try to take a node, inside every limit of its own.
type hog struct {
	name  string
	rules []string // of one scope
	line  string
}

func hogs(silent string) []hog {
	const onLine = `WHEN @tcp.phase == "line" `
	many := func(format string) (rules []string) {
		for i := range 128 {
			rules = append(rules, onLine+fmt.Sprintf(format, i))
		}
		return rules
	}
	return []hog{
		{"unfinished lines", []string{`EMIT .a = 1`}, strings.Repeat("x", 10<<20-1)},
		{"replies that are not read", []string{onLine + `EMIT .a = @client.json.a`}, `{"a":"` + strings.Repeat("\xff", 1e7) + "\"}\n"},
		{"runs that build much", []string{onLine + `EMIT .a = &pad("", 60000000, "x")`}, "x\n"},
		{"a costly pattern", []string{onLine + `EMIT .a = &match(&repeat("a", 1000000), "[a-z]{1,1000}[0-9]")`}, "x\n"},
		{"ops to a silent server", many(`EXEC "http://` + silent + `/%d"`), "x\n"},
		{"large kv writes", many(`WITH key = "%d", value = &pad(@rid, 60000, "x") EXEC "txco://kv/set"`), "x\nx\nx\n"},
	}
}

// feedHogs lets each hog loose on a node of its own, while a neighbour counts in kv.
func (s *soak) feedHogs(ctx context.Context) error {
	silent, stop, err := rig.Listen(func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) })
	if err != nil {
		return err
	}
	defer stop()
	for i, h := range hogs(silent) {
		if err := s.feed(ctx, h, filepath.Join(s.dir, fmt.Sprint("hog", i)), silent); err != nil {
			return fmt.Errorf("%s: %w", h.name, err)
		}
	}
	return nil
}

func (s *soak) feed(ctx context.Context, h hog, dir, silent string) error {
	node, err := s.startHogNode(ctx, h, dir, silent)
	if node != nil {
		defer s.stop(node)
	}
	if err != nil {
		return err
	}

	feeding, stop := context.WithTimeout(ctx, min(s.duration/8, 10*time.Second))
	defer stop()
	var clients sync.WaitGroup
	for range s.hogs {
		clients.Go(func() {
			if conn, err := net.Dial("tcp", node.addrs["hog"]); err == nil {
				defer conn.Close()
				defer context.AfterFunc(feeding, func() { conn.Close() })()
				_, _ = io.WriteString(conn, h.line) // it may be refused
				<-feeding.Done()
			}
		})
	}
	answered, slowest, err := countUntil(feeding, node.addrs["quiet"])
	if err != nil {
		s.violate("hogs", "beside %s, the neighbour's line %d failed: %v", h.name, answered+1, err)
	}
	clients.Wait()
	peak, err := node.Memory("VmHWM")
	if peak > hogsMostKiB && !s.build.Race {
		s.violate("hogs", "%s took the node to %.0f MiB", h.name, peak/1024)
	}
	s.say("%d clients with %s: %.0f MiB at most; the slowest of the neighbour's %d lines took %v", s.hogs, h.name, peak/1024, answered, slowest.Round(time.Millisecond))
	return err
}

func (s *soak) startHogNode(ctx context.Context, h hog, dir, silent string) (*process, error) {
	data := "--data-dir=" + filepath.Join(dir, "data")
	node, err := s.launch(ctx, "node for "+h.name, []string{"ready"}, func(*logLine) {}, "serve", data,
		"--tcp-listen-addrs", "hog="+anyPort+",quiet="+anyPort, "--ingress-listeners", "hog=hog:hog,quiet=quiet",
		"--max-held-bytes", strconv.Itoa(hogsHeldBytes), "--egress-allow-cidrs", silent, "--tcp-drain-timeout", "0s")
	files := map[string]string{"quiet/1/count.txcl": `WHEN @tcp.phase == "line" WITH key = "n", into = ".n" EXEC "txco://kv/incr"`}
	for i, rule := range h.rules {
		files[fmt.Sprintf("hog/1/%d.txcl", i)] = rule
	}
	for name, text := range files {
		err = cmp.Or(err, rig.Write(filepath.Join(dir, "OPS", name), text))
	}
	for _, args := range [][]string{{"tenant", "create", "hog"}, {"push", "hog", dir, "--tenant", "hog"}, {"push", "quiet", dir}} {
		if err == nil {
			_, err = s.control(ctx, append(args, data)...)
		}
	}
	return node, err
}

// countUntil sends line after line, and checks that each is answered with its number.
func countUntil(ctx context.Context, addr string) (answered int, slowest time.Duration, _ error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return 0, 0, err
	}
	defer conn.Close()
	for replies := bufio.NewReader(conn); ctx.Err() == nil; answered++ {
		sent := time.Now()
		_ = conn.SetDeadline(sent.Add(waitLimit))
		_, _ = io.WriteString(conn, "x\n") // the read will say so
		reply, err := replies.ReadString('\n')
		if reply != fmt.Sprintf("{\"n\":%d}\n", answered+1) {
			return answered, slowest, cmp.Or(err, fmt.Errorf("got %q", reply))
		}
		slowest = max(slowest, time.Since(sent))
	}
	return answered, slowest, nil
}
