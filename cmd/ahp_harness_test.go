//go:build unix

package cmd

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"
)

// server runs handle for each connection to a new loopback port, and returns its address.
func (s *site) server(handle func(*net.TCPConn)) string {
	s.Helper()
	ln, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	s.must(err)
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			conn, err := ln.AcceptTCP()
			if err != nil {
				return
			}
			_ = conn.SetDeadline(time.Now().Add(patience))
			wg.Go(func() {
				defer conn.Close()
				handle(conn)
			})
		}
	})
	s.Cleanup(func() {
		ln.Close()
		wg.Wait()
	})
	return ln.Addr().String()
}

func echoBack(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) }

// echoAtEnd answers only once it has seen a half-close.
func echoAtEnd(conn *net.TCPConn) {
	if all, err := io.ReadAll(conn); err == nil {
		_, _ = conn.Write(all)
	}
}

func resetAtFirstByte(conn *net.TCPConn) {
	_, _ = conn.Read(make([]byte, 1))
	_ = conn.SetLinger(0)
}

// relayTo joins conn to addr until either ends.
func relayTo(addr string, conn *net.TCPConn) {
	far, err := net.Dial("tcp", addr)
	if err == nil {
		join(conn, far)
	}
}

func join(conn, far net.Conn) {
	var wg sync.WaitGroup
	wg.Go(func() {
		_, _ = io.Copy(far, conn)
		far.Close()
	})
	_, _ = io.Copy(conn, far)
	conn.Close()
	wg.Wait()
}

// closedPort returns an address that refuses connections. It is the near end of
// one, so that nobody else is given the port.
func (s *site) closedPort() string {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}}
	conn, err := dialer.Dial("tcp", s.server(echoBack))
	s.must(err)
	s.Cleanup(func() { conn.Close() })
	return conn.LocalAddr().String()
}

// host starts a host on a free port, and returns it and its ws:// URL.
func (s *site) host(args ...string) (*process, string) {
	s.Helper()
	p := s.start(append([]string{"ahp", "serve", "--listen", "127.0.0.1:0"}, args...)...)
	return p, "ws://" + p.addrs["ahp"]
}

func (s *site) forward(args ...string) *process {
	s.Helper()
	return s.start(append([]string{"ahp", "forward"}, args...)...)
}

func (p *process) exitCode() int {
	p.Helper()
	return p.stop(syscall.Signal(0))
}

// outcome is what a command that ran to its end left.
type outcome struct {
	*site
	code           int
	stdout, stderr string
}

func (s *site) finish(c *exec.Cmd, stdin string) outcome {
	s.Helper()
	var stdout, stderr bytes.Buffer
	c.Stdin, c.Stdout, c.Stderr = strings.NewReader(stdin), &stdout, &stderr
	s.must(c.Start())
	defer time.AfterFunc(patience, func() { _ = c.Process.Kill() }).Stop()
	_ = c.Wait() // the exit code tells
	return outcome{s, c.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func (s *site) ahpDial(stdin string, args ...string) outcome {
	s.Helper()
	return s.finish(s.command(append([]string{"ahp", "dial"}, args...)...), stdin)
}

func (o outcome) printed(want string) {
	o.Helper()
	if o.code != 0 || o.stdout != want || o.stderr != "" {
		o.Fatalf("exit code %d, %d bytes %.40q, stderr %q; want 0, %d bytes %.40q, and quiet", o.code, len(o.stdout), o.stdout, o.stderr, len(want), want)
	}
}

func (o outcome) failed(pattern string) {
	o.Helper()
	if o.code != 1 || o.stdout != "" || !regexp.MustCompile("(?s)"+pattern).MatchString(o.stderr) {
		o.Fatalf("exit code %d, stdout %.40q, stderr %q; want 1 and %q", o.code, o.stdout, o.stderr, pattern)
	}
}

func (c *client) expectReset() {
	c.Helper()
	if rest, err := io.ReadAll(c.r); !errors.Is(err, syscall.ECONNRESET) {
		c.Fatalf("read %q, %v; want a reset", rest, err)
	}
}

// expectRefusal connects to addr, where the reset may come before the connect returns.
func (s *site) expectRefusal(addr string) {
	s.Helper()
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(patience))
		_, err = conn.Read(make([]byte, 1))
	}
	if !errors.Is(err, syscall.ECONNRESET) {
		s.Fatalf("got %v; want a reset", err)
	}
}

func portOf(addr string) string { return addr[strings.LastIndex(addr, ":")+1:] }
