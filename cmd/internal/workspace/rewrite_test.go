//go:build unix

package workspace

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRewriteLeavesWhatIsReadOnly(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root may write to any file")
	}
	for readOnly, want := range map[string]string{"a.txcl": "a.txcl", ".": "cannot be saved in the folder"} {
		dir := t.TempDir()
		file := filepath.Join(dir, "a.txcl")
		if err := errors.Join(os.WriteFile(file, []byte("old"), 0o600), os.Chmod(filepath.Join(dir, readOnly), 0o500)); err != nil {
			t.Fatal(err)
		}
		if err := Rewrite(file, []byte("new")); !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), want) {
			t.Errorf("with %s read-only, got %v; want a refusal with %q", readOnly, err, want)
		}
		text, err := os.ReadFile(file)
		if err := errors.Join(err, os.Chmod(dir, 0o700)); err != nil || string(text) != "old" {
			t.Errorf("with %s read-only, the file holds %q: %v", readOnly, text, err)
		}
	}
}
