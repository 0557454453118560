package postgres

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/txco/txco/route/internal/sink"
)

// SQLSTATE codes.
const (
	readOnlyTransaction    = "25006"
	invalidAuthorization   = "28000"
	invalidPassword        = "28P01"
	invalidCatalogName     = "3D000"
	invalidSchemaName      = "3F000"
	insufficientPrivilege  = "42501"
	syntaxError            = "42601"
	undefinedTable         = "42P01"
	invalidColumnReference = "42P10"
	internalError          = "XX000"
)

// contentFaults are the codes, or classes of them, that a record can bring on itself.
var contentFaults = []string{
	"21000", // two keys of an upsert that are equal only once the column has rounded them
	"22",    // a value that a type cannot take
	"23",    // a constraint
	"44",    // a view's CHECK OPTION
	"54000", // a value too large for a row or an index
	"54001", // JSON that is nested too deep
	"P0001", // a trigger's RAISE EXCEPTION
}

func codeOf(err error) string {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok {
		return server.Code
	}
	return ""
}

// refusalOr returns a Refusal if an insert failed for its content, and otherwise its error.
func refusalOr(err error) error {
	if server, ok := errors.AsType[*pgconn.PgError](err); ok && blamesContent(server) {
		return sink.Refuse("%s", strings.TrimSpace(fmt.Sprintf("%s (SQLSTATE %s). %s", server.Message, server.Code, server.Detail)))
	}
	return err
}

func blamesContent(server *pgconn.PgError) bool {
	switch server.Code {
	case syntaxError: // Types such as tsvector call a bad value that. One in SQL says where it is.
		return server.Position == 0 && server.Where == ""
	case internalError: // PostGIS has no other code for a geometry that it cannot read.
		return server.File == "lwgeom_pg.c"
	}
	return server.TableName != ledgerName && slices.ContainsFunc(contentFaults, func(fault string) bool { return strings.HasPrefix(server.Code, fault) })
}

// explain adds the fix to an error of the server's.
func (d *destination) explain(err error) error {
	server, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	fix := "see the database's log"
	switch server.Code {
	case invalidPassword:
		fix = "check the user in the sink's URL, and the password in secrets.password or secrets.url"
	case invalidAuthorization:
		fix = "check the user and the sslmode in the sink's URL, and whether the server's pg_hba.conf allows them or wants a certificate in secrets.client_cert"
	case invalidCatalogName:
		fix = "create the database, or correct its name in the sink's URL"
	case undefinedTable, invalidSchemaName:
		fix = "create it, or correct the sink's table, in which letter case counts"
	case insufficientPrivilege:
		fix = fmt.Sprintf("GRANT the user %s USAGE on the schema and its sequences, and INSERT on the table, with SELECT and UPDATE for an upsert", d.connConfig.User)
	case invalidColumnReference:
		fix = fmt.Sprintf("the sink's upsert needs a unique index on (%s)", list(d.config.Upsert))
	case readOnlyTransaction:
		fix = "point the sink's URL at the primary server"
	}
	return fmt.Errorf("%s (SQLSTATE %s); %s", server.Message, server.Code, fix)
}

// explainConnect adds the fix to a failure to reach the server.
func explainConnect(err error, host string) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the certificate of %s is not trusted; check the host's name, or put its CA in secrets.ca: %w", host, untrusted)
	}
	if strings.Contains(err.Error(), "server refused TLS") { // pgx has no type for it
		return fmt.Errorf("%s does not offer TLS; turn ssl on there, or put sslmode=disable in the sink's URL if the network is safe", host)
	}
	if failure, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		err = failure.Unwrap()
	}
	return fmt.Errorf("cannot connect to %s; check the sink's URL, and that the database is up: %w", host, err)
}
