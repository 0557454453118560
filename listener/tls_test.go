package listener

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/route/control"
	"github.com/txco/txco/tlsmgr"
)

// issue returns a certificate that parent signed, or with no parent a CA's.
func issue(name string, parent *tls.Certificate) *tls.Certificate {
	key := ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize])
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name + ".example"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		BasicConstraintsValid: true, IsCA: parent == nil,
	}
	if parent == nil {
		parent = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey))
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))}
}

// trusting makes a node's first listener require a certificate from ca, whose
// file is joined from two that a Windows editor has saved.
func trusting(t *testing.T, ca *tls.Certificate) func(*Options, *control.Options) {
	text := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Leaf.Raw}))
	file := filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(file, []byte("\ufeffour CA\r\n\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), 0o600))
	return func(o *Options, _ *control.Options) { o.Specs[0].ClientCA = file }
}

// tryTLS returns a connection's first line, or nothing if it gets none.
func (n *node) tryTLS(config *tls.Config) (string, tls.ConnectionState) {
	config.InsecureSkipVerify, config.ServerName = true, "shop.example"
	conn := tls.Client(n.dial().socket, config)
	defer conn.Close()
	line, _ := io.ReadAll(io.LimitReader(conn, int64(len("hello\n"))))
	return string(line), conn.ConnectionState()
}

func TestALPN(t *testing.T) {
	n := start(t, setup{options: ";self-signed;alpn=irc|mqtt", rules: []string{`EMIT .alpn = @tcp.tls.alpn`}})
	for want, offer := range map[any][]string{"irc": {"h2", "mqtt", "irc"}, "mqtt": {"mqtt"}} {
		c := n.dial()
		c.handshake(c.socket, &tls.Config{NextProtos: offer})
		c.send("x\n").reply().want(t, fields{"alpn": want})
	}
	n.enter("shop.example").send("x\n").reply() // offering none is no mismatch
	n.tryTLS(&tls.Config{NextProtos: []string{"h2"}})
	n.closed(reasonHandshake).mentions(t, "application protocol")
}

func TestClientCertificates(t *testing.T) {
	ca := issue("ca", nil)
	n := start(t, setup{options: ";self-signed", rules: []string{`EMIT .who = @tcp.tls.client`}, tune: trusting(t, ca)})
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for _, shown := range []*tls.Certificate{{}, issue("mallory", issue("ca", nil))} {
			n.tryTLS(&tls.Config{MaxVersion: version, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
				return shown, nil
			}})
			n.closed(reasonHandshake).mentions(t, "certificate")
		}
	}
	if runs := n.usage(); len(runs) > 0 {
		t.Errorf("refused clients ran %v", runs)
	}

	alice, c := issue("alice", ca), n.dial()
	c.handshake(c.socket, &tls.Config{Certificates: []tls.Certificate{*alice}})
	who, _ := c.send("x\n").reply()["who"].(map[string]any)
	fields(who).want(t, fields{"subject": "CN=alice", "sans": []string{"alice.example"}, "fingerprint": fmt.Sprintf("%x", sha256.Sum256(alice.Leaf.Raw))})
}

func TestTicketPassesOnlyOnItsOwnListener(t *testing.T) {
	ca := issue("ca", nil)
	n := start(t, setup{options: ";self-signed", tune: func(o *Options, r *control.Options) {
		trusting(t, ca)(o, r)
		o.Specs = append(o.Specs, o.Specs[0]) // the same CA, so only the ticket's key can refuse it
	}})
	tickets := tls.NewLRUClientSessionCache(1)
	n.tryTLS(&tls.Config{ClientSessionCache: tickets, Certificates: []tls.Certificate{*issue("alice", ca)}})
	if line, state := n.tryTLS(&tls.Config{ClientSessionCache: tickets}); line != "hello\n" || !state.DidResume {
		t.Fatalf("on its own listener: read %q, resumed %v", line, state.DidResume)
	}
	n.addr = n.server.Listeners()[1].Addr
	if line, state := n.tryTLS(&tls.Config{ClientSessionCache: tickets}); line != "" || state.DidResume {
		t.Errorf("on another: read %q, resumed %v", line, state.DidResume)
	}
}

func TestChallengeEndsWithItsHandshake(t *testing.T) {
	ca, served := issue("ca", nil), must(tlsmgr.SelfSigned(t.TempDir()))
	n := start(t, setup{options: ";tls;alpn=irc", tune: func(o *Options, r *control.Options) {
		trusting(t, ca)(o, r)
		o.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return served, nil }
	}})
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		tickets := tls.NewLRUClientSessionCache(1)
		line, state := n.tryTLS(&tls.Config{MaxVersion: version, NextProtos: []string{challengeProtocol}, ClientSessionCache: tickets})
		if _, ticket := tickets.Get("shop.example"); line != "" || ticket || state.NegotiatedProtocol != challengeProtocol {
			t.Errorf("read %q, ticket %v, negotiated %q", line, ticket, state.NegotiatedProtocol)
		}
		n.closed(reasonChallenge)
	}
	n.tryTLS(&tls.Config{NextProtos: []string{challengeProtocol, "irc"}})
	n.closed(reasonHandshake).mentions(t, "certificate")
	if runs := n.usage(); len(runs) > 0 {
		t.Errorf("ran %v", runs)
	}
}
