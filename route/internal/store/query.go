package store

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"
)

// each calls visit at every row of a query.
func (r Reader) each(ctx context.Context, visit func(*sql.Rows) error, query string, args ...any) error {
	ctx, release := r.dialect.guard(ctx)
	defer release()
	rows, err := r.q.QueryContext(ctx, query, args...)
	if err != nil {
		return r.dialect.explain(ctx, err, false)
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return r.dialect.explain(ctx, err, false)
		}
	}
	return r.dialect.explain(ctx, rows.Err(), false)
}

// row is a pointer to a struct that a query's columns are scanned into.
type row[T any] interface {
	*T
	columns() []any
}

// cell is a row of one column.
type cell[T any] struct{ value T }

func (c *cell[T]) columns() []any { return []any{&c.value} }

// millis scans a column of Unix milliseconds into a time.
type millis struct{ *time.Time }

func (m millis) Scan(column any) error {
	var n sql.NullInt64
	err := n.Scan(column)
	*m.Time = time.UnixMilli(n.Int64).UTC()
	return err
}

func list[T any, P row[T]](ctx context.Context, r Reader, query string, args ...any) ([]T, error) {
	return finish(ctx, r.finisher, func(ctx context.Context) (found []T, err error) {
		err = r.each(ctx, func(rows *sql.Rows) error {
			found = append(found, *new(T))
			return rows.Scan(P(&found[len(found)-1]).columns()...)
		}, query, args...)
		if err != nil {
			return nil, err
		}
		return found, nil
	})
}

func one[T any, P row[T]](ctx context.Context, r Reader, query string, args ...any) (item T, err error) {
	found, err := list[T, P](ctx, r, query, args...)
	if err != nil {
		return item, err
	}
	if len(found) == 0 {
		return item, ErrNotFound
	}
	return found[0], nil
}

// number returns the result of a query that yields one integer.
func (r Reader) number(ctx context.Context, query string, args ...any) (n int64, err error) {
	err = r.each(ctx, func(rows *sql.Rows) error { return rows.Scan(&n) }, query, args...)
	return n, err
}

// values is a VALUES list and its arguments.
type values struct {
	dialect dialect
	text    []byte
	args    []any
}

func (r Reader) values() *values { return &values{dialect: r.dialect} }

func (v *values) add(row ...any) {
	before := ",("
	for _, arg := range row {
		v.args = append(v.args, arg)
		_, isBytes := arg.([]byte)
		v.text, before = v.dialect.placeholder(append(v.text, before...), len(v.args), isBytes), ","
	}
	v.text = append(v.text, ')')
}

func (v *values) String() string { return "VALUES " + strings.TrimPrefix(string(v.text), ",") }

// execValues runs a statement whose %s stands for v, unless v is empty.
func (t *Tx) execValues(ctx context.Context, statement string, v *values) error {
	if len(v.args) == 0 {
		return nil
	}
	return t.exec(ctx, fmt.Sprintf(statement, v), v.args...)
}
