package tlsmgr

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// pollInterval is how often the files are read again. Comparing their content
// sees a write, a rename and a swapped symlink alike, on any file system.
const pollInterval = time.Second

// Pair names two PEM files, which may be the same one: a certificate followed
// by its chain, and its private key.
type Pair struct{ CertFile, KeyFile string }

// files serves the operator's own certificates.
type files struct {
	log     *zap.Logger
	current atomic.Pointer[fileSet]
	changed chan struct{} // holds a token after a reload

	mu    sync.Mutex // held during a reload
	pairs []*watchedPair
}

// fileSet is an immutable view of the certificates.
type fileSet struct {
	first  *tls.Certificate
	byName map[string][]*tls.Certificate // lower case; a wildcard keeps its star
}

type watchedPair struct {
	Pair
	cert *tls.Certificate // the last that was good
	seen fingerprint      // of the last reading, good or not
	err  error            // what was wrong with that reading
}

type fingerprint struct {
	cert, key [sha256.Size]byte
	readError string
}

func loadFiles(pairs []Pair, log *zap.Logger) (*files, error) {
	f := &files{log: log, changed: make(chan struct{}, 1)}
	for _, pair := range pairs {
		if pair.CertFile == "" || pair.KeyFile == "" {
			return nil, fmt.Errorf("%s: a certificate file and a key file go together", pair.CertFile+pair.KeyFile)
		}
		p := &watchedPair{Pair: pair}
		if _, err := p.load(); err != nil {
			return nil, p.describe(err)
		}
		f.warnIfExpired(p)
		f.pairs = append(f.pairs, p)
	}
	f.publish()
	return f, nil
}

func (f *files) watch(ctx context.Context) {
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			_ = f.reload() // it has logged what is new
		}
	}
}

// reload logs each change once. It returns the fault of every pair that is
// still broken, logged before or not.
func (f *files) reload() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var faults []error
	for _, p := range f.pairs {
		loaded, err := p.load()
		switch {
		case err != nil:
			p.err = p.describe(err)
			f.log.Warn("certificate not reloaded, keeping the old one",
				zap.String("file", p.CertFile), zap.String("key_file", p.KeyFile), zap.Error(err))
		case loaded:
			p.err = nil
			f.publish()
			f.log.Info("certificate reloaded", zap.String("file", p.CertFile), zap.Time("not_after", p.cert.Leaf.NotAfter))
			f.warnIfExpired(p)
			select {
			case f.changed <- struct{}{}:
			default:
			}
		}
		faults = append(faults, p.err)
	}
	return errors.Join(faults...)
}

func (p *watchedPair) describe(err error) error {
	return fmt.Errorf("certificate %s with key %s: %w", p.CertFile, p.KeyFile, err)
}

func (f *files) warnIfExpired(p *watchedPair) {
	if expired(p.cert) {
		f.log.Warn("certificate has expired", zap.String("file", p.CertFile), zap.Time("not_after", p.cert.Leaf.NotAfter))
	}
}

func (f *files) publish() {
	set := &fileSet{byName: make(map[string][]*tls.Certificate)}
	for _, p := range f.pairs {
		if set.first == nil {
			set.first = p.cert
		}
		for _, name := range p.cert.Leaf.DNSNames {
			name = strings.ToLower(name)
			set.byName[name] = append(set.byName[name], p.cert)
		}
	}
	f.current.Store(set)
}

// first is nil if there are no files.
func (f *files) first() *tls.Certificate { return f.current.Load().first }

// covering returns the certificates for a lower-case name, wildcards last.
func (f *files) covering(name string) []*tls.Certificate {
	byName := f.current.Load().byName
	if _, parent, ok := strings.Cut(name, "."); ok {
		return slices.Concat(byName[name], byName["*."+parent])
	}
	return byName[name]
}

// match returns the best certificate for a lower-case name, or nil.
func (f *files) match(name string, hello *tls.ClientHelloInfo) *tls.Certificate {
	certs := f.covering(name)
	if len(certs) == 0 {
		return nil
	}
	if len(certs) > 1 {
		for _, cert := range certs {
			if !expired(cert) && hello.SupportsCertificate(cert) == nil {
				return cert
			}
		}
	}
	return certs[0]
}

// expiries gives, for a name that is in several files, the soonest.
func (f *files) expiries() []Expiry {
	set := f.current.Load()
	var all []Expiry
	for name, certs := range set.byName {
		soonest := slices.MinFunc(certs, func(a, b *tls.Certificate) int { return a.Leaf.NotAfter.Compare(b.Leaf.NotAfter) })
		all = append(all, Expiry{Name: name, Source: "file", NotAfter: soonest.Leaf.NotAfter})
	}
	if set.first != nil && len(set.first.Leaf.DNSNames) == 0 {
		all = append(all, Expiry{Name: "(default)", Source: "file", NotAfter: set.first.Leaf.NotAfter})
	}
	return all
}

// load reads the pair, and does nothing more if it is as it was last time, so
// one fault is reported once.
func (p *watchedPair) load() (loaded bool, err error) {
	certPEM, certErr := readPEM(p.CertFile)
	keyPEM, keyErr := readPEM(p.KeyFile)
	now := fingerprint{cert: sha256.Sum256(certPEM), key: sha256.Sum256(keyPEM)}
	err = cmp.Or(certErr, keyErr)
	if err != nil {
		now.readError = err.Error()
	}
	if now == p.seen {
		return false, nil
	}
	p.seen = now
	if err != nil {
		return false, err
	}
	cert, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return false, err
	}
	// A chain that is still being written would pass for a shorter one.
	if len(cert.Certificate) < bytes.Count(certPEM, []byte("-----BEGIN CERTIFICATE-----")) {
		return false, errors.New("a certificate of the chain is cut short or damaged")
	}
	p.cert = &cert
	return true, nil
}

// readPEM drops byte-order marks, which would hide a block. Files that were joined may each have brought one.
func readPEM(name string) ([]byte, error) {
	data, err := os.ReadFile(name)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return bytes.ReplaceAll(data, []byte("\ufeff"), nil), err
}

func expired(cert *tls.Certificate) bool { return time.Now().After(cert.Leaf.NotAfter) }
