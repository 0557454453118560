package lang

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/format"
)

const byteOrderMark = "\ufeff"

// Format returns the text of a rule file in txcl's one style, or else nil and its syntax errors. The result
// is UTF-8. It has a byte-order mark if the text has UTF-8's, and its lines end with CRLF if the text's first does.
func Format(text []byte) ([]byte, []Diagnostic) {
	tree, diagnostics := File{Text: text}.Parse()
	if tree == nil {
		return nil, diagnostics
	}
	formatted := format.File(tree)
	first, _, found := bytes.Cut(text, []byte("\n"))
	first = bytes.TrimSuffix(first, []byte{0}) // UTF-16 has a zero byte between CR and LF.
	if found && bytes.HasSuffix(first, []byte("\r")) {
		formatted = strings.ReplaceAll(formatted, "\n", "\r\n")
	}
	if bytes.HasPrefix(text, []byte(byteOrderMark)) {
		formatted = byteOrderMark + formatted
	}
	if len(formatted) > txcl.MaxRuleBytes {
		message := fmt.Sprintf("a file of rules may be %d bytes, and this would be %d once formatted: split it", txcl.MaxRuleBytes, len(formatted))
		return nil, []Diagnostic{{Message: message}}
	}
	return []byte(formatted), nil
}
