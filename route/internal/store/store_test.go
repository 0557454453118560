package store

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(t.Context(), dir)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func TestTheFileIsDurableAndPrivate(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd #%41 name")
	check(t, os.Mkdir(dir, 0o755))
	s := open(t, dir)
	s.db.SetMaxIdleConns(0) // every query gets a new connection
	for pragma, want := range map[string]string{"journal_mode": "wal", "synchronous": "2", "foreign_keys": "1", "busy_timeout": "5000"} {
		var got string
		if check(t, s.db.QueryRow("PRAGMA "+pragma).Scan(&got)); got != want {
			t.Errorf("%s is %s, want %s", pragma, got, want)
		}
	}
	info, err := os.Stat(filepath.Join(dir, "txco.db"))
	if check(t, err); info.Size() == 0 || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("%d bytes, mode %v", info.Size(), info.Mode())
	}
}

func TestMigrations(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	check(t, s.Update(t.Context(), func(tx *Tx) error { return tx.SaveTenant(t.Context(), Tenant{Slug: "kept"}) }))

	next := append(slices.Clone(migrations), `CREATE TABLE later (x INTEGER)`)
	if s.migrate(t.Context(), append(slices.Clone(next), `NONSENSE`)) == nil {
		t.Fatal("a broken migration passed")
	}
	check(t, s.migrate(t.Context(), next)) // fails if the attempt above left its first step behind
	_, err := s.Tenant(t.Context(), "kept")
	check(t, err)
	if _, err := Open(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "upgrade txco") {
		t.Errorf("a newer schema: %v", err)
	}
}

func TestChanges(t *testing.T) {
	s := open(t, "")
	save := func(slug string, outcome error) error {
		return s.Update(context.Background(), func(tx *Tx) error {
			return errors.Join(tx.SaveTenant(t.Context(), Tenant{Slug: slug}), outcome)
		})
	}
	first, err := s.Changes(t.Context(), 0)
	check(t, err)
	check(t, save("added", nil))
	if save("abandoned", os.ErrClosed) == nil {
		t.Error("the error was lost")
	}
	next, err := s.Changes(t.Context(), first.Revision)
	if check(t, err); !slices.Equal(next.Tenants, []Tenant{{Slug: "added"}}) || next.Revision != first.Revision+1 {
		t.Errorf("after %+v: %+v", first, next)
	}
}
