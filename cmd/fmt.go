package cmd

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/workspace"
	"github.com/txco/txco/route/lang"
)

// stdinName is what messages call the file "-".
const stdinName = "<stdin>"

func newFmt() *cobra.Command {
	c := &cobra.Command{
		Use:   "fmt [PATH...]",
		Short: "Rewrite rule files in the one style",
		Long: `Format the rules of ./OPS, or of each PATH: a file, a workspace or any other folder. The files
that change are listed. The PATH - formats stdin to stdout. A file with a syntax error is
reported and left alone, and the exit code is then 1.`,
		Example: `  # Format ./OPS
  txco fmt

  # Fail a build if a file is not formatted
  txco fmt --check`,
		Args: cobra.ArbitraryArgs,
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return []string{"txcl"}, cobra.ShellCompDirectiveFilterFileExt
		},
	}
	check := c.Flags().Bool("check", false, "only print the diff, and exit with 1 if there is one")
	asJSON := jsonFlag(c)
	c.RunE = func(c *cobra.Command, args []string) error {
		f := &formatter{cmd: c, check: *check, asJSON: *asJSON, result: fmtResult{Changed: []string{}, Diagnostics: []workspace.Finding{}}}
		return f.run(args)
	}
	return c
}

// fmtResult is what fmt --json prints.
type fmtResult struct {
	Files       int                 `json:"files"`
	Changed     []string            `json:"changed"`
	Diagnostics []workspace.Finding `json:"diagnostics"`
}

// formatter is one run of txco fmt.
type formatter struct {
	cmd           *cobra.Command
	check, asJSON bool

	result fmtResult
	failed int // how many files were left alone because of an error
}

func (f *formatter) run(paths []string) error {
	switch {
	case !slices.Contains(paths, "-"):
		files, err := f.ruleFiles(paths)
		if err != nil {
			return err
		}
		for _, file := range files {
			f.file(file)
		}
	case len(paths) > 1:
		return usagef("- stands for stdin, and takes no other PATH beside it")
	case f.asJSON && !f.check:
		return usagef("- prints the formatted rules, which are not JSON; drop --json, or add --check")
	default:
		if err := f.stdin(); err != nil {
			return err
		}
	}
	if f.asJSON {
		return errors.Join(f.verdict(), printJSON(f.cmd, f.result))
	}
	return f.verdict()
}

// ruleFiles returns the files that paths stand for, each once. With no path, they are those of ./OPS.
func (f *formatter) ruleFiles(paths []string) (files []string, _ error) {
	if len(paths) == 0 {
		if _, err := workspace.Scan("."); err != nil {
			return nil, err
		}
		paths = []string{"."}
	}
	for _, path := range paths {
		found, skipped, err := workspace.Find(path)
		if err != nil {
			return nil, err
		}
		for _, finding := range skipped {
			f.report(finding)
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("%s holds no rules; name a .txcl file, or a folder that has some", plain.Line(path))
		}
		files = append(files, found...)
	}
	slices.Sort(files)
	return slices.Compact(files), nil
}

func (f *formatter) stdin() error {
	text, err := io.ReadAll(io.LimitReader(f.cmd.InOrStdin(), maxStdinBytes+1))
	if err != nil {
		return err
	}
	if len(text) > maxStdinBytes {
		return fmt.Errorf("stdin holds over %d MiB, the most for a file of rules: split it", maxStdinBytes>>20)
	}
	f.result.Files++
	formatted, diagnostics := lang.Format(text)
	switch {
	case diagnostics != nil:
		f.fail(stdinName, diagnostics...)
	case !f.check:
		_, err = f.cmd.OutOrStdout().Write(formatted)
	case !bytes.Equal(text, formatted):
		f.changed(stdinName, text, formatted)
	}
	return err
}

func (f *formatter) file(name string) {
	f.result.Files++
	text, err := workspace.Read(name)
	if err != nil {
		f.fail(name, lang.Diagnostic{Message: err.Error()})
		return
	}
	formatted, diagnostics := lang.Format(text)
	if diagnostics != nil {
		f.fail(name, diagnostics...)
		return
	}
	if bytes.Equal(text, formatted) {
		return
	}
	if !f.check {
		if err := workspace.Rewrite(name, formatted); err != nil {
			f.fail(name, lang.Diagnostic{Message: err.Error()})
			return
		}
	}
	f.changed(name, text, formatted)
}

// changed reports a file that was not in the style.
func (f *formatter) changed(name string, text, formatted []byte) {
	f.result.Changed = append(f.result.Changed, name)
	switch {
	case f.asJSON:
	case f.check:
		fmt.Fprint(f.cmd.OutOrStdout(), printableDiff(name, text, formatted))
	default:
		say(f.cmd, "%s", name)
	}
}

// printableDiff shows a CR only if the text mixes line endings, since it may then be all that changes in a line.
func printableDiff(name string, text, formatted []byte) string {
	patch := string(diff.Diff(plain.Line(name), text, plain.Line(name), formatted))
	if bytes.Count(text, []byte("\r\n")) == bytes.Count(text, []byte("\n")) {
		patch = strings.ReplaceAll(patch, "\r\n", "\n")
	}
	return plain.Text(patch)
}

// fail reports why a file is left alone.
func (f *formatter) fail(name string, diagnostics ...lang.Diagnostic) {
	f.failed++
	for _, d := range diagnostics {
		f.report(workspace.Finding{File: name, Diagnostic: d})
	}
}

func (f *formatter) report(finding workspace.Finding) {
	fmt.Fprintln(f.cmd.ErrOrStderr(), finding.Render(finding.File))
	f.result.Diagnostics = append(f.result.Diagnostics, finding)
}

func (f *formatter) verdict() error {
	switch {
	case f.failed > 0:
		return fmt.Errorf("%s could not be formatted", plain.Count(f.failed, "file"))
	case f.check && len(f.result.Changed) > 0:
		return fmt.Errorf("%s would change; run this without --check", plain.Count(len(f.result.Changed), "file"))
	}
	return nil
}
