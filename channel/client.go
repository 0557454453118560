package channel

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.uber.org/zap"

	"github.com/txco/txco/channel/hostname"
	"github.com/txco/txco/channel/internal/transport"
)

// Why a Client could not give a connection, for errors.Is.
var (
	// ErrUnauthorized reports that the host refused the Client itself.
	ErrUnauthorized = errors.New("the host refused this client")
	// ErrIncompatible reports a host that cannot serve TCP channels to this Client.
	ErrIncompatible = errors.New("the host is not compatible")
	// ErrOffline reports that there was no connection to the host in time.
	ErrOffline = errors.New("not connected to the host")
	// ErrDenied reports a destination that the host's policy does not allow.
	ErrDenied = errors.New("the host does not allow this destination")
	// ErrUnreachable reports that the host could not connect to a destination.
	ErrUnreachable = errors.New("the host could not open the connection")
)

// steadyAfter is how long a connection must last for the wait before the next to be short again.
const steadyAfter = 5 * time.Second

// Backoff paces attempts to connect again: a Client's, or those of a caller of Host.Offer. The first
// wait is 50 to 100 ms, and the longest 2.5 to 5 s. The zero value is ready for use.
type Backoff struct{ waits *backoff.ExponentialBackOff }

// Next returns the wait after an attempt, which connected at the given time, or else that is zero.
func (b *Backoff) Next(connected time.Time) time.Duration {
	if b.waits == nil || !connected.IsZero() && time.Since(connected) > steadyAfter {
		b.waits = &backoff.ExponentialBackOff{InitialInterval: 75 * time.Millisecond, MaxInterval: 3750 * time.Millisecond, Multiplier: 2, RandomizationFactor: 1.0 / 3}
	}
	return b.waits.NextBackOff()
}

// ClientOptions configures a Client. It needs either URL or Open.
type ClientOptions struct {
	// URL is the host's ws:// or wss:// address. HTTPS_PROXY applies to the latter,
	// HTTP_PROXY to the former, and NO_PROXY to both.
	URL string
	// AllowPlainHTTP lets URL be ws:// beyond loopback, where the token and the data
	// can be overheard.
	AllowPlainHTTP bool
	// Token is sent as a bearer.
	Token string
	// TokenInURL also sends Token as ?tkn=, for a host that reads it nowhere else.
	// Proxies on the way may log it. A user and password in URL then take the header.
	TokenInURL bool
	// TLS may be nil, to trust the system's roots.
	TLS *tls.Config

	// Open returns a new byte stream to a host, such as a command's standard input and
	// output. Its context covers only the opening. Closing the stream must make its
	// Read and Write return, and may happen more than once.
	Open func(context.Context) (io.ReadWriteCloser, error)

	// Persist has the Client go on trying even after a refusal, for a daemon whose host
	// may be mended meanwhile.
	Persist bool
	// OnFailure, if not nil, is told of each attempt that fails and each connection
	// that is lost. If it changes the Client's credentials, the Client tries again
	// even after a refusal. It must not call Close.
	OnFailure func(error)

	Limits Limits
	// Version is told to the host.
	Version string
	// Logger hears of connections made and lost. It may be nil.
	Logger *zap.Logger
}

// Client keeps one connection to a host, and opens channels over it. If that is
// lost its channels are reset, and the Client connects again. It gives up only
// when trying again cannot help, as with a wrong token. It is safe for concurrent use.
type Client struct {
	// Fixed.
	options ClientOptions
	url     url.URL
	stopped context.Context // its cause is why
	stop    context.CancelCauseFunc
	done    chan struct{}

	// keepConnected's.
	wasConnected bool
	undelivered  error // Close's result, once done is closed

	mu          sync.Mutex
	current     *clientLink   // nil while there is none
	online      chan struct{} // closed while there is one
	lastErr     error
	credentials credentials // for the next handshake
}

// NewClient starts to connect, and returns without waiting. The caller must Close
// the Client.
func NewClient(options ClientOptions) (c *Client, err error) {
	options.Limits, err = options.Limits.complete()
	if err != nil {
		return nil, err
	}
	if options.Logger == nil {
		options.Logger = zap.NewNop()
	}
	c = &Client{options: options, credentials: credentials{options.Token, options.TLS}, done: make(chan struct{}), online: make(chan struct{})}
	if options.Open == nil {
		target, err := options.target()
		if err != nil {
			return nil, err
		}
		c.url = *target
	} else if options.URL != "" {
		return nil, errors.New("a client takes a URL or a stream, not both")
	}
	c.stopped, c.stop = context.WithCancelCause(context.Background())
	go c.keepConnected()
	return c, nil
}

// Close resets the connections that are in use, lets closed ones deliver their
// last data within the linger time, and leaves the host. It fails if some of
// that data may not have arrived.
func (c *Client) Close() error {
	c.stop(net.ErrClosed)
	<-c.done
	return c.undelivered
}

// Shutdown is Close, once the open connections have ended or ctx has. The caller must
// have stopped dialing.
func (c *Client) Shutdown(ctx context.Context) error {
	c.mu.Lock()
	link := c.current
	c.mu.Unlock()
	if link != nil {
		link.AwaitIdle(ctx)
	}
	return c.Close()
}

// SetCredentials replaces ClientOptions.Token and ClientOptions.TLS for later
// handshakes. The present connection and its channels stay, unless config does not
// trust the certificate that the host showed.
func (c *Client) SetCredentials(token string, config *tls.Config) {
	c.mu.Lock()
	c.credentials = credentials{token, config}
	c.mu.Unlock()
	c.reviewHost()
}

// reviewHost closes the present connection if the present credentials do not trust its host.
func (c *Client) reviewHost() {
	c.mu.Lock()
	link, with := c.current, c.credentials
	c.mu.Unlock()
	if link == nil {
		return
	}
	if err := with.distrusts(link.certificates); err != nil {
		link.Close(err)
	}
}

func (c *Client) currentCredentials() credentials {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.credentials
}

// Connected reports whether the Client has a connection to its host now.
func (c *Client) Connected() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current != nil
}

// Done is closed once the Client has been closed or has given up.
func (c *Client) Done() <-chan struct{} { return c.done }

// Err returns why the Client gave up, net.ErrClosed after Close, or else nil.
func (c *Client) Err() error { return context.Cause(c.stopped) }

// DialContext has the host connect to address, which the host resolves. It fits
// http.Transport.DialContext. The result is a *Conn.
func (c *Client) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	if network != "tcp" && network != "tcp4" && network != "tcp6" {
		return nil, net.UnknownNetworkError(network)
	}
	conn, err := c.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// Dial is DialContext for TCP, with the result's own type. With no connection to
// the host, it waits for one for Limits.ConnectTimeout.
func (c *Client) Dial(ctx context.Context, address string) (*Conn, error) {
	host, port, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	timeout := time.NewTimer(c.options.Limits.ConnectTimeout)
	defer timeout.Stop()
	for {
		link, err := c.await(ctx, timeout.C)
		if err != nil {
			return nil, err
		}
		conn, err := link.dial(ctx, host, port)
		if err == nil || errors.Is(err, ErrIncompatible) || ctx.Err() != nil || link.cause() == nil {
			return conn, err
		}
		// The connection to the host fell, and the caller has sent nothing yet.
		c.setLink(link, nil, link.cause())
	}
}

func splitAddress(address string) (string, uint16, error) {
	host, portText, err := net.SplitHostPort(address)
	port, portErr := hostname.ParsePort(portText, 1)
	if err != nil || portErr != nil || host == "" {
		return "", 0, fmt.Errorf("%q is not host:port, with a port from 1 to 65535", address)
	}
	return host, port, nil
}

func (c *Client) await(ctx context.Context, timeout <-chan time.Time) (*clientLink, error) {
	for c.Err() == nil {
		c.mu.Lock()
		link, online := c.current, c.online
		c.mu.Unlock()
		if link != nil {
			return link, nil
		}
		select {
		case <-online:
		case <-c.stopped.Done():
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-timeout:
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.lastErr == nil {
				return nil, ErrOffline
			}
			return nil, fmt.Errorf("%w: %s", ErrOffline, c.lastErr.Error())
		}
	}
	return nil, c.Err()
}

// setLink replaces the current link if it is old, and notes why there is none.
func (c *Client) setLink(old, link *clientLink, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != old {
		return
	}
	c.current, c.lastErr = link, err
	switch {
	case link != nil:
		close(c.online)
	case old != nil:
		c.online = make(chan struct{})
	}
}

func (c *Client) keepConnected() {
	defer close(c.done)
	var waits Backoff
	for {
		used := c.currentCredentials()
		connected, err := c.connect(used)
		if c.options.OnFailure != nil && c.Err() == nil {
			c.options.OnFailure(err)
		}
		if !c.options.Persist && c.isFinal(err) && c.currentCredentials() == used {
			c.stop(err)
		}
		if c.Err() != nil {
			return
		}
		c.setLink(nil, nil, err)
		wait, message := waits.Next(connected), "cannot connect to the host"
		if !connected.IsZero() {
			message = "disconnected"
		}
		c.options.Logger.Warn(message, zap.Error(err), zap.Stringer("retry_in", wait.Round(time.Millisecond)))
		select {
		case <-time.After(wait):
		case <-c.stopped.Done():
			return
		}
	}
}

// connect makes one connection and holds it until it ends. The time is that of
// its handshake, or zero if that failed.
func (c *Client) connect(with credentials) (connected time.Time, err error) {
	ctx, cancel := context.WithTimeout(c.stopped, c.options.Limits.ConnectTimeout)
	defer cancel()
	t, certificates, err := c.open(ctx, with)
	if err != nil {
		return connected, err
	}
	link, err := openLink(ctx, t, c.options.Limits, nil, c.options.Version)
	if err != nil {
		return connected, err
	}
	link.certificates = certificates
	connected, c.wasConnected = time.Now(), true
	c.options.Logger.Info("connected")
	c.setLink(nil, link, nil)
	if c.currentCredentials() != with { // they changed during the handshake
		c.reviewHost()
	}
	c.undelivered = link.attend(c.stopped, c.options.Open != nil)
	<-link.ended.Done()
	c.setLink(link, nil, link.cause())
	return connected, link.cause()
}

func (c *Client) open(ctx context.Context, with credentials) (transport.Transport, []*x509.Certificate, error) {
	if c.options.Open == nil {
		return c.upgrade(ctx, with)
	}
	stream, err := c.options.Open(ctx)
	if err != nil {
		return nil, nil, err
	}
	return transport.Lines(stream, c.options.Limits.Keepalive), nil, nil
}
