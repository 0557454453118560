// Package dev runs a throwaway node on loopback that follows a workspace as it is edited.
package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/console"
	"github.com/txco/txco/cmd/internal/daemon"
	"github.com/txco/txco/cmd/internal/datadir"
	"github.com/txco/txco/cmd/internal/errview"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/workspace"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/lang"
)

// Options describe what to serve and where.
type Options struct {
	Dir     string // holds OPS
	DataDir string // for the admin socket, the certificate and storeFolder; the daemon's store is never opened
	Stack   string // where Addr leads; "" is the only _tcp inlet

	Addr, TLSAddr, EchoAddr, ConsoleAddr netip.AddrPort

	// Node gives the logs and the limits; Run fills in the rest.
	Node daemon.Options
	// Out takes what a person should read, from two goroutines.
	Out io.Writer
}

// storeFolder holds the store for the length of a Run. One in memory would end
// with its node, and take kv and secrets with it at each new plan.
const storeFolder = ".dev-store"

// errNewPlan ends a node whose listeners no longer suit the workspace.
var errNewPlan = errors.New("the inlets changed")

// server is the state of one Run. One goroutine uses it at a time.
type server struct {
	Options
	watcher    *workspace.Watcher
	errors     errview.Tail // showErrors' own
	sinkErrors sinkErrors   // likewise
	console    *console.Console

	stacks   []string      // the stacks of the last good reading, or of the first
	sources  []lang.Source // the rules of the last good reading
	problems string        // what the last reading reported
	plan     plan
	further  []netip.AddrPort // of the plan's further inlets
	applied  []string         // the stacks that are active in the store

	// Of the current node.
	node       *daemon.Node
	directions string
}

// Run serves until ctx ends and then drains; the end of abort cuts the drain short.
func Run(ctx, abort context.Context, o Options) error {
	s := &server{Options: o, watcher: workspace.NewWatcher(o.Dir), errors: errview.Tail{Log: o.Node.Route.Errors}, sinkErrors: sinkErrors{}}
	defer s.watcher.Close()
	tree, err := s.watcher.Scan()
	if err != nil {
		return err
	}
	s.stacks = tree.Stacks()
	if s.Stack != "" {
		s.Stack, err = workspace.Choose(s.stacks, s.Stack)
		if err != nil {
			return fmt.Errorf("--stack: %w", err)
		}
	}

	s.Node.Dir, err = datadir.Hold(o.DataDir)
	if taken := err; taken != nil {
		spare, err := os.MkdirTemp("", "txco-dev")
		if err != nil {
			return err
		}
		defer os.RemoveAll(spare)
		s.say("%v\ncarrying on in another directory: other txco commands reach this one with --data-dir %s", taken, spare)
		s.Node.Dir, err = datadir.Hold(spare)
		if err != nil {
			return err
		}
	}
	defer s.Node.Dir.Close()
	s.Node.CertDir = s.Node.Dir.Path

	store := filepath.Join(s.Node.CertDir, storeFolder)
	// A dev that was killed has left its store behind.
	if err := errors.Join(os.RemoveAll(store), os.Mkdir(store, 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(store)
	s.Node.Route.DataDir, s.Node.Throwaway = store, true
	if s.Node.Route.SecretKey == nil {
		s.Node.Route.SecretKey = daemon.NewSecretKey()
	}

	s.console, err = console.Listen(o.ConsoleAddr, admin.NewClient(admin.ClientOptions{DataDir: s.Node.Dir.Path}))
	if err != nil {
		return fmt.Errorf("%w\nstop what holds the port, or choose another with --console-addr", err)
	}
	s.read(tree, nil)
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return s.console.Serve(ctx) })
	g.Go(func() error { return s.serveEachPlan(ctx, abort) })
	return g.Wait()
}

func (s *server) serveEachPlan(ctx, abort context.Context) error {
	for {
		s.plan = s.plan.next(s.stacks, s.Stack)
		if err := s.serve(ctx, abort); !errors.Is(err, errNewPlan) {
			return err
		}
		s.say("the inlets changed: restarting the listeners")
	}
}

// serve is the life of one node.
func (s *server) serve(ctx, abort context.Context) (err error) {
	if err := s.start(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.node.Close()) }()
	if err := s.apply(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return s.node.Serve(ctx, abort) })
	g.Go(func() error { return s.follow(ctx) })
	g.Go(func() error {
		s.showErrors(ctx)
		return nil
	})
	err = g.Wait()
	if !errors.Is(err, errNewPlan) {
		s.reportUndelivered(abort)
	}
	return err
}

func (s *server) start(ctx context.Context) (err error) {
	o := s.Node
	for i := len(s.further); i < len(s.plan.further); i++ {
		addr := furtherAddr(s.Addr, i)
		if addr == s.TLSAddr || addr == s.EchoAddr {
			addr = netip.AddrPortFrom(addr.Addr(), 0)
		}
		s.further = append(s.further, addr)
	}
	o.Listen.Specs, err = s.plan.specs(s.Options, s.further)
	if err != nil {
		return err
	}
	o.Route.Listeners = s.plan.routes()
	o.Route.AutoVerifyLocal = true
	s.node, err = daemon.Start(ctx, o)
	if bind, ok := errors.AsType[*net.OpError](err); ok && strings.HasPrefix(bind.Net, "tcp") {
		return fmt.Errorf("%w\nstop what holds the port, or choose another with --addr, --tls-addr or --echo-addr", err)
	}
	if err != nil {
		return err
	}
	s.directions = ""

	// A port that the system chose is kept for the next node.
	addrs := map[string]*netip.AddrPort{plainListener: &s.Addr, tlsListener: &s.TLSAddr, echoListener: &s.EchoAddr}
	for i := range s.further {
		addrs[furtherListener(i)] = &s.further[i]
	}
	for _, l := range s.node.Listeners() {
		*addrs[l.Name] = netip.MustParseAddrPort(l.Addr)
	}
	return nil
}

// errorsEvery is how often new errors are printed, and so how often a repeat can be.
const errorsEvery = 250 * time.Millisecond

// showErrors prints errors as they happen, until ctx ends.
func (s *server) showErrors(ctx context.Context) {
	ticker := time.NewTicker(errorsEvery)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
		for _, e := range s.errors.Next() {
			if !s.sinkErrors.isRepeat(e) {
				errview.Write(s.Out, e)
			}
		}
	}
}

// follow applies each good save until ctx ends or the plan must change.
func (s *server) follow(ctx context.Context) error {
	for s.watcher.Wait(ctx) == nil {
		if !s.read(s.watcher.Scan()) {
			continue
		}
		if !s.plan.next(s.stacks, s.Stack).equal(s.plan) {
			return errNewPlan
		}
		if err := s.apply(context.WithoutCancel(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// read takes in the outcome of a scan, and reports whether the rules are good.
// It prints their problems unless it has just printed the same.
func (s *server) read(tree *workspace.Tree, err error) bool {
	var report strings.Builder
	var sources []lang.Source
	if err == nil {
		sources, err = check(&report, tree)
	}
	if err != nil {
		outcome := "the previous rules stay live"
		if s.sources == nil {
			outcome = "waiting for a fix"
		}
		fmt.Fprintf(&report, "%v; %s\n", err, outcome)
	} else {
		s.stacks, s.sources = tree.Stacks(), sources
	}

	switch problems := report.String(); problems {
	case s.problems:
	case "":
		s.say("no problems left")
	default:
		s.say("%s", strings.TrimSuffix(problems, "\n"))
	}
	s.problems = report.String()
	return err == nil
}

// check loads and lints every stack, and writes what it finds to w.
func check(w io.Writer, tree *workspace.Tree) ([]lang.Source, error) {
	tree.ReportSkipped(w, "")
	if len(tree.Stacks()) == 0 {
		fmt.Fprintln(w, "there are no rules; a rule is a file such as OPS/shop/_tcp/100/greet.txcl")
		return nil, nil
	}
	sources, err := tree.Load(tree.Stacks()...)
	if err != nil {
		return nil, err
	}
	diagnostics, _ := lang.Lint(sources, daemon.Handlers())
	if errs, _ := tree.Report(w, diagnostics); errs > 0 {
		return nil, errors.New(plain.Count(errs, "error"))
	}
	return sources, nil
}

// apply makes the node serve the last good reading, and says what that changed.
func (s *server) apply(ctx context.Context) error {
	var live, appends []string
	hosts := map[string]string{}
	if s.sources != nil {
		result, err := s.node.Control.Stacks.KeepingSinks().Push(ctx, route.DefaultTenant, s.sources)
		if err != nil {
			s.say("not applied: %v", err)
			return nil
		}
		for _, p := range result.Stacks {
			if p.Changed || !slices.Contains(s.applied, p.Stack) {
				s.say("applied %s (%s)", p.Stack, plain.Contents(p.Rules, p.Sinks))
			}
			live = append(live, p.Stack)
			appends = append(appends, p.Appends...)
			s.bind(ctx, hosts, p.Stack)
		}
	}
	for _, stack := range s.applied {
		if !slices.Contains(live, stack) {
			if _, err := s.node.Control.Stacks.Deactivate(ctx, target(stack)); err != nil {
				return err
			}
			if err := s.node.Control.Stacks.RetireSinks(ctx, target(stack)); err != nil {
				return err
			}
			s.say("deactivated %s: its rules are gone", stack)
		}
	}
	s.applied = live

	d := s.plan.directions(s.Options, s.further, s.stacks, hosts)
	d += "\nThe console shows each message's bytes, and which rules fire: " + s.console.URL()
	d += "\nIn another terminal, `txco trace` shows that too." + streamDirections(appends)
	if d != s.directions {
		s.directions = d
		s.say("%s\nWatching %s for changes. Ctrl-C stops.\n", d, plain.Line(s.Dir))
	}
	return nil
}

// bind gives the parent of an inlet its hostname, and notes that in hosts. Of
// two stacks that spell the same hostname, the first keeps it.
func (s *server) bind(ctx context.Context, hosts map[string]string, inlet string) {
	parent := path.Dir(inlet)
	host := hostname(parent)
	if parent == "." || !strings.HasPrefix(path.Base(inlet), "_") || hosts[host] == parent {
		return
	}
	if other := hosts[host]; other != "" {
		s.say("%s has no hostname: %s leads to %s", inlet, host, other)
		return
	}
	if _, err := s.node.Control.Hostnames.Add(ctx, control.Hostname{Name: host, Tenant: route.DefaultTenant, Stack: parent}); err != nil {
		s.say("%s has no hostname: %v", inlet, err)
		return
	}
	hosts[host] = parent
}

func target(stack string) route.Target {
	return route.Target{Tenant: route.DefaultTenant, Stack: stack}
}

func (s *server) say(format string, args ...any) {
	fmt.Fprintln(s.Out, plain.Text(fmt.Sprintf(format, args...)))
}
