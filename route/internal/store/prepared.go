package store

import (
	"context"
	"database/sql/driver"
	"errors"
	"slices"
)

const (
	beginRead  = `BEGIN`
	beginWrite = `BEGIN IMMEDIATE`
	commitTx   = `COMMIT`
)

// Parsing a statement costs SQLite more than running it, so those that run for each commit, key or
// batch stay prepared. pgx prepares by itself.
var frequent = []string{
	beginRead, beginWrite, commitTx,
	selectEntry, addJournal, selectBytes, deleteEntry, saveEntry,
	selectEnd, addSegment, selectHead, selectCovering, selectSegments, saveProgress,
}

// engineConn and engineStmt are what the SQLite driver's connections and statements can do.
type (
	engineConn interface {
		driver.Conn
		driver.ConnPrepareContext
		driver.ExecerContext
		driver.QueryerContext
		driver.SessionResetter
		driver.Validator
	}
	engineStmt interface {
		driver.Stmt
		driver.StmtExecContext
		driver.StmtQueryContext
	}
)

// preparingConn is a connection to SQLite that prepares each frequent statement at its first use.
type preparingConn struct {
	engineConn
	prepared map[string]engineStmt
}

// statement returns the prepared form of a query, or nil if it is not frequent.
func (c *preparingConn) statement(ctx context.Context, query string) (engineStmt, error) {
	if known := c.prepared[query]; known != nil || !slices.Contains(frequent, query) {
		return known, nil
	}
	fresh, err := c.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	c.prepared[query] = fresh.(engineStmt)
	return c.prepared[query], nil
}

func (c *preparingConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	switch statement, err := c.statement(ctx, query); {
	case err != nil:
		return nil, err
	case statement != nil:
		return statement.ExecContext(ctx, args)
	}
	return c.engineConn.ExecContext(ctx, query, args)
}

func (c *preparingConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	switch statement, err := c.statement(ctx, query); {
	case err != nil:
		return nil, err
	case statement != nil:
		return statement.QueryContext(ctx, args)
	}
	return c.engineConn.QueryContext(ctx, query, args)
}

// BeginTx takes the write lock at once, unless the transaction only reads. The connection is its own driver.Tx.
func (c *preparingConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if options.ReadOnly {
		return c, c.execOrRollBack(ctx, beginRead)
	}
	return c, c.execOrRollBack(ctx, beginWrite)
}

func (c *preparingConn) Commit() error { return c.execOrRollBack(context.Background(), commitTx) }

func (c *preparingConn) Rollback() error {
	_, err := c.ExecContext(context.Background(), `ROLLBACK`, nil)
	return err
}

// execOrRollBack leaves no transaction open after an error, since the connection then goes back to its pool.
func (c *preparingConn) execOrRollBack(ctx context.Context, query string) error {
	_, err := c.ExecContext(ctx, query, nil)
	if err != nil {
		_ = c.Rollback() // which fails if none is open
	}
	return err
}

func (c *preparingConn) Close() (err error) {
	for _, statement := range c.prepared {
		err = errors.Join(err, statement.Close())
	}
	return errors.Join(err, c.engineConn.Close())
}
