//go:build unix

package cmd

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// patience bounds each wait; only a failing test uses it up.
const patience = 30 * time.Second

// TestMain puts this binary on PATH as txco, so that tests run the real entry point.
func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) != "txco" {
		for _, entry := range os.Environ() {
			if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "TXCO_") {
				_ = os.Unsetenv(name)
			}
		}
		_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
		_ = os.Setenv("PEBBLE_VA_NOSLEEP", "1")
		_ = os.Setenv("PEBBLE_WFE_NONCEREJECT", "0")
	}
	testscript.Main(m, map[string]func(){"txco": Execute})
}

// site is a workspace and a data directory to run txco in.
type site struct {
	testing.TB
	dir, dataDir string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	return &site{TB: t, dir: t.TempDir(), dataDir: filepath.Join(t.TempDir(), "data")}
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) write(name, text string) {
	s.Helper()
	s.must(os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	s.must(os.WriteFile(s.path(name), []byte(text), 0o600))
}

func (s *site) command(args ...string) *exec.Cmd {
	c := exec.Command("txco", args...)
	c.Dir, c.Env = s.dir, append(os.Environ(), "TXCO_DATA_DIR="+s.dataDir)
	return c
}

// run runs a command that must succeed, and returns its output.
func (s *site) run(args ...string) string {
	s.Helper()
	out, err := s.command(args...).CombinedOutput()
	if err != nil {
		s.Fatalf("txco %q: %v\n%s", args, err, out)
	}
	return string(out)
}

// process is a txco that runs in the background, until the test ends at the latest.
type process struct {
	*site
	cmd            *exec.Cmd
	stdout, stderr *transcript
	done           chan struct{}
	addrs          map[string]string // by listener
}

func (s *site) launch(c *exec.Cmd) *process {
	s.Helper()
	p := &process{site: s, cmd: c, done: make(chan struct{})}
	p.stdout, p.stderr = p.newTranscript(), p.newTranscript()
	c.Stdout = p.stdout
	if c.Stderr == nil {
		c.Stderr = p.stderr
	}
	s.must(c.Start())
	go func() {
		defer close(p.done)
		_ = c.Wait() // stop reads the exit code
	}()
	s.Cleanup(func() {
		p.stop(os.Kill)
		if s.Failed() || strings.Contains(p.stderr.String(), "DATA RACE") {
			s.Errorf("txco %q printed:\n%s\n%s", c.Args[1:], p.stdout, p.stderr)
		}
	})
	return p
}

// start launches serve or dev and waits until it is ready.
func (s *site) start(args ...string) *process {
	s.Helper()
	p := s.launch(s.command(args...))
	p.awaitReady()
	return p
}

func (p *process) awaitReady() {
	p.Helper()
	p.stderr.await(`"msg":"ready"`)
	p.addrs = map[string]string{}
	for _, line := range p.logs("listening") {
		p.addrs[line.Listener] = line.Addr
	}
}

// stop sends a signal and returns the exit code.
func (p *process) stop(signal os.Signal) int {
	p.Helper()
	_ = p.cmd.Process.Signal(signal) // fails if it has ended already
	select {
	case <-p.done:
	case <-time.After(patience):
		p.Fatalf("still running after %v", signal)
	}
	return p.cmd.ProcessState.ExitCode()
}

type logLine struct{ Level, TS, Msg, Listener, Addr, Stack, Src, Reason string }

var timestamp = regexp.MustCompile(`^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$`)

// logs returns the lines logged so far with msg, and checks the form of them all.
func (p *process) logs(msg string) (lines []logLine) {
	p.Helper()
	for text := range strings.Lines(p.stderr.String()) {
		var line logLine
		if err := json.Unmarshal([]byte(text), &line); err != nil || line.Level == "" || !timestamp.MatchString(line.TS) {
			p.Fatalf("malformed log line %q", text)
		}
		if line.Msg == msg {
			lines = append(lines, line)
		}
	}
	return lines
}

// transcript collects a process's output, for a test to wait on.
type transcript struct {
	process *process
	grew    chan struct{}
	seen    int // how much of it await has passed

	mu   sync.Mutex
	text []byte
}

func (p *process) newTranscript() *transcript {
	return &transcript{process: p, grew: make(chan struct{}, 1)}
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	select {
	case t.grew <- struct{}{}:
	default:
	}
	return len(p), nil
}

// String returns the whole lines so far.
func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text[:bytes.LastIndexByte(t.text, '\n')+1])
}

// await waits for pattern to appear after its previous match.
func (t *transcript) await(pattern string) {
	t.process.Helper()
	re, timeout := regexp.MustCompile(pattern), time.After(patience)
	for over := false; ; {
		if at := re.FindStringIndex(t.String()[t.seen:]); at != nil {
			t.seen += at[1]
			return
		}
		if over {
			t.process.Fatalf("never printed %q", pattern)
		}
		select {
		case <-t.grew:
		case <-t.process.done:
			over = true
		case <-timeout:
			over = true
		}
	}
}

// client is a connection to txco.
type client struct {
	*site
	conn net.Conn
	r    *bufio.Reader
}

// dial connects to addr; given a hostname, over TLS that trusts the site's certificate.
func (s *site) dial(addr, hostname string) *client {
	s.Helper()
	roots := x509.NewCertPool()
	if hostname != "" {
		pem, err := os.ReadFile(filepath.Join(s.dataDir, "tls", "self-signed.pem"))
		s.must(err)
		roots.AppendCertsFromPEM(pem)
	}
	return s.dialTrusting(roots, addr, hostname)
}

// dialTrusting is dial for a certificate from one of roots.
func (s *site) dialTrusting(roots *x509.CertPool, addr, hostname string) *client {
	s.Helper()
	conn, err := net.Dial("tcp", addr)
	s.must(err)
	s.must(conn.SetDeadline(time.Now().Add(patience)))
	if hostname != "" {
		conn = tls.Client(conn, &tls.Config{ServerName: hostname, RootCAs: roots})
	}
	s.Cleanup(func() { _ = conn.Close() })
	return &client{site: s, conn: conn, r: bufio.NewReader(conn)}
}

func (c *client) send(text string) {
	c.Helper()
	_, err := io.WriteString(c.conn, text)
	c.must(err)
}

func (c *client) expect(want string) {
	c.Helper()
	if got, err := c.r.ReadString('\n'); got != want+"\n" {
		c.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func (c *client) ask(line, want string) {
	c.Helper()
	c.send(line + "\n")
	c.expect(want)
}

// rest reads until txco closes the connection.
func (c *client) rest() string {
	c.Helper()
	rest, err := io.ReadAll(c.r)
	c.must(err)
	return string(rest)
}

func (c *client) expectClose() {
	c.Helper()
	if rest := c.rest(); rest != "" {
		c.Fatalf("read %q; want the end", rest)
	}
}
