package cmd

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/workspace"
	"github.com/txco/txco/route/control"
)

// completionTimeout keeps a daemon that does not answer from holding up the shell.
const completionTimeout = 2 * time.Second

// offers lists what can be completed, given the arguments so far.
type offers func(ctx context.Context, client *admin.Client, args []string) []string

// What the daemon can offer for an operand, by its name in Use, and for a flag.
// A name that has several meanings follows that of its command.
var (
	operandOffers = map[string]offers{
		"STACK": deployedStacks, "SLUG": tenantSlugs, "TOPIC": topicNames, "STREAM": streamNames, "SINK": sinkNames,
		"kill ID": connOffers(connID), "set NAME": secretNames, "remove NAME": secretNames,
	}
	flagOffers = map[string]offers{
		"tenant": tenantSlugs, "topic": topicNames, "stack": deployedStacks, "namespace": deployedStacks,
		"to": versionNumbers, "version": versionNumbers, "epoch": streamEpoch,
		"name": connOffers(connName), "conn": connOffers(connID), "client": connOffers(connIP),
	}
)

// completeFromDaemon has the shell ask the daemon that c's flags name.
func (r *remoteFlags) completeFromDaemon(c *cobra.Command) {
	ask := func(list offers) cobra.CompletionFunc {
		return func(c *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if settleFlags(c.Flags()) != nil {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			o, err := r.options()
			if err != nil {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			ctx, cancel := context.WithTimeout(c.Context(), completionTimeout)
			defer cancel()
			return matching(list(ctx, admin.NewClient(o), args), typed)
		}
	}
	for name, list := range flagOffers {
		if c.Flags().Lookup(name) != nil {
			_ = c.RegisterFlagCompletionFunc(name, ask(list)) // fails only for a flag that has one
		}
	}
	if c.ValidArgsFunction != nil {
		return
	}
	c.ValidArgsFunction = func(c *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		operand := nextOperand(c, args)
		for _, name := range []string{c.Name() + " " + operand, operand} {
			if list := operandOffers[name]; list != nil {
				return ask(list)(c, args, typed)
			}
		}
		return completeOperand(c, args, typed)
	}
}

// freeText has the placeholders for which nothing can be offered, and no file should be.
var freeText = strings.Fields(`ADDRESS COMMAND CONNECTIONS DESTINATIONS DURATION EVENTS FACTS FORWARDS HOST HOST:PORT HOSTNAME HOSTS
	ID INT KEY LISTENERS NAME NETWORKS ORIGINS PORTS POSITION RATE ROUTES SERVER SLUG STACK STATUS TEXT TIME URL URLS VALUE VERSIONS`)

// placeholderCompletion returns how an operand or a flag's value is completed with no daemon, by
// what the help calls it. It returns nil for a placeholder that it does not know.
func placeholderCompletion(placeholder string) cobra.CompletionFunc {
	switch placeholder {
	case "FILE":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	case "DIR", "DIRECTORY":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case "LEVEL":
		return completeWords(logLevels)
	case "FORMAT":
		return completeWords(logFormats)
	case "POLICY":
		return completeWords(egressPolicies)
	}
	if slices.Contains(freeText, placeholder) {
		return cobra.NoFileCompletions
	}
	return nil
}

// completeByPlaceholder completes the operands and flags, of c and the commands below it, that have no completion yet.
func completeByPlaceholder(c *cobra.Command) {
	if c.ValidArgsFunction == nil && c.ValidArgs == nil {
		c.ValidArgsFunction = completeOperand
	}
	register := func(f *pflag.Flag) {
		placeholder, _ := pflag.UnquoteUsage(f)
		if complete := placeholderCompletion(strings.ToUpper(placeholder)); complete != nil {
			_ = c.RegisterFlagCompletionFunc(f.Name, complete) // fails only for a flag that has one
		}
	}
	c.Flags().VisitAll(register)
	c.PersistentFlags().VisitAll(register)
	for _, sub := range c.Commands() {
		completeByPlaceholder(sub)
	}
}

func completeOperand(c *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if complete := placeholderCompletion(nextOperand(c, args)); complete != nil {
		return complete(c, args, typed)
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

func completeWords(words []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return matching(slices.Clone(words), typed)
	}
}

// completeCommand offers the commands below the one that args name.
func completeCommand(c *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	parent, rest, err := c.Root().Find(args)
	if err != nil || len(rest) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	shown := slices.DeleteFunc(slices.Clone(parent.Commands()), func(sub *cobra.Command) bool { return sub.Hidden })
	return matching(namesOf(shown, (*cobra.Command).Name), typed)
}

// completeFromWorkspace is for a command whose operands are a stack in ./OPS and a directory.
func completeFromWorkspace(c *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveFilterDirs
	}
	return completeLocalStack(c, args, typed)
}

func completeLocalStack(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	tree, err := workspace.Scan(".")
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return matching(tree.Stacks(), typed)
}

func nextOperand(c *cobra.Command, args []string) string {
	names := strings.Fields(c.Use)[1:]
	if len(args) >= len(names) {
		return ""
	}
	return strings.NewReplacer("[", "", "]", "").Replace(names[len(args)])
}

// matching leaves out what a shell could take for more than a word: clients may choose a topic's name.
func matching(names []string, typed string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, typed) || name != plain.Line(name) || strings.ContainsAny(name, " $`\\\"';&|<>()*?[]{}!~")
	}), cobra.ShellCompDirectiveNoFileComp
}

// These offer nothing if the daemon cannot be asked.

func deployedStacks(ctx context.Context, client *admin.Client, _ []string) []string {
	status, _ := client.Status(ctx)
	return namesOf(status.Stacks, func(s control.Stack) string { return s.Name })
}

func tenantSlugs(ctx context.Context, client *admin.Client, _ []string) []string {
	tenants, _ := client.For("").Tenants(ctx)
	return namesOf(tenants, func(t control.Tenant) string { return t.Slug })
}

func topicNames(ctx context.Context, client *admin.Client, _ []string) []string {
	topics, _ := client.Topics(ctx)
	return slices.Sorted(maps.Keys(topics))
}

func streamNames(ctx context.Context, client *admin.Client, _ []string) []string {
	streams, _ := client.Streams(ctx)
	return namesOf(streams, func(s control.Stream) string { return s.Name })
}

func streamEpoch(ctx context.Context, client *admin.Client, args []string) []string {
	if len(args) == 0 {
		return nil
	}
	stream, _ := findStream(ctx, client, args[0])
	if stream == nil {
		return nil
	}
	return []string{stream.Epoch}
}

func sinkNames(ctx context.Context, client *admin.Client, _ []string) []string {
	sinks, _ := client.Sinks(ctx)
	return distinct(namesOf(sinks, func(s control.Sink) string { return s.Name }))
}

func secretNames(ctx context.Context, client *admin.Client, _ []string) []string {
	secrets, _ := client.Secrets(ctx)
	return distinct(namesOf(secrets, func(s control.Secret) string { return s.Name }))
}

// distinct sorts names and drops the repeats, since several stacks or connections may share one.
func distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

func versionNumbers(ctx context.Context, client *admin.Client, args []string) []string {
	if len(args) == 0 {
		return nil
	}
	versions, _ := client.Versions(ctx, stackArg(args[0]))
	return namesOf(versions, func(v control.Version) string { return strconv.Itoa(v.Number) })
}

func namesOf[T any](items []T, name func(T) string) (names []string) {
	for _, item := range items {
		names = append(names, name(item))
	}
	return names
}
