package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/txco/txco/route/internal/sink"
	"github.com/txco/txco/route/internal/txcl/builtin"
)

// blank is a configuration that has nothing of the daemon's in it.
//
// pgx takes only one that its parser has made. That reads the PG* variables, and no setting
// overrides PGSERVICE, so they are hidden from it while the program is still starting and nothing
// else can miss them. The settings here keep it from opening any file in the home folder.
var blank, errBlank = func() (*pgx.ConnConfig, error) {
	for _, variable := range os.Environ() {
		if name, text, _ := strings.Cut(variable, "="); strings.HasPrefix(strings.ToUpper(name), "PG") {
			os.Unsetenv(name)
			defer os.Setenv(name, text)
		}
	}
	return pgx.ParseConfig("host=none user=none password=none sslmode=disable sslrootcert='' sslcert='' sslkey=''")
}()

// configure returns how to connect, except for the DialFunc.
func configure(c sink.Config) (*pgx.ConnConfig, error) {
	if errBlank != nil {
		return nil, errBlank
	}
	query, err := queryOf(c.Target)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(cmp.Or(c.Target.Port(), "5432"), 10, 16)
	if err != nil || strings.Contains(c.Target.Host, ",") {
		return nil, errors.New("the sink's URL must have one host and one port, as in postgres://USER@HOST:5432/DATABASE")
	}
	password, _ := c.Target.User.Password()

	config := blank.Copy()
	config.Host, config.Port = c.Target.Hostname(), uint16(port)
	config.User = cmp.Or(c.Target.User.Username(), query.Get("user"))
	config.Password = cmp.Or(password, query.Get("password"))
	config.Database = strings.TrimPrefix(c.Target.Path, "/")
	config.ChannelBinding = cmp.Or(query.Get("channel_binding"), "prefer")
	config.RuntimeParams = map[string]string{"application_name": "txco", "client_encoding": "UTF8"}
	for _, name := range []string{"application_name", "options", "search_path"} {
		if query.Has(name) {
			config.RuntimeParams[name] = query.Get(name)
		}
	}
	// Config.Dial looks the name up, so that the egress policy sees the address.
	config.LookupFunc = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	config.MaxProtocolMessageBodyLen = maxAnswerBytes
	// No statement is kept on the server, so a pooler may give each transaction to another session.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec

	encrypt, err := wantsTLS(c, query.Get("sslmode"))
	if encrypt {
		config.TLSConfig = c.TLS.Clone()
		config.TLSConfig.ServerName = config.Host
	}
	return config, cmp.Or(err, check(config))
}

func queryOf(target *url.URL) (url.Values, error) {
	query, err := url.ParseQuery(target.RawQuery)
	if err != nil {
		return nil, errors.New("the parameters of the sink's URL cannot be read; percent-encode any % or ; in them")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !slices.Contains(builtin.PostgresParameters, name) {
			return nil, fmt.Errorf("the sink's URL cannot have the parameter %q, only %s; certificates go in secrets.ca and secrets.client_cert",
				name, strings.Join(builtin.PostgresParameters, ", "))
		}
	}
	return query, nil
}

// wantsTLS reports whether to use TLS. That is always verified in full, and never given up for
// plain text, whatever libpq would make of the mode.
func wantsTLS(c sink.Config, mode string) (bool, error) {
	switch mode {
	case "disable":
		return false, nil
	case "require", "verify-ca", "verify-full":
		return true, nil
	case "", "allow", "prefer":
		host := c.Target.Hostname()
		address, _ := netip.ParseAddr(host)
		loopback := address.IsLoopback() || strings.EqualFold(host, "localhost")
		return !loopback || c.Secrets.CA != "" || c.Secrets.ClientCert != "", nil
	}
	return false, fmt.Errorf("the sink's URL has sslmode=%q; write verify-full or disable", mode)
}

func check(config *pgx.ConnConfig) error {
	startup := slices.AppendSeq([]string{config.User, config.Database}, maps.Values(config.RuntimeParams))
	switch {
	case config.User == "":
		return errors.New("the sink's URL names no user; write it as postgres://USER@HOST/DATABASE")
	case strings.Contains(strings.Join(startup, ""), "\x00"): // which would end one parameter and begin another
		return errors.New("the sink's URL has %00 in it; take that out")
	case !slices.Contains([]string{"disable", "prefer", "require"}, config.ChannelBinding):
		return fmt.Errorf("the sink's URL has channel_binding=%q; write require, prefer or disable", config.ChannelBinding)
	}
	return nil
}
