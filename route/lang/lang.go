// Package lang is the rule language for tools: it says where rules lie in a workspace, and
// checks them with no store and no socket.
package lang

import (
	"fmt"
	"path"
	"strings"

	"github.com/txco/txco/route/internal/txcl"
)

// Source is the rule files of one stack.
type Source struct {
	Name  string `json:"name"`
	Files []File `json:"files"`
}

// File is one rule file: its Path within its stack, and its Text.
type File = txcl.File

// Diagnostic is an error or a warning about a Source.
type Diagnostic = txcl.Diagnostic

// SplitPath cuts the slash-separated path of a file or folder below OPS/ at its
// first scope folder. It reports false if the path has none.
func SplitPath(rel string) (stack, rest string, ok bool) { return txcl.SplitPath(rel) }

// Skipped reports whether a folder, given as the rest from SplitPath, is left out
// with all that it holds.
func Skipped(rest string) bool { return txcl.Skipped(rest) }

// IsRuleFile reports whether a file of this name holds a rule.
func IsRuleFile(name string) bool { return txcl.IsRuleFile(name) }

// IsStackFile reports whether a text begins with SCOPE, SINK or DEF, and so may lie directly in its
// stack's folder.
func IsStackFile(text []byte) bool { return txcl.IsStackFile(text) }

// RulesError reports mistakes in rules, which refuse a push.
type RulesError struct {
	// Diagnostics has every error, and the warnings too.
	Diagnostics []Diagnostic
}

func (e *RulesError) Error() string {
	var lines []string
	for _, d := range e.Diagnostics {
		if !d.Warning {
			d.Text = ""
			lines = append(lines, d.Render(path.Join(d.Stack, d.Path)))
		}
	}
	return strings.Join(lines, "\n")
}

const (
	// MaxWeight is what the rules of one push may weigh, unless the operator allows more.
	MaxWeight = 32 << 20
	// maxLintWeight leaves room for an operator who does.
	maxLintWeight = 4 * MaxWeight
)

// Counts says how much some stacks declare.
type Counts struct{ Rules, Sinks int }

// Lint returns the errors and warnings that pushing the stacks would, and the Counts
// of the stacks that have no error. Handlers names the protocol handlers, whose verdicts rules may write.
func Lint(sources []Source, handlers []string) ([]Diagnostic, Counts) {
	return LintWith(new(Memo), sources, handlers)
}

// Memo spares LintWith the parsing of files that it has seen.
type Memo = txcl.Memo

// LintWith is Lint, for a caller that lints much the same files again and again.
func LintWith(memo *Memo, sources []Source, handlers []string) (_ []Diagnostic, counts Counts) {
	options := txcl.Options{Handlers: handlers, Memo: memo}
	for _, source := range sources {
		if _, culprit, _ := txcl.WeighText(source.Files, maxLintWeight, options); culprit != "" {
			return TooHeavy(source.Name, culprit, maxLintWeight).Diagnostics, Counts{}
		}
	}
	stacks, diagnostics := Compile(sources, options)
	for i, stack := range stacks {
		if stack == nil {
			continue
		}
		if files := sources[i].Files; stack.Bytes > maxLintWeight {
			return TooHeavy(sources[i].Name, files[len(files)-1].Path, maxLintWeight).Diagnostics, Counts{}
		}
		counts.Rules += stack.Rules
		counts.Sinks += len(stack.Sinks)
	}
	return diagnostics, counts
}

// TooHeavy returns the error for a file that takes the weight of rules over a limit.
func TooHeavy(stack, path string, limit int64) *RulesError {
	return &RulesError{[]Diagnostic{{Stack: stack, Path: path, Message: fmt.Sprintf("with this rule, what is to be compiled weighs over %d bytes: "+
		"push the stacks one by one, or use fewer rules, or regexes with smaller classes and repeat counts", limit)}}}
}

// Compile returns a stack for each source, which is nil if that source has errors. It is for
// the packages under route; others call Lint.
func Compile(sources []Source, options txcl.Options) (stacks []*txcl.Stack, diagnostics []Diagnostic) {
	seen := map[string]bool{}
	for _, source := range sources {
		var stack *txcl.Stack
		var found []Diagnostic
		switch err := txcl.CheckStackName(source.Name); {
		case seen[source.Name]:
			found = []Diagnostic{{Message: "this stack is given twice"}}
		case err != nil:
			found = []Diagnostic{{Message: err.Error()}}
		default:
			stack, found = txcl.Compile(source.Name, source.Files, options)
		}
		seen[source.Name] = true
		stacks = append(stacks, stack)
		for _, d := range found {
			d.Stack = source.Name
			diagnostics = append(diagnostics, d)
		}
	}
	return stacks, append(txcl.Reconcile(stacks, diagnostics), txcl.MisspeltStreams(stacks)...)
}

// Place is where a rule lies in its stack. Both lines are the rule's, and count from 1.
type Place struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	EndLine int    `json:"end_line"`
}

// Locate finds the rule that errors call by a name, such as shop/_tcp/greet. Handlers is as for Lint.
func Locate(source Source, rule string, handlers []string) (Place, bool) {
	options := txcl.Options{Handlers: handlers}
	if _, culprit := txcl.Weigh(source.Files, maxLintWeight, options); culprit != "" {
		return Place{}, false
	}
	stack, _ := txcl.Compile(source.Name, source.Files, options)
	if stack == nil {
		return Place{}, false
	}
	for _, scope := range stack.Scopes {
		for _, r := range scope.Rules {
			if r.ID == rule {
				return Place{r.File, r.Line, r.EndLine}, true
			}
		}
	}
	return Place{}, false
}
