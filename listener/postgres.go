package listener

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/jackc/pgx/v5/pgproto3"
)

// What a client of PostgreSQL may send first. Each message begins with its length and a code.
const (
	postgresHeadBytes       = 8
	maxPostgresStartupBytes = 10000 // as in PostgreSQL itself

	postgresCancelRequest = 80877102
	postgresSSLRequest    = 80877103
	postgresGSSENCRequest = 80877104

	// tlsHandshakeRecord is the first byte of TLS. No length of PostgreSQL's begins with it.
	tlsHandshakeRecord = 0x16
)

// postgresProtocol is PostgreSQL's name in ALPN.
const postgresProtocol = "postgresql"

// SQLSTATE codes.
const (
	postgresRejected     = "08004"
	postgresUnauthorized = "28000"
)

var (
	errNotPostgres    = errors.New("the client speaks neither PostgreSQL's protocol nor TLS")
	errPostgresPlain  = errors.New("this port needs TLS: connect by hostname, with sslmode=require or verify-full")
	errPostgresCancel = errors.New("a request to cancel a query came without TLS, so it names no host; libpq encrypts them from version 17")
)

// awaitTLS takes a client as far as its ClientHello, and returns the stream that begins with that.
func (c *conn) awaitTLS() (net.Conn, error) {
	if !c.listener.spec.Postgres {
		return c.stream.socket, nil
	}
	conn, err := negotiatePostgres(c.stream.socket)
	if peerLeft(err) {
		return nil, errProbe
	}
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL %w: %w", errHandshake, err)
	}
	return conn, nil
}

// negotiatePostgres agrees to a request for TLS, and declines one for GSSAPI. It reads nothing
// past a request, so whatever a client sends early goes to the handshake, and fails it.
func negotiatePostgres(socket net.Conn) (net.Conn, error) {
	for declined := false; ; declined = true {
		head := make([]byte, postgresHeadBytes)
		if _, err := io.ReadFull(socket, head); err != nil {
			return nil, err
		}
		length, code := binary.BigEndian.Uint32(head), binary.BigEndian.Uint32(head[4:])
		switch {
		case head[0] == tlsHandshakeRecord && !declined:
			return rewound{socket, io.MultiReader(bytes.NewReader(head), socket)}, nil
		case length == postgresHeadBytes && code == postgresSSLRequest:
			_, err := io.WriteString(socket, "S")
			return socket, err
		case length == postgresHeadBytes && code == postgresGSSENCRequest && !declined:
			if _, err := io.WriteString(socket, "N"); err != nil {
				return nil, err
			}
		case length <= postgresHeadBytes || length > maxPostgresStartupBytes:
			return nil, errNotPostgres
		case code == postgresCancelRequest:
			return nil, errPostgresCancel
		default:
			// A close with input unread is a reset, which could overtake the answer.
			if _, err := io.CopyN(io.Discard, socket, int64(length-postgresHeadBytes)); err != nil {
				return nil, err
			}
			_, _ = socket.Write(postgresError(postgresUnauthorized, errPostgresPlain)) // that is the reason, heard or not
			return nil, errPostgresPlain
		}
	}
}

// postgresError returns the message with which a server turns a client away.
func postgresError(code string, cause error) []byte {
	response := pgproto3.ErrorResponse{Severity: "FATAL", SeverityUnlocalized: "FATAL", Code: code, Message: cause.Error()}
	message, _ := response.Encode(nil) // fails only at a gigabyte
	return message
}

// rewound is a connection whose first bytes are read a second time.
type rewound struct {
	net.Conn
	in io.Reader
}

func (r rewound) Read(p []byte) (int, error) { return r.in.Read(p) }
