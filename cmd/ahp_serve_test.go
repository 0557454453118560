//go:build unix

package cmd

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"

	"github.com/txco/txco/tlsmgr"
)

func TestAHPMintedToken(t *testing.T) {
	s := newSite(t)
	echo := s.server(echoBack)
	host, url := s.host()
	file := filepath.Join(s.dataDir, "ahp.token")
	info, err := os.Stat(file)
	s.must(err)
	token, err := os.ReadFile(file)
	s.must(err)
	if info.Mode().Perm() != 0o600 || strings.Contains(host.stderr.String(), strings.TrimSpace(string(token))) {
		t.Errorf("the token has mode %v, or is in the log", info.Mode())
	}
	s.ahpDial("hi", url, echo).printed("hi")
	s.ahpDial("", url, echo, "--data-dir", "elsewhere").failed("host refused.*no token was sent.*--token-file")
	s.ahpDial("hi", url+"/?tkn="+strings.TrimSpace(string(token)), echo, "--data-dir", "elsewhere").printed("hi")

	host.stop(sigterm)
	_, url = s.host()
	s.write("copy", string(token))
	s.ahpDial("kept", url, echo, "--token-file", "copy").printed("kept")
}

func TestAHPGivenToken(t *testing.T) {
	s := newSite(t)
	echo := s.server(echoBack)
	s.write("token", "\ufeffs3cret+/=\r\n")
	s.write("wrong", "hunter2\n")
	_, url := s.host("--token-file", "token")
	if _, err := os.Stat(s.dataDir); err == nil {
		t.Error("made a data directory that it has no use for")
	}

	dial := func(args ...string) outcome {
		c := s.command(append([]string{"ahp", "dial", url, echo}, args...)...)
		c.Env = append(c.Env, "TXCO_AHP_TOKEN=s3cret+/=")
		return s.finish(c, "hi")
	}
	dial().printed("hi")
	dial("--token-file", "wrong").failed("host refused.*came from wrong")

	p := s.launch(s.command("ahp", "forward", url, "--token-file", "wrong", "-D", "0"))
	p.stderr.await("txco: the host refused this client.*\n.*--token-file")
	if code := p.exitCode(); code != 1 || strings.Contains(p.stderr.String(), "hunter2") {
		t.Errorf("exit code %d, or the token is in the log", code)
	}
}

func TestAHPOrigins(t *testing.T) {
	s := newSite(t)
	s.write("token", "s3cret")
	_, url := s.host("--token-file", "token", "--allow-origin", "https://a.example,https://b.example", "--allow-origin", "https://c.example")
	for origin, want := range map[string]int{"https://b.example": 101, "https://c.example": 101, "https://d.example": 403} {
		conn, reply, err := websocket.Dial(t.Context(), url+"?tkn=s3cret", &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {origin}}}) //nolint:bodyclose // the library does
		if err == nil {
			_ = conn.CloseNow()
		}
		if reply == nil || reply.StatusCode != want {
			t.Errorf("%s: got %v; want %d", origin, err, want)
		}
	}
}

func TestAHPCertificateFiles(t *testing.T) {
	s := newSite(t)
	echo := s.server(echoBack)
	_, err := tlsmgr.SelfSigned(s.dir)
	s.must(err)
	pem, err := os.ReadFile(s.path("tls/self-signed.pem"))
	s.must(err)
	s.write("cert.pem", "\ufeff"+strings.ReplaceAll(string(pem), "\n", "\r\n"))

	host, _ := s.host("--listen", "127.0.0.1:0;tls", "--tls-cert", "cert.pem", "--tls-key", "tls/self-signed.key")
	url := "wss://" + host.addrs["ahp"]
	s.ahpDial("hi", url, echo, "--ca-file", "cert.pem").printed("hi")
	s.ahpDial("", url, echo).failed("client refused the host's certificate.*--ca-file")

	p := s.launch(s.command("ahp", "forward", url, "-D", "0"))
	p.stderr.await("--ca-file")
	if code := p.exitCode(); code != 1 {
		t.Errorf("exit code %d", code)
	}
}

func TestAHPThroughHTTPSProxy(t *testing.T) {
	s := newSite(t)
	echo := s.server(echoBack)
	var host *process
	started := make(chan struct{})
	proxy := s.server(func(conn *net.TCPConn) {
		<-started
		r, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil || r.Method != http.MethodConnect || !strings.HasSuffix(r.Host, ":443") {
			t.Errorf("the proxy got %v, %v", r, err)
			return
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		relayTo(host.addrs["ahp"], conn)
	})
	host, _ = s.host("--listen", "127.0.0.1:0;self-signed")
	close(started)

	dial := func(url string, args ...string) outcome {
		c := s.command(append([]string{"ahp", "dial", url, echo, "--ca-file", filepath.Join(s.dataDir, "tls", "self-signed.pem")}, args...)...)
		c.Env = append(c.Env, "HTTPS_PROXY=http://"+proxy, "NO_PROXY=", "no_proxy=")
		return s.finish(c, "hi")
	}
	dial("wss://box.localhost", "--token-file", filepath.Join(s.dataDir, "ahp.token")).printed("hi")
	dial("wss://box.localhost").failed("no token was sent") // the minted one is for loopback URLs
	dial("wss://not-covered.invalid").failed("a name that it covers")
}

func TestAHPServeEndsWithFrozenClients(t *testing.T) {
	s := newSite(t)
	flood := s.server(func(conn *net.TCPConn) {
		for lines, err := []byte(strings.Repeat("y\n", 1<<15)), error(nil); err == nil; {
			_, err = conn.Write(lines)
		}
	})
	host, url := s.host("--keepalive", "1h", "--connect-timeout", "1h", "--linger-timeout", "1h")
	s.dial(host.addrs["ahp"], "").send("GET / HT")
	forward := s.forward(url, "-L", "0:"+flood)
	s.dial(forward.addrs["forward"], "").expect("y")
	s.must(forward.cmd.Process.Signal(syscall.SIGSTOP))
	if code := host.stop(sigterm); code != 0 || len(host.logs("channel closed")) != 1 {
		t.Errorf("exit code %d, or no line for the channel", code)
	}
}

func TestAHPServeStdio(t *testing.T) {
	s := newSite(t)
	const ping = `{"jsonrpc":"2.0","id":7,"method":"ping","params":{"channel":"ahp-root://"}}` + "\r\n"
	if o := s.finish(s.command("ahp", "serve", "--stdio"), ping); o.code != 0 || o.stdout != `{"jsonrpc":"2.0","id":7,"result":null}`+"\n" {
		t.Errorf("exit code %d, printed %q and %q", o.code, o.stdout, o.stderr)
	}

	c := s.command("ahp", "serve", "--stdio")
	_, err := c.StdinPipe() // open and silent
	s.must(err)
	p := s.launch(c)
	p.awaitReady()
	if code := p.stop(sigterm); code != 0 {
		t.Errorf("exit code %d", code)
	}
}
