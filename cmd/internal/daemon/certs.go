package daemon

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"go.uber.org/zap"

	"github.com/txco/txco/cmd/internal/endpoint"
	"github.com/txco/txco/listener"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/tlsmgr"
)

// letsEncrypt is the CA of an operator who names none.
const letsEncrypt = "https://acme-v02.api.letsencrypt.org/directory"

// ACMEOptions say where certificates are ordered. Without an Email, none are.
type ACMEOptions struct {
	Email, CA, CARootFile string
	HTTPAddr              string // for HTTP-01; "" leaves only TLS-ALPN-01
}

func (o *Options) hasCertificates() bool { return len(o.CertFiles) > 0 || o.ACME.Email != "" }

func (o *Options) needsSelfSigned() bool {
	return o.Admin.SelfSigned || slices.ContainsFunc(o.Listen.Specs, func(s listener.Spec) bool { return s.SelfSigned })
}

// firstTLSUser names something that has ;tls, or returns "".
func (o *Options) firstTLSUser() string {
	for _, spec := range o.Listen.Specs {
		if spec.TLS && !spec.SelfSigned {
			return fmt.Sprintf("listener %q (%s)", spec.Name, spec.Addr)
		}
	}
	if o.Admin.TLS && !o.Admin.SelfSigned {
		return "--admin-addr"
	}
	return ""
}

func (o *Options) checkCertificates() error {
	switch user := o.firstTLSUser(); {
	case user != "" && !o.hasCertificates():
		return fmt.Errorf("%s has ;tls but there is no certificate to serve\n"+
			"give --tls-cert and --tls-key, or --acme-email; or use ;self-signed for development, or ;proxy= behind an edge that ends TLS", user)
	case user == "" && o.hasCertificates():
		return errors.New("the certificates of --tls-cert and --acme-email are served only with ;tls, which no address has\n" +
			"add it to a listener, as in --tcp-listen-addrs ':443;tls'")
	}
	_, err := o.newManager(control.Certificates{}, nil) // which is never run
	return err
}

// newManager returns nil if there is no source of certificates.
func (o *Options) newManager(certs control.Certificates, log *zap.Logger) (*tlsmgr.Manager, error) {
	if !o.hasCertificates() {
		return nil, nil
	}
	sources := tlsmgr.Options{Files: o.CertFiles, Logger: log}
	if a := o.ACME; a.Email != "" {
		sources.ACME = &tlsmgr.ACMEOptions{
			Email: a.Email, CA: cmp.Or(a.CA, letsEncrypt), CARootFile: a.CARootFile, HTTP: a.HTTPAddr != "",
			Dir: acmeDir(o.CertDir), Storage: certs.Storage, Allowed: certs.Allowed, Names: certs.Names,
			CertsPerDomain: o.CertsPerDomain, Owner: certs.Owner, OnWait: certs.ReportWait,
		}
	}
	return tlsmgr.New(sources)
}

func acmeDir(dataDir string) string { return filepath.Join(dataDir, "tls", "acme") }

// loadCertificates gives the listeners their certificates.
func (n *Node) loadCertificates(o *Options) (err error) {
	if o.needsSelfSigned() {
		n.selfSigned, err = tlsmgr.SelfSigned(o.CertDir)
		if err != nil {
			return err
		}
		o.Listen.GetSelfSigned = tlsmgr.ByLocalName(n.selfSigned)
		if len(n.selfSigned.Certificate) == 1 {
			n.logger.Info("OpenSSL and curl will refuse tls/self-signed.pem for NAME.localhost; to mend that, delete it, restart, and have clients trust the new one")
		}
	}
	n.certs, err = o.newManager(n.Control.Certificates, n.logger)
	if n.certs != nil {
		o.Listen.GetCertificate = n.certs.GetCertificate
	}
	return err
}

// httpsConfig returns the TLS settings for an address, or nil if it has none.
func httpsConfig(a endpoint.Address, certs *listener.Options) *tls.Config {
	switch {
	case !a.TLS:
		return nil
	case a.SelfSigned:
		return &tls.Config{GetCertificate: certs.GetSelfSigned}
	}
	// net/http closes a connection that has agreed on a protocol it does not know,
	// which is all that a TLS-ALPN-01 challenge needs.
	return &tls.Config{GetCertificate: certs.GetCertificate, NextProtos: []string{"http/1.1", "acme-tls/1"}}
}
