// Bench runs the real txco binary beside its peers on loopback, in alternating
// rounds, checks the answers, and prints a table of medians and ratios.
//
//	go run ./scripts/bench                 # everything, in up to a quarter of an hour
//	go run ./scripts/bench -only tunnel    # the groups that match
//
// It needs Linux and two cores. Nothing else should run meanwhile.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/txco/txco/scripts/internal/rig"
)

// group starts what it needs, and adds rows to the table.
type group struct {
	name string
	run  func(*bench)
}

var groups = []group{
	{"lines", (*bench).lines},
	{"text", (*bench).textLines},
	{"redis", (*bench).redis},
	{"fanout", (*bench).fanOut},
	{"fleet", (*bench).fleet},
	{"scale", (*bench).scale},
	{"long", (*bench).longLines},
	{"idle", (*bench).idleConns},
	{"connect", (*bench).connects},
	{"store", (*bench).storing},
	{"cold", (*bench).coldKeys},
	{"postgres", (*bench).storingInPostgres},
	{"append", (*bench).appending},
	{"sink-http", (*bench).httpSink},
	{"sink-sql", (*bench).postgresSinks},
	{"backlog", (*bench).backlog},
	{"upgrade", (*bench).upgrades},
	{"flood", (*bench).flood},
	{"costly", (*bench).costly},
	{"tunnel", (*bench).tunnels},
	{"overhead", (*bench).overhead},
	{"agents", (*bench).agents},
	{"forward", (*bench).forward},
	{"distance", (*bench).distance},
	{"channels", (*bench).idleChannels},
	{"lsp", (*bench).languageServer},
}

func main() {
	var b bench
	only := flag.String("only", "", "run the groups whose names match this `regexp`")
	peer := flag.String("peer", "", "be the named peer `server`, on the address in the argument")
	flag.StringVar(&b.txco, "txco", "", "the `binary` to measure; by default this checkout is built")
	flag.IntVar(&b.rounds, "rounds", 5, "rounds for each figure")
	flag.DurationVar(&b.span, "span", time.Second, "length of one round")
	flag.Parse()
	if *peer != "" {
		servePeer(*peer, flag.Arg(0))
		return
	}
	if b.rounds < 1 || b.span <= 0 {
		fmt.Fprintln(os.Stderr, "bench: -rounds and -span must be above 0")
		os.Exit(2)
	}
	if err := b.run(*only); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(only string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b.ctx = ctx
	// Any failure spoils the figures, so it unwinds to here.
	defer catch(&err)
	chosen := must(regexp.Compile(only))
	var names []string
	for _, g := range groups {
		names = append(names, g.name)
	}
	if !slices.ContainsFunc(names, chosen.MatchString) {
		return fmt.Errorf("-only matches none of the groups: %s", strings.Join(names, ", "))
	}
	b.dir = must(os.MkdirTemp("", "txco-bench-"))
	defer os.RemoveAll(b.dir)
	defer b.stopAll()

	if b.txco == "" {
		b.txco = b.path("txco")
		check(rig.Build(ctx, b.txco, rig.Mode{Static: true}))
	}
	fmt.Println("| Workload | txco | Compared with | Theirs | Ratio | Target |\n|---|--:|---|--:|--:|---|")
	for _, group := range groups {
		if chosen.MatchString(group.name) {
			group.run(b)
			b.stopAll()
		}
	}
	return nil
}

type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// catch turns a failed check back into an error.
func catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		*err = cause.error
	default:
		panic(cause)
	}
}
