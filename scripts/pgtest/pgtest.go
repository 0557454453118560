// Package pgtest runs a throwaway PostgreSQL server on loopback, for tests.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/txco/txco/scripts/internal/ports"
	"github.com/txco/txco/scripts/internal/rig"
)

// Password is that of the user in every URL.
const Password = "a pass:word@/"

// binDir returns the folder of the server's programs, or "".
func binDir() string {
	if initdb, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(initdb)
	}
	if debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(debian) > 0 {
		return filepath.Dir(debian[len(debian)-1])
	}
	return ""
}

// Wanted reports whether tests that need a server are to run: where one is
// installed, and always under CI=true.
func Wanted() bool { return binDir() != "" || os.Getenv("CI") == "true" }

// Server is a server and its files.
type Server struct {
	dir, addr string
	settings  []string
	wait      func() error // nil while stopped
}

// New starts a server, with any further settings such as "fsync=on". The caller must Close it.
func New(settings ...string) (_ *Server, err error) {
	if binDir() == "" {
		return nil, errors.New("PostgreSQL is not installed")
	}
	s := &Server{settings: settings, addr: ports.Free()}
	// Not a test's own folder, which another user could not enter.
	s.dir, err = os.MkdirTemp("", "txco-pg-")
	if err != nil {
		return nil, err
	}
	err = s.create()
	if err == nil {
		err = s.Start()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// For starts a server for one test, or skips the test if none is Wanted.
func For(t testing.TB) *Server {
	t.Helper()
	if !Wanted() {
		t.Skip("PostgreSQL is not installed")
	}
	s, err := New()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func (s *Server) command(program string, args ...string) *exec.Cmd {
	c := exec.Command(filepath.Join(binDir(), program), append(args, "-D", filepath.Join(s.dir, "data"))...)
	c.Dir, c.SysProcAttr = s.dir, unprivileged()
	return c
}

func (s *Server) create() error {
	if err := errors.Join(os.WriteFile(filepath.Join(s.dir, "password"), []byte(Password), 0o644), handOver(s.dir)); err != nil {
		return err
	}
	_, err := rig.Run(s.command("initdb", "--no-sync", "--username=txco", "--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--locale=C"))
	return err
}

// Start starts a stopped server, and returns once it takes connections.
func (s *Server) Start() (err error) {
	host, port, _ := net.SplitHostPort(s.addr)
	// Only the server ever crashes, not its machine, so no commit needs fsync.
	c := s.command("postgres", "-h", host, "-p", port, "-k", "", "-c", "fsync=off", "-c", "max_connections=200")
	for _, setting := range s.settings {
		c.Args = append(c.Args, "-c", setting)
	}
	s.wait, err = rig.StartServer(c, "ready to accept connections")
	return err
}

// Stop ends the server as a crash would, with no goodbye and no checkpoint.
func (s *Server) Stop() error {
	if s.wait == nil {
		return nil
	}
	err := s.command("pg_ctl", "stop", "--mode=immediate", "--no-wait").Run()
	if err == nil {
		err, s.wait = s.wait(), nil
	}
	return err
}

// WriteFile puts a file that only the server may read, such as server.key, into its data folder.
func (s *Server) WriteFile(name string, data []byte) error {
	path := filepath.Join(s.dir, "data", name)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	return handOver(path)
}

// Close stops the server and removes its files.
func (s *Server) Close() error { return errors.Join(s.Stop(), os.RemoveAll(s.dir)) }

// URL returns the database's, without the Password.
func (s *Server) URL() string { return "postgres://txco@" + s.addr + "/postgres?sslmode=disable" }

// NewSchema returns the URL, without the Password, of a new and empty schema.
func (s *Server) NewSchema(t testing.TB) string {
	t.Helper()
	schema := "s" + strings.ToLower(rand.Text())
	url := s.URL() + "&search_path=" + schema
	Exec(t, url, "CREATE SCHEMA "+schema)
	return url
}

// Connect connects to the schema of a URL from NewSchema, until the test ends.
func Connect(t testing.TB, url string) *pgx.Conn {
	t.Helper()
	config, err := pgx.ParseConfig(url)
	if err != nil {
		t.Fatal(err)
	}
	config.Password = Password
	conn, err := pgx.ConnectConfig(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// Exec runs statements in the schema of a URL from NewSchema.
func Exec(t testing.TB, url, statements string) {
	t.Helper()
	conn := Connect(t, url)
	defer conn.Close(context.Background())
	if _, err := conn.Exec(t.Context(), statements); err != nil {
		t.Fatal(err)
	}
}
