package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"go.uber.org/zap"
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
	// A statement's plan is kept, and one that was made for a small table must not read it whole once it
	// has grown. A scan that cannot be avoided then seems so costly that the server would compile it.
	"enable_seqscan": "off",
	"jit":            "off",
	// A node that freezes or vanishes must not keep its locks from the others.
	"idle_in_transaction_session_timeout": "5s",
	"tcp_keepalives_idle":                 "30",
	"tcp_keepalives_interval":             "10",
	"tcp_keepalives_count":                "3",
}

// Database says how to reach PostgreSQL.
type Database struct {
	// URL is a postgres:// URL, with the parameters of libpq's that pgx knows. What
	// it leaves out comes from libpq's environment variables and password file.
	URL string
	// Password, if not nil, is asked before each new connection, and unless it is empty wins
	// over any other. If it fails once the store is open, the last password is used.
	Password func() (string, error)
}

// Validate returns what is wrong with the URL, or nil. It makes no connection.
func (d Database) Validate() error {
	_, err := parsePostgres(d.URL, "")
	return err
}

// config reads the password and the files that the URL names.
func (d Database) config() (_ *pgx.ConnConfig, err error) {
	var password string
	if d.Password != nil {
		password, err = d.Password()
		if err != nil {
			return nil, err
		}
	}
	return parsePostgres(d.URL, password)
}

func parsePostgres(url, password string) (*pgx.ConnConfig, error) {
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
	if !urlWithSSLMode.MatchString(url) && os.Getenv("PGSSLMODE") == "" {
		verifyRemoteHosts(&config.Config)
	}
	config.AfterConnect = commitDurably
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

var urlWithSSLMode = regexp.MustCompile(`[?&]sslmode=[^&]`)

// verifyRemoteHosts replaces libpq's default, which checks no certificate and falls
// back to plain text, with verify-full for each host beyond loopback.
func verifyRemoteHosts(config *pgconn.Config) {
	verified := map[string]bool{}
	verify := func(host string, settings *tls.Config) {
		if settings == nil || isLoopback(host) { // a Unix socket has no TLS settings
			return
		}
		settings.InsecureSkipVerify, settings.ServerName = false, host
		verified[host] = true
	}
	verify(config.Host, config.TLSConfig)
	for _, fallback := range config.Fallbacks {
		verify(fallback.Host, fallback.TLSConfig)
	}
	config.Fallbacks = slices.DeleteFunc(config.Fallbacks, func(fallback *pgconn.FallbackConfig) bool {
		return fallback.TLSConfig == nil && verified[fallback.Host]
	})
}

func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// failedTLS reports whether a server has no TLS, or a certificate that is not trusted.
func failedTLS(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || strings.Contains(err.Error(), "server refused TLS connection") // pgx has no type for this
}

// commitDurably overrides a server, database or role that acknowledges a commit before
// it is on disk. It keeps any stronger setting, and one that the URL chose.
func commitDurably(ctx context.Context, conn *pgconn.PgConn) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return conn.Exec(ctx, `SELECT set_config(name, 'on', false) FROM pg_settings
		WHERE name = 'synchronous_commit' AND setting = 'off' AND source <> 'client'`).Close()
}

// dialer makes connections with the password and the certificates that their files
// hold at that moment, so that either can be rotated without a restart.
type dialer struct {
	database Database
	logger   *zap.Logger

	mu      sync.Mutex
	config  *pgx.ConnConfig // the last that could be read
	failure string          // why the last reading failed, if it did
}

func (d *dialer) currentConfig() *pgx.ConnConfig {
	d.mu.Lock()
	defer d.mu.Unlock()
	config, err := d.database.config()
	switch {
	case err == nil:
		config.Password = cmp.Or(config.Password, d.config.Password) // pgx passes over a broken .pgpass
		d.config, d.failure = config, ""
	case err.Error() != d.failure:
		d.failure = err.Error()
		d.logger.Error("cannot reread the store's credentials; keeping the old ones", zap.Error(err))
	}
	return d.config.Copy()
}

func (d *dialer) connect(ctx context.Context) (*pgx.Conn, error) {
	return pgx.ConnectConfig(ctx, d.currentConfig())
}

func (d *dialer) pool(conns int) *sql.DB {
	update := stdlib.OptionBeforeConnect(func(_ context.Context, config *pgx.ConnConfig) error {
		*config = *d.currentConfig()
		return nil
	})
	return limit(stdlib.OpenDB(*d.config, update), conns)
}

// notReadyError is a failure to connect that waiting may mend. It keeps its cause's text.
type notReadyError struct{ error }

func (e notReadyError) Unwrap() []error { return []error{e.error, ErrUnavailable} }

// notReady reports whether a failure to connect may pass by itself. It holds an error
// for each address that was tried; a server that turned the client down settles it.
func notReady(err error) bool {
	causes := causesOf(err)
	return !slices.ContainsFunc(causes, turnedDown) && slices.ContainsFunc(causes, mayPass)
}

// causesOf returns err and all that it wraps.
func causesOf(err error) []error {
	if err == nil {
		return nil
	}
	causes := append([]error{err}, causesOf(errors.Unwrap(err))...)
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, each := range joined.Unwrap() {
			causes = append(causes, causesOf(each)...)
		}
	}
	return causes
}

func turnedDown(err error) bool {
	answer, ok := errors.AsType[*pgconn.PgError](err)
	// The classes of a server that is out of connections or memory, or is starting or stopping.
	return ok && !strings.HasPrefix(answer.Code, "53") && !strings.HasPrefix(answer.Code, "57")
}

func mayPass(err error) bool {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return slices.Contains([]string{"dial", "read", "write"}, network.Op) // not an alert of TLS
	}
	_, answered := errors.AsType[*pgconn.PgError](err)
	_, lookup := errors.AsType[*net.DNSError](err) // a container has no name until it runs
	ends := []error{context.DeadlineExceeded, io.EOF, io.ErrUnexpectedEOF, pgconn.ErrConnClosed, pgconn.ErrReadOnlyConnection, pgconn.ErrStandbyConnection}
	return answered || lookup || slices.ContainsFunc(ends, func(end error) bool { return errors.Is(err, end) })
}
