package cmd

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"

	"github.com/txco/txco/cmd/internal/daemon"
	"github.com/txco/txco/cmd/internal/logging"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/sandbox"
	"github.com/txco/txco/cmd/internal/traceview"
	"github.com/txco/txco/cmd/internal/txtest"
	"github.com/txco/txco/cmd/internal/workspace"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/lang"
)

func newRun() *cobra.Command {
	c := &cobra.Command{
		Use:   "run [STACK] [DIR]",
		Short: "Talk to a stack on stdin and stdout, with no daemon",
		Long: `Be one connection to a stack in DIR/OPS: lines come from stdin, and replies go to
stdout. It ends with stdin, or when the rules hang up. shop means shop/_tcp, if
there is one. With no STACK, it is the workspace's only inlet, or only _tcp inlet.

kv and secrets start empty, unless seeded, and nothing is kept. HTTP ops make real
requests, and may also reach loopback. What rules append to streams is shown on
stderr, and no sink delivers it. A file for --seed has lines such as:

  kv devices/d7 {"token":"s3cr3t"}
  secret API_KEY not-a-real-key`,
		Example: `  # Type at the only inlet in ./OPS
  txco run

  # See why a line gets the reply that it does
  echo ping | txco run shop --trace

  # With kv and secrets, as a client from elsewhere
  txco run tracker --seed local.seed --facts 'client=203.0.113.9 tls'`,
		Args:              operands,
		ValidArgsFunction: completeFromWorkspace,
	}
	f, facts := c.Flags(), sandbox.DefaultFacts()
	f.SortFlags = false
	trace := f.Bool("trace", false, "show on stderr what each rule did, and why")
	seed := f.String("seed", "", "`file` whose kv and secret lines fill the store; a transcript will do")
	parsedVar(f, &facts, txtest.ParseFacts, "facts", "", "the connection's `facts`: client=ADDR local=ADDR tls sni=HOST verified alpn=NAME")
	n := sandboxFlags(f, "tcp-connect-resp-timeout", "tcp-resp-timeout", "egress-policy", "egress-allow-cidrs", "egress-deny-cidrs")

	c.RunE = func(c *cobra.Command, args []string) error {
		return n.withRules(c, dirArg(args[min(1, len(args)):]), func(stacks []string, o sandbox.Options) (err error) {
			o.Stack, err = stackToRun(stacks, args)
			if err != nil {
				return err
			}
			o.Trace = func(t route.Trace) {
				if *trace {
					traceview.Write(c.ErrOrStderr(), t)
					return
				}
				for _, note := range txtest.RuleFailures(t) {
					remark(c, "note: %s", note)
				}
				for _, notice := range t.Notices {
					remark(c, "note: %s", notice.String())
				}
			}
			o.Append = func(stream, record string) { remark(c, "append %s %s", stream, record) }
			o.RealTime = true
			box, err := sandbox.Open(c.Context(), o)
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, box.Close()) }()
			if *seed != "" {
				seeds, err := txtest.Read(*seed)
				if err == nil {
					err = seeds.Seed(c.Context(), box)
				}
				if err != nil {
					return fmt.Errorf("--seed: %w", err)
				}
			}
			return converse(c, box, facts)
		})
	}
	return c
}

// stackToRun returns the stack that args begin with, or else the one that is plainly meant.
func stackToRun(stacks, args []string) (string, error) {
	if len(args) > 0 {
		return workspace.Choose(stacks, stackArg(args[0]))
	}
	// A line inlet, or else any inlet, or else any stack.
	for _, prefix := range []string{"_tcp", "_", ""} {
		found := slices.DeleteFunc(slices.Clone(stacks), func(s string) bool { return !strings.HasPrefix(path.Base(s), prefix) })
		if len(found) == 1 {
			return found[0], nil
		}
	}
	return "", usagef("missing STACK; the workspace has %s", plain.Line(strings.Join(stacks, ", ")))
}

// converse connects stdin and stdout to the sandbox.
func converse(c *cobra.Command, box *sandbox.Sandbox, facts sandbox.Facts) error {
	out := c.OutOrStdout()
	if term.IsTerminal(int(os.Stdout.Fd())) {
		out = screen{out}
	}
	if term.IsTerminal(int(os.Stdin.Fd())) {
		remark(c, "talking to %s; Ctrl-D ends", box.Stack())
	}
	conn, err := box.Connect(c.Context(), facts, out)
	if err != nil {
		return err
	}
	noteLosses := func() {
		for _, note := range box.Losses() {
			remark(c, "note: %s", note)
		}
	}
	buf, unsent := make([]byte, 64<<10), 0
	for {
		noteLosses()
		if ended, err := conn.Ended(); ended {
			if unsent > 0 {
				remark(c, "note: at least %s of input came after the connection had closed, and did not run", plain.Count(unsent, "byte"))
			}
			if err != nil {
				return fmt.Errorf("the connection failed: %w", err)
			}
			return nil
		}
		n, err := c.InOrStdin().Read(buf)
		// One at a time, so that each reply comes before the next line's trace.
		for line := range bytes.Lines(buf[:n]) {
			if ended, _ := conn.Ended(); ended {
				unsent += len(line)
				continue
			}
			conn.Send(line)
			noteLosses()
		}
		if errors.Is(err, io.EOF) {
			if conn.InMidLine() {
				remark(c, "note: the last line has no newline, so a socket would run it only if it is whole JSON")
				conn.Send([]byte("\n"))
			}
			conn.CloseWrite()
		} else if err != nil {
			return err
		}
	}
}

// screen shows replies on a terminal, which must not act on them.
type screen struct{ io.Writer }

func (s screen) Write(p []byte) (int, error) {
	_, err := io.WriteString(s.Writer, plain.Text(strings.ReplaceAll(string(p), "\r\n", "\n")))
	return len(p), err
}

// sandboxFlags gives a command the daemon's budgets and limits, and the other
// named flags of the daemon's. The rest keep their defaults.
func sandboxFlags(f *pflag.FlagSet, others ...string) *nodeFlags {
	n, all := new(nodeFlags), pflag.NewFlagSet("", pflag.ContinueOnError)
	n.add(all, nodeDefaults{usageLog: logging.UsageOff, loopback: true})
	for _, name := range append(others, "tcp-max-line-bytes", "tcp-max-state-bytes", "tcp-max-queue-bytes", "op-scope-ttl-max", "max-fuel-per-request", "max-run-bytes", "op-payload-max") {
		f.AddFlag(all.Lookup(name))
	}
	n.logs.Level, n.logs.Format = zapcore.WarnLevel, logging.Console
	return n
}

// brokenRulesError is the errors in a workspace's rules, which have been printed.
type brokenRulesError []workspace.Finding

func (e brokenRulesError) Error() string { return plain.Count(len(e), "error") + " in the rules" }

// withRules checks a workspace, and calls use with its stacks and all that a
// sandbox needs but Stack and Trace.
func (n *nodeFlags) withRules(c *cobra.Command, dir string, use func(stacks []string, o sandbox.Options) error) (err error) {
	if err := n.settle(); err != nil {
		return err
	}
	tree, err := workspace.Scan(dir)
	if err != nil {
		return err
	}
	tree.ReportSkipped(c.ErrOrStderr(), "")
	o := sandbox.Options{Route: n.node.Route, Listen: n.node.Listen}
	o.Sources, err = tree.Load(tree.Stacks()...)
	if err != nil {
		return err
	}
	diagnostics, _ := lang.Lint(o.Sources, daemon.Handlers())
	if errs, _ := tree.Report(c.ErrOrStderr(), diagnostics); errs > 0 {
		return brokenRulesError(slices.DeleteFunc(tree.Findings(diagnostics), func(f workspace.Finding) bool { return f.Warning }))
	}
	logs, err := logging.Open(n.logs)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, logs.Close()) }()
	o.Route.Logger, o.Route.Version = logs.Logger, strings.Trim(version(), "()")
	return use(tree.Stacks(), o)
}
