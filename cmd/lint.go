package cmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/daemon"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/workspace"
	"github.com/txco/txco/route/lang"
)

// lintResult is what lint --json prints.
type lintResult struct {
	Stacks      int                 `json:"stacks"`
	Rules       int                 `json:"rules"`
	Sinks       int                 `json:"sinks,omitempty"`
	Errors      int                 `json:"errors"`
	Warnings    int                 `json:"warnings"`
	Diagnostics []workspace.Finding `json:"diagnostics"`
}

func newLint() *cobra.Command {
	c := &cobra.Command{
		Use:   "lint [DIR]",
		Short: "Check a workspace's rules, with no daemon",
		Long: `Check every stack in DIR/OPS as a push would, and print every error and warning.
Errors exit with 1; warnings alone do not.`,
		Example: `  # Check ./OPS
  txco lint`,
		Args: operands,
	}
	asJSON := jsonFlag(c)
	c.RunE = func(c *cobra.Command, args []string) error {
		result, err := lint(c, dirArg(args))
		if err != nil {
			return err
		}
		if result.Errors > 0 {
			err = fmt.Errorf("%s in the rules", plain.Count(result.Errors, "error"))
		}
		contents := plain.Contents(result.Rules, result.Sinks)
		return printOutcome(c, *asJSON, result, err, "ok: %s in %s, %s", contents, plain.Count(result.Stacks, "stack"), plain.Count(result.Warnings, "warning"))
	}
	return c
}

func lint(c *cobra.Command, dir string) (r lintResult, _ error) {
	tree, err := workspace.Scan(dir)
	if err != nil {
		return r, err
	}
	skipped := tree.ReportSkipped(c.ErrOrStderr(), "")
	sources, err := tree.Load(tree.Stacks()...)
	if err != nil {
		return r, err
	}
	diagnostics, counts := lang.Lint(sources, daemon.Handlers())
	r.Errors, r.Warnings = tree.Report(c.ErrOrStderr(), diagnostics)
	r.Warnings += skipped
	r.Stacks, r.Rules, r.Sinks = len(sources), counts.Rules, counts.Sinks
	r.Diagnostics = append(tree.Findings(diagnostics), tree.Skipped()...)
	return r, nil
}
