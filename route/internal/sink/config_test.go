package sink

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/internal/txcl"
)

func TestNoPartOfAPasswordIsTakenForTheHost(t *testing.T) {
	for secret, host := range map[string]string{
		"postgres://u:p@hidden/x@db/app":         "",
		"postgres://u:p@hidden?x@db/app":         "",
		"postgres://u:p@hidden#x@db/app":         "",
		"postgres://u:1234/hidden@db/app":        "",
		"https://u:p@hidden/x@api/in":            "",
		"postgres://u:p@ss@db/app":               "db",
		"postgres://u:p%40ss%2Fx@db/app\n":       "db",
		"postgres://db:5432/app?user=me%40cloud": "db",
		"https://api:8443/users/@me":             "api",
	} {
		scheme, _, _ := strings.Cut(secret, ":")
		target, err := targetOf(txcl.Sink{Kind: txcl.SinkKind(scheme), URL: scheme + "://", Secrets: txcl.SinkSecrets{URL: secret}})
		switch {
		case host == "" && (err == nil || strings.Contains(err.Error(), "hidden")):
			t.Errorf("%q gave %v, %v; want an error without the password", secret, target, err)
		case host != "" && (err != nil || target.Hostname() != host):
			t.Errorf("%q gave %v, %v; want the host %s", secret, target, err, host)
		}
	}
}

func TestAnEgressRefusalDoesNotBlameTheDestination(t *testing.T) {
	refusal := &net.OpError{Op: "dial", Net: "tcp", Err: egress.ErrDenied}
	got := new(link).describe(fmt.Errorf("check that the database is up: %w", refusal))
	if got != refusal.Error() {
		t.Errorf("got %q, want %q", got, refusal)
	}
}

func TestAMissingClientCertificateIsNamed(t *testing.T) {
	// The alert is "certificate required" in TLS 1.3, and "handshake failure" before that.
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		server := httptest.NewUnstartedServer(nil)
		server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: version}
		server.StartTLS()
		defer server.Close()
		conn, err := tls.Dial("tcp", server.Listener.Addr().String(), server.Client().Transport.(*http.Transport).TLSClientConfig)
		if err == nil { // In TLS 1.3, the client's handshake ends before the server has judged it.
			_, err = conn.Read(make([]byte, 1))
			conn.Close()
		}
		got := new(link).describe(fmt.Errorf("check that the service is up: %w", err))
		if !strings.Contains(got, "secrets.client_cert") || strings.Contains(got, "is up") {
			t.Errorf("%s: got %q", tls.VersionName(version), got)
		}
	}
}

func TestAClientCertificateMayBeJoinedFromFilesWithMarks(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	pair := server.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	file := func(kind string, der []byte) string {
		return "\ufeff" + string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	certificate := file("CERTIFICATE", pair.Certificate[0])

	config, err := tlsOf(txcl.SinkSecrets{CA: certificate, ClientCert: certificate + file("PRIVATE KEY", key)})
	if err != nil {
		t.Fatal(err)
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	response, err := client.Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
}
