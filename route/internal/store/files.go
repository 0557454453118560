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

// AllSealedFiles returns every file.
func (r Reader) AllSealedFiles(ctx context.Context) ([]SealedFile, error) {
	return list[SealedFile](ctx, r, selectFiles+`ORDER BY name`)
}

// UpdateFiles runs a transaction that leaves the routing state alone.
func (s *Store) UpdateFiles(ctx context.Context, change func(*Tx) error) error {
	return s.transact(ctx, change)
}

// SaveFile creates or replaces a file.
func (t *Tx) SaveFile(ctx context.Context, f SealedFile) error {
	return t.exec(ctx, `INSERT INTO files VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE SET sealed = $2, updated = $3`, f.Name, f.Sealed, f.Updated)
}

// ClaimFile creates a file unless there is one. It returns the one that stands, and locks it.
func (t *Tx) ClaimFile(ctx context.Context, f SealedFile) (SealedFile, error) {
	return one[SealedFile](ctx, t.Reader, `INSERT INTO files VALUES ($1, $2, $3)
		ON CONFLICT (name) DO UPDATE SET name = $1 RETURNING name, sealed, updated`, f.Name, f.Sealed, f.Updated)
}

// RemoveFiles removes the file at a path, or those below it.
func (s *Store) RemoveFiles(ctx context.Context, path string) error {
	return s.transact(ctx, func(t *Tx) error { return t.exec(ctx, `DELETE FROM files `+whereAtOrBelow, path) })
}
