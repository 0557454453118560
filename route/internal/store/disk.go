package store

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const (
	// FileName is what the SQLite store is called in its directory.
	FileName = "txco.db"
	// markerName is an empty file which says that its directory has held a store.
	markerName = "txco.created"

	walSuffix = "-wal"

	// From SQLite's file format.
	headerBytes      = 100
	headerMagic      = "SQLite format 3\x00"
	formatOffset     = 18
	formatWithoutLog = 1
)

// lostError refuses to begin a store where there has been one.
func lostError(name, how string) error {
	return fmt.Errorf("%s %s, but this directory has held a store\n"+
		"restore a backup into a new data directory; or, to begin again with nothing, remove %s* and %s", name, how, FileName, markerName)
}

func markerOf(name string) string { return filepath.Join(filepath.Dir(name), markerName) }

func wasCreated(name string) bool {
	_, err := os.Lstat(markerOf(name))
	return err == nil
}

// ensureFile creates the database, unless there is one or has been.
func ensureFile(ctx context.Context, name string) error {
	db, err := os.Stat(name)
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return err
	}
	if !missing && db.Size() >= headerBytes {
		return checkLogIsOwn(name)
	}
	// SQLite would delete the log, which may hold all that is left.
	wal, err := os.Stat(name + walSuffix)
	used := wasCreated(name) || err == nil && wal.Size() > 0
	switch {
	case missing && used:
		return lostError(name, "is missing")
	case used:
		return lostError(name, "is empty")
	case missing:
		return createFile(ctx, name)
	}
	return nil
}

// checkLogIsOwn refuses a backup that has been put beside another store's write-ahead log.
// SQLite would apply that log to it, and so corrupt it. A backup is told by its header,
// which says that it has never had a log.
func checkLogIsOwn(name string) error {
	if wal, err := os.Stat(name + walSuffix); err != nil || wal.Size() == 0 {
		return nil //nolint:nilerr // there is no log to apply
	}
	db, err := os.Open(name)
	if err != nil {
		return err
	}
	defer db.Close()
	var format [1]byte
	if _, err := db.ReadAt(format[:], formatOffset); err != nil {
		return err
	}
	if format[0] == formatWithoutLog {
		return fmt.Errorf("%s is a backup, but %s beside it is left from another store and would corrupt it\n"+
			"move %[2]s out of the directory, or restore the backup into a new one", name, FileName+walSuffix)
	}
	return nil
}

// execOnFile changes a database that is not open.
func execOnFile(ctx context.Context, name, statements string) error {
	db, err := sql.Open("sqlite", fileURL(name)+"?_pragma=fullfsync(1)")
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, statements)
	return errors.Join(err, db.Close())
}

// createFile makes a database with no tables. It gets its name once it has a header,
// so that no crash leaves an empty file, which would be taken for a lost store.
func createFile(ctx context.Context, name string) error {
	draft, err := os.CreateTemp(filepath.Dir(name), "."+FileName) // private, which SQLite's own would not be
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := draft.Close(); err != nil {
		return err
	}
	if err := execOnFile(ctx, draft.Name(), `PRAGMA journal_mode = WAL`); err != nil {
		return err
	}
	err = os.Link(draft.Name(), name) // which, unlike a rename, replaces nothing
	if err == nil || errors.Is(err, fs.ErrExist) {
		return nil
	}
	return os.Rename(draft.Name(), name) // the file system has no links
}

// diskFiles are the database and the write-ahead log that a store has open.
type diskFiles struct {
	name            string
	walName         string
	db              *os.File
	dbInfo, walInfo fs.FileInfo
}

func openDiskFiles(name string) (*diskFiles, error) {
	target, err := filepath.EvalSymlinks(name) // which SQLite keeps the log beside
	if err != nil {
		return nil, err
	}
	f := &diskFiles{name: name, walName: target + walSuffix}
	f.walInfo, err = os.Stat(f.walName)
	if err != nil {
		return nil, err
	}
	f.db, err = os.Open(name)
	if err != nil {
		return nil, err
	}
	f.dbInfo, err = f.db.Stat()
	if err != nil {
		return nil, errors.Join(err, f.db.Close())
	}
	return f, nil
}

// diskState is what shows that the files have been written to.
type diskState struct {
	dbBytes, walBytes int64
	dbModified        time.Time
}

// stat fails if the names no longer lead to these files, or the database is empty.
func (f *diskFiles) stat() (diskState, error) {
	db, err := os.Stat(f.name)
	if err != nil || !os.SameFile(db, f.dbInfo) {
		return diskState{}, errGone
	}
	walBytes, known := peekSize(f.walName, f.walInfo)
	if !known {
		wal, err := os.Stat(f.walName)
		if err != nil || !os.SameFile(wal, f.walInfo) {
			return diskState{}, errGone
		}
		walBytes = wal.Size()
	}
	if db.Size() < headerBytes {
		return diskState{}, errDamaged
	}
	return diskState{db.Size(), walBytes, db.ModTime()}, nil
}

// checkHeader fails unless the database begins as one does. One that has shrunk, as
// by a VACUUM, must still have the pages that its header counts.
func (f *diskFiles) checkHeader(size int64, shrunk bool) error {
	var header [headerBytes]byte
	_, err := f.db.ReadAt(header[:], 0)
	if err != nil || !bytes.HasPrefix(header[:], []byte(headerMagic)) {
		return errDamaged
	}
	pageBytes := int64(binary.BigEndian.Uint16(header[16:]))
	pages := int64(binary.BigEndian.Uint32(header[28:]))
	if shrunk && size < pages*pageBytes {
		return errDamaged
	}
	return nil
}
