// Package workspace reads the stacks in a directory's OPS folder.
package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route/lang"
)

const (
	opsFolder = "OPS"

	// maxBytes bounds the rule text of one Load, and so of one push.
	maxBytes = 32 << 20
	// maxEntries bounds a scan, which links could otherwise multiply.
	maxEntries = 100_000
)

// Tree lists the rule files of a workspace. It holds no text but what Overlay gives it.
type Tree struct {
	root    string              // the OPS folder
	rules   map[string][]string // by stack; paths are relative to the stack
	strays  []stray
	folders []string // where a change could alter the rules
	entries int
	unsaved map[string][]byte // by file name; see Overlay
}

// stray is a file that looks like a rule but is not taken for one.
type stray struct{ path, why string }

const noScope = "it is in no scope folder; move it to one, such as OPS/STACK/100/, or begin it with SCOPE, SINK or DEF in OPS/STACK/"

// Scan lists the stacks below dir/OPS, following symbolic links. With an error, it returns as much
// of the tree as it saw.
func Scan(dir string) (*Tree, error) {
	t := &Tree{root: filepath.Join(dir, opsFolder), rules: map[string][]string{}}
	info, err := os.Stat(t.root)
	if errors.Is(err, fs.ErrPermission) {
		return t, err
	}
	if err != nil || !info.IsDir() {
		return t, fmt.Errorf("there is no folder %s; %s", plain.Line(t.root), plain.Line(wayToRules(dir)))
	}
	return t, t.walk("", []fs.FileInfo{info})
}

// Holding returns the workspace whose OPS folder is, or is the nearest above, an absolute path.
func Holding(name string) (dir string, found bool) {
	for ; name != filepath.Dir(name); name = filepath.Dir(name) {
		if filepath.Base(name) != opsFolder {
			continue
		}
		if info, err := os.Stat(name); err == nil && info.IsDir() {
			return filepath.Dir(name), true
		}
	}
	return "", false
}

// wayToRules says what to do about a dir that has no OPS folder.
func wayToRules(dir string) string {
	abs, _ := filepath.Abs(dir) // without it, only the general advice is left
	if holder, found := Holding(abs); found {
		return "name the directory that holds OPS, which is " + holder
	}
	return "name the directory that holds OPS, or start one here with `txco init shop`"
}

// walk visits folder, a slash-separated path below OPS; open holds it and its ancestors.
func (t *Tree) walk(folder string, open []fs.FileInfo) error {
	stack, rest, inScope := lang.SplitPath(folder)
	if inScope && lang.Skipped(rest) {
		return nil
	}
	if !inScope {
		stack = folder
	}
	t.folders = append(t.folders, t.File(folder))
	entries, err := os.ReadDir(t.File(folder))
	if err != nil {
		return err
	}
	t.entries += len(entries)
	if t.entries > maxEntries {
		return fmt.Errorf("%s holds over %d files and folders; keep only rules there", plain.Line(t.root), maxEntries)
	}
	for _, entry := range entries {
		name, rel := entry.Name(), path.Join(folder, entry.Name())
		var info fs.FileInfo // a plain file in a scope needs none, and there may be thousands
		if !inScope || !entry.Type().IsRegular() {
			info, _ = os.Stat(t.File(rel)) // a broken link is no folder; if it is named like a rule, Load reports it
		}
		isFolder := info != nil && info.IsDir()
		switch {
		case isLitter(name, isFolder):
		case isFolder:
			if slices.ContainsFunc(open, func(o fs.FileInfo) bool { return os.SameFile(o, info) }) {
				return fmt.Errorf("%s links back to a folder that holds it; remove the link", plain.Line(t.File(rel)))
			}
			if err := t.walk(rel, append(open, info)); err != nil {
				return err
			}
		case !lang.IsRuleFile(name):
			if lang.IsRuleFile(strings.ToLower(name)) {
				t.strays = append(t.strays, stray{rel, "only the lower-case suffix .txcl makes a rule; rename it"})
			}
		case !inScope && (folder == "" || !isStackFile(t.File(rel), info)):
			t.strays = append(t.strays, stray{rel, noScope})
		default:
			t.rules[stack] = append(t.rules[stack], path.Join(rest, name))
			if entry.Type() == fs.ModeSymlink {
				if target, err := filepath.EvalSymlinks(t.File(rel)); err == nil {
					t.folders = append(t.folders, filepath.Dir(target))
				}
			}
		}
	}
	return nil
}

// isStackFile reports whether a file outside any scope folder holds rules. So it is taken
// to if it cannot be read, for Load to say why.
func isStackFile(file string, info fs.FileInfo) bool {
	if info == nil || !info.Mode().IsRegular() {
		return false
	}
	text, err := readRule(file, maxBytes)
	return err != nil || lang.IsStackFile(text)
}

// isLitter reports what tools leave beside rules: hidden folders, Emacs locks
// and the attribute files of macOS.
func isLitter(name string, isFolder bool) bool {
	return isFolder && name[0] == '.' || strings.HasPrefix(name, ".#") || strings.HasPrefix(name, "._")
}

// File returns the name that a slash-separated path below OPS has here.
func (t *Tree) File(parts ...string) string {
	return filepath.Join(t.root, filepath.FromSlash(path.Join(parts...)))
}

// Stacks returns the names of the stacks that have rules, sorted.
func (t *Tree) Stacks() []string { return slices.Sorted(maps.Keys(t.rules)) }

// Choose finds the stack that a user means by a name: its line inlet if it has one.
func Choose(stacks []string, name string) (string, error) {
	for _, stack := range []string{name + "/_tcp", name} {
		if slices.Contains(stacks, stack) {
			return stack, nil
		}
	}
	return "", fmt.Errorf("there is no stack %q; the workspace has %s", name, plain.Line(strings.Join(stacks, ", ")))
}

// Load reads the rules of the named stacks. A tree without rules is an error.
func (t *Tree) Load(stacks ...string) ([]lang.Source, error) {
	if len(t.rules) == 0 {
		return nil, fmt.Errorf("%s holds no rules; `txco init shop` writes some", plain.Line(t.root))
	}
	var sources []lang.Source
	room := maxBytes
	for _, stack := range stacks {
		if t.rules[stack] == nil {
			return nil, fmt.Errorf("%s has no rules for a stack %q; it has %s", plain.Line(t.root), stack, plain.Line(strings.Join(t.Stacks(), ", ")))
		}
		source := lang.Source{Name: stack}
		for _, rule := range t.rules[stack] {
			text, err := t.read(t.File(stack, rule), room)
			if err != nil {
				return nil, err
			}
			room -= len(text)
			source.Files = append(source.Files, lang.File{Path: rule, Text: text})
		}
		sources = append(sources, source)
	}
	return sources, nil
}

func readRule(file string, room int) ([]byte, error) {
	info, err := os.Stat(file)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file; remove or rename it", plain.Line(file))
	case info.Size() > int64(room):
		return nil, fmt.Errorf("%s takes the rules past %d MiB, the most for one push; remove it, or push the stacks one by one", plain.Line(file), maxBytes>>20)
	}
	return os.ReadFile(file)
}

// ReportSkipped warns of the files below stack's folder that look like rules
// and are not, and returns how many there are. The stack "" is the whole tree.
func (t *Tree) ReportSkipped(w io.Writer, stack string) (warnings int) {
	for _, s := range t.strays {
		if stack == "" || strings.HasPrefix(s.path, stack+"/") {
			fmt.Fprintf(w, "%s: warning: skipped: %s\n", plain.Line(t.File(s.path)), s.why)
			warnings++
		}
	}
	return warnings
}

// Report writes diagnostics under the names that their files have here, and counts them.
func (t *Tree) Report(w io.Writer, diagnostics []lang.Diagnostic) (errs, warnings int) {
	for _, d := range diagnostics {
		fmt.Fprintln(w, plain.Text(strings.TrimSuffix(d.Render(t.File(d.Stack, d.Path)), "\n")))
		if d.Warning {
			warnings++
		} else {
			errs++
		}
	}
	return errs, warnings
}

// Finding is a diagnostic, and the name that its file has here.
type Finding struct {
	File string `json:"file"`
	lang.Diagnostic
}

// Findings is Report for a program. It is never nil.
func (t *Tree) Findings(diagnostics []lang.Diagnostic) []Finding {
	findings := []Finding{}
	for _, d := range diagnostics {
		findings = append(findings, Finding{t.File(d.Stack, d.Path), d})
	}
	return findings
}

// Skipped is ReportSkipped of the whole tree, for a program.
func (t *Tree) Skipped() (findings []Finding) {
	for _, s := range t.strays {
		findings = append(findings, Finding{t.File(s.path), lang.Diagnostic{Warning: true, Message: "skipped: " + s.why}})
	}
	return findings
}
