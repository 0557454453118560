package txcl

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/txco/txco/route/internal/casefile"
)

// TestCompile takes each case for a file in a stack's folder, or for the file that a first line such as
// "# t/100/a.txcl" names. It wants the diagnostics, or else each sink as it is stored.
func TestCompile(t *testing.T) {
	casefile.Run(t, func(t *testing.T, src string) (lines []string) {
		name, path := "t", "a.txcl"
		if first, _, _ := strings.Cut(src, "\n"); strings.HasPrefix(first, "# ") {
			name, path, _ = SplitPath(first[2:])
		}
		files := []File{{Path: path, Text: []byte(src)}}
		stack, found := Compile(name, files, Options{})
		remembering := Options{Memo: new(Memo)}
		for range 2 {
			WeighText(files, math.MaxInt32, remembering)
			if _, again := Compile(name, files, remembering); !reflect.DeepEqual(again, found) {
				t.Errorf("with a Memo, %s has %v and not %v", src, again, found)
			}
			remembering.Memo.Trim()
		}
		for _, d := range found {
			lines = append(lines, fmt.Sprintf("%d:%d: %s", d.Line, d.Column, d.Message))
			if shown := d.Render(path); strings.Contains(shown, "hunter") {
				t.Errorf("this shows the password: %s", shown)
			}
		}
		if stack == nil {
			return lines
		}
		if weight, _ := Weigh(files, math.MaxInt32, Options{}); weight != stack.Bytes {
			t.Errorf("%s weighs %d, but %d once compiled", src, weight, stack.Bytes)
		}
		for _, sink := range stack.Sinks {
			stored, err := json.Marshal(sink)
			if err != nil {
				t.Fatal(err)
			}
			lines = append(lines, string(stored))
		}
		return lines
	})
}

func TestANoBreakSpaceBeforeSCOPEIsNamed(t *testing.T) {
	_, found := Compile("t/_tcp", []File{{Path: "a.txcl", Text: []byte("\u00a0SCOPE 1 RULE a SCOPE 2 RULE a")}}, Options{})
	if len(found) == 0 || !strings.Contains(found[0].Message, "replace it with a plain space") {
		t.Error(found)
	}
}
