package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/sandbox"
	"github.com/txco/txco/cmd/internal/txtest"
)

// testFlags say which transcripts to play, and what to do about a difference.
type testFlags struct {
	only                string
	update, trace, json bool
}

func newTest() *cobra.Command {
	c := &cobra.Command{
		Use:   "test [DIR]",
		Short: "Play the transcripts kept beside the rules",
		Long: `Play each .txtest file in DIR/OPS against the stack whose folder it is in, with an
empty store and no network. Exits with 1 if any fails, or if there are none.

Lines that set things up:
  kv [NAMESPACE/]KEY VALUE
  unset [NAMESPACE/]KEY
  secret NAME VALUE
  receivers TOPIC COUNT              what tcp/send and tcp/close count
  respond METHOD URL STATUS [BODY]   what HTTP ops get; or refused, or timeout
  respond once METHOD URL ...        the same, for one request

Lines that act:
  connect [OPTION...]   client=ADDR local=ADDR tls sni=HOST verified alpn=NAME crlf as=NAME
                        id=HEX at=TIME
  resume [OPTION...] {"state":...}   connect, with this @tcp.res in place of the connect run
  use NAME              go back to that connection, and expect what it has been sent
  > TEXT                send a line
  >> "BYTES\x00"        send exactly these bytes
  send TOPIC TEXT       as txco send does; or --json VALUE, --hex DIGITS or --bytes "BYTES"; and --wait 10s
  deliver TEXT          the same, to this connection alone
  clock TIME            start the clock, as at 2026-03-04T12:30:00Z
  wait 30s              move the clock
  eof                   finish sending
  drop                  finish sending, and ignore what comes of it

Lines that follow an action, and list all that must come of it:
  < TEXT                a line; JSON is compared as parsed, and <any> matches anything
  << "BYTES\x00"        exactly these bytes
  silent                no reply
  closed                the connection ends
  request METHOD URL [BODY]
  header NAME: VALUE    of the request above
  append STREAM [VALUE] a record, as JSON; no sink delivers it
  answer [VALUE]        a send with --wait gets this answer
  report [TEXT]         a rule writes this to @report
  unhandled             no rule does anything with a raw connection's message`,
		Example: `  # Play every transcript in ./OPS
  txco test

  # See the rules at work in the steps that fail
  txco test --only login --trace

  # Write what happens now into the transcripts
  txco test --update

  # Record a live device as a transcript
  txco trace --name 356307042441013 --txtest > OPS/gps/_tcp/trouble.txtest`,
		Args: operands,
	}
	var t testFlags
	f := c.Flags()
	f.SortFlags = false
	f.StringVar(&t.only, "only", "", "play only the transcripts whose path holds this `text`")
	f.BoolVar(&t.update, "update", false, "rewrite the expectations that fail, keeping comments and wildcards")
	f.BoolVar(&t.trace, "trace", false, "show the runs of each step that fails")
	f.BoolVar(&t.json, "json", false, "print JSON")
	n := sandboxFlags(f)
	c.RunE = func(c *cobra.Command, args []string) error {
		err := n.withRules(c, dirArg(args), func(stacks []string, o sandbox.Options) error {
			return t.playAll(c, dirArg(args), stacks, o)
		})
		if broken, ok := errors.AsType[brokenRulesError](err); ok && t.json {
			return errors.Join(err, printJSON(c, failuresOf(broken)))
		}
		return err
	}
	return c
}

// failuresOf returns the errors in the rules as results, so that a program has one kind of list to read.
func failuresOf(broken brokenRulesError) (results []testResult) {
	for _, f := range broken {
		results = append(results, testResult{f.File, f.Stack, failed, f.Render(f.File) + "\n"})
	}
	return results
}

func (t testFlags) playAll(c *cobra.Command, dir string, stacks []string, o sandbox.Options) error {
	files, err := txtest.Find(dir, stacks)
	if err != nil {
		return err
	}
	if len(files) == 0 {
		playable := slices.IndexFunc(stacks, func(s string) bool { return path.Base(s) != "_forward" && path.Base(s) != "_ahp" })
		if playable < 0 {
			return errors.New("there are no transcripts, and relays take none; push them to `txco serve`, and watch them with `txco trace`")
		}
		example := filepath.Join(dir, "OPS", stacks[playable], "hello"+txtest.Suffix)
		return fmt.Errorf("there are no transcripts; write one such as %s, as `txco test --help` describes", plain.Line(example))
	}
	unwanted := func(f txtest.File) bool { return !strings.Contains(filepath.ToSlash(f.Path), filepath.ToSlash(t.only)) }
	files = slices.DeleteFunc(files, unwanted)
	if len(files) == 0 {
		return fmt.Errorf("--only: no transcript's path holds %q; without --only, each path is printed", t.only)
	}
	var results []testResult
	counts := map[string]int{}
	for _, file := range files {
		result := t.try(c, file, stacks, o)
		results = append(results, result)
		counts[result.Result]++
	}
	if counts[failed] > 0 {
		err = fmt.Errorf("%d of %s failed", counts[failed], plain.Count(len(files), "transcript"))
	}
	updates := choose(t.update, fmt.Sprintf(", %d updated", counts[updated]), "")
	return printOutcome(c, t.json, results, err, "%s passed%s", plain.Count(counts[passed], "transcript"), updates)
}

// testResult is what test --json prints for one transcript, or for one error in the rules.
type testResult struct {
	File   string `json:"file"`
	Stack  string `json:"stack"`
	Result string `json:"result"`
	// Report is what would have been printed above the result.
	Report string `json:"report,omitempty"`
}

// try plays one transcript, and prints how it went unless that is to be JSON.
func (t testFlags) try(c *cobra.Command, file txtest.File, stacks []string, o sandbox.Options) testResult {
	var report strings.Builder
	verdict, err := t.play(c.Context(), &report, file, stacks, o)
	if err != nil {
		fmt.Fprintln(&report, plain.Line(err.Error()))
	}
	if !t.json {
		fmt.Fprint(c.OutOrStdout(), report.String())
		say(c, "%-7s %s", choose(verdict == failed, "FAIL", verdict), file.Path)
	}
	return testResult{file.Path, file.Stack, verdict, report.String()}
}

// What can become of a transcript.
const (
	passed  = "ok"
	updated = "updated"
	failed  = "failed"
)

func (t testFlags) play(ctx context.Context, report io.Writer, file txtest.File, stacks []string, o sandbox.Options) (verdict string, err error) {
	o.Stack = file.Stack
	if o.Stack == "" {
		return failed, fmt.Errorf("%s is in no stack's folder; move it into that of %s", file.Path, strings.Join(stacks, " or "))
	}
	script, err := txtest.Read(file.Path)
	if err != nil {
		return failed, err
	}
	result, err := script.Play(ctx, o)
	result.Report(report, t.trace)
	switch {
	case err == nil && result.Passed():
		return passed, nil
	case err == nil && t.update:
		err = result.Save()
		if err == nil {
			return updated, nil
		}
	}
	return failed, err
}
