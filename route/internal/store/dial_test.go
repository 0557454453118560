package store

import (
	"context"
	"crypto/tls"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/txco/txco/scripts/pgtest"
)

func TestHostsBeyondLoopbackAreVerified(t *testing.T) {
	describe := func(host string, settings *tls.Config) string {
		switch {
		case settings == nil:
			return "plain"
		case settings.InsecureSkipVerify || settings.ServerName != host:
			return "unchecked"
		}
		return "verified"
	}
	for _, c := range []struct{ url, variable, want string }{
		{"db.internal/txco", "", "verified"},
		{"192.0.2.1/txco?sslmode=", "", "verified"},
		{"/txco?host=db.internal", "", "verified"},
		{"db.internal/txco?sslnegotiation=direct", "", "verified"},
		{"db1,localhost,db2/txco", "", "verified unchecked plain verified"},
		{"[::1]/txco", "", "unchecked plain"},
		{"/txco?host=/run/postgresql", "", "plain"},
		{"db.internal/txco?sslmode=disable", "", "plain"},
		{"db.internal/txco?connect_timeout=1&sslmode=prefer", "", "unchecked plain"},
		{"db.internal/txco", "require", "unchecked"},
	} {
		t.Setenv("PGSSLMODE", c.variable)
		config, err := parsePostgres("postgres://txco@"+c.url, "")
		check(t, err)
		got := describe(config.Host, config.TLSConfig)
		for _, fallback := range config.Fallbacks {
			got += " " + describe(fallback.Host, fallback.TLSConfig)
		}
		if got != c.want {
			t.Errorf("%+v: the attempts are %s", c, got)
		}
	}
}

func testRemoteServerWithoutTLS(t *testing.T, url string) {
	url = strings.NewReplacer("127.0.0.1", "db.test", "sslmode=disable&", "").Replace(url)
	config, err := parsePostgres(url, pgtest.Password)
	check(t, err)
	config.LookupFunc = func(context.Context, string) ([]string, error) { return []string{"127.0.0.1"}, nil }
	conn, err := pgx.ConnectConfig(t.Context(), config)
	if err == nil {
		hangUp(conn)
		t.Fatal("it fell back to plain text")
	}
	if !failedTLS(err) || notReady(err) {
		t.Errorf("this should end the start with advice about TLS: %v", err)
	}
}
