package tlsmgr

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"
)

const (
	maxOrders    = 4 // in progress at once
	orderTimeout = 5 * time.Minute

	// The wait after a failure doubles. The name's attempts may make it longer.
	firstRetry = time.Minute
	lastRetry  = 6 * time.Hour
	// lookEvery is how often storage is read meanwhile.
	lookEvery = 10 * time.Second

	// recheckInterval bounds a wait for renewal, since timers stand still while
	// a machine is suspended.
	recheckInterval = time.Hour

	// loadWait is how long a handshake at start-up waits for the stored certificates.
	loadWait = 2 * time.Second
)

// keeper holds a current ACME certificate for each name that no file covers.
//
// certmagic makes keys, takes locks and stores what is issued. The schedule is
// kept here: certmagic's runs on a queue that the whole process shares, and
// cannot be waited for.
type keeper struct {
	// Fixed.
	allowed    func(string) bool
	names      func() ([]string, <-chan struct{})
	files      *files
	storage    certmagic.Storage
	issuer     *issuer
	challenges *challenges
	log        *zap.Logger
	firstRetry time.Duration
	lookEvery  time.Duration
	orders     chan struct{} // a semaphore
	loaded     chan struct{} // closed once the stored certificates are served

	// Written by run alone, under mu.
	mu   sync.RWMutex
	kept map[string]*keptName
}

type keptName struct {
	name string
	cert atomic.Pointer[tls.Certificate] // nil until one is issued
	stop context.CancelFunc
}

func newKeeper(o ACMEOptions, files *files, log *zap.Logger) (*keeper, error) {
	if o.Dir == "" && o.Storage == nil || o.Allowed == nil || o.Names == nil {
		return nil, errors.New("ACME options need Dir or Storage, Allowed and Names")
	}
	if o.CertsPerDomain > 0 && (o.Owner == nil || o.OnWait == nil) {
		return nil, errors.New("ACME options with CertsPerDomain need Owner and OnWait")
	}
	storage := o.Storage
	if storage == nil {
		storage = newDirStorage(o.Dir)
	}
	challenges := &challenges{storage: storage, allowed: o.Allowed}
	issuer, err := newIssuer(o, storage, challenges)
	if err != nil {
		return nil, err
	}
	return &keeper{
		allowed:    o.Allowed,
		names:      o.Names,
		files:      files,
		storage:    storage,
		issuer:     issuer,
		challenges: challenges,
		log:        log,
		firstRetry: firstRetry,
		lookEvery:  lookEvery,
		orders:     make(chan struct{}, maxOrders),
		loaded:     make(chan struct{}),
	}, nil
}

// certificate returns what is in memory for a name, or nil.
func (k *keeper) certificate(name string) *tls.Certificate {
	if !k.allowed(name) {
		return nil
	}
	select {
	case <-k.loaded:
	case <-time.After(loadWait):
	}
	k.mu.RLock()
	defer k.mu.RUnlock()
	if n := k.kept[name]; n != nil {
		return n.cert.Load()
	}
	return nil
}

func (k *keeper) expiries() []Expiry {
	k.mu.RLock()
	defer k.mu.RUnlock()
	var all []Expiry
	for name, n := range k.kept {
		if cert := n.cert.Load(); cert != nil {
			all = append(all, Expiry{Name: name, Source: "acme", NotAfter: cert.Leaf.NotAfter})
		}
	}
	return all
}

// run keeps one goroutine for each name, as names come and go.
func (k *keeper) run(ctx context.Context) {
	defer k.issuer.client.HTTPClient.CloseIdleConnections()

	// A Config must have a cache. This one stays empty, so certmagic renews
	// nothing by itself and fetches no OCSP response.
	var magic *certmagic.Config
	cache := certmagic.NewCache(certmagic.CacheOptions{
		GetConfigForCert: func(certmagic.Certificate) (*certmagic.Config, error) { return magic, nil },
		Logger:           zap.NewNop(),
	})
	defer cache.Stop()
	magic = certmagic.New(cache, certmagic.Config{
		Issuers: []certmagic.Issuer{k.issuer},
		Storage: k.storage,
		Logger:  zap.NewNop(),
		// Wider than renewalTime's third, so certmagic declines to renew only
		// what another process has just renewed.
		RenewalWindowRatio: 0.4,
		DisableARI:         true,
	})

	var wg sync.WaitGroup
	defer wg.Wait()
	markLoaded := sync.OnceFunc(func() { close(k.loaded) })
	for {
		names, changed := k.names()
		next := make(map[string]*keptName, len(names))
		for _, name := range names {
			if next[name] != nil || slices.ContainsFunc(k.files.covering(name), func(c *tls.Certificate) bool { return !expired(c) }) {
				continue
			}
			next[name] = k.kept[name]
			if next[name] == nil {
				ctx, stop := context.WithCancel(ctx)
				n := &keptName{name: name, stop: stop}
				_ = k.load(ctx, n) // keep meets the same error, and acts on it
				next[name] = n
				wg.Go(func() { k.keep(ctx, magic, n) })
			}
		}
		k.replace(next)
		markLoaded()
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-k.files.changed:
		case <-time.After(time.Minute): // a file may have expired
		}
	}
}

func (k *keeper) replace(next map[string]*keptName) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for name, n := range k.kept {
		if next[name] == nil {
			n.stop()
		}
	}
	k.kept = next
}

// keep refreshes one name's certificate until ctx ends.
func (k *keeper) keep(ctx context.Context, magic *certmagic.Config, n *keptName) {
	for retry, warned := k.firstRetry, false; ; {
		err := k.load(ctx, n)
		unreadable := err != nil && !needsOrder(err)
		if needsOrder(err) {
			err = k.order(ctx, magic, n)
		}
		if ctx.Err() != nil {
			return
		}
		if unreadable { // The CA has not been asked, so the wait need not grow.
			if !warned {
				k.log.Warn("certificate storage unreadable", zap.String("hostname", n.name), zap.Error(err))
			}
			warned = true
			sleep(ctx, k.lookEvery)
			continue
		}
		warned = false
		if err == nil {
			retry = k.firstRetry
			sleep(ctx, min(time.Until(renewalTime(n.cert.Load())), recheckInterval))
			continue
		}
		wait := retry
		if postponed, ok := errors.AsType[*postponedError](err); ok {
			left := time.Until(postponed.until).Truncate(time.Second) + time.Second
			if postponed.cause == nil { // The CA has not been asked here either.
				k.log.Info("certificate order postponed", zap.String("hostname", n.name), zap.Stringer("retry_in", left), zap.String("reason", postponed.reason))
				k.backOff(ctx, n, left)
				continue
			}
			wait = max(wait, left)
		}
		k.log.Warn("certificate order failed", zap.String("hostname", n.name), zap.Stringer("retry_in", wait), zap.Error(err))
		k.backOff(ctx, n, wait)
		retry = min(2*retry, lastRetry)
	}
}

// backOff waits, but not once another process has stored a current certificate.
func (k *keeper) backOff(ctx context.Context, n *keptName, wait time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for sleep(ctx, k.lookEvery) && k.load(ctx, n) != nil {
		continue
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// needsOrder reports whether a new certificate would mend an error of load's.
func needsOrder(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, errDue) || errors.Is(err, errDamaged)
}

// order leaves n with a certificate that is not due for renewal, which another
// process may have ordered meanwhile.
func (k *keeper) order(ctx context.Context, magic *certmagic.Config, n *keptName) (err error) {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case k.orders <- struct{}{}:
		defer func() { <-k.orders }()
	}
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()

	// A pair looks damaged while another process is storing it, so force waits
	// for a second look, after that process has let go of the lock.
	for _, force := range []bool{false, true} {
		if err := magic.RenewCertSync(ctx, n.name, force); err != nil {
			return err
		}
		err = k.load(ctx, n)
		if !errors.Is(err, errDamaged) {
			break
		}
	}
	if err == nil {
		k.log.Info("certificate obtained", zap.String("hostname", n.name), zap.Time("not_after", n.cert.Load().Leaf.NotAfter))
	}
	return err
}

var (
	errDue     = errors.New("the newest certificate is due for renewal; check this machine's clock")
	errDamaged = errors.New("the stored certificate is damaged")
)

// load serves the stored certificate, even if it returns errDue.
func (k *keeper) load(ctx context.Context, n *keptName) error {
	certPEM, err := k.storage.Load(ctx, certmagic.StorageKeys.SiteCert(k.issuer.IssuerKey(), n.name))
	if err != nil {
		return err
	}
	keyPEM, err := k.storage.Load(ctx, certmagic.StorageKeys.SitePrivateKey(k.issuer.IssuerKey(), n.name))
	if err != nil {
		return err
	}
	cert, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	n.cert.Store(&cert)
	if !time.Now().Before(renewalTime(&cert)) {
		return errDue
	}
	return nil
}

// renewalTime is when a third of the certificate's life is left.
func renewalTime(cert *tls.Certificate) time.Time {
	return cert.Leaf.NotAfter.Add(-cert.Leaf.NotAfter.Sub(cert.Leaf.NotBefore) / 3)
}
