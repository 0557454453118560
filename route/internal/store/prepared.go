package store

import (
	"context"
	"database/sql"
)

// Parsing a statement costs SQLite more than running it, so those that run for each commit, key or
// batch are prepared. pgx prepares by itself.
var (
	preparedReads  = []string{selectEntry, selectHead, selectCovering, selectSegments}
	preparedWrites = []string{addJournal, selectBytes, deleteEntry, saveEntry, selectEnd, growStream, addSegment, saveProgress}
)

// statements are those that have been prepared on one pool, by their text.
type statements map[string]*sql.Stmt

// prepare prepares the statements, which last until their pools are closed.
func (s *Store) prepare(ctx context.Context) error {
	reads, err := prepareOn(ctx, s.readers, preparedReads)
	if err != nil {
		return err
	}
	s.q = preparedDB{s.readers, reads}
	s.prepared, err = prepareOn(ctx, s.writers, preparedWrites)
	return err
}

func prepareOn(ctx context.Context, db *sql.DB, texts []string) (_ statements, err error) {
	prepared := statements{}
	for i := 0; i < len(texts) && err == nil; i++ {
		prepared[texts[i]], err = db.PrepareContext(ctx, texts[i])
	}
	return prepared, err
}

// preparedDB is a pool that uses its prepared statements.
type preparedDB struct {
	db       *sql.DB
	prepared statements
}

func (p preparedDB) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if statement := p.prepared[query]; statement != nil {
		return statement.QueryContext(ctx, args...)
	}
	return p.db.QueryContext(ctx, query, args...)
}

// preparedTx is a transaction that uses its pool's prepared statements.
type preparedTx struct {
	tx             *sql.Tx
	prepared, used statements
}

// statement returns the prepared form of a query, or nil.
func (p *preparedTx) statement(ctx context.Context, query string) *sql.Stmt {
	if statement := p.used[query]; statement != nil || p.prepared[query] == nil {
		return statement
	}
	if p.used == nil {
		p.used = statements{}
	}
	p.used[query] = p.tx.StmtContext(ctx, p.prepared[query])
	return p.used[query]
}

func (p *preparedTx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	if statement := p.statement(ctx, query); statement != nil {
		return statement.QueryContext(ctx, args...)
	}
	return p.tx.QueryContext(ctx, query, args...)
}

func (p *preparedTx) exec(ctx context.Context, query string, args ...any) (err error) {
	if statement := p.statement(ctx, query); statement != nil {
		_, err = statement.ExecContext(ctx, args...)
	} else {
		_, err = p.tx.ExecContext(ctx, query, args...)
	}
	return err
}
