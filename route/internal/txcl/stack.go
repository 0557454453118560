// Package txcl owns the rule language: where rules lie in a stack, what their
// clauses and functions mean, and which mistakes refuse a push. It compiles each
// rule once, into closures, and does no I/O. What is compiled never changes, so
// any number of runs may share it.
package txcl

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/lint"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// MaxRuleBytes bounds one file of rules.
const MaxRuleBytes = 1 << 20

// File is one file of a stack, at a slash-separated path within it.
type File struct {
	Path string `json:"path"`
	Text []byte `json:"text"`
}

// Stack is a compiled stack.
type Stack struct {
	Name   string
	Parent string   // the stack that this one falls back to, or ""
	Scopes []*Scope // in rising order
	Guard  envelope.Guard
	Layout envelope.Layout
	Rules  int
	Sinks  []Sink // by name
	// Appends has the stream of each rule that appends, or "" where a run computes the name.
	Appends []string
	Hints   Hints
	// Redacts reports whether any rule has the option redact or omit.
	Redacts bool
	// ReadsError reports whether any rule reads .error, and so expects to find an op's failure there.
	ReadsError bool
	// Digest identifies the content, however its files were saved.
	Digest string
	// Bytes is what it counts against its tenant: see Weigh.
	Bytes int64

	exports     lint.Exports
	sinkStreams []sinkStream
}

// Scope is the rules that share a number.
type Scope struct {
	Stack  *Stack
	Number int
	Stage  string  // "stack/number"
	Next   *Scope  // the stack's following scope, or nil
	Rules  []*Rule // highest priority first, then by name
	// FallsBack is set for the last scope of a stack that has a parent.
	FallsBack bool
	// Work is what a Match counts as, besides what it has counted itself.
	Work int

	tested map[string]probe // one for each path that a WHEN reads; nil once linked

	all []candidate // one for each of Rules

	// Either every rule is a candidate, or there are indexes.
	candidates *candidate
	indexes    []*index
	others     []int // the rules that no index covers
}

// From returns the first scope at or above number, or nil.
func (s *Stack) From(number int) *Scope {
	if len(s.Scopes) > 0 && s.Scopes[0].Number >= number {
		return s.Scopes[0]
	}
	i, _ := slices.BinarySearchFunc(s.Scopes, number, func(sc *Scope, n int) int { return cmp.Compare(sc.Number, n) })
	if i == len(s.Scopes) {
		return nil
	}
	return s.Scopes[i]
}

// Options says what rules may use.
type Options struct {
	Handlers []string // the protocol handlers, whose verdicts they may write
	// Stored is set for a stack that a push has accepted already.
	Stored bool
	// Pause, if not nil, is called between rules. Its error ends the work.
	Pause func() error
	Memo  *Memo // may be nil
}

func (o *Options) pause() error {
	if o.Pause == nil {
		return nil
	}
	return o.Pause()
}

// Compile compiles the files of one stack. The Stack is nil if any Diagnostic is an error.
func Compile(name string, files []File, options Options) (*Stack, []Diagnostic) {
	b := newBuilder(name, options)
	b.build(files)
	if err := options.pause(); err != nil {
		return nil, []Diagnostic{{Message: err.Error()}}
	}
	if b.failed {
		return nil, b.diagnostics
	}
	rules := b.link()
	if err := b.followKeys(rules); err != nil {
		return nil, []Diagnostic{{Message: err.Error()}}
	}
	b.stack.exports = lint.Stack(name, b.stack.Guard, rules, func() (*lint.Source, error) {
		culprit, err := b.stack.rehearseConnect()
		return b.linted[culprit], err
	})
	return b.stack, b.diagnostics
}

type builder struct {
	stackCompiler
	options     Options
	stack       *Stack
	names       resolve.Stack
	scopes      map[int]*Scope
	paths       map[string]string // of the rules so far, by stage and name
	sinkPaths   map[string]string // of the sinks so far, by name
	linted      map[*Rule]*lint.Source
	diagnostics []Diagnostic
	failed      bool // whether an error has been found
}

func newBuilder(name string, options Options) *builder {
	stack := &Stack{Name: name, Parent: Parent(name), Guard: envelope.Guard{Handlers: options.Handlers, Boot: name == BootStack}}
	return &builder{
		stackCompiler: stackCompiler{new(builtin.Regexes), map[*resolve.Def]*function{}},
		options:       options, stack: stack, names: resolve.Stack{Guard: stack.Guard, Layout: &stack.Layout},
		scopes: map[int]*Scope{}, paths: map[string]string{}, sinkPaths: map[string]string{}, linted: map[*Rule]*lint.Source{},
	}
}

// build compiles the functions of all the files, and then their rules and sinks. It stops early if Pause fails.
func (b *builder) build(files []File) {
	sources := b.readAll(files)
	if err := b.addDefs(sources); err != nil {
		b.reportFile("", err)
		return
	}
	for _, src := range sources {
		b.reportFile(src.path, b.add(src))
	}
	for _, src := range sources {
		b.reportDefs(src)
	}
	b.stack.Bytes += b.regexes.Weight + b.names.CallWeight
	slices.SortStableFunc(b.diagnostics, func(a, b Diagnostic) int {
		return cmp.Or(cmp.Compare(a.Path, b.Path), a.Line-b.Line, a.Column-b.Column)
	})
}

func (b *builder) compiler(src *source, findings *resolve.Findings) *compiler {
	return &compiler{stackCompiler: b.stackCompiler, source: src, Findings: findings}
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Source returns the file's text in clean form.
func (f File) Source() (string, error) {
	if len(f.Text) > MaxRuleBytes {
		return "", fmt.Errorf("a file of rules may be %d bytes, and this is %d: split it", MaxRuleBytes, len(f.Text))
	}
	src, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(f.Text))
	if err != nil {
		return "", fmt.Errorf("save the file as UTF-8: %w", err)
	}
	return strings.TrimRight(lineEnds.Replace(src), "\n"), nil
}

// IsStackFile reports whether a file begins with SCOPE, SINK or DEF, and so may lie directly in its
// stack's folder.
func IsStackFile(text []byte) bool {
	src, _ := File{Text: text[:min(len(text), MaxRuleBytes)]}.Source()
	return syntax.IsStackFile(src)
}

// maxReports bounds the errors, and apart from them the warnings, of one file.
const maxReports = 50

func (b *builder) report(file *source, e syntax.Error, warning bool) {
	count := &file.errors
	if warning {
		count = &file.warnings
	}
	*count++
	b.failed = b.failed || !warning
	if *count <= maxReports {
		d := diagnose(file.path, file.text, e)
		d.Warning = warning
		b.diagnostics = append(b.diagnostics, d)
	}
}

// warnUnless reports a warning that Reconcile drops if another stack hands on a top-level key.
func (b *builder) warnUnless(file *source, e syntax.Error, key string) {
	before := len(b.diagnostics)
	b.report(file, e, true)
	if len(b.diagnostics) > before {
		b.diagnostics[before].unless = key
	}
}

// Reconcile drops the warnings about a key that another of the stacks may write before it passes
// a run on. Each Diagnostic must have its Stack. A stack may be nil.
func Reconcile(stacks []*Stack, diagnostics []Diagnostic) []Diagnostic {
	return slices.DeleteFunc(diagnostics, func(d Diagnostic) bool {
		return d.unless != "" && slices.ContainsFunc(stacks, func(s *Stack) bool {
			// What a stack with errors writes is not known.
			return s == nil || s.Name != d.Stack && (s.exports.Jumps || s.Parent != "") && s.exports.Has(d.unless)
		})
	})
}

func (b *builder) reportAll(file *source, findings resolve.Findings) {
	for i, e := range slices.Concat(findings.Errors, findings.Warnings) {
		b.report(file, e, i >= len(findings.Errors))
	}
}

// reportFile reports an error, which may be nil, that concerns a file as a whole.
func (b *builder) reportFile(path string, err error) {
	if err != nil && !errors.Is(err, errIgnored) {
		b.failed = true
		b.diagnostics = append(b.diagnostics, Diagnostic{Path: path, Message: err.Error()})
	}
}

// readAll parses the files in order of path, and gives the stack its digest.
func (b *builder) readAll(files []File) (sources []*source) {
	digest := sha256.New()
	for _, file := range slices.SortedFunc(slices.Values(files), func(a, b File) int { return cmp.Compare(a.Path, b.Path) }) {
		if err := b.options.pause(); err != nil {
			b.reportFile("", err)
			return nil
		}
		b.stack.Bytes += file.weight()
		src, text, err := b.read(file)
		b.reportFile(file.Path, err)
		if err == nil {
			fmt.Fprintf(digest, "%q %d\n%s", file.Path, len(text), text)
			sources = append(sources, src)
		}
	}
	b.stack.Digest = hex.EncodeToString(digest.Sum(nil))
	return sources
}

// read parses and lowers one file, and also returns its text in clean form.
func (b *builder) read(file File) (*source, string, error) {
	at, err := place(file.Path)
	if err != nil {
		return nil, "", err
	}
	text, err := file.Source()
	if err != nil {
		return nil, "", err
	}
	known, found := b.options.Memo.get(file)
	tree := known.tree
	if !found {
		tree = syntax.Parse(text)
	}
	if err := at.suits(tree); err != nil {
		return nil, "", err
	}
	lowered := resolve.Lower(tree)
	b.stack.Bytes += weighTree(tree, lowered)

	src := &source{File: lowered, path: file.Path, text: hidePasswords(text, lowered.Sinks), at: at, sound: tree.Errors == nil}
	b.reportSyntax(src, tree)
	return src, text, nil
}

// addDefs resolves and compiles the functions, each after those that it calls.
func (b *builder) addDefs(sources []*source) error {
	var defs []*resolve.Def
	sourceOf := map[*resolve.Def]*source{}
	for _, src := range sources {
		for _, def := range src.Defs {
			defs, sourceOf[def] = append(defs, def), src
			if other := b.names.Define(def); other != nil {
				def.Errorf(def.Pos, "the stack already has a function named &%s, at %s: rename one", def.Name, sourceOf[other].place(other.Pos))
			}
		}
	}
	for _, def := range b.names.Order(defs) {
		if err := b.options.pause(); err != nil {
			return err
		}
		var known value.Value
		b.names.ResolveDef(def)
		if def.Body != nil && len(def.Errors) == 0 {
			known = b.compiler(sourceOf[def], &def.Findings).compileDef(def)
		}
		def.Summarize(known)
		b.failed = b.failed || len(def.Errors) > 0
	}
	return nil
}

// reportDefs comes last, when it is known what calls each function. An error elsewhere may hide a call.
func (b *builder) reportDefs(src *source) {
	for _, def := range src.Defs {
		if !b.failed && b.options.pause() == nil {
			lint.Def(def, b.options.Handlers)
		}
		b.reportAll(src, def.Findings)
	}
}

// add compiles a file's rules into their scopes, and its sinks.
func (b *builder) add(src *source) (err error) {
	for _, rule := range src.Rules {
		if err := b.options.pause(); err != nil {
			return err
		}
		if src.at.inScope {
			rule.Scope = src.at.scope
		}
		err = cmp.Or(err, b.addRule(src, rule, cmp.Or(rule.Name, src.at.name)))
	}
	for _, sink := range src.Sinks {
		err = cmp.Or(err, b.options.pause())
		b.addSink(src, sink)
	}
	return err
}

// addRule resolves, compiles and lints a rule. It returns an error only if that concerns the file as a whole.
func (b *builder) addRule(src *source, tree *resolve.Rule, name string) error {
	scope := b.scopes[tree.Scope]
	if scope == nil {
		scope = &Scope{Stack: b.stack, Number: tree.Scope, Stage: b.stack.Name + "/" + strconv.Itoa(tree.Scope), tested: map[string]probe{}}
		b.scopes[tree.Scope] = scope
	}
	rule := &Rule{Name: name, ID: b.stack.Name + "/" + name, Scope: scope, File: src.path}
	rule.Line, rule.EndLine = src.line(tree.Span.Start), src.line(max(tree.Span.Start, tree.Span.End-1))
	b.names.Resolve(tree, scope.Stage)
	rule.compile(tree, b.compiler(src, &tree.Findings))
	if src.sound && len(tree.Errors) == 0 {
		lint.Rule(tree, b.options.Handlers, b.options.Stored)
	}
	b.reportAll(src, tree.Findings)
	b.linted[rule] = &lint.Source{Rule: tree, Name: name, Warn: func(e syntax.Error, unless string) { b.warnUnless(src, e, unless) }}

	key := scope.Stage + "/" + name
	if other, taken := b.paths[key]; taken {
		err := fmt.Errorf("scope %d already has a rule named %s, in %s: rename one", scope.Number, name, other)
		if tree.Name == "" {
			return err
		}
		b.report(src, syntax.Error{Pos: tree.Pos, Message: err.Error()}, false)
	}
	b.paths[key] = src.path
	scope.Rules = append(scope.Rules, rule)
	b.stack.Rules++
	return nil
}

// addSink resolves and compiles a sink, unless a syntax error may have left out a part of it.
func (b *builder) addSink(src *source, tree *resolve.Sink) {
	if !src.sound {
		return
	}
	if other, taken := b.sinkPaths[tree.Name]; taken {
		tree.Errorf(tree.Pos, "the stack already has a sink named %s, in %s: rename one", tree.Name, other)
	}
	b.sinkPaths[tree.Name] = src.path
	b.names.ResolveSink(tree)
	if len(tree.Errors) == 0 {
		sink := compileSink(tree, b.compiler(src, &tree.Findings))
		b.stack.Sinks = append(b.stack.Sinks, sink)
		b.noteSinkStream(src, tree, sink.Stream)
	}
	b.reportAll(src, tree.Findings)
}

// link puts the scopes and their rules in order, and returns the rules' sources in that order.
func (b *builder) link() (rules []*lint.Source) {
	slices.SortFunc(b.stack.Sinks, func(a, b Sink) int { return cmp.Compare(a.Name, b.Name) })
	b.stack.Layout.Seal()
	var previous *Scope
	for _, number := range slices.Sorted(maps.Keys(b.scopes)) {
		scope := b.scopes[number]
		slices.SortFunc(scope.Rules, func(a, b *Rule) int {
			return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
		})
		for _, rule := range scope.Rules {
			rules = append(rules, b.linted[rule])
		}
		scope.frameRivalReplies()
		scope.buildIndexes()
		scope.tested = nil
		if previous != nil {
			previous.Next = scope
		}
		b.stack.Scopes, previous = append(b.stack.Scopes, scope), scope
	}
	if previous != nil {
		previous.FallsBack = b.stack.Parent != ""
	}
	return rules
}
