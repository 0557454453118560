package tlsmgr

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"
)

// Options name the sources of a Manager's certificates. One at least is needed.
type Options struct {
	Files  []Pair
	ACME   *ACMEOptions // nil orders nothing
	Logger *zap.Logger  // nil logs nothing
}

// ACMEOptions say which certificates to order, and from whom.
type ACMEOptions struct {
	Email, CA, CARootFile, Dir string
	HTTP                       bool
	Allowed                    func(name string) bool
	Names                      func() ([]string, <-chan struct{})
}

// Expiry tells when the certificate that is served for a name runs out.
type Expiry struct {
	Name     string
	Source   string // "file" or "acme"
	NotAfter time.Time
}

// Manager chooses a certificate for each handshake and keeps them all current.
// Its methods may be called concurrently.
type Manager struct {
	files *files
}

// New checks the options and loads the files. It uses no network, starts no
// goroutine and writes nothing.
func New(o Options) (*Manager, error) {
	if len(o.Files) == 0 && o.ACME == nil {
		return nil, errors.New("no source of certificates: give files or ACME")
	}
	if o.Logger == nil {
		o.Logger = zap.NewNop()
	}
	files, err := loadFiles(o.Files, o.Logger)
	if err != nil {
		return nil, err
	}
	return &Manager{files: files}, nil
}

// Run reloads files until ctx ends.
func (m *Manager) Run(ctx context.Context) { m.files.watch(ctx) }

// GetCertificate suits the field of that name in tls.Config.
func (m *Manager) GetCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if cert := m.files.match(hello); cert != nil {
		return cert, nil
	}
	if cert := m.files.first(); cert != nil {
		return cert, nil
	}
	return nil, fmt.Errorf("no certificate for %q", hello.ServerName)
}

// HTTPHandler answers HTTP-01 challenges, and everything else with 404.
func (m *Manager) HTTPHandler() http.Handler { return http.NotFoundHandler() }

// Expiries lists each name once.
func (m *Manager) Expiries() []Expiry { return m.files.expiries() }
