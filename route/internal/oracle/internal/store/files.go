package store

import "context"

// SealedFile is something that a fleet's nodes share, such as a certificate's key.
type SealedFile struct {
	Name    string // a path, with slashes
	Sealed  []byte
	Updated int64
}

func (f *SealedFile) columns() []any { return []any{&f.Name, &f.Sealed, &f.Updated} }

const (
	selectFiles = `SELECT name, sealed, updated FROM files `
	// '0' is the character after '/'.
	whereAtOrBelow = `WHERE name = $1 OR name > $1 || '/' AND name < $1 || '0'`
)

// SealedFile returns one file.
func (r Reader) SealedFile(ctx context.Context, name string) (SealedFile, error) {
	return one[SealedFile](ctx, r, selectFiles+`WHERE name = $1`, name)
}

// SealedFiles returns the file at a path, or those below it.
func (r Reader) SealedFiles(ctx context.Context, path string) ([]SealedFile, error) {
	return list[SealedFile](ctx, r, selectFiles+whereAtOrBelow+` ORDER BY name`, path)
}

// SaveFile creates or replaces a file.
func (s *Store) SaveFile(ctx context.Context, f SealedFile) error {
	return s.transact(ctx, func(t *Tx) error { return t.saveFile(ctx, f) })
}

func (t *Tx) saveFile(ctx context.Context, f SealedFile) error {
	return t.exec(ctx, `INSERT INTO files VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE SET sealed = $2, updated = $3`, f.Name, f.Sealed, f.Updated)
}

// ClaimFile creates a file unless there is one, and returns the one that stands.
func (s *Store) ClaimFile(ctx context.Context, f SealedFile) (standing SealedFile, err error) {
	err = s.transact(ctx, func(t *Tx) error {
		standing, err = one[SealedFile](ctx, t.Reader, `INSERT INTO files VALUES ($1, $2, $3)
			ON CONFLICT (name) DO UPDATE SET name = $1 RETURNING name, sealed, updated`, f.Name, f.Sealed, f.Updated)
		return err
	})
	return standing, err
}

// RemoveFiles removes the file at a path, or those below it.
func (s *Store) RemoveFiles(ctx context.Context, path string) error {
	return s.transact(ctx, func(t *Tx) error { return t.exec(ctx, `DELETE FROM files `+whereAtOrBelow, path) })
}
