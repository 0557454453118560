// Package cmd is the txco command line.
package cmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap/zapcore"

	"github.com/txco/txco/cmd/internal/datadir"
	"github.com/txco/txco/cmd/internal/logging"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/upgrade"

	// The handlers that every build has.
	_ "github.com/txco/txco/listener/ahp"
	_ "github.com/txco/txco/listener/forward"
)

const (
	exitFailure = 1
	exitUsage   = 2
	exitTrouble = 2 // as diff(1) has it
)

const lastMessageTimeout = time.Second

// reporter is nil, except in a successor that a daemon has started.
var reporter *upgrade.Reporter

// Execute runs the command that the process's arguments name. If that fails it
// prints why and exits: with 2 for wrong usage or a troubleError, else with 1.
func Execute() {
	reporter = upgrade.Join()
	c, err := newRoot().ExecuteC()
	if err == nil {
		return
	}
	code, fix := exitFailure, advice(err)
	if _, ok := errors.AsType[usageError](err); ok {
		code, fix = exitUsage, fmt.Sprintf("see `%s --help`", c.CommandPath())
	}
	if _, ok := errors.AsType[troubleError](err); ok {
		code = exitTrouble
	}
	if c.Name() == "serve" || c.Name() == "dev" {
		// A daemon must end even if nobody reads its stderr.
		time.AfterFunc(lastMessageTimeout, func() { os.Exit(code) })
	}
	reporter.Fail(strings.TrimSpace(err.Error() + "\n" + fix))
	message := "txco: " + plain.Text(err.Error()) + "\n"
	if fix != "" {
		message += plain.Line(fix) + "\n"
	}
	fmt.Fprint(os.Stderr, logging.WithPriority(zapcore.ErrorLevel, message))
	os.Exit(code)
}

// usageError is a mistake in the command line or its environment variables.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// troubleError is the failure of a command that keeps the exit code 1 for one of its answers.
type troubleError struct{ error }

func (e troubleError) Unwrap() error { return e.error }

// globals are the flags that every command takes.
type globals struct{ dataDir string }

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "txco",
		Short: "A programmable TCP front door",
		Long:  "txco accepts TCP connections, routes each to a stack of rules, and lets the rules answer.\nIt also carries TCP connections through tunnels.",
		Example: `  # Try the rules in ./OPS, reloading on every save
  txco dev

  # Run the daemon, and deploy to it from another terminal
  txco serve --ingress-listeners default=shop/_tcp
  txco push shop/_tcp`,
		Version:           version(),
		Args:              subcommand,
		RunE:              func(c *cobra.Command, _ []string) error { return c.Help() },
		PersistentPreRunE: readEnvironment,
		SilenceErrors:     true,
		SilenceUsage:      true,
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return flagError(err) })
	root.SetVersionTemplate(versionLine() + "\n")
	root.SetUsageTemplate(root.UsageTemplate() + twinsHelp)
	root.SetHelpCommand(newHelp())

	g := new(globals)
	root.PersistentFlags().StringVar(&g.dataDir, "data-dir", datadir.Default(), "`directory` of the daemon's store and admin socket")

	addGroup(root, "Run", newServe(g), newStatus(g), newHealth(g), newUsage(g), newSend(g), newDrain(g), newUpgrade(g), newBackup(g), newImport(g), newTenant(g))
	addGroup(root, "Watch", newConsole(g), newTop(g), newConns(g), newTrace(g), newErrors(g))
	addGroup(root, "Write rules", newInit(), newRun(), newTest(), newDev(g), newLint(), newFmt(), newLSP())
	addGroup(root, "Deploy", newPush(g), newDiff(g), newApply(g), newActivate(g), newDeactivate(g), newVersions(g), newDelete(g), newPull(g), newHostnames(g), newKV(g), newSecrets(g))
	addGroup(root, "Deliver", newStreams(g), newSinks(g))
	addGroup(root, "Tunnel", newAHP(g), newExpose())
	root.AddCommand(newVersion(), newCompletion())
	completeByPlaceholder(root)
	return root
}

func readEnvironment(c *cobra.Command, _ []string) error {
	if err := checkEnvironment(c); err != nil {
		return err
	}
	return settleFlags(c.Flags())
}

// untilInterrupted returns a command's context, which now ends at SIGINT or SIGTERM.
func untilInterrupted(c *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(c.Context(), os.Interrupt, syscall.SIGTERM)
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, c := range commands {
		c.GroupID = title
		root.AddCommand(c)
	}
}

// operands checks arguments against the command's Use, such as "push STACK [DIR]".
func operands(c *cobra.Command, args []string) error {
	names := strings.Fields(c.Use)[1:]
	if len(args) > len(names) {
		return usagef("unexpected argument %q; usage: %s", args[len(names)], c.UseLine())
	}
	for i, name := range names {
		if !strings.HasPrefix(name, "[") && (i >= len(args) || args[i] == "") {
			return usagef("missing %s; usage: %s", name, c.UseLine())
		}
	}
	return nil
}

// holding completes c as a command that only holds others.
func holding(c *cobra.Command, commands ...*cobra.Command) *cobra.Command {
	names, last := namesOf(commands, (*cobra.Command).Name), len(commands)-1
	c.Args = subcommand
	c.RunE = func(*cobra.Command, []string) error {
		return usagef("missing command: %s or %s", strings.Join(names[:last], ", "), names[last])
	}
	c.AddCommand(commands...)
	return c
}

// subcommand checks the arguments of a command that holds others.
func subcommand(c *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	c.SuggestionsMinimumDistance = 2
	if near := c.SuggestionsFor(args[0]); len(near) > 0 {
		return usagef("unknown command %q; did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return usagef("unknown command %q", args[0])
}

func newHelp() *cobra.Command {
	return &cobra.Command{
		Use:               "help [COMMAND]",
		Short:             "Explain a command",
		Example:           "  txco help hostnames add",
		ValidArgsFunction: completeCommand,
		RunE: func(c *cobra.Command, args []string) error {
			topic, rest, err := c.Root().Find(args)
			if err == nil {
				err = subcommand(topic, rest)
			}
			if err != nil {
				return err
			}
			topic.InitDefaultHelpFlag()
			return topic.Help()
		},
	}
}

func newCompletion() *cobra.Command {
	return &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print a completion script for bash, zsh, fish or powershell",
		Example: `  # For this shell; bash needs the bash-completion package
  source <(txco completion bash)

  # For good
  txco completion fish > ~/.config/fish/completions/txco.fish`,
		Args:      operands,
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		RunE: func(c *cobra.Command, args []string) error {
			root, out := c.Root(), c.OutOrStdout()
			switch args[0] {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			case "powershell":
				return root.GenPowerShellCompletionWithDesc(out)
			}
			return usagef("unknown shell %q; choose from %s", args[0], strings.Join(c.ValidArgs, ", "))
		},
	}
}
