package lsp

import (
	"slices"
	"strings"

	"github.com/txco/txco/route/lang"
)

// format replaces the lines from the first that changes to the last, so that the editor keeps its
// marks on the others. A file with a syntax error is left alone: its diagnostics say why.
func (s *server) format(doc *document, _ queryParams) []textEdit {
	formatted, mistakes := lang.Format([]byte(doc.text))
	if mistakes != nil || string(formatted) == doc.text {
		return nil
	}
	old, lines := slices.Collect(strings.Lines(doc.text)), slices.Collect(strings.Lines(string(formatted)))
	start, end := 0, len(doc.text)
	for len(old) > 0 && len(lines) > 0 && old[0] == lines[0] {
		start += len(old[0])
		old, lines = old[1:], lines[1:]
	}
	for len(old) > 0 && len(lines) > 0 && old[len(old)-1] == lines[len(lines)-1] {
		end -= len(old[len(old)-1])
		old, lines = old[:len(old)-1], lines[:len(lines)-1]
	}
	text := strings.Join(lines, "")
	if strings.Contains(doc.raw, "\r\n") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return []textEdit{{doc.between(start, end), text}}
}
