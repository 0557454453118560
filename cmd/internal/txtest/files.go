package txtest

import (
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
	"github.com/txco/txco/cmd/internal/workspace"
	"github.com/txco/txco/route/lang"
)

// Suffix ends the name of a transcript, in any letter case.
const Suffix = ".txtest"

const maxBytes = 16 << 20

// File is a transcript on disk.
type File struct {
	Path string
	// Stack is the nearest one whose folder holds the file, or empty if none does.
	Stack string
}

// Find lists the transcripts below dir/OPS, which holds the given stacks.
func Find(dir string, stacks []string) ([]File, error) {
	root, found := filepath.Join(dir, "OPS"), map[string]bool{}
	// A walk follows no links, and a stack's folder may be behind one.
	for _, start := range append([]string{"."}, stacks...) {
		err := fs.WalkDir(os.DirFS(root), start, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || name == start {
				return err
			}
			_, rest, _ := lang.SplitPath(name)
			switch hidden := strings.HasPrefix(entry.Name(), "."); {
			case entry.IsDir() && (hidden || lang.Skipped(rest)):
				return fs.SkipDir
			case !entry.IsDir() && !hidden && strings.EqualFold(path.Ext(name), Suffix):
				found[name] = true
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	var files []File
	for _, name := range slices.Sorted(maps.Keys(found)) {
		file := File{Path: filepath.Join(root, filepath.FromSlash(name))}
		for _, stack := range stacks {
			if strings.HasPrefix(name, stack+"/") && len(stack) > len(file.Stack) {
				file.Stack = stack
			}
		}
		files = append(files, file)
	}
	return files, nil
}

// Read parses a file.
func Read(file string) (*Transcript, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%s is over %d MiB; split it", plain.Line(file), maxBytes>>20)
	}
	return Parse(file, text)
}

// Save replaces the transcript's file with Updated, whole or not at all.
func (r *Result) Save() error { return workspace.Rewrite(r.transcript.name, r.Updated()) }
