package tlsmgr

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"
)

// caTransport carries requests to the ACME CA, under roots that can be replaced.
type caTransport struct {
	rootFile string // empty for the system's roots
	current  atomic.Pointer[http.Transport]
}

// reload reads the roots. Later requests use new connections, so that a root
// that has been removed is trusted no longer.
func (t *caTransport) reload() error {
	var roots *x509.CertPool
	if t.rootFile != "" {
		data, err := readPEM(t.rootFile)
		if err != nil {
			return fmt.Errorf("ACME CA roots: %w", err)
		}
		roots = x509.NewCertPool()
		ok := roots.AppendCertsFromPEM(data)
		if !ok {
			return fmt.Errorf("ACME CA roots: %s holds no PEM certificate", t.rootFile)
		}
	}
	old := t.current.Swap(&http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		TLSClientConfig: &tls.Config{RootCAs: roots},
		IdleConnTimeout: requestTimeout,
	})
	if old != nil {
		old.CloseIdleConnections()
	}
	return nil
}

// RoundTrip sends nothing more for an order once the CA has refused a request
// with Retry-After. acmez would try again at once, and does not pass the header on.
func (t *caTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	asked, watched := r.Context().Value(retryAfterKey{}).(*retryAfter)
	if !watched {
		return t.current.Load().RoundTrip(r)
	}
	if time.Now().Before(asked.time()) {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, errors.New("not sent, since the CA has refused an earlier request for now")
	}
	response, err := t.current.Load().RoundTrip(r)
	// A 400 may be a stale nonce, which is mended by trying again.
	if err == nil && response.StatusCode > http.StatusBadRequest {
		asked.note(response.Header.Get("Retry-After"), time.Now())
	}
	return response, err
}

func (t *caTransport) CloseIdleConnections() { t.current.Load().CloseIdleConnections() }

// retryAfter is the time until which a CA has put off one order.
type retryAfter struct{ until atomic.Pointer[time.Time] }

type retryAfterKey struct{}

// watchRetryAfter returns the context for the requests of one order.
func watchRetryAfter(ctx context.Context) (context.Context, *retryAfter) {
	asked := new(retryAfter)
	asked.until.Store(new(time.Time))
	return context.WithValue(ctx, retryAfterKey{}, asked), asked
}

func (r *retryAfter) time() time.Time { return *r.until.Load() }

// note reads a header that gives seconds or a date.
func (r *retryAfter) note(header string, now time.Time) {
	var wait time.Duration
	seconds, secondsErr := strconv.ParseUint(header, 10, 32)
	date, dateErr := http.ParseTime(header)
	switch {
	case secondsErr == nil || errors.Is(secondsErr, strconv.ErrRange):
		wait = time.Duration(seconds) * time.Second
	case dateErr == nil:
		wait = date.Sub(now)
	default:
		return
	}
	until := now.Add(min(wait, maxRetryAfter))
	r.until.Store(&until)
}
