package postgres

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

func TestValues(t *testing.T) {
	f := newFixture(t, `SET TimeZone = UTC; CREATE DOMAIN code AS varchar(3); CREATE DOMAIN moment AS timestamptz; CREATE TYPE mood AS ENUM ('ok')`)
	f.Target.RawQuery += "&options=-c%20TimeZone%3DAsia/Tokyo%20-c%20DateStyle%3DGerman"
	for i, c := range []struct{ column, value, want, refusal string }{
		{column: "text", value: `"a \"b\" \\ {c},\n\u003cé"`, want: "a \"b\" \\ {c},\n<é"},
		{column: "text", value: `"NULL"`, want: "NULL"},
		{column: "text", value: `""`, want: ""},
		{column: "text", value: `null`, want: "is null"},
		{column: "text", value: `{"a":[1]}`, want: `{"a":[1]}`},
		{column: "text", value: `"\\udc80"`, want: `\udc80`},
		{column: "text", value: `"a\u0000"`, refusal: "make it bytea"},
		{column: "text", value: `"a\udcff"`, refusal: "make it bytea"},
		{column: "bytea", value: `"a\u0000\udcff\udc80é\\"`, want: `\x6100ff80c3a95c`},
		{column: "char(3)", value: `"abc"`, want: "abc"},
		{column: "varchar(3)", value: `"abcd"`, refusal: "too long"},
		{column: "varchar(3)[]", value: `["abcd"]`, refusal: "too long"},
		{column: "code", value: `"abcd"`, refusal: "too long"},
		{column: "code[]", value: `["abcd"]`, refusal: "too long"},
		{column: "bit(3)", value: `"101"`, want: "101"},
		{column: "bigint", value: `9007199254740993`, want: "9007199254740993"},
		{column: "int", value: `"12"`, want: "12"},
		{column: "int", value: `1.5`, refusal: "22P02"},
		{column: "smallint", value: `70000`, refusal: "out of range"},
		{column: "numeric", value: `123456789012345678901234567890`, want: "123456789012345678901234567890"},
		{column: "boolean", value: `true`, want: "true"},
		{column: "mood", value: `"ok"`, want: "ok"},
		{column: "tsvector", value: `"'open"`, refusal: "42601"},
		{column: "point", value: `"(1,2)"`, want: "(1,2)"},
		{column: "timestamptz", value: `1700000000.123`, want: "2023-11-14 22:13:20.123+00"},
		{column: "timestamptz", value: `-1.5`, want: "1969-12-31 23:59:58.5+00"},
		{column: "timestamptz", value: `"2023-11-14T22:13:20+01:00"`, want: "2023-11-14 21:13:20+00"},
		{column: "timestamptz", value: `1700000000123`, refusal: "divide it by 1000"},
		{column: "timestamp", value: `1700000000`, want: "2023-11-14 22:13:20"},
		{column: "timestamp", value: `"2023-11-14T22:13:20+01:00"`, want: "2023-11-14 21:13:20"},
		{column: "date", value: `1700000000`, want: "2023-11-14"},
		{column: "moment[]", value: `[0]`, want: `{"1970-01-01 00:00:00+00"}`},
		{column: "jsonb", value: `{"a":["\"",null]}`, want: `{"a": ["\"", null]}`},
		{column: "jsonb", value: `"a"`, want: `"a"`},
		{column: "jsonb", value: `["\u0000"]`, refusal: "22P05"},
		{column: "jsonb", value: `["\udc80"]`, refusal: "22P02"},
		{column: "json", value: `["\u0000\udc80"]`, want: `["\u0000\udc80"]`},
		{column: "jsonb[]", value: `[[1],2]`, want: `{[1],2}`},
		{column: "int[]", value: `[[1,2],[3,null]]`, want: "{{1,2},{3,NULL}}"},
		{column: "int[]", value: `[]`, want: "{}"},
		{column: "int[]", value: `"{1}"`, want: "{1}"},
		{column: "int[]", value: `[[1],2]`, refusal: "22P02"},
		{column: "int[]", value: `[[[[[[[1]]]]]]]`, refusal: "dimensions"},
		{column: "text[]", value: `["a,\"b","NULL"]`, want: `{"a,\"b","NULL"}`},
		{column: "int NOT NULL", value: `null`, refusal: "not-null"},
		{column: "int CHECK (v > 0)", value: `0`, refusal: "check constraint"},
	} {
		t.Run(c.column+" "+c.value, func(t *testing.T) {
			f.Table = fmt.Sprint("t", i)
			f.exec(fmt.Sprintf("CREATE TABLE %s (v %s)", f.Table, c.column))
			d := f.open()
			defer d.Close()
			err := send(t.Context(), d, batchOf(1, `{"v":`+c.value+`}`))
			if c.refusal != "" {
				wantError(t, err, true, c.refusal)
				return
			}
			var got string
			if err == nil {
				err = f.db.QueryRow(t.Context(), "SELECT coalesce(v::text, 'is null') FROM "+f.Table).Scan(&got)
			}
			if err != nil || got != c.want {
				t.Errorf("got %q, %v; want %q", got, err, c.want)
			}
		})
	}
}

func TestATriggersOwnMistakeIsNoRefusal(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (a int);
		CREATE FUNCTION broken() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN EXECUTE 'not SQL'; RETURN NEW; END$$;
		CREATE TRIGGER broken BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION broken()`)
	wantError(t, send(t.Context(), f.open(), batchOf(1, `{"a":1}`)), false, "42601")
}

func TestAGeometryThatPostGISCannotReadIsRefused(t *testing.T) {
	wantError(t, refusalOr(&pgconn.PgError{Code: "XX000", File: "lwgeom_pg.c", Message: "parse error - invalid geometry"}), true, "invalid geometry")
	wantError(t, refusalOr(&pgconn.PgError{Code: "XX000", File: "heapam.c", Message: "cache lookup failed"}), false, "cache lookup")
}

func TestAbsentKeysTakeDefaultsInOrder(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (n serial, a int DEFAULT 7, b text DEFAULT 'none')")
	f.mustSend(f.open(), batchOf(1, `{"a":1}`, `{"a":2}`, `{"b":"x"}`, `{}`, `{}`, `{"a":null,"b":"y"}`, `{"a":3}`))
	f.want("SELECT * FROM t ORDER BY n", "(1,1,none) (2,2,none) (3,7,x) (4,7,none) (5,7,none) (6,,y) (7,3,none)")
}

func TestUniqueIndexDropsResends(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id int UNIQUE, v text)")
	d := f.open()
	f.mustSend(d, batchOf(1, `{"id":1,"v":"a"}`, `{"id":1,"v":"b"}`))
	f.mustSend(d, batchOf(3, `{"id":1,"v":"c"}`, `{"id":2,"v":"d"}`))
	f.want("SELECT * FROM t ORDER BY id", "(1,a) (2,d)")
}

func TestUpsert(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id numeric(3) PRIMARY KEY, v text, note text DEFAULT 'new')")
	f.Upsert = []string{"id"}
	d := f.open()
	f.mustSend(d, batchOf(1, `{"id":1,"note":"kept"}`, `{"id":1,"v":"a"}`, `{"id":2,"v":"b"}`, `{"id":"1","v":"c"}`, `{"id":2}`))
	f.want("SELECT * FROM t ORDER BY id", "(1,c,kept) (2,b,new)")
	wantError(t, send(t.Context(), d, batchOf(6, `{"v":"d"}`)), true, `no "id"`)
	wantError(t, send(t.Context(), d, batchOf(6, `{"id":null}`)), true, `no "id"`)
	wantError(t, send(t.Context(), d, batchOf(6, `{"id":3.1,"v":"e"}`, `{"id":3.2,"v":"f"}`)), true, "21000")
}

func TestWholeRecord(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (n serial, doc jsonb, a int);
		CREATE TABLE given (id int PRIMARY KEY, doc jsonb);
		CREATE TABLE derived (id int GENERATED ALWAYS AS ((doc->>'id')::int) STORED PRIMARY KEY, doc jsonb)`)
	f.Column = "doc"
	f.mustSend(f.open(), batchOf(1, `{"a":1,"doc":2}`, `[1]`, `3`))
	f.want("SELECT doc, a FROM t ORDER BY n", `("{""a"": 1, ""doc"": 2}",) ([1],) (3,)`)
	f.Upsert = []string{"id"}
	for _, f.Table = range []string{"given", "derived"} {
		f.mustSend(f.open(), batchOf(1, `{"id":1,"v":1}`, `{"id":2,"v":2}`, `{"id":1,"v":3}`))
		f.want("SELECT id, doc->'v' FROM "+f.Table+" ORDER BY id", "(1,3) (2,2)")
	}
	if f.warnings != nil {
		t.Error(f.warnings)
	}
}

func TestKeysWithoutColumns(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, a int, twice int GENERATED ALWAYS AS (2 * a) STORED)")
	d := f.open()
	f.mustSend(d, batchOf(1, `{"a":1,"b":1,"id":9,"twice":9}`))
	f.mustSend(d, batchOf(2, `{"a":2,"b":"\u0000"}`))
	if len(f.warnings) != 1 || !strings.HasSuffix(f.warnings[0], `["b" "id" "twice"]`) {
		t.Errorf("warnings: %q", f.warnings)
	}
	wantError(t, send(t.Context(), d, batchOf(3, `{"b":3}`)), true, "none of the record's keys")
	wantError(t, send(t.Context(), d, batchOf(3, `[3]`)), true, "not an object")
	f.exec("ALTER TABLE t ADD b int")
	f.mustSend(d, batchOf(3, `{"b":3}`))
	f.exec("ALTER TABLE t ALTER b TYPE text")
	f.mustSend(d, batchOf(4, `{"b":"four","c":1}`))
	if len(f.warnings) != 2 || !strings.HasSuffix(f.warnings[1], `["id" "twice" "c"]`) {
		t.Errorf("warnings: %q", f.warnings)
	}
	f.want("SELECT * FROM t ORDER BY id", "(1,1,2,) (2,2,4,) (3,,,3) (4,,,four)")
}

func TestNamesStayText(t *testing.T) {
	const table, key = `T"; DROP TABLE other; --.$1%s`, `k") VALUES ('$2\`
	f := newFixture(t, "CREATE TABLE other (); CREATE TABLE "+quote(table)+" ("+quote(key)+" text UNIQUE, n int, c1 int); CREATE TABLE excluded (n int UNIQUE, c1 int)")
	f.Target.RawQuery = "sslmode=disable" // and no search_path
	f.Table, f.Upsert, f.ID = f.schema+"."+table, []string{key}, `a'b`
	f.mustSend(f.open(), batchOf(1, fmt.Sprintf(`{"c1":2,%q:"');--","n":1}`, key)))
	f.want("SELECT * FROM "+quote(table), `("');--",1,2)`)
	f.want("SELECT sink, position FROM txco_sinks", "(a'b,1)")
	f.want("SELECT count(*) FROM other", "(0)")
	f.Table, f.Upsert = f.schema+".excluded", []string{"n"}
	f.mustSend(f.open(), batchOf(1, `{"c1":2,"n":1}`))
}

func TestViewsAndPartitions(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (a int, b int DEFAULT 5) PARTITION BY RANGE (a);
		CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE VIEW v AS SELECT * FROM t`)
	f.mustSend(f.open(), batchOf(1, `{"a":1}`))
	f.Table = "v"
	f.mustSend(f.open(), batchOf(1, `{"a":2}`))
	f.want("SELECT * FROM low ORDER BY a", "(1,5) (2,5)")
}
