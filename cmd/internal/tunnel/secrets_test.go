package tunnel

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func TestReadToken(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	for text, want := range map[string]string{
		"abc":                                "abc",
		"\ufeffabc\r\n":                      "abc",
		"\xff\xfea\x00b\x00\r\x00\n\x00":     "ab",
		"":                                   "",
		"\ufeff\r\n":                         "",
		"# revoked\n":                        "",
		"abc\ndef\n":                         "abc",
		strings.Repeat("a", maxTokenBytes+1): "",
	} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := ReadToken(file); got != want || (err == nil) != (want != "") {
			t.Errorf("%.20q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestHostsThatStartTogetherMintOneToken(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "data")
	var tokens [8]string
	var hosts sync.WaitGroup
	for i := range tokens {
		hosts.Go(func() {
			minted, err := mintedTokens(dir)
			if err != nil {
				t.Error(err)
			}
			tokens[i] = minted.first()
		})
	}
	hosts.Wait()
	for _, got := range tokens {
		if got != tokens[0] {
			t.Fatalf("minted %v", tokens)
		}
	}
	if files, err := os.ReadDir(dir); len(files) != 1 {
		t.Errorf("left %v, %v", files, err)
	}
}
