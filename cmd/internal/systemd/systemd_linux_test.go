package systemd

import (
	"crypto/rand"
	"errors"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPassedSockets(t *testing.T) {
	ln, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	defer ln.Close()
	conn, err := net.DialTCP("tcp", nil, ln.Addr().(*net.TCPAddr))
	check(t, err)
	defer conn.Close()
	listening, err := ln.File()
	check(t, err)
	accepted, err := conn.File()
	check(t, err)
	defer func(saved func() map[string][]*os.File) { passed = saved }(passed)
	passed = func() map[string][]*os.File {
		return map[string][]*os.File{"main": {listening}, "connection": {accepted}}
	}

	check(t, CheckAllNamed([]string{"systemd:main", "", "systemd:connection", ""}))
	if err := CheckAllNamed([]string{"systemd:main", "systemd:connection", "systemd:main"}); err == nil || !strings.Contains(err.Error(), `two addresses name the socket "main"`) {
		t.Errorf("a socket named twice: %v", err)
	}
	if _, err := Socket("connection"); err == nil || !strings.Contains(err.Error(), "Accept=no") {
		t.Errorf("a connection: %v", err)
	}
	socket, err := Socket("main")
	check(t, err)
	defer socket.Close()
	if socket.Addr().String() != ln.Addr().String() {
		t.Errorf("got %s, want %s", socket.Addr(), ln.Addr())
	}
}

func TestStopOutlastsAManagerThatDoesNotRead(t *testing.T) {
	addr := &net.UnixAddr{Name: "@txco-test-" + rand.Text()}
	manager, err := net.ListenUnixgram("unixgram", addr)
	check(t, err)
	defer manager.Close()
	// One sender's buffer may fill before the queue does, so each sends once.
	for !errors.Is(err, os.ErrDeadlineExceeded) {
		sender, dialErr := net.DialUnix("unixgram", nil, addr)
		check(t, errors.Join(err, dialErr))
		check(t, sender.SetWriteDeadline(time.Now().Add(200*time.Millisecond)))
		_, err = sender.Write([]byte("STATUS=busy"))
		check(t, sender.Close())
	}

	t.Setenv("NOTIFY_SOCKET", addr.Name)
	core, logs := observer.New(zap.WarnLevel)
	Supervise(t.Context(), zap.New(core), func() {})()
	if got := logs.All(); len(got) != 1 || got[0].ContextMap()["state"] != "STOPPING=1" {
		t.Errorf("logged %v", got)
	}
}
