package route

import (
	"fmt"
	"path"
	"strings"
	"unicode"

	"github.com/txco/txco/route/internal/txcl"
)

// Source is the rule files of one stack.
type Source struct {
	Name  string `json:"name"`
	Files []File `json:"files"`
}

// File is one rule file.
type File struct {
	// Path is slash-separated and starts at a scope folder, as in "0100_GREET/greet.txcl", or
	// is the name alone of a file that begins with SCOPE.
	Path string `json:"path"`
	Text []byte `json:"text"`
}

// Clean returns the file's text as the compiler reads it, however it was saved: with LF, and with
// no byte-order mark or last newline. A file that it cannot read is returned as it is.
func (f File) Clean() string {
	text, err := txcl.File(f).Source()
	if err != nil {
		return string(f.Text)
	}
	return text
}

// SplitPath cuts the slash-separated path of a file or folder below OPS/ at its
// first scope folder. It reports false if the path has none.
func SplitPath(rel string) (stack, rest string, ok bool) { return txcl.SplitPath(rel) }

// Skipped reports whether a folder, given as the rest from SplitPath, is left out
// with all that it holds.
func Skipped(rest string) bool { return txcl.Skipped(rest) }

// IsRuleFile reports whether a file of this name holds a rule.
func IsRuleFile(name string) bool { return txcl.IsRuleFile(name) }

// IsStackFile reports whether a text begins with SCOPE, and so belongs directly in its
// stack's folder.
func IsStackFile(text []byte) bool { return txcl.IsStackFile(text) }

// Diagnostic is an error or a warning about a stack's source.
type Diagnostic struct {
	Stack string `json:"stack"`
	// Path is empty if the stack as a whole is meant.
	Path string `json:"path,omitempty"`
	// Line and Column count from 1, and are 0 if the file as a whole is meant.
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
	Warning bool   `json:"warning,omitempty"`
	Message string `json:"message"`
	// Text is the source line, or part of a long one, and Caret the number of its
	// characters before the place meant.
	Text  string `json:"text,omitempty"`
	Caret int    `json:"caret,omitempty"`
}

// Render returns d as compilers print such things, calling the file by the given
// name. It is safe to write to a terminal, and has no last newline.
func (d Diagnostic) Render(file string) string {
	if d.Line > 0 {
		file = fmt.Sprintf("%s:%d:%d", file, d.Line, d.Column)
	}
	if d.Warning {
		file += ": warning"
	}
	out := printable(file + ": " + d.Message)
	if d.Text != "" {
		out += "\n    " + printable(d.Text) + "\n    " + strings.Repeat(" ", max(0, min(d.Caret, len(d.Text)))) + "^"
	}
	return out
}

// printable replaces, one for one, the characters that a terminal would obey.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsGraphic(r):
			return unicode.ReplacementChar
		}
		return r
	}, s)
}

// RulesError is a refused push.
type RulesError struct {
	// Diagnostics has every error, and the warnings too.
	Diagnostics []Diagnostic `json:"diagnostics"`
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

// LintOptions configures Lint.
type LintOptions struct {
	// Handlers is as in Options.
	Handlers []string
	// Rules, if not nil, is set to the number of rules in the stacks that have no error.
	Rules *int
}

// Lint returns the errors and warnings that pushing the stacks would.
func Lint(sources []Source, options LintOptions) []Diagnostic {
	compiler := txcl.Options{Handlers: options.Handlers}
	for _, source := range sources {
		if _, culprit := txcl.Weigh(source.files(), maxLintWeight, compiler); culprit != "" {
			return []Diagnostic{tooHeavy(source.Name, culprit, maxLintWeight)}
		}
	}
	stacks, diagnostics := compileAll(sources, compiler)
	if options.Rules != nil {
		*options.Rules = countRules(stacks)
	}
	return diagnostics
}

func countRules(stacks []*txcl.Stack) (n int) {
	for _, stack := range stacks {
		if stack != nil {
			n += stack.Rules
		}
	}
	return n
}

// maxLintWeight leaves room for a daemon whose limit has been raised.
const maxLintWeight = 4 * DefaultMaxRuleBytes

func tooHeavy(stack, path string, limit int64) Diagnostic {
	return Diagnostic{Stack: stack, Path: path, Message: fmt.Sprintf("with this rule, what is to be compiled weighs over %d bytes: "+
		"push the stacks one by one, or use fewer rules, or regexes with smaller classes and repeat counts", limit)}
}

// compileAll returns a stack for each source, nil where that has errors.
func compileAll(sources []Source, options txcl.Options) (stacks []*txcl.Stack, diagnostics []Diagnostic) {
	seen := map[string]bool{}
	for _, source := range sources {
		stack, found := source.compile(options)
		if seen[source.Name] {
			stack, found = nil, []Diagnostic{{Stack: source.Name, Message: "this stack is given twice"}}
		}
		seen[source.Name] = true
		stacks, diagnostics = append(stacks, stack), append(diagnostics, found...)
	}
	return stacks, diagnostics
}

func (s Source) files() []txcl.File {
	return mapped(s.Files, func(f File) txcl.File { return txcl.File(f) })
}

func (s Source) compile(options txcl.Options) (*txcl.Stack, []Diagnostic) {
	if err := txcl.CheckStackName(s.Name); err != nil {
		return nil, []Diagnostic{{Stack: s.Name, Message: err.Error()}}
	}
	stack, found := txcl.Compile(s.Name, s.files(), options)
	return stack, mapped(found, func(d txcl.Diagnostic) Diagnostic {
		return Diagnostic{s.Name, d.Path, d.Line, d.Column, d.Warning, d.Message, d.Text, d.Caret}
	})
}
