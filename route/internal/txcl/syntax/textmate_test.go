package syntax

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The VS Code extension's grammar is a second reading of txcl. These tests hold it to the parser's.
const (
	repository = "../../../.."
	extension  = repository + "/scripts/vscode"
)

// textMateScopes holds, for each byte of a text, the scopes that a grammar gives it, outermost first. A newline has none.
type textMateScopes [][]string

// tokenize runs a language's grammar on the texts, with the libraries that VS Code uses.
func tokenize(t *testing.T, language string, texts []string) []textMateScopes {
	t.Helper()
	const load = `require("vscode-textmate"), require("vscode-oniguruma")`
	if err := exec.CommandContext(t.Context(), "node", "-e", load).Run(); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatalf("node cannot run %s: %v", load, err)
		}
		t.Skip("needs node, and vscode-textmate and vscode-oniguruma in NODE_PATH, as .ci/run sets it")
	}
	input, err := json.Marshal(texts)
	if err != nil {
		t.Fatal(err)
	}
	node := exec.CommandContext(t.Context(), "node", extension+"/testdata/tokenize.cjs", extension+"/syntaxes/"+language+".tmLanguage.json")
	node.Stdin, node.Stderr = bytes.NewReader(input), t.Output()
	output, err := node.Output()
	if err != nil {
		t.Fatal(err)
	}
	var tokenized [][]struct {
		Bytes  int
		Scopes []string
	}
	if err := json.Unmarshal(output, &tokenized); err != nil {
		t.Fatal(err)
	}
	all := make([]textMateScopes, len(texts))
	for i, tokens := range tokenized {
		for _, token := range tokens {
			all[i] = append(all[i], slices.Repeat(textMateScopes{token.Scopes}, token.Bytes)...)
		}
	}
	return all
}

// scopeCase is a text, and how the innermost scope must begin at some of its offsets.
type scopeCase struct {
	text string
	want map[int]string
}

// readScopeCases reads cases that blank lines separate. A line such as "  ^^^ string" marks characters of the text above it.
func readScopeCases(t *testing.T, language string) (cases []scopeCase) {
	t.Helper()
	data, err := os.ReadFile(extension + "/testdata/" + language + ".cases")
	if err != nil {
		t.Fatal(err)
	}
	marker := regexp.MustCompile(`^( *)(\^+) (\S+)`)
	for block := range strings.SplitSeq(string(data), "\n\n") {
		c := scopeCase{want: map[int]string{}}
		var offsets []int // of each character in the latest line
		for line := range strings.Lines(block) {
			if mark := marker.FindStringSubmatch(line); mark != nil {
				for _, offset := range offsets[len(mark[1]):][:len(mark[2])] {
					c.want[offset] = mark[3]
				}
				continue
			}
			offsets = nil
			for offset := range line {
				offsets = append(offsets, len(c.text)+offset)
			}
			c.text += line
		}
		cases = append(cases, c)
	}
	return cases
}

func caseTexts(cases []scopeCase) (texts []string) {
	for _, c := range cases {
		texts = append(texts, c.text)
	}
	return texts
}

func TestTextMateCases(t *testing.T) {
	for _, language := range []string{"txcl", "txtest"} {
		cases := readScopeCases(t, language)
		for i, scopes := range tokenize(t, language, caseTexts(cases)) {
			for offset, want := range cases[i].want {
				if got := scopes[offset]; !strings.HasPrefix(got[len(got)-1], want) {
					t.Errorf("%s: got %v, want %s at %.20q", language, got, want, cases[i].text[offset:])
				}
			}
		}
	}
}

// kindByGrammar reduces a byte's scopes to one of the kinds that kindsByParser gives.
func kindByGrammar(scopes []string) string {
	kinds := []struct{ prefix, kind string }{
		{"comment", "comment"}, {"string.regexp", "regex"}, {"string", "string"}, {"meta.embedded", ""},
		{"constant.numeric", "number"}, {"constant.language", "constant"}, {"entity.name.function", "function"},
		{"variable.language", "path"}, {"variable.other.property", "path"},
		{"keyword.control", "keyword"}, {"keyword.other", "keyword"},
	}
	for _, scope := range slices.Backward(scopes) {
		for _, k := range kinds {
			if strings.HasPrefix(scope, k.prefix) {
				return k.kind
			}
		}
	}
	return ""
}

// kindsByParser says what each byte of a file belongs to. It gives "" for punctuation and other names.
func kindsByParser(file *File) []string {
	kinds := make([]string, len(file.Text))
	mark := func(span Span, kind string) {
		for at := span.Start; at < span.End; at++ {
			kinds[at] = kind
		}
	}
	var visit func(Node)
	visit = func(node Node) {
		switch n := node.(type) {
		case *Literal:
			span := n.Span
			if n.Kind == Number && n.Text[0] == '-' { // A grammar cannot tell a sign from a minus.
				span.Start++
			}
			mark(span, map[LiteralKind]string{Number: "number", Constant: "constant", String: "string", Regex: "regex", FormatText: "string"}[n.Kind])
		case *Path:
			mark(n.Span, "path")
		case *Call:
			mark(Span{n.Start, n.Name.End}, "function")
		case *Def:
			mark(Span{n.Start, n.Start + Pos(len("DEF"))}, "keyword")
			mark(Span{n.Name.Start - 1, n.Name.End}, "function")
		case *Clause:
			mark(Span{n.Start, n.Start + Pos(len(n.Keyword))}, "keyword")
		}
		for _, piece := range pieces(node) {
			if child, ok := piece.(Node); ok {
				visit(child)
			}
		}
	}
	for _, decl := range file.Decls {
		visit(decl)
	}
	for _, comment := range file.Comments {
		mark(comment, "comment")
	}
	return kinds
}

func exampleTexts(t *testing.T) (texts []string) {
	t.Helper()
	examples := os.DirFS(repository + "/docs/examples")
	err := fs.WalkDir(examples, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".txcl" {
			return err
		}
		text, err := fs.ReadFile(examples, name)
		texts = append(texts, string(text))
		return err
	})
	if err != nil || len(texts) == 0 {
		t.Fatalf("found %d examples: %v", len(texts), err)
	}
	return texts
}

func TestTextMateAgreesWithTheParser(t *testing.T) {
	texts := slices.Concat(exampleTexts(t), caseTexts(readScopeCases(t, "txcl")))
	for i, scopes := range tokenize(t, "txcl", texts) {
		text := texts[i]
		file := Parse(text)
		if len(file.Errors) > 0 {
			t.Fatalf("%.60q: %v", text, file.Errors)
		}
		for offset, want := range kindsByParser(file) {
			got := kindByGrammar(scopes[offset])
			// The tree has no place for a keyword inside a clause, or for a format string's quotes and braces.
			unplaced := want == "" && (got == "keyword" || got == "string" && strings.ContainsAny(text[offset:offset+1], `f"{}`))
			if got != want && !unplaced && text[offset] != '\n' {
				t.Errorf("the grammar sees %q and the parser %q at %.40q", got, want, text[offset:])
				break
			}
		}
	}
}
