package postgres

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"github.com/txco/txco/route/internal/sink"
	"github.com/txco/txco/route/internal/stream"
)

// These bound the keys without a column that are reported. No column's name is so long.
const maxStrayKeys, maxKeyBytes = 100, 100

// plan is a batch, encoded for one version of a table.
type plan struct {
	table     *table
	inserts   []*pgx.QueuedQuery
	strayKeys []string // those that no column takes
	refusal   error    // of a record that cannot be encoded; the rest is then incomplete
}

// row is what one record gives to a table.
type row struct {
	columns []*column
	values  []gjson.Result
}

// run is consecutive rows that have the same columns, and so can share a statement. A column that a
// statement leaves out takes its default.
type run struct {
	columns []*column
	arrays  []array // one for each column
}

func (t *table) plan(records []stream.Record) plan {
	p := plan{table: t}
	// If the database works a key out, only it can tell which rows replace one another.
	alone := slices.ContainsFunc(t.keys, func(c *column) bool { return c.generated })
	var runs []run
	var r row
	for _, record := range records {
		if p.refusal = p.read(&r, gjson.ParseBytes(record.Value)); p.refusal != nil {
			return p
		}
		if len(runs) == 0 || alone || len(r.columns) == 0 || !slices.Equal(runs[len(runs)-1].columns, r.columns) {
			runs = append(runs, run{slices.Clone(r.columns), make([]array, len(r.columns))})
		}
		for i, c := range r.columns {
			if err := runs[len(runs)-1].arrays[i].add(r.values[i], c.text); err != nil {
				p.refusal = sink.Refuse("the column %q cannot take %v", c.name, err)
				return p
			}
		}
	}
	for _, run := range runs {
		insert := &pgx.QueuedQuery{SQL: t.insertSQL(run.columns)}
		for i := range run.arrays {
			insert.Arguments = append(insert.Arguments, run.arrays[i].end())
		}
		p.inserts = append(p.inserts, insert)
	}
	return p
}

// read makes r the row for a record, or refuses the record.
func (p *plan) read(r *row, record gjson.Result) error {
	t := p.table
	r.columns, r.values = r.columns[:0], r.values[:0]
	if t.whole != nil {
		r.add(t.whole, record)
	} else if !record.IsObject() {
		return sink.Refuse("the record is not an object, so it has no keys for the table's columns; append objects, or give the sink a column for the whole record")
	}
	stray := false
	for key, member := range record.ForEach {
		c := t.columns[key.Str]
		switch {
		case t.whole != nil && (c == t.whole || !slices.Contains(t.keys, c) || c.generated): // kept with the whole
		case c == nil || c.generated:
			stray = true
			p.strayKeys = withKey(p.strayKeys, key.Str)
		default:
			r.add(c, member)
		}
	}
	if stray && len(r.columns) == 0 {
		return sink.Refuse("the table has a column for none of the record's keys; add columns of the same names, or give the sink a column for the whole record")
	}
	for _, c := range t.keys {
		if i := slices.Index(r.columns, c); !c.generated && (i < 0 || r.values[i].Type == gjson.Null) {
			return sink.Refuse("the record has no %q, which the sink's upsert needs to find its row", c.name)
		}
	}
	return nil
}

func (r *row) add(c *column, v gjson.Result) {
	r.columns, r.values = append(r.columns, c), append(r.values, v)
}

// withKey adds a key to a bounded list of those without a column.
func withKey(keys []string, key string) []string {
	key = key[:min(len(key), maxKeyBytes)]
	if len(keys) == maxStrayKeys || slices.Contains(keys, key) {
		return keys
	}
	return append(keys, strings.Clone(key))
}
