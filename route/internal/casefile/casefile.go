// Package casefile runs the test cases that the stages of the rule language keep as data.
package casefile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Run passes each case in testdata/*.cases to got, and compares the result with what the
// case wants. Blank lines part the cases. The lines of one that start with "=> " are what
// it wants, those with "## " are comments, and the rest are its input.
func Run(t *testing.T, got func(t *testing.T, input string) []string) {
	files, err := filepath.Glob("testdata/*.cases")
	if err != nil || len(files) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		number := 1
		for text := range strings.SplitSeq(strings.TrimSpace(string(data)), "\n\n") {
			input, want := split(text)
			if result := strings.Join(got(t, input), "\n=> "); result != want {
				t.Errorf("%s:%d:\n%s\ngot\n=> %s", file, number, text, result)
			}
			number += strings.Count(text, "\n") + 2
		}
	}
}

func split(text string) (input, want string) {
	var inputs, wants []string
	for line := range strings.SplitSeq(text, "\n") {
		if rest, ok := strings.CutPrefix(line, "=> "); ok {
			wants = append(wants, rest)
		} else if !strings.HasPrefix(line, "## ") {
			inputs = append(inputs, line)
		}
	}
	return strings.Join(inputs, "\n"), strings.Join(wants, "\n=> ")
}
