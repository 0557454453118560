//go:build unix

package txtest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// resultOn returns a Result whose Save would mend a new file of the given mode.
func resultOn(t *testing.T, mode fs.FileMode) (_ *Result, file string) {
	const text = "connect\n> quit\n"
	file = filepath.Join(t.TempDir(), "t.txtest")
	if err := os.WriteFile(file, []byte(text), mode); err != nil {
		t.Fatal(err)
	}
	result := mustPlay(t, text)
	result.transcript.name = file
	return result, file
}

func TestSaveKeepsTheOwner(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a file away")
	}
	const owner = 4321
	result, file := resultOn(t, 0o644)
	if err := errors.Join(os.Chown(file, owner, owner), result.Save()); err != nil {
		t.Fatal(err)
	}
	info, err := os.Stat(file)
	if err != nil {
		t.Fatal(err)
	}
	if stat := info.Sys().(*syscall.Stat_t); stat.Uid != owner || stat.Gid != owner {
		t.Errorf("the transcript now belongs to %d:%d", stat.Uid, stat.Gid)
	}
}

func TestSaveLeavesWhatIsReadOnly(t *testing.T) {
	if os.Geteuid() == 0 {
		t.Skip("root may write to any file")
	}
	result, _ := resultOn(t, 0o444)
	if err := result.Save(); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("got %v; want a refusal", err)
	}
}
