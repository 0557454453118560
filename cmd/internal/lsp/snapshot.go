package lsp

import (
	"path/filepath"
	"regexp"

	"github.com/txco/txco/cmd/internal/workspace"
	"github.com/txco/txco/route/lang"
)

// snapshot is the open documents at one moment.
type snapshot struct {
	open     map[string]*document // by file name
	units    encoding
	handlers []string
}

// project is the stacks that are checked together: those of a workspace, or one made of a lone file.
type project struct {
	snapshot
	sources []lang.Source
	file    func(parts ...string) string // gives the name of a file, from its stack and its path there
	skipped []workspace.Finding
}

// workspaceOf returns the directory of the workspace that a document lies in, if any.
func workspaceOf(doc *document) (dir string, found bool) {
	if !filepath.IsAbs(doc.file) {
		return "", false
	}
	return workspace.Holding(filepath.Dir(doc.file))
}

// load reads a workspace, with the open documents in place of their files. If only names
// a document, no stack but its own is read.
func (s snapshot) load(dir string, only *document) (*project, error) {
	tree, err := workspace.Scan(dir)
	if err != nil {
		return nil, err
	}
	var stacks []string
	for _, doc := range s.open {
		if holder, found := workspaceOf(doc); !found || holder != dir {
			continue
		}
		if stack, ok := tree.Overlay(doc.file, []byte(doc.raw)); ok && doc == only {
			stacks = []string{stack}
		}
	}
	if only == nil {
		stacks = tree.Stacks()
	}
	p := &project{snapshot: s, file: tree.File, skipped: tree.Skipped()}
	if len(stacks) > 0 {
		p.sources, err = tree.Load(stacks...)
	}
	return p, err
}

var scopeHeading = regexp.MustCompile(`(?im)^[ \t]*SCOPE\s+\d`)

// alone makes a stack of one document, which lies where its text would have to.
func (s snapshot) alone(doc *document) *project {
	path := "100/rule.txcl"
	if scopeHeading.MatchString(doc.text) {
		path = "rules.txcl"
	}
	return &project{
		snapshot: s,
		sources:  []lang.Source{{Name: "stack", Files: []lang.File{{Path: path, Text: []byte(doc.raw)}}}},
		file:     func(...string) string { return doc.file },
	}
}

// stackOf returns a project whose one source is the stack that holds a document. That is the document
// alone if it is in no stack, or if its workspace cannot be read, which its diagnostics then say.
func (s snapshot) stackOf(doc *document) *project {
	if dir, found := workspaceOf(doc); found {
		if p, err := s.load(dir, doc); err == nil && p.sources != nil {
			return p
		}
	}
	return s.alone(doc)
}

// document returns a file as the editor has it, or else with the text that was read from disk.
func (p *project) document(file string, text []byte) *document {
	if doc := p.open[file]; doc != nil {
		return doc
	}
	decoded, _ := lang.File{Text: text}.Source() // what cannot be decoded has no positions
	return newDocument(fileURI(file), decoded, p.units)
}
