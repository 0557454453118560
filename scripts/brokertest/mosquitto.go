// Package brokertest runs throwaway MQTT and Kafka brokers on loopback, for tests.
package brokertest

import (
	"bufio"
	"context"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/txco/txco/scripts/internal/ports"
	"github.com/txco/txco/scripts/internal/rig"
)

// User and Password are what each broker wants.
const (
	User     = "txco"
	Password = "a pass:word@/"
)

// patience bounds each read; only a failing test uses it up.
const patience = 30 * time.Second

// Message is one that a broker has kept.
type Message struct {
	Topic, Key, Value string
	Partition         int32
	Headers           map[string]string
}

// FreePort returns one on loopback for a further listener.
func FreePort() int { return int(netip.MustParseAddrPort(ports.Free()).Port()) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Mosquitto is an MQTT broker that keeps every message until it is read, across restarts too.
type Mosquitto struct {
	Addr string

	t            testing.TB
	program, dir string
	running      *exec.Cmd // nil while stopped
	wait         func() error
}

// NewMosquitto starts a broker for one test, with any further lines of configuration. It skips the
// test if Mosquitto is not installed, except under CI=true.
func NewMosquitto(t testing.TB, settings ...string) *Mosquitto {
	t.Helper()
	program, err := exec.LookPath("mosquitto")
	if err != nil {
		program, err = exec.LookPath("/usr/sbin/mosquitto")
	}
	if err == nil {
		_, err = exec.LookPath("mosquitto_sub")
	}
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("Mosquitto and its clients are not installed")
	}
	must(t, err)
	me, err := user.Current()
	must(t, err)

	m := &Mosquitto{Addr: ports.Free(), t: t, program: program, dir: t.TempDir()}
	host, port, _ := net.SplitHostPort(m.Addr)
	passwords := filepath.Join(m.dir, "passwords")
	must(t, exec.Command("mosquitto_passwd", "-c", "-b", passwords, User, Password).Run())
	settings = append([]string{
		"user " + me.Username, "password_file " + passwords, "persistence true", "persistence_location " + m.dir + "/",
		"max_queued_messages 100000000", "set_tcp_nodelay true", "listener " + port + " " + host,
	}, settings...)
	must(t, os.WriteFile(filepath.Join(m.dir, "mosquitto.conf"), []byte(strings.Join(settings, "\n")+"\n"), 0o600))
	m.Start()
	t.Cleanup(m.Stop)
	must(t, m.subscriber(t.Context(), "-E").Run())
	return m
}

// Start starts a stopped broker, and returns once it takes connections.
func (m *Mosquitto) Start() {
	m.t.Helper()
	c := exec.Command(m.program, "-c", filepath.Join(m.dir, "mosquitto.conf"))
	wait, err := rig.StartServer(c, " running")
	must(m.t, err)
	m.running, m.wait = c, wait
}

// Stop ends the broker in good order, since only then does it save what it has acknowledged.
func (m *Mosquitto) Stop() {
	m.t.Helper()
	if m.running == nil {
		return
	}
	must(m.t, m.running.Process.Signal(syscall.SIGTERM))
	_ = m.wait() // The signal may come before it has a handler.
	m.running = nil
}

// subscriber returns a client whose session lasts, and gets every message.
func (m *Mosquitto) subscriber(ctx context.Context, args ...string) *exec.Cmd {
	host, port, _ := net.SplitHostPort(m.Addr)
	args = append(args, "-h", host, "-p", port, "-u", User, "-P", Password, "-i", "reader", "-c", "-q", "1", "-t", "#", "--nodelay")
	return exec.CommandContext(ctx, "mosquitto_sub", args...)
}

// Read gives more each message, in the order of arrival, until that returns false. A test may call it once.
func (m *Mosquitto) Read(more func(Message) bool) {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), patience)
	defer cancel()
	c := m.subscriber(ctx, "-F", `%t\t%p`)
	out, err := c.StdoutPipe()
	must(m.t, err)
	must(m.t, c.Start())
	defer func() {
		cancel()
		_ = c.Wait()
	}()
	for r := bufio.NewReader(out); ; {
		line, err := r.ReadString('\n')
		if err != nil {
			m.t.Fatal("a message never arrived")
		}
		topic, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		if !more(Message{Topic: topic, Value: value}) {
			return
		}
	}
}
