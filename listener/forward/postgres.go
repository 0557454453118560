package forward

import (
	"errors"
	"io"
	"net"

	"github.com/jackc/pgx/v5/pgproto3"
)

// requestPostgresTLS makes a PostgreSQL server ready for a ClientHello. Every version takes
// this request, so it is sent even for a client that began with TLS.
func requestPostgresTLS(server net.Conn) error {
	request, err := new(pgproto3.SSLRequest).Encode(nil)
	if err != nil {
		return err
	}
	if _, err := server.Write(request); err != nil {
		return err
	}
	var answer [1]byte
	if _, err := io.ReadFull(server, answer[:]); err != nil {
		return errors.New("it did not answer PostgreSQL's request for TLS")
	}
	if answer[0] != 'S' {
		return errors.New("it declined PostgreSQL's request for TLS: set ssl = on there, or end TLS here with ;tls in place of ;passthrough")
	}
	return nil
}
