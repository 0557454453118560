package tlsmgr

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"sync/atomic"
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

func (t *caTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	return t.current.Load().RoundTrip(r)
}

func (t *caTransport) CloseIdleConnections() { t.current.Load().CloseIdleConnections() }
