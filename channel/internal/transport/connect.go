package transport

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	socks "golang.org/x/net/proxy"
)

const nameAdvice = "a URL with an IP address sends no hostname (SNI), which a ;handler=ahp listener needs for its route and certificate; put the hostname in the URL"

var defaultPorts = map[string]string{"ws": "80", "wss": "443", "http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

func addressOf(u *url.URL) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}

func isAddress(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil
}

// connect returns a stream to target, through any proxy and TLS, and the socket
// under it.
func connect(ctx context.Context, target url.URL, config *tls.Config) (net.Conn, *socket, error) {
	scheme := "http"
	if target.Scheme == "wss" {
		scheme = "https"
	}
	// net/http keeps localhost from the proxy only if it is in lower case.
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: scheme, Host: strings.ToLower(target.Host)}})
	if err != nil {
		return nil, nil, err
	}
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", addressOf(cmp.Or(proxy, &target)))
	if err != nil && proxy != nil {
		return nil, nil, fmt.Errorf("cannot reach the proxy %s: %w; check HTTP_PROXY, HTTPS_PROXY and NO_PROXY", proxy.Host, err)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("%w; check the URL, and that the host is running", err)
	}
	s := newSocket(raw)
	defer context.AfterFunc(ctx, func() { s.Close() })()

	var conn net.Conn = s
	if proxy != nil {
		conn, err = passProxy(ctx, conn, proxy, addressOf(&target), config)
	}
	if err == nil && target.Scheme == "wss" {
		conn, err = secureHost(ctx, conn, target.Hostname(), config)
	}
	if err != nil {
		s.Close()
		return nil, nil, err
	}
	return conn, s, nil
}

func secure(ctx context.Context, conn net.Conn, name string, config *tls.Config) (net.Conn, error) {
	config = cmp.Or(config.Clone(), new(tls.Config))
	config.ServerName = cmp.Or(config.ServerName, name)
	config.NextProtos = nil // an upgrade needs HTTP/1.1
	secured := tls.Client(conn, config)
	return secured, secured.HandshakeContext(ctx)
}

func secureHost(ctx context.Context, conn net.Conn, name string, config *tls.Config) (net.Conn, error) {
	conn, err := secure(ctx, conn, name, config)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	failure, _ := errors.AsType[*net.OpError](err)
	alerted := failure != nil && failure.Op == "remote error"
	switch {
	case err == nil:
		return conn, nil
	case plain:
		return nil, ErrNoTLS
	case ctx.Err() != nil:
		return nil, fmt.Errorf("no answer to the TLS handshake: %w; if the host has no TLS, write ws://", ctx.Err())
	case alerted && isAddress(name):
		return nil, fmt.Errorf("the host refused the TLS handshake (%w): %s", err, nameAdvice)
	case errors.Is(err, io.EOF):
		return nil, errors.New("the host hung up during the TLS handshake: if it has no TLS, write ws://; else its log says why")
	}
	return nil, fmt.Errorf("TLS handshake: %w", err)
}

// passProxy has the proxy at the other end of conn join it to address. Even
// without TLS it asks for a tunnel: a proxy drops the upgrade from a plain request.
func passProxy(ctx context.Context, conn net.Conn, proxy *url.URL, address string, config *tls.Config) (_ net.Conn, err error) {
	switch proxy.Scheme {
	case "socks5", "socks5h":
		err = askSOCKS(conn, proxy, address)
	case "https":
		conn, err = secure(ctx, conn, proxy.Hostname(), config)
		if err == nil {
			err = askConnect(conn, proxy, address)
		}
	default:
		err = askConnect(conn, proxy, address)
	}
	if err != nil {
		return nil, fmt.Errorf("the proxy %s did not connect to %s: %w", proxy.Host, address, cmp.Or(ctx.Err(), err))
	}
	return conn, nil
}

func askConnect(conn net.Conn, proxy *url.URL, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if proxy.User != nil {
		password, _ := proxy.User.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(proxy.User.Username()+":"+password)))
	}
	err := request.Write(conn)
	if err != nil {
		return err
	}
	// Nothing is lost to the buffer: the host does not speak first.
	reply, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxHeaderBytes)), request) //nolint:bodyclose // the body is the connection
	if err != nil {
		return err
	}
	var advice string
	switch status := reply.StatusCode; {
	case status/100 == 2:
		return nil
	case status == http.StatusProxyAuthRequired:
		advice = "put a user and password that it accepts in its URL"
	case status >= http.StatusInternalServerError:
		advice = "check that the host is running, and that the proxy can reach it"
	default:
		advice = "have it allow CONNECT to that port, or list the host in NO_PROXY"
	}
	return fmt.Errorf("HTTP %d: %s; %s", reply.StatusCode, http.StatusText(reply.StatusCode), advice)
}

func askSOCKS(conn net.Conn, proxy *url.URL, address string) error {
	dialer, err := socks.FromURL(proxy, connected{conn})
	if err != nil {
		return err
	}
	_, err = dialer.Dial("tcp", address)
	return err
}

// connected is a dialer whose connection is already made.
type connected struct{ conn net.Conn }

func (c connected) Dial(_, _ string) (net.Conn, error) { return c.conn, nil }
