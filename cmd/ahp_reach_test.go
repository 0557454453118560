//go:build unix

package cmd

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/net/nettest"
)

func TestAHPTunnelsThroughHTTPProxy(t *testing.T) {
	s := newSite(t)
	echo := s.server(echoBack)
	host, _ := s.host()
	proxy := s.server(func(conn *net.TCPConn) {
		r, err := http.ReadRequest(bufio.NewReader(conn))
		switch {
		case err != nil:
		case r.Method != http.MethodConnect || r.Header.Get("Authorization") != "":
			t.Errorf("the proxy got %v", r)
		case r.Header.Get("Proxy-Authorization") != "Basic YWRhOnB3":
			_, _ = io.WriteString(conn, "HTTP/1.1 407 Who\r\n\r\n")
		case r.Host != "box.localhost:80":
			_, _ = io.WriteString(conn, "HTTP/1.1 403 No\r\n\r\n")
		default:
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
			relayTo(host.addrs["ahp"], conn)
		}
	})
	socks := s.server(func(conn *net.TCPConn) {
		for _, step := range []struct{ want, answer string }{
			{"\x05\x01\x00", "\x05\x00"},
			{"\x05\x01\x00\x03\x0dbox.localhost\x00\x50", "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00"},
		} {
			got := make([]byte, len(step.want))
			_, _ = io.ReadFull(conn, got)
			if string(got) != step.want {
				t.Errorf("the SOCKS proxy got %q", got)
			}
			_, _ = io.WriteString(conn, step.answer)
		}
		relayTo(host.addrs["ahp"], conn)
	})
	dial := func(proxy, url string, args ...string) outcome {
		c := s.command(append([]string{"ahp", "dial", url, echo, "--allow-plain-http", "--token-file", filepath.Join(s.dataDir, "ahp.token")}, args...)...)
		c.Env = append(c.Env, "HTTP_PROXY="+proxy, "NO_PROXY=", "no_proxy=")
		return s.finish(c, "hi")
	}
	dial("http://ada:pw@"+proxy, "ws://box.localhost").printed("hi")
	dial("http://"+proxy, "ws://box.localhost", "--connect-timeout", "1s").failed("the proxy " + proxy + ".*407.*user and password")
	dial("http://ada:pw@"+proxy, "ws://box.localhost:81", "--connect-timeout", "1s").failed("403.*allow CONNECT to that port")
	dial("socks5://"+socks, "ws://box.localhost").printed("hi")
}

// The waits are an hour, so whatever is told is told without waiting.
func TestAHPDialSaysWhyItCannotConnect(t *testing.T) {
	s := newSite(t)
	s.copyExample("bastion")
	_, plain := s.host()
	secure, _ := s.host("--listen", "127.0.0.1:0;self-signed")
	bastion := s.start("serve", "--tcp-listen-addrs", "127.0.0.1:0;self-signed;handler=ahp")
	s.run("push", "bastion/_ahp")
	s.run("hostnames", "add", "shop.localhost", "--stack", "bastion")
	gateway := s.server(func(conn *net.TCPConn) {
		_, _ = http.ReadRequest(bufio.NewReader(conn))
		_, _ = io.WriteString(conn, "HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n")
	})
	for url, want := range map[string]string{
		"ws://" + gateway:                                     "proxy in front of the host cannot reach it.*502",
		"ws://" + s.closedPort():                              "refused.*host is running",
		"ws://" + secure.addrs["ahp"]:                         "speaks TLS: write wss://",
		"wss://" + bastion.addrs["default"]:                   "IP address sends no hostname",
		"wss://localhost:" + portOf(bastion.addrs["default"]): "hostname localhost leads to no active _ahp stack",
	} {
		c := s.command("ahp", "dial", url, "localhost:1", "--connect-timeout", "1h")
		c.Env = append(c.Env, "TXCO_AHP_CA_FILE="+filepath.Join(s.dataDir, "tls", "self-signed.pem"))
		p := s.launch(c)
		p.stderr.await("still trying.*" + want)
		p.stop(sigterm)
	}
	s.ahpDial("", strings.Replace(plain, "ws", "wss", 1), "localhost:1", "--connect-timeout", "1h").failed("does not speak TLS: write ws://")

	login := strings.Replace(plain, "//", "//ada:hunter2@", 1)
	for _, o := range []outcome{s.ahpDial("", login, "localhost:1"), s.ahpDial("", login, "localhost:1", "--data-dir", "elsewhere")} {
		if o.code == 0 || !strings.Contains(o.stderr, "user and password") || strings.Contains(o.stderr, "hunter2") {
			t.Errorf("exit code %d, printed %q", o.code, o.stderr)
		}
	}
}

func TestAHPHostJudgesItsTokensLength(t *testing.T) {
	s := newSite(t)
	s.write("token", "x\n")
	s.finish(s.command("ahp", "serve", "--listen", "127.0.0.1:0", "--token-file", "token"), "").failed("short enough to guess.*openssl rand")
	s.write("token", "s3cret\n")
	host, _ := s.host("--token-file", "token")
	if !regexp.MustCompile(`"warn".*short enough to be guessed`).MatchString(host.stderr.String()) {
		t.Errorf("no warning in\n%s", host.stderr)
	}
}

func TestAHPForwardBindsBothLoopbacks(t *testing.T) {
	if !nettest.SupportsIPv6() {
		t.Skip("there is no ::1")
	}
	s := newSite(t)
	echo := s.server(echoBack)
	p := s.forward("--exec", quietHost, "-L", "0:"+echo, "-L", "localhost:0:"+echo, "-D", "0", "-L", "127.0.0.1:0:"+echo)
	ports := p.logs("listening")
	for _, loopback := range []string{"127.0.0.1:", "[::1]:"} {
		s.dial(loopback+portOf(ports[0].Addr), "").ask("hi", "hi")
		s.dial(loopback+portOf(ports[1].Addr), "").ask("hi", "hi")
		if code := s.dial(loopback+portOf(ports[3].Addr), "").socks(echo, ""); code != 0 {
			t.Errorf("SOCKS reply %d at %s", code, loopback)
		}
	}
	if n := strings.Count(p.stderr.String(), `"addr6"`); n != 3 {
		t.Errorf("%d ports are on ::1, want all but the one that names 127.0.0.1", n)
	}
}

func TestAHPForwardDoesNotShareLocalhost(t *testing.T) {
	if !nettest.SupportsIPv6() {
		t.Skip("there is no ::1")
	}
	s := newSite(t)
	// The port is taken on 127.0.0.1 too until the last moment, so that no other test gets it.
	ipv4, err := net.Listen("tcp4", "127.0.0.1:0")
	s.must(err)
	port := portOf(ipv4.Addr().String())
	other, err := net.Listen("tcp6", "[::1]:"+port)
	s.must(errors.Join(err, ipv4.Close()))
	defer other.Close()
	s.finish(s.command("ahp", "forward", "--exec", quietHost, "-D", port), "").failed(`another program listens on \[::1\].*write 127.0.0.1:` + port)
}

func TestAHPHandlerTellsItsTenantOfADeadDestination(t *testing.T) {
	s := newSite(t)
	closed := s.closedPort()
	s.write("OPS/gate/_ahp/100/allow.txcl", `EMIT @ahp.res.allow = true`)
	p := s.start("serve", "--tcp-listen-addrs", "127.0.0.1:0;handler=ahp", "--ingress-listeners", "default=gate/_ahp", "--egress-allow-cidrs", closed)
	s.run("push", "gate/_ahp")
	s.ahpDial("", "ws://"+p.addrs["default"], closed).failed("could not open")
	if shown := s.run("errors"); !strings.Contains(shown, "could not be opened") || !strings.Contains(shown, closed) {
		t.Errorf("txco errors printed %q", shown)
	}
}

// proxyTo is an HTTP proxy that joins every client to addr, whatever that asks for.
func (s *site) proxyTo(addr string) string {
	return s.server(func(conn *net.TCPConn) {
		if _, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
			relayTo(addr, conn)
		}
	})
}

func (s *site) launchProxied(proxy string, args ...string) *process {
	c := s.command(args...)
	c.Env = append(c.Env, "HTTP_PROXY=http://"+proxy, "NO_PROXY=", "no_proxy=")
	return s.launch(c)
}

// The proxy stands for the network, so that nothing is dialled beyond loopback.
func TestUpstreamsAndAgentsMayBeAllowedPlainHTTP(t *testing.T) {
	s := newSite(t)
	host, _ := s.host()
	s.launchProxied(s.proxyTo(host.addrs["ahp"]), "serve", "--tcp-listen-addrs", "127.0.0.1:0", "--data-dir", "other",
		"--ahp-upstreams", "box=ws://box.localhost;allow-plain-http;tenants=default;token-file="+filepath.Join(s.dataDir, "ahp.token"))
	host.stderr.await("client connected")

	door := s.door()
	expose := []string{"expose", "1", "--name", "a", "--token-file", "operator.token", "--target"}
	s.launchProxied(s.proxyTo(door.addrs["admin"]), append(expose, "http://door.localhost", "--allow-plain-http")...).stdout.await("connected to")
	// However it is spelled, loopback is not proxied.
	s.launchProxied(s.closedPort(), append(expose, "http://LocalHost:"+portOf(door.addrs["admin"]))...).stdout.await("connected to")
}

func TestAHPTokenGoesInTheURLOnlyOnRequest(t *testing.T) {
	s := newSite(t)
	echo := s.server(echoBack)
	s.write("token", oldAHPToken)
	host, _ := s.host("--token-file", "token")
	// This front is like a host that reads the token nowhere else.
	url := "ws://" + s.server(func(conn *net.TCPConn) {
		r, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil || !r.URL.Query().Has("tkn") {
			_, _ = io.WriteString(conn, "HTTP/1.1 403 No\r\n\r\n")
			return
		}
		far, err := net.Dial("tcp", host.addrs["ahp"])
		if err == nil {
			_ = r.Write(far)
			join(conn, far)
		}
	})
	s.ahpDial("", url, echo, "--token-file", "token").failed("403.*give --token-in-url")
	s.ahpDial("hi", url, echo, "--token-file", "token", "--token-in-url").printed("hi")

	upstream := "=" + url + ";token-file=token;tenants=default"
	node := s.start("serve", "--tcp-listen-addrs", "127.0.0.1:0", "--ahp-upstreams", "header"+upstream+",query"+upstream+";token-in-url")
	for _, want := range []string{`"upstream":"header".*;token-in-url`, `"connected","upstream":"query"`} {
		node.stderr.seen = 0 // the two come in any order
		node.stderr.await(want)
	}
}

func TestAHPClientsGiveUpOnAHostThatCannotCreateConnections(t *testing.T) {
	s := newSite(t)
	s.write("host.sh", `while read -r request; do
		id=${request#*\"id\":}
		case $request in
		*'"initialize"'*) answer='"result":{"protocolVersion":"1.0.0","tcpConnections":{}}' ;;
		*) answer='"error":{"code":-32601,"message":"no"}' ;;
		esac
		echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%,*},$answer}"
	done`)
	const want = "not compatible: it has no method createTcpConnection\nuse a host that offers TCP channels"
	s.ahpDial("", "--exec", "sh host.sh", "localhost:1").failed(want)

	p := s.forward("--exec", "sh host.sh", "-L", "0:localhost:1")
	s.expectRefusal(p.addrs["forward"])
	p.expectDismissal(want)
}
