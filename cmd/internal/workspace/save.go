package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/txco/txco/cmd/internal/draft"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route/lang"
)

// Saved is what Save did.
type Saved struct {
	Folder           string
	Written, Removed int
}

// edits turn the rules on disk into those of a source. Paths are within the stack.
type edits struct {
	write   []lang.File
	replace []string // those of write that are there already
	remove  []string
}

// Save makes the rules in dir/OPS/STACK exactly those of source. Without force it
// does nothing if that would change or remove a file. It writes through no link
// in the stack's folder, and leaves nested stacks and all but rules alone.
func Save(dir string, source lang.Source, force bool) (Saved, error) {
	t := &Tree{root: filepath.Join(dir, opsFolder)}
	if _, err := os.Stat(t.root); err == nil {
		t, err = Scan(dir)
		if err != nil {
			return Saved{}, err
		}
	}
	e, err := t.compare(source)
	if err != nil {
		return Saved{}, err
	}
	if !force && len(e.replace)+len(e.remove) > 0 {
		var list strings.Builder
		for _, rule := range e.replace {
			fmt.Fprintf(&list, "  %s differs\n", plain.Line(t.File(source.Name, rule)))
		}
		for _, rule := range e.remove {
			fmt.Fprintf(&list, "  %s is not in that version\n", plain.Line(t.File(source.Name, rule)))
		}
		return Saved{}, fmt.Errorf("other rules are there, so nothing was written\n%sadd --force to replace and remove them, or name another directory", &list)
	}
	folder := t.File(source.Name)
	return Saved{Folder: folder, Written: len(e.write), Removed: len(e.remove)}, e.apply(folder)
}

func (t *Tree) compare(source lang.Source) (e edits, err error) {
	local := map[string][]byte{}
	if t.rules[source.Name] != nil {
		loaded, err := t.Load(source.Name)
		if err != nil {
			return e, err
		}
		for _, f := range loaded[0].Files {
			local[f.Path] = f.Text
		}
	}
	for _, f := range source.Files {
		rel := source.Name + "/" + f.Path
		stack, _, scoped := lang.SplitPath(rel)
		if !scoped && lang.IsStackFile(f.Text) {
			stack, scoped = path.Dir(rel), true
		}
		if _, err := filepath.Localize(rel); err != nil || !scoped || stack != source.Name || !lang.IsRuleFile(rel) {
			return e, fmt.Errorf("%q cannot be a rule of %s here, so nothing was written", f.Path, plain.Line(source.Name))
		}
		text, known := local[f.Path]
		delete(local, f.Path)
		if known && bytes.Equal(text, f.Text) {
			continue
		}
		exists, err := t.checkWay(source.Name, f.Path)
		if err != nil {
			return e, err
		}
		e.write = append(e.write, f)
		if exists {
			e.replace = append(e.replace, f.Path)
		}
	}
	e.remove = slices.Sorted(maps.Keys(local))
	for _, rule := range e.remove {
		if _, err := t.checkWay(source.Name, rule); err != nil {
			return e, err
		}
	}
	return e, nil
}

// checkWay makes sure that only real folders lead to a rule, and reports whether
// it exists. A linked folder may be another stack's too.
func (t *Tree) checkWay(stack, rule string) (exists bool, err error) {
	var way string
	for part := range strings.SplitSeq(rule, "/") {
		way = path.Join(way, part)
		switch info, err := os.Lstat(t.File(stack, way)); {
		case errors.Is(err, fs.ErrNotExist):
			return false, nil
		case err != nil:
			return false, err
		case way != rule && !info.IsDir():
			return false, fmt.Errorf("%s is a link or a file, not a folder, so nothing was written; move it away, or name another directory", plain.Line(t.File(stack, way)))
		case way == rule && info.IsDir():
			return false, fmt.Errorf("%s is a folder, not a rule, so nothing was written; move it away, or name another directory", plain.Line(t.File(stack, way)))
		}
	}
	return true, nil
}

func (e edits) apply(folder string) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()

	// Removals first: where letter case is ignored, an old name may also be a new one.
	for _, rule := range e.remove {
		if err := root.Remove(rule); err != nil {
			return err
		}
		for emptied := path.Dir(rule); emptied != "." && root.Remove(emptied) == nil; {
			emptied = path.Dir(emptied)
		}
	}
	for _, f := range e.write {
		if err := writeRule(root, f); err != nil {
			return err
		}
	}
	return nil
}

// writeRule renames a whole file into place, which replaces a link rather than its target.
func writeRule(root *os.Root, rule lang.File) error {
	if err := root.MkdirAll(path.Dir(rule.Path), 0o777); err != nil { // which also refuses a link that leads out of root
		return err
	}
	f, err := draft.Create(filepath.Join(root.Name(), rule.Path), 0o666)
	if err != nil {
		return err
	}
	defer f.Discard()
	if _, err := f.Write(rule.Text); err != nil {
		return err
	}
	return f.Commit(os.Rename)
}
