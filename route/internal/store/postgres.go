package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"go.uber.org/zap"
	"golang.org/x/time/rate"
)

// The connections of one process, besides one for Changes, one that notifies and two that listen.
const (
	postgresWriters = 4
	postgresReaders = 8
)

var (
	errUnreachable    = fmt.Errorf("%w: PostgreSQL cannot be reached, and nothing was changed; try again when it is back", ErrUnavailable)
	errReadOnly       = fmt.Errorf("%w: PostgreSQL is read-only, and nothing was changed; try again when it takes writes", ErrUnavailable)
	errUnknownOutcome = fmt.Errorf("%w: PostgreSQL was lost during a commit, so the change may or may not have been made; look before you repeat it", ErrUnavailable)
)

// OpenPostgres opens a store that other processes may share, creating or
// migrating its tables as needed. A failure that waiting may mend is an ErrUnavailable.
func OpenPostgres(ctx context.Context, database Database, logger *zap.Logger) (*Store, error) {
	config, err := database.config()
	if err != nil {
		return nil, err
	}
	d := &dialer{database: database, logger: logger, config: config}
	// Until the store is open, a failure is the caller's to report.
	p := &postgres{dialer: d, logger: zap.NewNop(), yields: rate.Sometimes{Interval: yieldEvery}}
	s := &Store{writers: d.pool(postgresWriters), readers: d.pool(postgresReaders), routing: d.pool(1), notifier: d.pool(1)}
	s.Reader = Reader{s.readers, p, newFinisher(postgresReaders)}
	err = p.start(ctx, d, s.dropIdle) // pooled connections go the way of one that is lost
	switch {
	case err == nil:
		err = s.migrateShared(ctx, logger)
	case notReady(err):
		err = fmt.Errorf("%w\ncheck that it is running, and the URL", notReadyError{err})
	case failedTLS(err):
		err = fmt.Errorf("%w\ngive the server a certificate for the URL's host, and name its CA with sslrootcert=FILE in the URL; or, on a network that you trust, add sslmode=disable", err)
	default:
		err = fmt.Errorf("%w\ncheck the URL and the password", err)
	}
	if err == nil {
		err = s.each(ctx, func(rows *sql.Rows) error { return rows.Scan(&p.schemaName) }, `SELECT current_schema()`)
	}
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok && answer.Code == forbidden {
		err = fmt.Errorf("%w\nthe role %s must own the database and txco's tables in it", err, config.User)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the store in PostgreSQL: %w", err), s.Close())
	}
	p.logger = logger
	p.outages = rate.Sometimes{Interval: complainEvery}
	p.failures = rate.Sometimes{Interval: complainEvery}
	return s, nil
}

// migrateShared migrates, and logs if the database was empty: after a fleet's first
// start, that means a wrong URL or a lost database.
func (s *Store) migrateShared(ctx context.Context, logger *zap.Logger) error {
	found, err := s.number(ctx, `SELECT COUNT(to_regclass('migrations'))`)
	if err != nil {
		return err
	}
	err = s.migrate(ctx, migrations)
	if err == nil && found == 0 {
		logger.Warn("the database was empty, so a new store was begun in it; unless this is the fleet's first start, check --store, or restore the database")
	}
	return err
}

// Announcements returns a channel that receives when another process may have
// changed the routing state. It is nil for a store that is not shared.
func (s *Store) Announcements() <-chan struct{} {
	if p, ok := s.dialect.(*postgres); ok {
		return p.announced
	}
	return nil
}

// Shared reports whether other processes may use the store too.
func (s *Store) Shared() bool { return s.Announcements() != nil }

// Lock waits for a lock among the processes of a shared store. The lock has a
// connection to itself, so that it ends with its holder.
func (s *Store) Lock(ctx context.Context, name string) (unlock func(), err error) {
	p := s.dialect.(*postgres)
	ctx, release := p.guard(ctx)
	defer release()
	conn, err := p.dialer.connect(ctx)
	if err != nil {
		return nil, p.explain(ctx, err, false)
	}
	if _, err := conn.Exec(ctx, `SELECT pg_advisory_lock($1)`, lockID(name)); err != nil {
		hangUp(conn)
		return nil, p.explain(ctx, err, false)
	}
	return func() { hangUp(conn) }, nil
}

func lockID(name string) int64 {
	h := fnv.New64a()
	_, _ = io.WriteString(h, "txco "+name) // never fails
	return int64(h.Sum64())
}

// postgres is the dialect of a store that a fleet shares.
type postgres struct {
	monitor
	dialer            *dialer
	schemaName        string
	logger            *zap.Logger
	outages, failures rate.Sometimes // of the log's lines
	yields            rate.Sometimes // to those who change kv_sizes
}

// complainEvery is how often a fault that lasts is logged.
const complainEvery = 10 * time.Second

func (*postgres) commit(tx *sql.Tx) error { return tx.Commit() }

func (p *postgres) close(closePools func() error) error {
	p.stopListening()
	return closePools()
}

// Text sorts by its bytes, as it does in SQLite, whatever the database's locale.
func (*postgres) schema(ddl string) string {
	return strings.ReplaceAll(ddl, " TEXT", ` TEXT COLLATE "C"`)
}

func (*postgres) placeholder(text []byte, n int, isBytes bool) []byte {
	if isBytes {
		return fmt.Appendf(text, "$%d::bytea", n)
	}
	return fmt.Appendf(text, "$%d", n)
}

func (*postgres) locking(clause string) string { return " " + clause }

// A table that is restored from a dump has a new oid.
func (*postgres) home() string { return `CAST(CAST(CAST('streams' AS regclass) AS oid) AS BIGINT)` }

func (*postgres) lockSchema(ctx context.Context, t *Tx) error {
	return t.exec(ctx, `SELECT pg_advisory_xact_lock($1)`, lockID("schema"))
}

// The server counts as idle the time in which its last rows, already sent, are copied.
func (*postgres) unhurry(ctx context.Context, t *Tx) error {
	return t.exec(ctx, `SET LOCAL idle_in_transaction_session_timeout = '10min'; SET LOCAL statement_timeout = 0`)
}

// A restore fills the tables one by one, so a position can arrive before its rows.
// These two foreign keys come only after those of stacks, versions, hostnames and tenants.
func (*postgres) checkRestored(ctx context.Context, r Reader) error {
	keyed, err := r.number(ctx, `SELECT COUNT(DISTINCT conrelid) FROM pg_constraint
		WHERE contype = 'f' AND conrelid IN (to_regclass('stacks'), to_regclass('hostnames'))`)
	if err == nil && keyed < 2 {
		return errIncomplete
	}
	return err
}

// passing holds the SQLSTATE classes and codes that are no fault of the statement's:
// a deadlock, a lack of disk or memory, a lock or statement timeout, and a table
// that a restore has dropped.
var passing = []string{"40", "53", "55P03", "57014", "42P01"}

// SQLSTATE codes.
const (
	forbidden = "42501"
	notText   = "22021"
	readOnly  = "25006" // a primary has become a replica
)

func (p *postgres) explain(ctx context.Context, err error, committing bool) error {
	answer, answered := errors.AsType[*pgconn.PgError](err)
	switch {
	case err == nil || errors.Is(err, ErrUnavailable) && !committing:
		return err
	case answered && answer.Code == notText:
		return ErrNotFound // no row's key has a NUL or broken UTF-8
	case answered && answer.Code == readOnly:
		p.complain(err)
		return errReadOnly
	case answered && answer.SeverityUnlocalized == "ERROR":
		p.failures.Do(func() { p.logger.Error("store failing", zap.Error(err)) })
		if slices.Contains(passing, answer.Code) || slices.Contains(passing, answer.Code[:min(2, len(answer.Code))]) {
			return fmt.Errorf("%w: PostgreSQL says %q, and nothing was changed", ErrUnavailable, answer.Message)
		}
		return err
	case errors.Is(context.Cause(ctx), errSilent):
		err = errSilent
	case ctx.Err() != nil && !committing:
		return ctx.Err()
	case !answered && !committing && !disconnected(err):
		return err
	}
	p.complain(err)
	if committing {
		return errUnknownOutcome
	}
	return errUnreachable
}

func (p *postgres) complain(err error) {
	p.outages.Do(func() { p.logger.Warn("store unreachable", zap.Error(err)) })
}

func disconnected(err error) bool {
	_, dialling := errors.AsType[*pgconn.ConnectError](err)
	_, network := errors.AsType[net.Error](err)
	ends := []error{io.EOF, io.ErrUnexpectedEOF, driver.ErrBadConn, pgconn.ErrConnClosed, sql.ErrTxDone}
	return dialling || network || slices.ContainsFunc(ends, func(end error) bool { return errors.Is(err, end) })
}
