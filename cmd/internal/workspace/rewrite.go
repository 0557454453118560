package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/txco/txco/cmd/internal/draft"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route/lang"
)

// files returns the names that the rule files of all stacks have here.
func (t *Tree) files() (files []string) {
	for _, stack := range t.Stacks() {
		for _, rule := range t.rules[stack] {
			files = append(files, t.File(stack, rule))
		}
	}
	return files
}

// Find returns the rule files that a path stands for: itself if it is a file, and otherwise those below it.
// If it holds OPS, they are the workspace's, and skipped warns of the files that only look like its rules.
func Find(path string) (files []string, skipped []Finding, _ error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	if !info.IsDir() {
		if !lang.IsRuleFile(strings.ToLower(path)) {
			return nil, nil, fmt.Errorf("%s is not a .txcl file; name one, or a folder that has some", plain.Line(path))
		}
		return []string{filepath.Clean(path)}, nil, nil
	}
	if ops, err := os.Stat(filepath.Join(path, opsFolder)); err == nil && ops.IsDir() {
		tree, err := Scan(path)
		return tree.files(), tree.Skipped(), err
	}
	files, err = findBelow(path)
	return files, nil, err
}

// findBelow returns every .txcl file below a folder, but for litter.
func findBelow(folder string) (files []string, err error) {
	root := folder + string(filepath.Separator) // With the separator, the walk enters a root that is a link.
	err = filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == root {
			return err
		}
		switch litter := isLitter(entry.Name(), entry.IsDir()); {
		case litter && entry.IsDir():
			return fs.SkipDir
		case !litter && !entry.IsDir() && lang.IsRuleFile(entry.Name()):
			files = append(files, name)
		}
		return nil
	})
	return files, err
}

// Rewrite replaces the text of a file in one step, and keeps its mode and owner. If the file is a link, its target changes.
func Rewrite(file string, text []byte) error {
	target, err := filepath.EvalSymlinks(file)
	if err != nil {
		return err
	}
	old, err := os.OpenFile(target, os.O_WRONLY, 0) // A rename alone would replace a read-only file too.
	if err != nil {
		return err
	}
	info, err := old.Stat()
	if err := errors.Join(err, old.Close()); err != nil {
		return err
	}
	f, err := draft.Create(target, 0o600)
	if err != nil {
		return fmt.Errorf("its new text cannot be saved in the folder %s: %w", filepath.Dir(target), errors.Unwrap(err))
	}
	defer f.Discard()
	if _, err := f.Write(text); err != nil {
		return err
	}
	copyOwner(f.File, info)
	if err := errors.Join(f.Chmod(info.Mode()), f.Sync()); err != nil {
		return err
	}
	return f.Commit(os.Rename)
}

// Read returns the text of one rule file.
func Read(file string) ([]byte, error) { return readRule(file, maxBytes) }
