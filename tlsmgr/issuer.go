package tlsmgr

import (
	"context"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/mail"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"
)

const (
	requestTimeout = 30 * time.Second
	saveTimeout    = 5 * time.Second
)

// issuer places orders for certmagic. It stands in for certmagic.ACMEIssuer,
// which binds ports 80 and 443 itself, keeps challenges in a global map and
// falls back on a public staging CA.
type issuer struct {
	key            string // names the CA in storage
	email          string
	client         *acme.Client
	transport      *caTransport
	storage        certmagic.Storage
	quotas         *quotas
	solver         acmez.Solver
	challengeTypes []string // in the order they are tried
}

func newIssuer(o ACMEOptions, storage certmagic.Storage, solver acmez.Solver) (*issuer, error) {
	if addr, err := mail.ParseAddress(o.Email); err != nil || addr.Address != o.Email {
		return nil, fmt.Errorf("ACME email %q: want a plain address, such as ops@example.com", o.Email)
	}
	ca, err := url.Parse(o.CA)
	if err != nil || ca.Scheme != "https" || ca.Host == "" {
		return nil, fmt.Errorf("ACME CA %q: want the https URL of a directory; Let's Encrypt's is %s", o.CA, certmagic.LetsEncryptProductionCA)
	}
	transport := &caTransport{rootFile: o.CARootFile}
	err = transport.reload()
	if err != nil {
		return nil, err
	}
	types := []string{acme.ChallengeTypeTLSALPN01}
	if o.HTTP {
		types = []string{acme.ChallengeTypeHTTP01, acme.ChallengeTypeTLSALPN01}
	}
	key := strings.NewReplacer(":", "-", "/", "-").Replace(ca.Host + strings.TrimRight(ca.Path, "/"))
	return &issuer{
		key:   key,
		email: o.Email,
		client: &acme.Client{
			Directory:  o.CA,
			UserAgent:  "txco",
			HTTPClient: &http.Client{Transport: transport, Timeout: requestTimeout},
		},
		transport:      transport,
		storage:        storage,
		quotas:         &quotas{storage: storage, ca: key, perDomain: o.CertsPerDomain, owner: o.Owner, onWait: o.OnWait},
		solver:         solver,
		challengeTypes: types,
	}, nil
}

func (i *issuer) IssuerKey() string { return i.key }

// Issue orders a certificate, within what the name's past attempts and the quotas allow. If
// they put off this order or the next, the error is a *postponedError.
func (i *issuer) Issue(ctx context.Context, csr *x509.CertificateRequest) (*certmagic.IssuedCertificate, error) {
	name := strings.Join(csr.DNSNames, ",")
	past, err := loadAttempts(ctx, i.storage, i.key, name)
	if err != nil {
		return nil, err
	}
	if postponed := past.check(time.Now()); postponed != nil {
		return nil, postponed
	}
	var placed bool
	count := func() error { return nil }
	if !i.isRenewal(ctx, name) {
		count = func() error {
			newly, err := i.quotas.take(ctx, name)
			placed = placed || newly
			return err
		}
	}
	if err := count(); err != nil {
		return nil, err
	}
	ctx, asked := watchRetryAfter(ctx)
	cert, err := i.order(ctx, csr, past, count)
	past.RetryAfter = asked.time()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	saveErr := past.save(ctx)
	if err == nil { // A record that was not saved only counts one failure too many.
		return cert, nil
	}
	if placed && refused(err) {
		saveErr = errors.Join(saveErr, i.quotas.giveBack(ctx, name))
	}
	err = errors.Join(err, saveErr)
	if postponed := past.check(time.Now()); postponed != nil {
		postponed.cause = err
		return nil, postponed
	}
	return nil, err
}

// isRenewal reports whether a name has a certificate that has not expired.
func (i *issuer) isRenewal(ctx context.Context, name string) bool {
	data, err := i.storage.Load(ctx, certmagic.StorageKeys.SiteCert(i.key, name))
	block, _ := pem.Decode(data)
	if err != nil || block == nil {
		return false
	}
	cert, err := x509.ParseCertificate(block.Bytes)
	return err == nil && time.Now().Before(cert.NotAfter)
}

// refused reports whether the CA turned down every try of a failed order. After any other
// failure, such as a cancelled request, it may have issued a certificate.
func refused(err error) bool {
	if tries, ok := err.(interface{ Unwrap() []error }); ok {
		return !slices.ContainsFunc(tries.Unwrap(), func(try error) bool { return !refused(try) })
	}
	_, answered := errors.AsType[acme.Problem](err)
	return answered
}

// order tries each kind of challenge in turn. If all fail, the error has the CA's reason
// for each. Each try is an order to the CA, so it calls count before any but the first.
func (i *issuer) order(ctx context.Context, csr *x509.CertificateRequest, past *attempts, count func() error) (*certmagic.IssuedCertificate, error) {
	account, err := i.account(ctx)
	if err != nil {
		return nil, fmt.Errorf("account: %w", err)
	}
	order, err := acmez.OrderParametersFromCSR(account, csr)
	if err != nil {
		return nil, err
	}
	var failures []error
	for _, kind := range past.inTurn(i.challengeTypes) {
		if len(failures) > 0 && count() != nil {
			break
		}
		before := len(past.Failures)
		client := acmez.Client{Client: i.client, ChallengeSolvers: map[string]acmez.Solver{kind: countingSolver{i.solver, past}}}
		chains, err := client.ObtainCertificate(ctx, order)
		if err == nil && len(chains) == 0 {
			err = errors.New("the CA sent no certificate")
		}
		if err == nil {
			past.Failures = past.Failures[:before]
			return &certmagic.IssuedCertificate{Certificate: chains[0].ChainPEM, Metadata: chains[0]}, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", kind, err))
		if len(past.Failures) > before { // The CA counts from when it failed.
			past.Failures[len(past.Failures)-1].Time = time.Now()
		}
		problem, _ := errors.AsType[acme.Problem](err)
		if ctx.Err() != nil || problem.Type == acme.ProblemTypeRateLimited || past.check(time.Now()) != nil {
			break
		}
	}
	return nil, errors.Join(failures...)
}

// account registers the stored key. A CA answers with the account it already
// has for that key, so the key is all there is to keep.
func (i *issuer) account(ctx context.Context) (acme.Account, error) {
	// The lock also keeps two first orders from registering the key twice.
	lock := "account_" + i.key
	if err := i.storage.Lock(ctx, lock); err != nil {
		return acme.Account{}, err
	}
	defer func() { _ = i.storage.Unlock(context.WithoutCancel(ctx), lock) }()

	name := path.Join("accounts", certmagic.StorageKeys.Safe(i.key), certmagic.StorageKeys.Safe(i.email)+".key")
	key, err := i.accountKey(ctx, name)
	if err != nil {
		return acme.Account{}, fmt.Errorf("%s: %w", name, err)
	}
	return i.client.NewAccount(ctx, acme.Account{Contact: []string{"mailto:" + i.email}, TermsOfServiceAgreed: true, PrivateKey: key})
}

func (i *issuer) accountKey(ctx context.Context, name string) (crypto.Signer, error) {
	data, err := i.storage.Load(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		data, err = newKeyPEM()
		if err == nil {
			err = i.storage.Store(ctx, name, data)
		}
	}
	if err != nil {
		return nil, err
	}
	return certmagic.PEMDecodePrivateKey(data)
}

func newKeyPEM() ([]byte, error) {
	key, err := certmagic.StandardKeyGenerator{KeyType: certmagic.P256}.GenerateKey()
	if err != nil {
		return nil, err
	}
	return certmagic.PEMEncodePrivateKey(key)
}
