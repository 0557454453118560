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
	"github.com/txco/txco/route/internal/txcl/resolve"
)

// MaxRuleBytes bounds one rule file.
const MaxRuleBytes = 1 << 20

// File is one file of a stack, at a slash-separated path within it.
type File struct {
	Path string
	Text []byte
}

// Stack is a compiled stack.
type Stack struct {
	Name   string
	Parent string   // the stack that this one falls back to, or ""
	Scopes []*Scope // in rising order
	Guard  envelope.Guard
	Layout envelope.Layout
	Rules  int
	Hints  Hints
	// Redacts reports whether any rule has the option redact or omit.
	Redacts bool
	// Digest identifies the content, however its files were saved.
	Digest string
	// Bytes is what it counts against its tenant: see Weigh.
	Bytes int64

	regexSteps int // the compiled size of its regexes
}

// Scope is the rules that share a number.
type Scope struct {
	Stack  *Stack
	Number int
	Stage  string  // "stack/number"
	Next   *Scope  // the stack's following scope, or nil
	Rules  []*Rule // highest priority first, then by name

	tested  map[string]*probe // one for each path that a WHEN reads; nil once linked
	indexes []*index
	others  []int // the rules that no index covers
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
	Ops      map[string]*resolve.Op
	// Pause, if not nil, is called between rules. Its error ends the work.
	Pause func() error
}

func (o *Options) pause() error {
	if o.Pause == nil {
		return nil
	}
	return o.Pause()
}

// Compile compiles the files of one stack. The Stack is nil if any Diagnostic is an error.
func Compile(name string, files []File, options Options) (*Stack, []Diagnostic) {
	stack := &Stack{Name: name, Parent: Parent(name), Guard: envelope.Guard{Handlers: options.Handlers, Boot: name == BootStack}}
	b := builder{stack: stack, scopes: map[int]*Scope{}, paths: map[string]string{}, effects: map[*Rule]effects{}}
	b.names = resolve.Stack{Guard: stack.Guard, Layout: &stack.Layout, Ops: options.Ops, Functions: functionNames}
	digest := sha256.New()
	for _, file := range slices.SortedFunc(slices.Values(files), func(a, b File) int { return cmp.Compare(a.Path, b.Path) }) {
		if err := options.pause(); err != nil {
			return nil, []Diagnostic{{Message: err.Error()}}
		}
		stack.Bytes += file.weight()
		src, err := b.add(file)
		switch {
		case err == nil:
			fmt.Fprintf(digest, "%q %d\n%s", file.Path, len(src), src)
		case !errors.Is(err, errIgnored):
			b.diagnostics = append(b.diagnostics, Diagnostic{Path: file.Path, Message: err.Error()})
		}
	}
	if slices.ContainsFunc(b.diagnostics, func(d Diagnostic) bool { return !d.Warning }) {
		return nil, b.diagnostics
	}
	stack.Digest = hex.EncodeToString(digest.Sum(nil))
	b.link()
	b.warnOfLoops()
	return stack, b.diagnostics
}

type builder struct {
	stack       *Stack
	names       resolve.Stack
	scopes      map[int]*Scope
	paths       map[string]string // of the rules so far, by stage and name
	effects     map[*Rule]effects
	diagnostics []Diagnostic
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// source returns the file's text in clean form.
func (f File) source() (string, error) {
	if len(f.Text) > MaxRuleBytes {
		return "", fmt.Errorf("a rule may be %d bytes, and this is %d: split it", MaxRuleBytes, len(f.Text))
	}
	src, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(f.Text))
	if err != nil {
		return "", fmt.Errorf("save the file as UTF-8: %w", err)
	}
	return strings.TrimRight(lineEnds.Replace(src), "\n"), nil
}

// add compiles one file into its scope, and returns its text in clean form.
func (b *builder) add(file File) (string, error) {
	number, name, err := place(file.Path)
	if err != nil {
		return "", err
	}
	src, err := file.source()
	if err != nil {
		return "", err
	}

	scope := b.scopes[number]
	if scope == nil {
		scope = &Scope{Stack: b.stack, Number: number, Stage: b.stack.Name + "/" + strconv.Itoa(number), tested: map[string]*probe{}}
		b.scopes[number] = scope
	}
	rule := &Rule{Name: name, ID: b.stack.Name + "/" + name, Scope: scope}
	found, effects := b.compileRule(rule, file.Path, src)
	b.diagnostics, b.effects[rule] = append(b.diagnostics, found...), effects

	key := scope.Stage + "/" + name
	if other, taken := b.paths[key]; taken {
		return "", fmt.Errorf("scope %d already has a rule named %s, in %s: rename one", number, name, other)
	}
	b.paths[key] = file.Path
	scope.Rules = append(scope.Rules, rule)
	b.stack.Rules++
	return src, nil
}

func (b *builder) link() {
	b.stack.Layout.Seal()
	var previous *Scope
	for _, number := range slices.Sorted(maps.Keys(b.scopes)) {
		scope := b.scopes[number]
		slices.SortFunc(scope.Rules, func(a, b *Rule) int {
			return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Name, b.Name))
		})
		scope.buildIndexes()
		if scope.tested = nil; previous != nil {
			previous.Next = scope
		}
		b.stack.Scopes, previous = append(b.stack.Scopes, scope), scope
	}
}
