package cmd

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/workspace"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/lang"
)

func newPush(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:               "push STACK [DIR]",
		Short:             "Deploy one stack",
		SuggestFor:        []string{"deploy"},
		ValidArgsFunction: completeFromWorkspace,
		Long: `Deploy the rules in DIR/OPS/STACK and leave the stack active.

They are live, on open connections too, when the command returns. Rules with
errors change nothing, and unchanged rules make no new version. A nested stack
such as shop/_tcp is not part of shop: push it by its own name.`,
		Example: `  # Deploy ./OPS/shop/_tcp
  txco push shop/_tcp

  # From another workspace, for another tenant
  txco push fleet/_tcp ~/acme --tenant acme`,
	}
	asJSON := jsonFlag(c)
	return remote(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		tree, err := workspace.Scan(dirArg(args[1:]))
		if err != nil {
			return err
		}
		stack := stackArg(args[0])
		tree.ReportSkipped(c.ErrOrStderr(), stack)
		if err := deploy(c, client, tree, *asJSON, stack); err != nil {
			return err
		}
		for _, other := range tree.Stacks() {
			if strings.HasPrefix(other, stack+"/") {
				fmt.Fprintf(c.ErrOrStderr(), "note: %s is a stack of its own and was not pushed\n", plain.Line(other))
			}
		}
		return nil
	})
}

func newApply(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "apply [DIR]",
		Short: "Deploy every stack in a workspace, all or none",
		Long: `Deploy every stack in DIR/OPS and leave them active. One error anywhere changes
nothing. Deployed stacks that the workspace lacks are left as they are.`,
		Example: `  # Deploy everything in ./OPS
  txco apply`,
	}
	asJSON := jsonFlag(c)
	return remote(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		tree, err := workspace.Scan(dirArg(args))
		if err != nil {
			return err
		}
		tree.ReportSkipped(c.ErrOrStderr(), "")
		return deploy(c, client, tree, *asJSON, tree.Stacks()...)
	})
}

// deployment is what push --json prints, for rules with errors too.
type deployment struct {
	Stacks      []control.Pushed    `json:"stacks"`
	Diagnostics []workspace.Finding `json:"diagnostics"`
}

func deploy(c *cobra.Command, client *admin.Client, tree *workspace.Tree, asJSON bool, stacks ...string) error {
	sources, err := tree.Load(stacks...)
	if err != nil {
		return err
	}
	result, err := client.Push(c.Context(), sources)
	diagnostics := result.Warnings
	refused, isRefused := errors.AsType[*lang.RulesError](err)
	if isRefused {
		diagnostics = refused.Diagnostics
	} else if err != nil {
		return err
	}
	errs, _ := tree.Report(c.ErrOrStderr(), diagnostics)
	if isRefused {
		err = fmt.Errorf("%s in the rules; nothing was deployed", plain.Count(errs, "error"))
	}
	if asJSON {
		return errors.Join(err, printJSON(c, deployment{append([]control.Pushed{}, result.Stacks...), tree.Findings(diagnostics)}))
	}
	if err != nil {
		return err
	}
	sayTerms(c, result.Terms)
	for _, p := range result.Stacks {
		say(c, "%s: version %d is active (%s%s)", p.Stack, p.Version, plain.Contents(p.Rules, p.Sinks), remarkOn(p))
	}
	return nil
}

func remarkOn(p control.Pushed) string {
	switch {
	case p.Changed:
		return ""
	case p.Activated:
		return ", put back in service"
	}
	return ", unchanged"
}

// dirArg returns the optional DIR that leads args.
func dirArg(args []string) string {
	if len(args) == 0 {
		return "."
	}
	return args[0]
}

// stackArg returns a stack's name without the slash that a shell completes it with.
func stackArg(name string) string { return strings.TrimSuffix(filepath.ToSlash(name), "/") }
