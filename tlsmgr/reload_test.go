package tlsmgr

import (
	"os"
	"strings"
	"testing"
	"time"
)

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
}

func TestReloadAppliesGoodFilesAndNamesBrokenOnes(t *testing.T) {
	dirA, dirB := t.TempDir(), t.TempDir()
	a := writePair(t, dirA, mintFor(t, "a.test"))
	m, _ := fromFiles(t, a, writePair(t, dirB, mintFor(t, "b.test")))
	check(t, m.Reload())

	write(t, a.KeyFile, []byte("cut short"))
	writePair(t, dirB, mintFor(t, "c.test"))
	for range 2 { // the fault stands, though it is no longer new
		wantError(t, m.Reload(), a.KeyFile)
		wantServed(t, m, "a.test", "a.test")
		wantServed(t, m, "c.test", "c.test")
	}

	writePair(t, dirA, mintFor(t, "d.test"))
	check(t, m.Reload())
	wantServed(t, m, "d.test", "d.test")
}

func TestReloadReadsTheCARoots(t *testing.T) {
	w := newWorld(t, quarter)
	right, err := os.ReadFile(w.rootFile)
	check(t, err)
	write(t, w.rootFile, mintFor(t, "another.test").cert)
	n := w.node(t.TempDir(), false)
	n.keeper.firstRetry = 10 * time.Millisecond
	n.verify("a.shop.test")
	run(t, n.Manager)
	n.await(failed, 1)

	write(t, w.rootFile, right)
	check(t, n.Reload())
	n.await(obtained, 1)

	write(t, w.rootFile, nil)
	wantError(t, n.Reload(), "holds no PEM certificate")
	n.verify("b.shop.test")
	n.await(obtained, 2)
}
