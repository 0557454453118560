package tunnel

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/channel"
)

const (
	// partingTime is how long a client that is stopped in a hurry has to tell its host.
	partingTime = 250 * time.Millisecond
	// quietFailures is how many attempts, a fraction of a second's worth, may fail
	// before a client that logs no warnings says why it is waiting.
	quietFailures = 2
)

// RemoteOptions say how to reach a host: at URL, or else by running Exec.
type RemoteOptions struct {
	URL       *url.URL
	TokenFile string // "" is the environment's token, else the minted one
	CAFile    string // "" is the system's roots
	DataDir   string
	// These are as in channel.ClientOptions.
	AllowPlainHTTP, TokenInURL bool

	Exec string // a shell command

	Limits  channel.Limits
	Version string
	Logger  *zap.Logger
}

// remote is the host as forward and dial use it.
type remote struct {
	// Fixed.
	options  RemoteOptions
	alive    context.Context // ends with the reason for giving up
	giveUp   context.CancelCauseFunc
	launcher *launcher
	client   *channel.Client

	mu          sync.Mutex
	credentials credentials
	failures    int
}

// connect starts to connect. The caller must close the remote, which is prompt
// once ctx has ended.
func connect(ctx context.Context, o RemoteOptions) (_ *remote, err error) {
	r := &remote{options: o}
	how := channel.ClientOptions{Limits: o.Limits, Version: o.Version, Logger: o.Logger}
	if o.URL != nil {
		r.credentials, err = readCredentials(o)
		if err != nil {
			return nil, err
		}
		how.URL, how.Token, how.TLS, how.OnFailure = o.URL.String(), r.credentials.tokens.first(), r.credentials.tls, r.failed
		how.AllowPlainHTTP, how.TokenInURL = o.AllowPlainHTTP, o.TokenInURL
	}
	r.alive, r.giveUp = context.WithCancelCause(ctx)
	if o.URL == nil {
		r.launcher = &launcher{line: o.Exec, log: o.Logger, linger: o.Limits.LingerTimeout, stopped: r.alive, giveUp: r.giveUp}
		how.Open = r.launcher.open
	}
	r.mu.Lock() // failed may be called before NewClient returns
	defer r.mu.Unlock()
	r.client, err = channel.NewClient(how)
	if err != nil {
		r.giveUp(err)
		return nil, OptionError{err}
	}
	return r, nil
}

// failed prepares the client's next attempt: its token may have been rotated or
// minted meanwhile, or its CA replaced.
func (r *remote) failed(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	log := r.options.Logger
	r.failures++
	if r.failures == quietFailures+1 && !log.Core().Enabled(zap.WarnLevel) {
		log.Error("cannot connect to the host; still trying", zap.Error(cause))
	}
	latest, err := readCredentials(r.options)
	if err != nil {
		log.Warn("cannot reload; keeping the old setting", zap.Error(err))
		return
	}
	if !latest.equal(r.credentials) {
		r.credentials = latest
		r.client.SetCredentials(latest.tokens.first(), latest.tls)
	}
}

// dial opens a connection to destination.
func (r *remote) dial(destination string) (*channel.Conn, error) {
	conn, err := r.client.Dial(r.alive, destination)
	switch {
	case err == nil:
		return conn, nil
	case r.alive.Err() != nil:
		return nil, context.Cause(r.alive)
	}
	return nil, r.advise(err)
}

// watch gives up when the client does, and returns once alive has ended.
func (r *remote) watch() {
	select {
	case <-r.client.Done():
		r.giveUp(r.advise(r.client.Err()))
	case <-r.alive.Done():
	}
}

// close leaves the host, once that has all the data or alive has ended, and waits
// for any child. No other call may be in progress.
func (r *remote) close() (undelivered error) {
	closed := make(chan error, 1)
	go func() { closed <- r.client.Close() }() // if it is not waited for, the process is about to end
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
	source := r.credentials.tokens.source
	var advice string
	switch {
	case errors.Is(err, channel.ErrUnauthorized) && source == "" && r.options.URL.User != nil:
		advice = "no token was sent: the user and password in the URL are not one; remove them, and " + giveToken
	case errors.Is(err, channel.ErrUnauthorized) && source == "":
		advice = "no token was sent; " + giveToken
	case errors.Is(err, channel.ErrUnauthorized):
		advice = "the token came from " + source + "; " + giveToken
	case misnamed:
		advice = "this client refused the host's certificate; put a name that it covers in the URL"
	case untrusted:
		advice = "this client refused the host's certificate; name it or its CA with --ca-file (for ;self-signed, tls/self-signed.pem in the host's data directory)"
	case errors.Is(err, channel.ErrIncompatible):
		advice = "use a host that offers TCP channels, such as `txco ahp serve`"
	case errors.Is(err, channel.ErrDenied):
		advice = "add the destination to the host's --allow, or on a ;handler=ahp listener to its stack's rules and egress policy"
	case errors.Is(err, channel.ErrUnreachable):
		advice = "unless the host gave another reason, check that the destination is listening, as seen from there; its log has the cause"
	case errors.Is(err, channel.ErrOffline) && r.launcher != nil:
		advice = "check that the command of --exec runs `txco ahp serve --stdio` with its input attached"
	default:
		return err
	}
	return fmt.Errorf("%w\n%s", err, advice)
}
