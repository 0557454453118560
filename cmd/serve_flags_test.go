//go:build unix

package cmd

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/txco/txco/tlsmgr"
)

const operatorToken = "0123456789abcdef"

// mintPair makes DIR/tls/self-signed.pem and its key, and returns the flags that serve them.
func (s *site) mintPair(dir string) (flags []string, cert *x509.Certificate) {
	s.Helper()
	pair, err := tlsmgr.SelfSigned(s.path(dir))
	s.must(err)
	return []string{"--tls-cert", dir + "/tls/self-signed.pem", "--tls-key", dir + "/tls/self-signed.key"}, pair.Leaf
}

// servedCertificate returns what addr shows a client.
func (s *site) servedCertificate(addr string) *x509.Certificate {
	s.Helper()
	conn, err := tls.Dial("tcp", addr, &tls.Config{ServerName: "shop.localhost", InsecureSkipVerify: true})
	s.must(err)
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0]
}

// httpGet returns a response's status and body.
func (s *site) httpGet(url string) (int, string) {
	s.Helper()
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	res, err := (&http.Client{Transport: transport, Timeout: patience}).Get(url)
	s.must(err)
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	s.must(err)
	return res.StatusCode, string(body)
}

func TestCertificateFilesAreServedAndReloaded(t *testing.T) {
	for name, args := range map[string][]string{
		"default": {"serve", "--tcp-listen-addrs", "127.0.0.1:0;tls"},
		"admin":   {"serve", "--tcp-listen-addrs", "127.0.0.1:0", "--admin-addr", "127.0.0.1:0;tls", "--admin-token-file", "token"},
		"ahp":     {"ahp", "serve", "--listen", "127.0.0.1:0;tls"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.write("token", operatorToken)
			flags, first := s.mintPair("my certs")
			p := s.start(append(args, flags...)...)
			if !s.servedCertificate(p.addrs[name]).Equal(first) {
				t.Error("the file is not what is served")
			}
			_, second := s.mintPair("new")
			s.must(os.Rename(s.path("my certs"), s.path("old")))
			s.must(os.Rename(s.path("new"), s.path("my certs")))
			p.stderr.await("certificate reloaded")
			if !s.servedCertificate(p.addrs[name]).Equal(second) {
				t.Error("the new file is not what is served")
			}
		})
	}
}

func TestAdminPortTakesItsTokenFromTheEnvironment(t *testing.T) {
	s := newSite(t)
	s.write("token", operatorToken)
	s.write("wrong", strings.ToUpper(operatorToken))
	c := s.command(serveShop("--admin-addr", "127.0.0.1:0")...)
	c.Env = append(c.Env, "TXCO_ADMIN_TOKEN="+operatorToken+"\r\n")
	p := s.launch(c)
	p.awaitReady()
	s.run("status", "--target", "http://"+p.addrs["admin"], "--token-file", "token")
	s.finish(s.command("status", "--target", "http://"+p.addrs["admin"], "--token-file", "wrong"), "").failed("token")
	if strings.Contains(p.stderr.String(), operatorToken) {
		t.Error("the token is in the log")
	}
}

func TestTenantsCannotDialTheNodesOwnPorts(t *testing.T) {
	s := newSite(t)
	s.write("token", operatorToken)
	p := s.start(serveShop("--egress-policy", "open", "--metrics-addr", "127.0.0.1:0", "--admin-addr", "127.0.0.1:0", "--admin-token-file", "token")...)
	for _, name := range []string{"metrics", "admin"} {
		s.write("OPS/shop/_tcp/200/why.txcl", `EMIT .why = @error`)
		s.pushShop(`WHEN @tcp.phase == "line" EXEC "http://` + p.addrs[name] + `/healthz"`)
		c := s.dial(p.addrs["default"], "")
		c.send("x\n")
		if got, _ := c.r.ReadString('\n'); !strings.Contains(got, "this node listens there") {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
