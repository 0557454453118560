package workspace

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/txco/txco/route/lang"
)

// Overlay makes the tree what it would be if text were saved in a file, which need not exist. It returns
// the file's stack, and reports false if the file would hold no stack's rules.
func (t *Tree) Overlay(file string, text []byte) (stack string, ok bool) {
	rel, err := filepath.Rel(t.root, file)
	if err != nil {
		return "", false
	}
	rel = filepath.ToSlash(rel)
	folder, name := path.Dir(rel), path.Base(rel)
	stack, rest, inScope := lang.SplitPath(folder)
	hidden := slices.ContainsFunc(strings.Split(folder, "/"), func(part string) bool { return isLitter(part, true) })
	if hidden || isLitter(name, false) || !lang.IsRuleFile(name) || lang.Skipped(rest) {
		return "", false
	}
	if !inScope {
		stack = folder
	}
	rule := path.Join(rest, name)

	t.strays = slices.DeleteFunc(t.strays, func(s stray) bool { return s.path == rel })
	t.rules[stack] = slices.DeleteFunc(t.rules[stack], func(other string) bool { return other == rule })
	if !inScope && !lang.IsStackFile(text) {
		t.strays = append(t.strays, stray{rel, noScope})
		if len(t.rules[stack]) == 0 {
			delete(t.rules, stack)
		}
		return "", false
	}
	t.rules[stack] = append(t.rules[stack], rule)
	slices.Sort(t.rules[stack]) // so that the order does not depend on which files are open
	if t.unsaved == nil {
		t.unsaved = map[string][]byte{}
	}
	t.unsaved[file] = text
	return stack, true
}

// read is readRule, except for a file that Overlay has given a text.
func (t *Tree) read(file string, room int) ([]byte, error) {
	if text, ok := t.unsaved[file]; ok {
		return text, nil
	}
	return readRule(file, room)
}
