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

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"go.uber.org/zap"
	"golang.org/x/time/rate"
)

// The connections of one process, besides one for Changes and one that listens.
const (
	postgresWriters = 4
	postgresReaders = 8
)

// maxPrepared bounds the plans that the server keeps for one connection. Each size
// of kv batch has its own, and pgx's default of 512 takes tens of megabytes.
const maxPrepared = 64

// postgresSettings hold for every connection, unless the URL sets them.
var postgresSettings = map[string]string{
	"application_name": "txco",
	"client_encoding":  "UTF8",
	// A statement must see what the last holder of a lock committed.
	"default_transaction_isolation": "read committed",
	// A node that freezes or vanishes must not keep its locks from the others.
	"idle_in_transaction_session_timeout": "5s",
	"tcp_keepalives_idle":                 "30",
	"tcp_keepalives_interval":             "10",
	"tcp_keepalives_count":                "3",
}

var (
	errUnreachable    = fmt.Errorf("%w: PostgreSQL cannot be reached, and nothing was changed; try again when it is back", ErrUnavailable)
	errReadOnly       = fmt.Errorf("%w: PostgreSQL is read-only, and nothing was changed; try again when it takes writes", ErrUnavailable)
	errUnknownOutcome = fmt.Errorf("%w: PostgreSQL was lost during a commit, so the change may or may not have been made; look before you repeat it", ErrUnavailable)
)

// ParsePostgres checks a database's URL. The password, if not empty, wins over
// the URL's and the environment's.
func ParsePostgres(url, password string) (*pgx.ConnConfig, error) {
	if !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") {
		return nil, errors.New("want a URL such as postgres://txco@db.internal/txco")
	}
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	if password != "" {
		config.Password = password
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = answerTimeout // for each of the URL's hosts
	}
	config.StatementCacheCapacity = min(config.StatementCacheCapacity, maxPrepared)
	// A session may stay read-only for good, while a new one would reach the primary.
	survives := config.OnPgError
	config.OnPgError = func(conn *pgconn.PgConn, answer *pgconn.PgError) bool {
		return answer.Code != readOnly && survives(conn, answer)
	}
	for name, value := range postgresSettings {
		if _, set := config.RuntimeParams[name]; !set {
			config.RuntimeParams[name] = value
		}
	}
	return config, nil
}

// OpenPostgres opens a store that other processes may share, creating or
// migrating its tables as needed.
func OpenPostgres(ctx context.Context, config *pgx.ConnConfig, logger *zap.Logger) (*Store, error) {
	p := &postgres{config: config, logger: logger, complaints: rate.Sometimes{Interval: 10 * time.Second}}
	s := &Store{
		writers: limit(stdlib.OpenDB(*config), postgresWriters),
		readers: limit(stdlib.OpenDB(*config), postgresReaders),
		routing: limit(stdlib.OpenDB(*config), 1),
	}
	s.Reader = Reader{s.readers, p, newFinisher(postgresReaders)}
	err := p.start(ctx, config, s.dropIdle)
	if err != nil {
		err = fmt.Errorf("%w\ncheck that it is running, and the URL and the password", err)
	} else {
		err = s.migrate(ctx, migrations)
	}
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok && answer.Code == forbidden {
		err = fmt.Errorf("%w\nthe role %s must own the database and txco's tables in it", err, config.User)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the store in PostgreSQL: %w", err), s.Close())
	}
	return s, nil
}

// dropIdle closes the pooled connections, which went the way of one that was lost.
func (s *Store) dropIdle() {
	for _, db := range []*sql.DB{s.writers, s.readers, s.routing} {
		db.SetMaxIdleConns(0)
		db.SetMaxIdleConns(db.Stats().MaxOpenConnections)
	}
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
	conn, err := pgx.ConnectConfig(ctx, p.config)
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
	config     *pgx.ConnConfig
	logger     *zap.Logger
	complaints rate.Sometimes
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

func (*postgres) lockSchema(ctx context.Context, t *Tx) error {
	return t.exec(ctx, `SELECT pg_advisory_xact_lock($1)`, lockID("schema"))
}

func (*postgres) announce(ctx context.Context, t *Tx) error { return t.exec(ctx, `NOTIFY `+topic) }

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
	p.complaints.Do(func() { p.logger.Warn("store unreachable", zap.Error(err)) })
}

func disconnected(err error) bool {
	_, dialling := errors.AsType[*pgconn.ConnectError](err)
	_, network := errors.AsType[net.Error](err)
	ends := []error{io.EOF, io.ErrUnexpectedEOF, driver.ErrBadConn, pgconn.ErrConnClosed, sql.ErrTxDone}
	return dialling || network || slices.ContainsFunc(ends, func(end error) bool { return errors.Is(err, end) })
}
