//go:build unix

package cmd

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/route/lang"
)

var kills = flag.Int("kills", 6, "how many times each crash test kills the daemon")

func TestCrashesLoseNothingAcknowledged(t *testing.T) {
	s := newSite(t)
	rng, series := rand.New(rand.NewPCG(1, 1)), newSeries()
	p := s.start(serveShop()...)
	s.must(series[0].advance(p)) // the others need its rules
	unacknowledged := 0
	for range *kills {
		var (
			killed           atomic.Bool
			started, writers sync.WaitGroup
		)
		started.Add(len(series))
		for _, w := range series {
			writers.Go(func() {
				err := w.advance(p)
				for started.Done(); err == nil; {
					err = w.advance(p)
				}
				if !killed.Load() {
					t.Errorf("%s failed before the kill: %v", w.name, err)
				}
			})
		}
		started.Wait()
		pauseUpTo(rng, 100*time.Millisecond)
		killed.Store(true)
		p.stop(os.Kill)
		writers.Wait()

		if rng.IntN(4) == 0 { // and again, while it recovers
			p = s.launch(s.command(serveShop()...))
			pauseUpTo(rng, 100*time.Millisecond)
			p.stop(os.Kill)
		}
		p = s.start(serveShop()...)
		for _, w := range series {
			unacknowledged += w.settle(p)
		}
	}
	p.stop(os.Kill)
	s.checkIntegrity()
	for _, w := range series {
		t.Logf("%s: %d writes", w.name, w.acknowledged)
	}
	t.Logf("%d kills; %d writes were committed, but not acknowledged", *kills, unacknowledged)
}

// A first start makes the store, the secrets key and the certificate.
func TestCrashesDuringTheFirstStart(t *testing.T) {
	s := newSite(t)
	rng, args := rand.New(rand.NewPCG(1, 2)), []string{"serve", "--tcp-listen-addrs", "127.0.0.1:0;self-signed"}
	stages := map[string]int{}
	for range *kills {
		s.must(os.RemoveAll(s.dataDir))
		p := s.launch(s.command(args...))
		for end := time.Now().Add(patience); time.Now().Before(end); time.Sleep(100 * time.Microsecond) {
			if _, err := os.Stat(s.dataDir); err == nil {
				break
			}
		}
		pauseUpTo(rng, 40*time.Millisecond)
		p.stop(os.Kill)
		files, err := fs.Glob(os.DirFS(s.dataDir), "*")
		s.must(err)
		stages[strings.Join(files, " ")]++

		p = s.start(args...)
		s.must(p.api().SetSecret(t.Context(), "KEY", "", []byte("hunter2")))
		p.stop(os.Kill)
		s.checkIntegrity()
	}
	for files, n := range stages {
		t.Logf("%d kills left: %s", n, files)
	}
}

func pauseUpTo(rng *rand.Rand, most time.Duration) {
	time.Sleep(time.Duration(rng.Int64N(int64(most))))
}

func (s *site) api() *admin.Client { return admin.NewClient(admin.ClientOptions{DataDir: s.dataDir}) }

// checkIntegrity has SQLite check the store of a daemon that has ended.
func (s *site) checkIntegrity() {
	s.Helper()
	db, err := sql.Open("sqlite", filepath.Join(s.dataDir, "txco.db"))
	s.must(err)
	defer db.Close()
	var verdict string
	s.must(db.QueryRow("PRAGMA integrity_check").Scan(&verdict))
	if verdict != "ok" {
		s.Errorf("the store is damaged: %s", verdict)
	}
}

// series is numbered writes, made one at a time, whose effect is known at each step.
type series struct {
	name         string
	write        func(p *process, n int) error
	holds        func(p *process, n int) error // nil if just the first n have been made
	acknowledged int
}

func newSeries() []*series {
	all := []*series{pushSeries(), entrySeries()}
	for _, key := range []string{"a", "b", "c"} {
		all = append(all, counterSeries(key))
	}
	return all
}

func (w *series) advance(p *process) error {
	err := w.write(p, w.acknowledged+1)
	if err == nil {
		w.acknowledged++
	}
	return err
}

// settle checks that the daemon holds every acknowledged write, and all or nothing of
// the next. It returns 1 for all.
func (w *series) settle(p *process) int {
	p.Helper()
	without := w.holds(p, w.acknowledged)
	if without == nil {
		return 0
	}
	if with := w.holds(p, w.acknowledged+1); with != nil {
		p.Fatalf("%s: %d writes were acknowledged, but %v\nand if one more was made, %v", w.name, w.acknowledged, without, with)
	}
	w.acknowledged++
	return 1
}

// tree returns push n: three stacks that jump to each other, whose files come and go.
func tree(n int) []lang.Source {
	var stacks []lang.Source
	for i, stack := range [][2]string{{"shop/_tcp", `, @goto = "middle/100"`}, {"middle", `, @goto = "last/100"`}, {"last", ""}} {
		source := lang.Source{Name: stack[0]}
		add := func(path, text string) {
			source.Files = append(source.Files, lang.File{Path: path, Text: []byte(text)})
		}
		for j := range n % 7 {
			add(fmt.Sprintf("100/filler%d.txcl", j), fmt.Sprintf("WHEN @client.text == %q EMIT .filler = true", strings.Repeat(strconv.Itoa(n), 1000)))
		}
		add("100/version.txcl", fmt.Sprintf(`WHEN @client.text == "version" EMIT .v%d = %d%s`, i, n, stack[1]))
		if i == 0 {
			add("200/count.txcl", `WHEN @client.json.count != null WITH key = @client.json.count, into = ".n" EXEC "txco://kv/incr"`)
			add("300/failed.txcl", `WHEN @error != null EMIT .failed = @error.message`)
		}
		stacks = append(stacks, source)
	}
	return stacks
}

func pushSeries() *series {
	checked := 0 // versions before this have been pulled
	return &series{
		name: "pushes",
		write: func(p *process, n int) error {
			_, err := p.api().Push(context.Background(), tree(n))
			return err
		},
		holds: func(p *process, n int) error {
			for i, stack := range tree(n) {
				versions, err := p.api().Versions(context.Background(), stack.Name)
				if err != nil || len(versions) != n {
					return errors.Join(fmt.Errorf("%s has %d versions", stack.Name, len(versions)), err)
				}
				for version := max(checked, 1); version <= n; version++ {
					got, err := p.api().Pull(context.Background(), stack.Name, version)
					if err != nil || !slices.EqualFunc(got.Files, tree(version)[i].Files, sameFile) {
						return errors.Join(fmt.Errorf("version %d of %s is not what was pushed", version, stack.Name), err)
					}
				}
			}
			checked = n
			return p.exchange("version", fmt.Sprintf(`{"v0":%d,"v1":%[1]d,"v2":%[1]d}`, n))
		},
	}
}

func sameFile(a, b lang.File) bool { return a.Path == b.Path && slices.Equal(a.Text, b.Text) }

// entrySeries sets and deletes a few keys through the API, with values that span pages.
func entrySeries() *series {
	const keys = 16
	change := func(n int) (key, value string) {
		if n%5 != 0 {
			value = strconv.Quote(strings.Repeat(strconv.Itoa(n)+" ", 1+n*37%4000))
		}
		return strconv.Itoa(n % keys), value
	}
	return &series{
		name: "kv through the API",
		write: func(p *process, n int) error {
			key, value := change(n)
			if value == "" {
				return p.api().RemoveEntry(context.Background(), "entries", key)
			}
			return p.api().SetEntry(context.Background(), "entries", key, json.RawMessage(value), time.Duration(n%2)*24*time.Hour)
		},
		holds: func(p *process, n int) error {
			want, got := map[string]string{}, map[string]string{}
			for i := max(n-keys+1, 1); i <= n; i++ {
				if key, value := change(i); value != "" {
					want[key] = value
				}
			}
			for entry, err := range p.api().Entries(context.Background(), "entries") {
				if err != nil {
					return err
				}
				got[entry.Key] = string(entry.Value)
			}
			if !maps.Equal(got, want) {
				return fmt.Errorf("the entries are %.12v, not %.12v", got, want)
			}
			return nil
		},
	}
}

// counterSeries has a rule add one to a key.
func counterSeries(key string) *series {
	return &series{
		name: "kv from rules, key " + key,
		write: func(p *process, n int) error {
			return p.exchange(fmt.Sprintf(`{"count":%q}`, key), fmt.Sprintf(`{"n":%d}`, n))
		},
		holds: func(p *process, n int) error {
			entry, err := p.api().Entry(context.Background(), "shop/_tcp", key)
			if err == nil && string(entry.Value) != strconv.Itoa(n) {
				err = fmt.Errorf("the key holds %s", entry.Value)
			}
			return err
		},
	}
}

// exchange sends a line on a connection of its own, and fails unless the reply is want.
func (p *process) exchange(line, want string) error {
	conn, err := net.Dial("tcp", p.addrs["default"])
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, line+"\n"); err != nil {
		return err
	}
	got, err := bufio.NewReader(conn).ReadString('\n')
	if err == nil && got != want+"\n" {
		err = fmt.Errorf("the reply to %s is %q, not %s", line, got, want)
	}
	return err
}
