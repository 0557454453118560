package tlsmgr

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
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
	// Email is the account's contact. An account accepts the CA's terms of service.
	Email string
	// CA is the https URL of the CA's directory. It has no default.
	CA string
	// CARootFile, if set, holds the only roots that are trusted for that URL.
	CARootFile string
	// Dir keeps accounts, keys and certificates. It is created when first needed.
	Dir string
	// Storage, if not nil, keeps them instead, with challenges and locks. Managers
	// that share one order each certificate once, and any of them answers the CA.
	Storage certmagic.Storage
	// HTTP says that someone serves HTTPHandler, so HTTP-01 is tried before TLS-ALPN-01.
	HTTP bool

	// Allowed reports whether a lower-case name is among Names. Handshakes call
	// it, so it must be quick.
	Allowed func(name string) bool
	// Names returns the names to keep certificates for, in lower case, and a
	// channel that is closed when they may have changed. Only Run calls it.
	Names func() ([]string, <-chan struct{})

	// CertsPerDomain is how many new certificates the CA gives a registered domain in a week.
	// Zero says that the CA has no limits. Otherwise tenants get shares of them, and the next two are needed.
	CertsPerDomain int
	// Owner returns a name's tenant, and whether that made the name up under a wildcard.
	Owner func(name string) (tenant string, madeUp bool)
	// OnWait is told when an order must wait because its tenant's share is used up.
	OnWait func(tenant, name, cause string)
}

// Expiry tells when the certificate that is served for a name runs out.
type Expiry struct {
	Name     string // "(default)" for a first file that names no host
	Source   string // "file" or "acme"
	NotAfter time.Time
}

// Manager chooses a certificate for each handshake and keeps them all current.
// Its methods may be called concurrently.
type Manager struct {
	files  *files
	keeper *keeper // nil without ACME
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
	m := &Manager{files: files}
	if o.ACME != nil {
		m.keeper, err = newKeeper(*o.ACME, files, o.Logger)
		if err != nil {
			return nil, err
		}
	}
	return m, nil
}

// Run reloads files, and orders and renews certificates, until ctx ends. It
// returns when all that it started has stopped. Call it once.
func (m *Manager) Run(ctx context.Context) {
	var wg sync.WaitGroup
	if m.keeper != nil {
		wg.Go(func() { m.keeper.run(ctx) })
	}
	m.files.watch(ctx)
	wg.Wait()
}

// Reload reads the certificate files and the ACME CA's root file again, without
// waiting for Run to notice a change. A file that is broken leaves its old
// setting in place and is named in the error; the others still apply.
func (m *Manager) Reload() error {
	err := m.files.reload()
	if m.keeper != nil {
		err = errors.Join(err, m.keeper.issuer.transport.reload())
	}
	return err
}

// GetCertificate suits the field of that name in tls.Config. It returns a file
// that covers the name, unless that has expired and the name has an ACME
// certificate; else the latter; else the first file.
// It never places an order.
//
// With ACME, a hello whose only protocol is acme-tls/1 gets the answer to a
// TLS-ALPN-01 challenge. The caller must negotiate that protocol, and close the
// connection after the handshake.
func (m *Manager) GetCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	name := strings.ToLower(hello.ServerName)
	if m.keeper != nil && slices.Equal(hello.SupportedProtos, []string{acmez.ACMETLS1Protocol}) {
		return m.keeper.challenges.certificate(name)
	}
	file := m.files.match(name, hello)
	if m.keeper != nil && (file == nil || expired(file)) {
		if cert := m.keeper.certificate(name); cert != nil {
			return cert, nil
		}
	}
	if file != nil {
		return file, nil
	}
	if cert := m.files.first(); cert != nil {
		return cert, nil
	}
	if m.keeper.allowed(name) {
		return nil, fmt.Errorf("no certificate for %q: none has been issued yet", name)
	}
	return nil, fmt.Errorf("no certificate for %.255q: not a verified hostname", name)
}

// HTTPHandler answers HTTP-01 challenges, and everything else with 404.
func (m *Manager) HTTPHandler() http.Handler {
	if m.keeper == nil {
		return http.NotFoundHandler()
	}
	return m.keeper.challenges
}

// Expiries lists the names that have a certificate, in order, once for each source.
func (m *Manager) Expiries() []Expiry {
	all := m.files.expiries()
	if m.keeper != nil {
		all = append(all, m.keeper.expiries()...)
	}
	slices.SortStableFunc(all, func(a, b Expiry) int { return strings.Compare(a.Name, b.Name) })
	return all
}
