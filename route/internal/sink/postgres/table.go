package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/txco/txco/route/internal/txcl"
)

// versionSQL gives a text that changes whenever a column of the table $1 does.
const versionSQL = `SELECT string_agg(concat(attrelid, ':', xmin), ' ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = $1::regclass`

const nameSQL = `SELECT nspname, relname, coalesce((` + versionSQL + `), '')
	FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_class.oid = $1::regclass`

// columnsSQL follows each column's type through domains and arrays, to that of its single values.
const columnsSQL = `WITH RECURSIVE walk(name, generated, depth, type, array_type) AS (
		SELECT attname, attgenerated <> '' OR attidentity = 'a', 0, atttypid, NULL::oid
		FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped
	UNION ALL
		SELECT name, generated, depth + 1, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
			coalesce(array_type, CASE WHEN typtype <> 'd' THEN type END)
		FROM walk JOIN pg_type t ON t.oid = type WHERE typtype = 'd' OR typcategory = 'A' AND typelem <> 0
	)
	SELECT DISTINCT ON (name) name, generated, format_type(coalesce(array_type, type), -1), type::bigint, array_type IS NOT NULL
	FROM walk ORDER BY name, depth DESC`

// table is the sink's table as the database described it, and how the sink fills it.
type table struct {
	schema, name string
	version      string
	columns      map[string]*column

	whole *column   // takes the whole record, or is nil
	keys  []*column // of the upsert
}

type column struct {
	name      string
	generated bool // whether only the database may give it a value
	// cast is the type as SQL, without a domain or a length: a cast to those would cut a value
	// short, where an assignment refuses it.
	cast    string
	element uint32 // the OID of the type, or of an array's items
	array   bool
}

// carrier returns the type of the array that brings a column its values. PostgreSQL reads the common
// types faster than it casts them from text.
func (c *column) carrier() string {
	common := []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID, pgtype.BoolOID}
	if !c.array && (c.isTime() || slices.Contains(common, c.element)) {
		return c.cast
	}
	return "text"
}

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

func (t *table) identifier() string { return pgx.Identifier{t.schema, t.name}.Sanitize() }

// takes reports whether the table has a column for a record's key.
func (t *table) takes(key string) bool { return t.columns[key] != nil && !t.columns[key].generated }

func describe(ctx context.Context, c *conn, s txcl.Sink) (*table, error) {
	t := &table{columns: map[string]*column{}}
	identifier := pgx.Identifier(strings.SplitN(s.Table, ".", 2)).Sanitize()
	var trip pgx.Batch
	trip.Queue(nameSQL, identifier).QueryRow(func(row pgx.Row) error { return row.Scan(&t.schema, &t.name, &t.version) })
	trip.Queue(columnsSQL, identifier).Query(func(rows pgx.Rows) error {
		var next column
		_, err := pgx.ForEachRow(rows, []any{&next.name, &next.generated, &next.cast, &next.element, &next.array}, func() error {
			t.columns[next.name] = new(next)
			return nil
		})
		return err
	})
	if err := c.roundTrip(ctx, &trip); err != nil {
		return nil, err
	}
	if s.Column != "" {
		t.whole = t.columns[s.Column]
		if !t.takes(s.Column) {
			return nil, fmt.Errorf("the table %s has no column %q that takes a value; add one of type jsonb, or change the sink's column", s.Table, s.Column)
		}
	}
	for _, name := range s.Upsert {
		if t.columns[name] == nil {
			return nil, fmt.Errorf("the table %s has no column %q; add it, or change the sink's upsert", s.Table, name)
		}
		t.keys = append(t.keys, t.columns[name])
	}
	return t, nil
}

// insertSQL returns the statement that inserts rows in order. It takes an array for each column.
func (t *table) insertSQL(columns []*column) string {
	if len(columns) == 0 {
		return "INSERT INTO " + t.identifier() + " DEFAULT VALUES ON CONFLICT " + t.conflictSQL(nil)
	}
	var names, arrays, casts, keys []string
	for i, c := range columns {
		cast := fmt.Sprintf("c%d::%s", i+1, c.cast)
		names, casts = append(names, quote(c.name)), append(casts, cast)
		arrays = append(arrays, fmt.Sprintf("unnest($%d::%s[]) AS c%[1]d", i+1, c.carrier()))
		if slices.Contains(t.keys, c) {
			keys = append(keys, cast)
		}
	}
	// In a select list, unnest yields rows one by one. In FROM, the server would store them first.
	rows := "(SELECT " + list(arrays) + ") records"
	if len(keys) > 0 { // one statement may not update a row twice
		rows = fmt.Sprintf("(SELECT DISTINCT ON (%[1]s) * FROM (SELECT *, row_number() OVER () AS n FROM %[2]s) numbered ORDER BY %[1]s, n DESC) latest ORDER BY n", list(keys), rows)
	}
	return fmt.Sprintf("INSERT INTO %s AS target (%s) SELECT %s FROM %s ON CONFLICT %s",
		t.identifier(), list(names), list(casts), rows, t.conflictSQL(columns))
}

func (t *table) conflictSQL(columns []*column) string {
	if len(t.keys) == 0 {
		return "DO NOTHING"
	}
	var keys, updates []string
	for _, c := range t.keys {
		keys = append(keys, quote(c.name))
	}
	for _, c := range columns {
		if !slices.Contains(t.keys, c) {
			updates = append(updates, quote(c.name)+" = excluded."+quote(c.name))
		}
	}
	if len(updates) == 0 {
		return "(" + list(keys) + ") DO NOTHING"
	}
	return "(" + list(keys) + ") DO UPDATE SET " + list(updates)
}

func list(items []string) string { return strings.Join(items, ", ") }
