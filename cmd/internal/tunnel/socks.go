package tunnel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/txco/txco/channel"
)

// The numbers of SOCKS5, from RFC 1928.
const (
	socksVersion = 5

	methodNoAuth       = 0
	methodUnacceptable = 0xff

	commandConnect = 1

	addressIPv4 = 1
	addressName = 3
	addressIPv6 = 4

	replySucceeded          = 0
	replyFailure            = 1
	replyNotAllowed         = 2
	replyNetworkUnreachable = 3
	replyHostUnreachable    = 4
	replyBadCommand         = 7
	replyBadAddressType     = 8
)

// closeTimeout is how long a refused client has to read why.
const closeTimeout = time.Second

// readSOCKS takes a client through the greeting and returns the destination of its
// CONNECT, which the caller must answer. A request that it refuses it answers
// itself. It reads no byte beyond the request, since the client may have sent data.
func readSOCKS(conn io.ReadWriter) (string, error) {
	if err := greetSOCKS(conn); err != nil {
		return "", err
	}
	refuse := func(code byte, err error) (string, error) {
		return "", errors.Join(err, replySOCKS(conn, code))
	}
	r := &socksReader{from: conn}
	version, command, _, kind := r.byte(), r.byte(), r.byte(), r.byte()
	var host string
	switch {
	case r.err != nil:
	case version != socksVersion:
		return refuse(replyFailure, errNotSOCKS5)
	case kind == addressIPv4:
		host = netip.AddrFrom4([4]byte(r.bytes(4))).String()
	case kind == addressIPv6:
		host = netip.AddrFrom16([16]byte(r.bytes(16))).String()
	case kind == addressName:
		host = string(r.bytes(r.byte()))
	default:
		return refuse(replyBadAddressType, fmt.Errorf("unknown address type %d", kind))
	}
	port := binary.BigEndian.Uint16(r.bytes(2))
	if r.err != nil {
		return "", r.err
	}
	if command != commandConnect {
		return refuse(replyBadCommand, errors.New("only CONNECT is supported, not BIND or UDP"))
	}
	to, err := destination(host, strconv.Itoa(int(port)))
	if err != nil {
		return refuse(replyFailure, err)
	}
	return to, nil
}

var errNotSOCKS5 = errors.New("not SOCKS5; set the program's proxy to socks5h://")

func greetSOCKS(conn io.ReadWriter) error {
	r := &socksReader{from: conn}
	if r.byte() != socksVersion && r.err == nil {
		return errNotSOCKS5
	}
	methods := r.bytes(r.byte())
	if r.err != nil {
		return r.err
	}
	if !slices.Contains(methods, methodNoAuth) {
		_, err := conn.Write([]byte{socksVersion, methodUnacceptable})
		return errors.Join(errors.New("the program insists on logging in; give it no proxy user or password"), err)
	}
	_, err := conn.Write([]byte{socksVersion, methodNoAuth})
	return err
}

// socksReader gives zeros after its first error.
type socksReader struct {
	from io.Reader
	err  error
}

func (r *socksReader) byte() byte { return r.bytes(1)[0] }

func (r *socksReader) bytes(n byte) []byte {
	p := make([]byte, n)
	if r.err == nil {
		_, r.err = io.ReadFull(r.from, p)
	}
	return p
}

// replySOCKS reports 0.0.0.0:0 as the bound address, which AHP does not tell.
func replySOCKS(w io.Writer, code byte) error {
	_, err := w.Write([]byte{socksVersion, code, 0, addressIPv4, 0, 0, 0, 0, 0, 0})
	return err
}

// socksCode returns the reply for the outcome of a dial.
func socksCode(err error) byte {
	switch {
	case err == nil:
		return replySucceeded
	case errors.Is(err, channel.ErrDenied):
		return replyNotAllowed
	case errors.Is(err, channel.ErrOffline):
		return replyNetworkUnreachable
	case errors.Is(err, channel.ErrUnreachable):
		return replyHostUnreachable
	}
	return replyFailure
}

// socksLevel keeps health probes, and handshakes cut off by shutdown, out of the log.
func socksLevel(err error) zapcore.Level {
	if errors.Is(err, io.EOF) || errors.Is(err, net.ErrClosed) {
		return zapcore.DebugLevel
	}
	return zapcore.WarnLevel
}

// awaitClose lets the client close first. Closing with its data unread would
// send a reset, which may destroy the reply. It is a courtesy, and may fail.
func awaitClose(conn *net.TCPConn) {
	_ = conn.CloseWrite()
	_ = conn.SetDeadline(time.Now().Add(closeTimeout))
	_, _ = io.Copy(io.Discard, conn)
}
