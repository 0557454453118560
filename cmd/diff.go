package cmd

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/daemon"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/workspace"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/lang"
)

var errDiffers = errors.New("a push would change the stack")

func newDiff(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:               "diff STACK [DIR]",
		Short:             "Show what a push would change",
		ValidArgsFunction: completeFromWorkspace,
		Long: `Compare a stack's current version with DIR/OPS/STACK, as a unified diff. Line endings
and byte-order marks make no difference, as they make none to a push.`,
		Example: `  txco diff shop/_tcp

  # Fail a script if the daemon has other rules
  txco diff shop/_tcp --exit-code`,
	}
	exitCode := c.Flags().Bool("exit-code", false, "exit with 1 if a push would change anything, and with 2 for a failure")
	remote(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		changes, err := showDiff(c, client, stackArg(args[0]), dirArg(args[1:]))
		if err == nil && changes && *exitCode {
			return errDiffers
		}
		return err
	})
	run := c.RunE // which can also fail before it has a client
	c.RunE = func(c *cobra.Command, args []string) error {
		err := run(c, args)
		if *exitCode && err != nil && !errors.Is(err, errDiffers) {
			return troubleError{err}
		}
		return err
	}
	return c
}

func showDiff(c *cobra.Command, client *admin.Client, stack, dir string) (changes bool, _ error) {
	tree, err := workspace.Scan(dir)
	if err != nil {
		return false, err
	}
	tree.ReportSkipped(c.ErrOrStderr(), stack)
	local, err := tree.Load(stack)
	if err != nil {
		return false, err
	}
	deployed, source, err := currentVersion(c, client, stack)
	if err != nil {
		return false, err
	}
	before, after := textsOf(source), textsOf(local[0])
	paths := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		old, existed := before[path]
		text, exists := after[path]
		name := stack + "/" + path
		patch := diff.Diff(choose(existed, "deployed/"+name, "/dev/null"), old, choose(exists, "OPS/"+name, "/dev/null"), text)
		fmt.Fprint(c.OutOrStdout(), plain.Text(string(patch)))
		changes = changes || patch != nil
	}
	diagnostics, _ := lang.Lint(local, daemon.Handlers())
	if errs, _ := tree.Report(c.ErrOrStderr(), diagnostics); errs > 0 {
		return changes, fmt.Errorf("%s in the rules; a push would be refused", plain.Count(errs, "error"))
	}
	switch {
	case deployed.Version == 0:
		remark(c, "note: %s has not been pushed yet", stack)
	case !deployed.Active:
		remark(c, "note: %s is inactive, and a push would activate it", stack)
	case !changes:
		remark(c, "note: version %d of %s has these rules already", deployed.Version, stack)
	}
	return changes || !deployed.Active, nil
}

// currentVersion returns zero values for a stack that has never been pushed.
func currentVersion(c *cobra.Command, client *admin.Client, name string) (control.Stack, lang.Source, error) {
	status, err := client.Status(c.Context())
	i := slices.IndexFunc(status.Stacks, func(s control.Stack) bool { return s.Name == name })
	if err != nil || i < 0 {
		return control.Stack{}, lang.Source{}, err
	}
	source, err := client.Pull(c.Context(), name, status.Stacks[i].Version)
	return status.Stacks[i], source, err
}

// textsOf returns a stack's files in the form that decides whether a push makes a new version.
func textsOf(source lang.Source) map[string][]byte {
	texts := map[string][]byte{}
	for _, file := range source.Files {
		text, err := file.Source()
		if err != nil {
			text = string(file.Text)
		}
		texts[file.Path] = []byte(text + "\n")
	}
	return texts
}
