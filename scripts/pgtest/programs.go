package pgtest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/txco/txco/scripts/internal/ports"
)

// Programs is for a test that makes a server of its own in dir/db, as a reader of the manual does. It returns
// a free port, and a folder for PATH whose initdb and pg_ctl work for root too. It stops that server at the end.
func Programs(t testing.TB, dir string) (port, folder string) {
	t.Helper()
	if !Wanted() {
		t.Skip("PostgreSQL is not installed")
	}
	folder, demote := t.TempDir(), ""
	var err error
	if os.Geteuid() == 0 {
		demote = "setpriv --reuid=65534 --regid=65534 --clear-groups"
		err = errors.Join(os.Chmod(filepath.Dir(dir), 0o755), handOver(dir))
	}
	for _, name := range []string{"initdb", "pg_ctl"} {
		script := fmt.Sprintf("#!/bin/sh\nexec %s %q \"$@\"\n", demote, filepath.Join(binDir(), name))
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, name), []byte(script), 0o700))
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = exec.Command(filepath.Join(folder, "pg_ctl"), "stop", "--mode=immediate", "-D", filepath.Join(dir, "db")).Run() // fails if it has stopped
	})
	_, port, _ = net.SplitHostPort(ports.Free())
	return port, folder
}
