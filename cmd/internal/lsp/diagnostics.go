package lsp

import (
	"context"
	"fmt"
	"unicode/utf8"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/txco/txco/route/lang"
)

// report is what is wrong with one file.
type report struct {
	doc   *document
	found []lang.Diagnostic
}

// reports holds a report by its file's name.
type reports map[string]*report

func (r reports) add(doc *document, d lang.Diagnostic) {
	if r[doc.file] == nil {
		r[doc.file] = &report{doc: doc}
	}
	r[doc.file].found = append(r[doc.file].found, d)
}

// publishDiagnostics lints after each change, until the connection ends. Changes that come
// during one lint share the next.
func (s *server) publishDiagnostics(ctx context.Context, conn *jsonrpc2.Conn) {
	var shown reports
	var memo lang.Memo
	for {
		select {
		case <-conn.DisconnectNotify():
			return
		case <-s.changed:
		}
		current := s.snapshot().lint(&memo)
		memo.Trim()
		for file, old := range shown {
			if current[file] == nil && old.found != nil {
				current[file] = &report{doc: newDocument(old.doc.uri, "", old.doc.units)}
			}
		}
		for _, r := range current {
			params := publishParams{URI: r.doc.uri, Version: r.doc.version, Diagnostics: []diagnostic{}}
			for _, d := range r.found {
				params.Diagnostics = append(params.Diagnostics, r.doc.diagnostic(d))
			}
			if conn.Notify(ctx, "textDocument/publishDiagnostics", params) != nil {
				_ = conn.Close() // the editor has gone
				return
			}
		}
		shown = current
	}
}

// lint checks every workspace that has an open document, as txco lint would, and each document that lies in none.
// Every open document has a report, even if that is empty.
func (s snapshot) lint(memo *lang.Memo) reports {
	all := reports{}
	workspaces := map[string][]*document{}
	for file, doc := range s.open {
		all[file] = &report{doc: doc}
		if dir, found := workspaceOf(doc); found {
			workspaces[dir] = append(workspaces[dir], doc)
		} else {
			s.alone(doc).lint(memo, all)
		}
	}
	for dir, docs := range workspaces {
		p, err := s.load(dir, nil)
		if err == nil {
			p.lint(memo, all)
			continue
		}
		for _, doc := range docs {
			all.add(doc, lang.Diagnostic{Message: err.Error()})
		}
	}
	return all
}

func (p *project) lint(memo *lang.Memo, into reports) {
	texts := map[string][]byte{} // by file name
	first := map[string]string{} // the path of each stack's first file
	for _, source := range p.sources {
		first[source.Name] = source.Files[0].Path
		for _, f := range source.Files {
			texts[p.file(source.Name, f.Path)] = f.Text
		}
	}
	found, _ := lang.LintWith(memo, p.sources, p.handlers)
	for _, d := range found {
		if d.Path == "" { // an editor has no place for what concerns a folder
			d.Path = first[d.Stack]
		}
		file := p.file(d.Stack, d.Path)
		into.add(p.document(file, texts[file]), d)
	}
	for _, stray := range p.skipped {
		into.add(p.document(stray.File, nil), stray.Diagnostic)
	}
}

// characters returns the range of some characters from a diagnostic's line and column on.
func (d *document) characters(line, column, length int) textRange {
	return d.between(d.offsetOfColumn(line, column), d.offsetOfColumn(line, column+length))
}

func (d *document) diagnostic(found lang.Diagnostic) diagnostic {
	severity := severityError
	if found.Warning {
		severity = severityWarning
	}
	return diagnostic{Range: d.characters(found.Line, found.Column, found.Length), Severity: severity, Source: "txco", Message: found.Message}
}

// quickFixes offers the fixes for the mistakes in some lines. It lints anew, since the
// diagnostics that the editor shows may be of an older text.
func (s *server) quickFixes(doc *document, p queryParams) (actions []codeAction) {
	if len(p.Context.Diagnostics) == 0 { // editors ask whenever the cursor moves
		return nil
	}
	for _, found := range s.snapshot().lint(new(lang.Memo))[doc.file].found {
		shown, fix := doc.diagnostic(found), found.Fix
		if fix == nil || shown.Range.Start.Line < p.Range.Start.Line || shown.Range.Start.Line > p.Range.End.Line {
			continue
		}
		edit := textEdit{doc.characters(fix.Line, fix.Column, utf8.RuneCountInString(fix.Old)), fix.New}
		actions = append(actions, codeAction{
			Title:       fmt.Sprintf("Change %s to %s", fix.Old, fix.New),
			Kind:        "quickfix",
			IsPreferred: true,
			Diagnostics: []diagnostic{shown},
			Edit:        workspaceEdit{map[string][]textEdit{doc.uri: {edit}}},
		})
	}
	return actions
}
