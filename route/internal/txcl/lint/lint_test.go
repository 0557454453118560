package lint_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/resolve"
)

func diagnosticsOf(rule string) []txcl.Diagnostic {
	stack, path := "t", "1/a.txcl"
	if txcl.IsStackFile([]byte(rule)) {
		stack, path = "t/_tcp", "a.txcl"
	}
	_, found := txcl.Compile(stack, []txcl.File{{Path: path, Text: []byte(rule)}}, txcl.Options{
		Handlers: []string{"ahp", "echo", "forward", "frame", "line"},
	})
	return found
}

// TestLint takes each line of testdata as a rule. One that ends in "### TEXT"
// must get one warning, whose "COLUMN: MESSAGE" holds TEXT. Any other must get none.
func TestLint(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for i, line := range strings.Split(string(data), "\n") {
			rule, want, warns := strings.Cut(strings.TrimSpace(line), " ### ")
			found := diagnosticsOf(rule)
			right := len(found) == 0
			if warns {
				right = len(found) == 1 && found[0].Warning && strings.Contains(fmt.Sprintf("%d: %s", found[0].Column, found[0].Message), want)
			}
			if !right {
				t.Errorf("%s:%d: %s\ngot %+v", file, i+1, line, found)
			}
		}
	}
}

func TestWarningsAreBounded(t *testing.T) {
	found := diagnosticsOf("EMIT " + strings.Repeat(`@tcp.res.wrte = 1, @hlat = 1, `, 1000))
	if len(found) != resolve.MaxFindings {
		t.Errorf("got %d", len(found))
	}
}

func TestWhatFollowsABrokenFormatStringIsNotReported(t *testing.T) {
	found := diagnosticsOf("RULE a EMIT .a = f\"{.b +}\"\nRULE b EMIT .c = &nothing()\nRULE c EMIT")
	if len(found) != 1 || found[0].Line != 1 {
		t.Errorf("got %+v", found)
	}
}

func TestLongNamesAreNotComparedForTheirSpelling(t *testing.T) {
	for _, rule := range []string{
		`DEF &f(%sx) = %[1]sy`,
		`SET .m = &unpack("%sx:u8", .s) EMIT .a = .m.%[1]sy`,
	} {
		found := diagnosticsOf(fmt.Sprintf(rule, strings.Repeat("a", 1000)))
		if len(found) != 1 || strings.Contains(found[0].Message, "did you mean") {
			t.Errorf("%s: got %+v", rule, found)
		}
	}
}

func TestALargePositionInASettingIsRefused(t *testing.T) {
	found := diagnosticsOf(`EMIT @tcp.res.timer.a.999999999 = "1s"`)
	if len(found) != 1 || !strings.Contains(found[0].Message, "a timer takes a duration") {
		t.Errorf("got %+v", found)
	}
}

func TestAMistakeIsFoundAtTheEndOfALargeStack(t *testing.T) {
	var rules strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&rules, "SCOPE %d RULE a EMIT .key%[1]d = @client.json.a%[1]d\n", i)
	}
	found := diagnosticsOf(rules.String() + "SCOPE 3000 RULE last EMIT .a = .kye2999")
	if len(found) != 1 || !strings.Contains(found[0].Message, "did you mean .key2999?") {
		t.Errorf("got %+v", found)
	}
}
