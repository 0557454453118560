package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"
)

// tables is every table with data, each after those that it refers to. The journal is not among
// them, since it is folded before a copy, and nor are the leases of a fleet's nodes.
var tables = []string{
	"routing", "history", "tenants", "versions", "stacks", "hostnames", "kv", "kv_sizes", "kv_growth", "secrets", "tokens", "files",
	"usage_totals", "usage_writers", "removals", "streams", "segments", "sinks", "rejected",
}

// Bounds on one INSERT of a copy.
const (
	maxCopyArgs  = 500
	maxCopyBytes = 4 << 20
)

// ErrNotEmpty reports that a copy would overwrite something.
var ErrNotEmpty = errors.New("the database is not empty")

// Fill makes an unused store a copy of another as it is at one moment, plus some
// files. It copies everything or nothing, and returns the rows of each table.
func (s *Store) Fill(ctx context.Context, source *Store, files []SealedFile) (copied map[string]int, err error) {
	copied = map[string]int{}
	err = s.UpdateAtLength(ctx, func(to *Tx) error {
		if keys, err := to.number(ctx, `SELECT COUNT(*) FROM (SELECT 1 FROM kv LIMIT 1) one`); err != nil {
			return err
		} else if keys > 0 || to.revision != firstRevision+1 {
			return ErrNotEmpty
		}
		for _, table := range slices.Backward(tables) {
			if err := to.exec(ctx, `DELETE FROM `+table); err != nil {
				return err
			}
		}
		if err := source.snapshot(ctx, func(from *Tx) (err error) {
			// Another node may have added tables since this one started.
			if _, err := from.schemaVersion(ctx, len(migrations)); err != nil {
				return err
			}
			for _, table := range tables {
				copied[table], err = to.copyTable(ctx, from, table)
				if err != nil {
					return fmt.Errorf("copy the table %s: %w", table, err)
				}
			}
			return nil
		}); err != nil {
			return err
		}
		for _, f := range files {
			if err := to.SaveFile(ctx, f); err != nil {
				return err
			}
		}
		// A store that has been moved keeps its epochs, but one that is a backup still needs new ones.
		return to.exec(ctx, `UPDATE streams SET home = `+to.dialect.home()+` WHERE home <> 0`)
	})
	return copied, err
}

func (t *Tx) copyTable(ctx context.Context, from *Tx, table string) (count int, err error) {
	insert := `INSERT INTO ` + table + ` %s`
	batch, size := t.values(), 0
	if err := from.each(ctx, func(rows *sql.Rows) error {
		row, rowSize, err := scanAny(rows)
		if err != nil {
			return err
		}
		batch.add(row...)
		count, size = count+1, size+rowSize
		if len(batch.args) >= maxCopyArgs || size >= maxCopyBytes {
			err = t.execValues(ctx, insert, batch)
			batch, size = t.values(), 0
		}
		return err
	}, `SELECT * FROM `+table); err != nil {
		return 0, err
	}
	return count, t.execValues(ctx, insert, batch)
}

// scanAny returns a row as arguments for either database, and the size of its text.
func scanAny(rows *sql.Rows) (row []any, size int, err error) {
	types, err := rows.ColumnTypes()
	if err != nil {
		return nil, 0, err
	}
	row = make([]any, len(types))
	into := make([]any, len(row))
	for i := range row {
		into[i] = &row[i]
	}
	err = rows.Scan(into...)
	for i, column := range row {
		switch v := column.(type) {
		case string:
			size += len(v)
		case []byte:
			size += len(v)
		case int64:
			if strings.HasPrefix(types[i].DatabaseTypeName(), "BOOL") { // which SQLite keeps as a number
				row[i] = v != 0
			}
		}
	}
	return row, size, err
}

// Backup writes the database, as it is at one moment, to a new SQLite store in dir.
func (s *Store) Backup(ctx context.Context, dir string) error {
	name, err := filepath.Abs(filepath.Join(dir, FileName))
	if err != nil {
		return err
	}
	if s.Shared() {
		err = s.copyTo(ctx, dir)
	} else { // SQLite has a faster way
		_, err = s.readers.ExecContext(ctx, `VACUUM INTO $1`, name)
	}
	if err == nil {
		// Its streams get new epochs when it is opened. checkLogIsOwn knows it for a backup by its journal mode.
		err = execOnFile(ctx, name, `UPDATE streams SET home = 0; UPDATE sinks SET holder = ''; PRAGMA journal_mode = DELETE`)
	}
	return cmp.Or(storageFault(err), err) // no room for a copy is no fault of the store's
}

func (s *Store) copyTo(ctx context.Context, dir string) error {
	backup, err := OpenSQLite(ctx, dir, zap.NewNop())
	if err != nil {
		return err
	}
	_, err = backup.Fill(ctx, s, nil)
	return errors.Join(err, backup.Close())
}
