package postgres

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/txco/txco/scripts/pgtest"
)

func TestBadURLs(t *testing.T) {
	for address, want := range map[string]string{
		"postgres://db.test/d":                      "names no user",
		"postgres://u@a.test,b.test/d":              "one host",
		"postgres://u@db.test:70000/d":              "one port",
		"postgres://u@db.test/d?host=/tmp":          `parameter "host"`,
		"postgres://u@db.test/d?sslkey=key.pem":     "secrets.client_cert",
		"postgres://u@db.test/d?passfile=passwords": `parameter "passfile"`,
		"postgres://u@db.test/d?service=s":          `parameter "service"`,
		"postgres://u@db.test/d?sslmode=off":        "verify-full or disable",
		"postgres://u@db.test/d?channel_binding=on": "require, prefer or disable",
		"postgres://u@db.test/d?sslmode=%":          "percent-encode",
		"postgres://u@db.test/d%00replication%001":  "%00",
	} {
		_, err := Open(configFor(t, address))
		wantError(t, err, false, want)
	}
}

func TestMistakesNameTheirFix(t *testing.T) {
	for want, mistake := range map[string]func(*fixture){
		"secrets.password":    func(f *fixture) { f.Target.User = url.UserPassword("txco", "wrong") },
		"create the database": func(f *fixture) { f.Target.Path = "/missing" },
		"letter case":         func(f *fixture) { f.Table = "T" },
		"create it":           func(f *fixture) { f.Table = "missing.t" },
		"the sink's column":   func(f *fixture) { f.Column = "missing" },
		"the sink's upsert":   func(f *fixture) { f.Upsert = []string{"missing"} },
		"unique index on (a)": func(f *fixture) { f.Upsert = []string{"a"} },
		"the primary server":  func(f *fixture) { f.Target.RawQuery += "&options=-c%20default_transaction_read_only%3Don" },
		"does not offer TLS":  func(f *fixture) { f.Target.RawQuery = "sslmode=require" },
		"raise fewer notices": func(f *fixture) { f.exec(noisyTriggerSQL) },
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t, "CREATE TABLE t (a int)")
			mistake(f)
			wantError(t, send(t.Context(), f.open(), batchOf(1, `{"a":1}`)), false, want)
		})
	}
}

const noisyTriggerSQL = `CREATE FUNCTION noise() RETURNS trigger LANGUAGE plpgsql AS
	$$BEGIN FOR i IN 1..50 LOOP RAISE NOTICE '%', repeat('x', 100000); END LOOP; RETURN NEW; END$$;
	CREATE TRIGGER noise BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION noise()`

// rename gives the fixture's server another host name, which only its Dial knows.
func (f *fixture) rename(host string) {
	dial, actual := f.Dial, f.Target.Host
	f.Target.Host = host
	f.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		if address != host+":5432" {
			return nil, errors.New("dialed " + address)
		}
		return dial(ctx, actual)
	}
}

func TestTLSIsNeededBeyondLoopback(t *testing.T) {
	for _, c := range []struct {
		host, mode string
		plain      bool
	}{{"localhost", "", true}, {"127.0.0.1", "prefer", true}, {"db.test", "disable", true}, {"db.test", "", false}, {"db.test", "prefer", false}} {
		f := newFixture(t, "CREATE TABLE t (a int)")
		f.rename(c.host)
		f.Target.RawQuery = "search_path=" + f.schema + "&sslmode=" + c.mode
		if c.plain {
			f.mustSend(f.open(), batchOf(1, `{}`))
		} else {
			wantError(t, send(t.Context(), f.open(), batchOf(1, `{}`)), false, "sslmode=disable")
		}
	}
}

func TestTLSIsVerified(t *testing.T) {
	issuer := httptest.NewTLSServer(nil) // for its certificate, which is example.com's
	issuer.Close()
	pair, template := issuer.TLS.Certificates[0], issuer.Certificate()
	template.ExtKeyUsage = nil // so that a client may use it too
	der, err := x509.CreateCertificate(rand.Reader, template, template, template.PublicKey, pair.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	secure := pgtest.For(t)
	f := &fixture{TB: t, Config: configFor(t, secure.URL()), db: pgtest.Connect(t, secure.URL())}
	f.exec("CREATE TABLE t (a int)")
	f.exec("ALTER SYSTEM SET ssl = on")
	f.exec("ALTER SYSTEM SET ssl_ca_file = 'server.crt'")
	err = errors.Join(
		secure.WriteFile("pg_hba.conf", []byte("hostssl all all all scram-sha-256 clientcert=verify-ca\n")),
		secure.WriteFile("server.crt", certificate),
		secure.WriteFile("server.key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		secure.Stop(), secure.Start())
	if err != nil {
		t.Fatal(err)
	}
	f.Target.User, f.Target.RawQuery = url.UserPassword("txco", pgtest.Password), "sslmode=require&channel_binding=require"
	wantError(t, send(t.Context(), f.open(), batchOf(1, `{}`)), false, "secrets.ca")
	f.TLS.RootCAs = x509.NewCertPool()
	f.TLS.RootCAs.AppendCertsFromPEM(certificate)
	wantError(t, send(t.Context(), f.open(), batchOf(1, `{}`)), false, "secrets.client_cert")
	f.TLS.Certificates = []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: pair.PrivateKey}}
	f.mustSend(f.open(), batchOf(1, `{}`))
	f.rename("db.test")
	wantError(t, send(t.Context(), f.open(), batchOf(2, `{}`)), false, "not db.test")
}

// TestNothingComesFromTheDaemon runs itself again, in a process whose environment and home folder
// have the right password, and settings that would each cause a failure.
func TestNothingComesFromTheDaemon(t *testing.T) {
	if address := os.Getenv("TXCO_TEST_SINK_URL"); address != "" {
		f := &fixture{TB: t, Config: configFor(t, address)}
		wantError(t, send(t.Context(), f.open(), batchOf(1, `{}`)), false, "password authentication failed")
		f.Target.User = url.UserPassword("txco", pgtest.Password)
		f.mustSend(f.open(), batchOf(1, `{}`))
		if os.Getenv("PGSERVICE") != "missing" {
			t.Error("the daemon's own variables were not put back")
		}
		return
	}
	f := newFixture(t, "CREATE TABLE t (zone text DEFAULT current_setting('TimeZone'), application text DEFAULT current_setting('application_name'))")
	home := t.TempDir()
	err := os.Mkdir(filepath.Join(home, ".postgresql"), 0o700)
	for _, name := range []string{".pgpass", ".pg_service.conf", ".postgresql/root.crt", ".postgresql/postgresql.crt", ".postgresql/postgresql.key"} {
		err = errors.Join(err, os.WriteFile(filepath.Join(home, name), []byte(`*:*:*:*:a pass\:word@/`), 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
	f.Target.User = url.User("txco")
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = slices.Concat(os.Environ(), []string{
		"TXCO_TEST_SINK_URL=" + f.Target.String(), "HOME=" + home, "PGPASSWORD=" + pgtest.Password, "PGSERVICE=missing",
		"PGPORT=x", "PGUSER=x", "PGDATABASE=x", "PGSSLMODE=x", "PGCONNECT_TIMEOUT=x", "PGTARGETSESSIONATTRS=standby",
		"PGREQUIREAUTH=md5", "PGCHANNELBINDING=require", "PGOPTIONS=-x", "PGTZ=Antarctica/Troll", "PGAPPNAME=daemon",
	})
	if out, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	f.want("SELECT zone = 'Antarctica/Troll', application FROM t", "(f,txco)")
}
