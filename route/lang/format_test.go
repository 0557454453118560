package lang_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/txco/txco/route/lang"
)

func TestFormatKeepsHowAFileIsSaved(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "",
		"emit .a=1":                         "EMIT .a = 1\n",
		"when * #a\r\nemit .a=\"\r\n\"\n":   "WHEN * #a\r\n  EMIT .a = \"\r\n\"\r\n",
		"when *\nemit .a=1\r\n":             "WHEN *\n  EMIT .a = 1\n",
		"\ufeffwhen*":                       "\ufeffWHEN *\n",
		"\xff\xfe#\x00\r\x00\n\x00":         "#\r\n",
		"\xfe\xff\x00#\x00\r\x00\n":         "#\r\n",
		"#caf\xe9\remit .a=1":               "#caf\xe9\nEMIT .a = 1\n",
		"\xff\xfew\x00h\x00e\x00n\x00*\x00": "WHEN *\n",
	} {
		if got, diagnostics := lang.Format([]byte(text)); got == nil || string(got) != want {
			t.Errorf("%q gave %q, %v; want %q", text, got, diagnostics, want)
		}
	}
}

func TestFormatRefuses(t *testing.T) {
	for text, want := range map[string]string{
		"WHEN *\r\nEMIT .a =":                               "f:2:10: expected a value",
		"EMIT .a = [" + strings.Repeat("1,", 400_000) + "]": "once formatted: split it",
		strings.Repeat(" ", 1<<20+1):                        "and this is 1048577: split it",
	} {
		got, diagnostics := lang.Format([]byte(text))
		if got != nil || len(diagnostics) != 1 || !strings.Contains(diagnostics[0].Render("f"), want) {
			t.Errorf("%.30q gave %.30q, %v; want %q", text, got, diagnostics, want)
		}
	}
}

func TestTheExamplesAndTheManualAreFormatted(t *testing.T) {
	root, fenced, tried := os.DirFS("../.."), regexp.MustCompile("(?s)```txcl\n(.*?)```"), 0
	check := func(name string, text []byte) {
		tried++
		if got, diagnostics := lang.Format(text); string(got) != string(text) {
			t.Errorf("%s has\n%s\nwhich txco fmt makes\n%s%v", name, text, got, diagnostics)
		}
	}
	visit := func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".md" && !lang.IsRuleFile(name) {
			return err
		}
		text, err := fs.ReadFile(root, name)
		if lang.IsRuleFile(name) {
			check(name, text)
		}
		for _, block := range fenced.FindAllSubmatch(text, -1) {
			check(name, block[1])
		}
		return err
	}
	for _, start := range []string{"README.md", "docs", "cmd/internal/scaffold"} {
		if err := fs.WalkDir(root, start, visit); err != nil {
			t.Fatal(err)
		}
	}
	if tried < 50 {
		t.Errorf("only %d texts were found", tried)
	}
}
