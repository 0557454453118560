package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/txco/txco/scripts/internal/rig"
)

// waitLimit bounds each wait; only a failure uses it up.
const waitLimit = time.Minute

// visitLimit bounds a whole visit, which may be hundreds of kv writes in a row. The race
// detector makes txco some twenty times slower, and on two cores each can then take a second.
func (o options) visitLimit() time.Duration {
	if o.build.Race {
		return 5 * waitLimit
	}
	return waitLimit
}

// startLimit bounds a start. A successor waits for clients that stall, for up to eight timeouts in a row.
func (o options) startLimit() time.Duration { return waitLimit + 8*o.timeout() }

type options struct {
	duration     time.Duration
	upgradeEvery time.Duration // on average; 0 is never
	seed         uint64
	hogs         int
	build        rig.Mode
}

// timeout is what txco allows a client that stalls. A short soak cannot wait long
// for it, and a long one is more likely to meet a pause of the machine's.
func (o options) timeout() time.Duration {
	return min(max(o.duration/40, 5*time.Second), 15*time.Second)
}

type soak struct {
	options
	tally
	site
	ledger       *ledger
	visits       atomic.Uint32 // numbers them
	transfers    sync.Map      // *transfer by key, for the backend to find
	acknowledged progress      // of the meters' readings
	cleanup      []func()
}

func main() {
	var o options
	flag.DurationVar(&o.duration, "duration", 10*time.Minute, "how long clients keep coming")
	flag.DurationVar(&o.upgradeEvery, "upgrade-every", 2*time.Second, "the usual time from one upgrade to the next; 0 for none")
	flag.Uint64Var(&o.seed, "seed", rand.Uint64N(1e9), "decides what each client does; a new one by default")
	flag.IntVar(&o.hogs, "hogs", 40, "how many clients at once try each way to take a node")
	flag.BoolVar(&o.build.Race, "race", false, "build txco with the race detector")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	o.build.Static = !o.build.Race
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, out io.Writer) (err error) {
	if runtime.GOOS != "linux" {
		return errors.New("this needs Linux, for /proc and for the whole of 127.0.0.0/8")
	}
	fmt.Fprintf(out, "soak -duration %v -upgrade-every %v -seed %d -race=%t\n", o.duration, o.upgradeEvery, o.seed, o.build.Race)
	s := &soak{options: o, tally: tally{out: out, counts: map[string]int64{}, violations: map[string]int64{}}}
	s.ledger = newLedger(&s.tally)
	s.dir, err = os.MkdirTemp("", "txco-soak-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(s.dir)
	s.txco = filepath.Join(s.dir, "txco")
	if err := rig.Build(ctx, s.txco, o.build); err != nil {
		return err
	}

	err = s.exercise(ctx)
	for _, stop := range slices.Backward(s.cleanup) {
		stop()
	}
	return errors.Join(err, s.report())
}

func (s *soak) exercise(ctx context.Context) error {
	if err := s.open(ctx); err != nil {
		return err
	}
	if err := s.openHub(ctx); err != nil {
		return err
	}
	if err := s.prepareMishaps(); err != nil {
		return err
	}
	var before []holdings
	for _, p := range s.processes() {
		held, err := p.baseline(ctx)
		if err != nil {
			return err
		}
		before = append(before, held)
	}
	s.load(ctx)
	s.awaitDeliveries(ctx)
	for _, d := range s.daemons() {
		s.awaitFormer(ctx, d)
	}
	for i, p := range s.processes() {
		if err := s.awaitBaseline(ctx, p, before[i]); err != nil {
			return err
		}
	}
	if err := s.audit(ctx); err != nil {
		return err
	}
	return s.feedHogs(ctx)
}

// load runs all the traffic. Its last quarter has no upgrades, since metrics begin again at each,
// and a leak shows only in a process that has worked for a while.
func (s *soak) load(ctx context.Context) {
	going, stop := context.WithCancel(ctx)
	var all sync.WaitGroup
	defer all.Wait()
	defer stop()
	all.Go(func() { s.hubTraffic(going) })
	all.Go(func() { s.traffic(ctx, going) })
	all.Go(func() {
		if err := s.watchConsole(ctx, going); err != nil {
			s.violate("console", "%v", err)
		}
	})
	calm := s.duration
	if s.upgradeEvery > 0 {
		calm /= 4
		s.upgradeAll(ctx, s.duration-calm)
	}
	select {
	case <-ctx.Done():
	case <-time.After(calm):
	}
	s.awaitConsole(ctx)
}
