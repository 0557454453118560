package cmd

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/txco/txco/scripts/pgtest"
)

const (
	sslRequest    = "\x00\x00\x00\x08\x04\xd2\x16\x2f"
	gssencRequest = "\x00\x00\x00\x08\x04\xd2\x16\x30"
	plainStartup  = "\x00\x00\x00\x13\x00\x03\x00\x00user\x00txco\x00\x00"
)

// startPostgresDoor starts a daemon whose listeners tls and passthrough relay db.localhost to backend.
func (s *site) startPostgresDoor(backend string) *process {
	flags, _ := s.mintPair("certs")
	p := s.start(append([]string{"serve", "--egress-allow-cidrs", backend, "--tcp-listen-addrs",
		"tls=127.0.0.1:0;tls;postgres;handler=forward,passthrough=127.0.0.1:0;passthrough;postgres;handler=forward"}, flags...)...)
	s.write("OPS/db/_forward/100/to.txcl", fmt.Sprintf(`WHEN @forward.phase == "open" EMIT @forward.res.to = %q`, backend))
	s.run("push", "db/_forward")
	s.run("hostnames", "add", "db.localhost", "--stack", "db")
	return p
}

func TestPostgresClientsAreRoutedByHostname(t *testing.T) {
	psql := program(t, "psql")
	s, db := newSite(t), pgtest.For(t)
	backend, err := url.Parse(db.URL())
	s.must(err)
	p := s.startPostgresDoor(backend.Host)
	const query = "SELECT 'ssl is ' || ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
	expect := func(want, listener, settings string) {
		t.Helper()
		_, port, _ := net.SplitHostPort(p.addrs[listener])
		c := exec.Command(psql, "-XAtc", query, "hostaddr=127.0.0.1 host=db.localhost user=txco dbname=postgres port="+port+" "+settings)
		c.Env = append(os.Environ(), "PGPASSWORD="+pgtest.Password, "PGSSLROOTCERT="+s.path("certs/tls/self-signed.pem"))
		if out, _ := c.CombinedOutput(); !strings.Contains(string(out), want) {
			t.Errorf("psql %s on %s printed %q, want %q", settings, listener, out, want)
		}
	}

	expect("psql: error", "passthrough", "sslmode=require")
	p.stderr.await("set ssl = on there")
	for name, file := range map[string]string{"server.crt": "self-signed.pem", "server.key": "self-signed.key"} {
		text, err := os.ReadFile(s.path("certs/tls/" + file))
		s.must(err)
		s.must(db.WriteFile(name, text))
	}
	pgtest.Exec(t, db.URL(), "ALTER SYSTEM SET ssl = on")
	s.must(db.Stop())
	s.must(db.Start())

	for listener, want := range map[string]string{"tls": "ssl is false", "passthrough": "ssl is true"} {
		expect(want, listener, "")
		expect(want, listener, "sslmode=verify-full")
		expect("FATAL:  this port needs TLS", listener, "sslmode=disable")
		expect("psql: error", listener, "sslmode=require host=other.localhost")

		config, err := pgx.ParseConfig("postgres://txco@" + p.addrs[listener] + "/postgres?sslmode=require&sslnegotiation=direct")
		s.must(err)
		config.Password, config.TLSConfig.ServerName = pgtest.Password, "db.localhost"
		direct, err := pgx.ConnectConfig(t.Context(), config)
		s.must(err)
		var got string
		if err := direct.QueryRow(t.Context(), query).Scan(&got); got != want {
			t.Errorf("direct TLS on %s gave %q, %v", listener, got, err)
		}
		s.must(direct.Close(t.Context()))
	}

	s.run("drain")
	expect("FATAL:  503 draining", "tls", "sslmode=require")
}

func TestPostgresNegotiation(t *testing.T) {
	s := newSite(t)
	p := s.startPostgresDoor(s.server(echoBack))
	answers := func(c *client, request, want string) {
		t.Helper()
		c.send(request)
		if got, err := c.r.ReadByte(); string(got) != want {
			t.Fatalf("%q was answered with %q, %v", request, got, err)
		}
	}

	c := s.dial(p.addrs["tls"], "")
	answers(c, gssencRequest, "N")
	answers(c, sslRequest, "S")
	secured := tls.Client(c.conn, &tls.Config{ServerName: "db.localhost", NextProtos: []string{"postgresql"}, InsecureSkipVerify: true})
	s.must(secured.Handshake())
	if got := secured.ConnectionState().NegotiatedProtocol; got != "postgresql" {
		t.Errorf("the protocol is %q", got)
	}

	for _, listener := range []string{"tls", "passthrough"} {
		for _, bad := range []struct{ sent, answer, logged string }{
			{sslRequest + plainStartup, "S", "does not look like a TLS handshake"},
			{gssencRequest + gssencRequest, "N", "neither PostgreSQL's protocol nor TLS"},
			{"GET / HTTP/1.1\r\n\r\n", "", "neither PostgreSQL's protocol nor TLS"},
			{"\x00\x00\x00\x10\x04\xd2\x16\x2e12345678", "", "cancel a query came without TLS"},
		} {
			c := s.dial(p.addrs[listener], "")
			c.send(bad.sent)
			if got, _ := io.ReadAll(c.r); !strings.HasPrefix(bad.answer, string(got)) { // a reset may overtake the answer
				t.Errorf("%s answered %q with %q", listener, bad.sent, got)
			}
			p.stderr.await(bad.logged)
		}
	}

	s.refused("add ;tls, ;self-signed or ;passthrough", "serve", "--tcp-listen-addrs", "127.0.0.1:0;postgres")
	s.refused("leave out ;starttls and ;alpn=", "serve", "--tcp-listen-addrs", "127.0.0.1:0;self-signed;postgres;alpn=x")
}
