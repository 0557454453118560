package tunnel

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/channel"
)

// partingTime is how long a client that is stopped in a hurry has to tell its host.
const partingTime = 250 * time.Millisecond

// RemoteOptions say how to reach a host: at URL, or else by running Exec.
type RemoteOptions struct {
	URL       *url.URL
	TokenFile string // "" is the environment's token, else the minted one
	CAFile    string // "" is the system's roots
	DataDir   string

	Exec string // a shell command

	Limits  channel.Limits
	Version string
	Logger  *zap.Logger
}

// remote is the host as forward and dial use it.
type remote struct {
	// Fixed.
	alive      context.Context // ends with the reason for giving up
	giveUp     context.CancelCauseFunc
	launcher   *launcher
	mintedFile string // "" unless the minted token is the one to use

	mu      sync.Mutex
	options channel.ClientOptions
	token   token
	client  *channel.Client
}

// connect starts to connect. The caller must close the remote, which is prompt
// once ctx has ended.
func connect(ctx context.Context, o RemoteOptions) (_ *remote, err error) {
	r := &remote{options: channel.ClientOptions{Limits: o.Limits, Version: o.Version, Logger: o.Logger}}
	if o.URL != nil {
		if err := r.useURL(o); err != nil {
			return nil, err
		}
	}
	r.alive, r.giveUp = context.WithCancelCause(ctx)
	if o.URL == nil {
		r.launcher = &launcher{line: o.Exec, log: o.Logger, linger: o.Limits.LingerTimeout, stopped: r.alive, giveUp: r.giveUp}
		r.options.Open = r.launcher.open
	}
	if r.client, err = channel.NewClient(r.options); err != nil {
		r.giveUp(err)
		return nil, OptionError{err}
	}
	return r, nil
}

func (r *remote) useURL(o RemoteOptions) (err error) {
	if o.CAFile != "" {
		r.options.TLS = new(tls.Config)
		if r.options.TLS.RootCAs, err = ReadRoots(o.CAFile); err != nil {
			return fmt.Errorf("--ca-file: %w", err)
		}
	}
	switch r.token, err = givenToken(o.TokenFile); {
	case err != nil || r.token != token{}:
	case o.URL.Query().Has("tkn"):
		r.token.source = "the URL"
	case o.DataDir != "" && isLoopback(o.URL.Hostname()):
		r.mintedFile = filepath.Join(o.DataDir, mintedName)
		if r.token, err = readToken(r.mintedFile); errors.Is(err, fs.ErrNotExist) {
			err = nil // the host has yet to start, or wants no token
		}
	}
	r.options.URL, r.options.Token = o.URL.String(), r.token.value
	return err
}

// isLoopback leaves out *.localhost, which DNS or a proxy may send anywhere.
func isLoopback(host string) bool {
	addr, _ := netip.ParseAddr(host)
	return host == "localhost" || addr.IsLoopback()
}

func (r *remote) current() *channel.Client {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.client
}

// renew reports whether a client that failed has a successor. It gets one if it
// was refused, and the host has minted a token since it was made.
func (r *remote) renew(failed *channel.Client) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.client != failed {
		return true
	}
	if r.mintedFile == "" || !errors.Is(failed.Err(), channel.ErrUnauthorized) {
		return false
	}
	minted, err := readToken(r.mintedFile)
	if err != nil || minted == r.token {
		return false
	}
	r.token, r.options.Token = minted, minted.value
	next, err := channel.NewClient(r.options)
	if err != nil {
		return false
	}
	_ = failed.Close() // it was refused, and so has nothing to deliver
	r.client = next
	return true
}

// dial opens a connection to destination.
func (r *remote) dial(destination string) (*channel.Conn, error) {
	for {
		client := r.current()
		conn, err := client.Dial(r.alive, destination)
		switch {
		case err == nil:
			return conn, nil
		case r.alive.Err() != nil:
			return nil, context.Cause(r.alive)
		case !r.renew(client):
			return nil, r.advise(err)
		}
	}
}

// watch gives up when the client does, and returns once alive has ended.
func (r *remote) watch() {
	for r.alive.Err() == nil {
		client := r.current()
		select {
		case <-client.Done():
			if !r.renew(client) {
				r.giveUp(r.advise(client.Err()))
			}
		case <-r.alive.Done():
		}
	}
}

// close leaves the host, once that has all the data or alive has ended, and waits
// for any child. No other call may be in progress.
func (r *remote) close() (undelivered error) {
	closed := make(chan error, 1)
	go func() { closed <- r.current().Close() }() // if it is not waited for, the process is about to end
	select {
	case undelivered = <-closed:
	case <-r.alive.Done():
		select {
		case undelivered = <-closed:
		case <-time.After(partingTime):
		}
	}
	if r.launcher != nil {
		r.launcher.running.Wait()
	}
	r.giveUp(nil)
	return undelivered
}

// advise adds to an error of the client what the user can change.
func (r *remote) advise(err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	const giveToken = "give the host's token with --token-file or " + TokenEnv
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, misnamed := errors.AsType[x509.HostnameError](err)
	var advice string
	switch {
	case errors.Is(err, channel.ErrUnauthorized) && r.token.source == "":
		advice = "no token was sent; " + giveToken
	case errors.Is(err, channel.ErrUnauthorized):
		advice = "the token came from " + r.token.source + "; " + giveToken
	case misnamed:
		advice = "this client refused the host's certificate; put a name that it covers in the URL"
	case untrusted:
		advice = "this client refused the host's certificate; name it or its CA with --ca-file (for ;self-signed, tls/self-signed.pem in the host's data directory)"
	case errors.Is(err, channel.ErrIncompatible):
		advice = "use a host that offers TCP channels, such as `txco ahp serve`"
	case errors.Is(err, channel.ErrDenied):
		advice = "add the destination to the host's --allow, or on a ;handler=ahp listener to its stack's rules and egress policy"
	case errors.Is(err, channel.ErrUnreachable):
		advice = "check that the destination is listening, as seen from the host, and that the host is below its --max-channels; its log has the cause"
	case errors.Is(err, channel.ErrOffline) && r.launcher != nil:
		advice = "check that the command of --exec runs `txco ahp serve --stdio` with its input attached"
	case errors.Is(err, channel.ErrOffline):
		advice = "check the URL (wss:// if the host has TLS, else ws://), and that the host is running; if it hangs up or does not speak HTTP, its log says why"
	default:
		return err
	}
	return fmt.Errorf("%w\n%s", err, advice)
}
