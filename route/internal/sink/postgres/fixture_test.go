package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"log"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.uber.org/goleak"

	"github.com/txco/txco/route/internal/sink"
	"github.com/txco/txco/route/internal/stream"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/scripts/pgtest"
)

// server is the tests' own, and is started by the first that needs it.
var (
	server      *pgtest.Server
	startServer = sync.OnceValue(func() (err error) {
		server, err = pgtest.New()
		return err
	})
)

func TestMain(m *testing.M) {
	m.Run()
	if server != nil {
		if err := server.Close(); err != nil {
			log.Fatal(err)
		}
	}
	if err := goleak.Find(); err != nil {
		log.Fatal(err)
	}
}

// fixture is a schema, and the Config of a sink for its table t.
type fixture struct {
	testing.TB
	sink.Config
	db       *pgx.Conn
	schema   string
	warnings []string
}

func newFixture(t testing.TB, statements string) *fixture {
	t.Helper()
	if !pgtest.Wanted() {
		t.Skip("PostgreSQL is not installed")
	}
	if err := startServer(); err != nil {
		t.Fatal(err)
	}
	address := server.NewSchema(t)
	f := &fixture{TB: t, Config: configFor(t, address), db: pgtest.Connect(t, address)}
	f.schema = f.Target.Query().Get("search_path")
	f.Target.User = url.UserPassword("txco", pgtest.Password)
	f.Warn = func(cause string) { f.warnings = append(f.warnings, cause) }
	f.exec(statements)
	return f
}

func configFor(t testing.TB, address string) sink.Config {
	t.Helper()
	target, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	return sink.Config{
		Sink: txcl.Sink{Table: "t", Timeout: 10 * time.Second}, ID: "acme/gps/db", Target: target, TLS: &tls.Config{},
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		},
	}
}

func (f *fixture) exec(statements string) {
	f.Helper()
	if _, err := f.db.Exec(f.Context(), statements); err != nil {
		f.Fatal(err)
	}
}

// want checks a query's rows, each as PostgreSQL prints a row, with spaces between them.
func (f *fixture) want(query, want string) {
	f.Helper()
	var got string
	if err := f.db.QueryRow(f.Context(), "SELECT coalesce(string_agg(r::text, ' '), '') FROM ("+query+") r").Scan(&got); err != nil {
		f.Fatal(err)
	}
	if got != want {
		f.Errorf("%s\n got %s\nwant %s", query, got, want)
	}
}

func (f *fixture) open() sink.Destination {
	f.Helper()
	d, err := Open(f.Config)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(d.Close)
	return d
}

func (f *fixture) mustSend(d sink.Destination, batch *sink.Batch) {
	f.Helper()
	if err := send(f.Context(), d, batch); err != nil {
		f.Fatal(err)
	}
}

func send(ctx context.Context, d sink.Destination, batch *sink.Batch) error {
	deliver, err := d.Prepare(batch)
	if err != nil {
		return err
	}
	return deliver(ctx)
}

func batchOf(first int64, values ...string) *sink.Batch {
	batch := &sink.Batch{Epoch: "e"}
	for i, v := range values {
		position := first + int64(i)
		batch.Records = append(batch.Records, stream.Record{Position: position, Time: timeOf(position), Value: []byte(v)})
	}
	return batch
}

func timeOf(position int64) time.Time { return time.UnixMilli(1_700_000_000_000 + position) }

// wantError checks that err has some text in it, and whether it is a Refusal.
func wantError(t testing.TB, err error, refusal bool, text string) {
	t.Helper()
	if _, refused := errors.AsType[*sink.Refusal](err); err == nil || refused != refusal || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v (refusal: %t), want %q (refusal: %t)", err, refused, text, refusal)
	}
}

func wantAhead(t testing.TB, err error, position int64) {
	t.Helper()
	if ahead, ok := errors.AsType[*sink.Ahead](err); !ok || ahead.Position != position || !ahead.Time.Equal(timeOf(position)) {
		t.Errorf("got %#v, want the table to be ahead at %d", err, position)
	}
}
