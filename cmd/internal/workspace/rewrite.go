package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/txco/txco/cmd/internal/draft"
	"github.com/txco/txco/route/lang"
)

// Files returns the names that the rule files of all stacks have here.
func (t *Tree) Files() (files []string) {
	for _, stack := range t.Stacks() {
		for _, rule := range t.rules[stack] {
			files = append(files, t.file(stack, rule))
		}
	}
	return files
}

// Find returns the files that a path stands for: itself if it is a file, the rules of a workspace if it
// holds OPS, and otherwise every .txcl file below it.
func Find(path string) (files []string, _ error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	if ops, err := os.Stat(filepath.Join(path, opsFolder)); err == nil && ops.IsDir() {
		tree, err := scan(path)
		return tree.Files(), err
	}
	root := path + string(filepath.Separator) // With the separator, the walk enters a root that is a link.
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
		return err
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
