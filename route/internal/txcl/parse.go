package txcl

import (
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/txcl/syntax"
)

// Parse returns the tree of the file's text in clean form, or else its syntax errors as Compile reports them.
func (f File) Parse() (*syntax.File, []Diagnostic) {
	var b builder
	text, err := f.Source()
	if err != nil {
		b.reportFile(f.Path, err)
		return nil, b.diagnostics
	}
	tree := syntax.Parse(text)
	if tree.Errors == nil {
		return tree, nil
	}
	b.reportSyntax(&source{path: f.Path, text: hidePasswords(text, resolve.Lower(tree).Sinks)}, tree)
	return nil, b.diagnostics
}

// reportSyntax reports a tree's errors, but for those that the parser guessed at.
func (b *builder) reportSyntax(src *source, tree *syntax.File) {
	for _, e := range tree.Errors {
		if e.Pos <= tree.Sure {
			b.report(src, e, false)
		}
	}
}
