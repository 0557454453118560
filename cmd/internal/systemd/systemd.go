// Package systemd is a daemon's side of its service manager: the sockets that it
// is passed, readiness, reloads and the watchdog. Away from systemd, it does nothing.
package systemd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"
)

// Prefix begins the address of a socket that systemd passes.
const Prefix = "systemd:"

// stoppingTimeout is how long an exit waits for a manager that is not reading.
const stoppingTimeout = time.Second

// passed can be read from the environment only once.
var passed = sync.OnceValue(activation.FilesWithNames)

// Socket returns the passed socket that has this name. Each can be taken once.
func Socket(name string) (*net.TCPListener, error) {
	files := passed()[name]
	switch {
	case len(files) == 0:
		return nil, fmt.Errorf("systemd passed no socket named %q\nstart the .socket unit that has FileDescriptorName=%[1]s and then restart the service, or give HOST:PORT", name)
	case len(files) > 1:
		return nil, fmt.Errorf("systemd passed %d sockets named %q\ngive each .socket unit one ListenStream= and a FileDescriptorName= of its own; a bare port serves IPv4 and IPv6", len(files), name)
	}
	defer files[0].Close()
	if connected(files[0]) {
		return nil, fmt.Errorf("the socket %q from systemd is one client's connection\nits unit needs Accept=no", name)
	}
	ln, err := net.FileListener(files[0])
	if err != nil {
		return nil, fmt.Errorf("the socket %q from systemd: %w\nits unit needs ListenStream= with a TCP port", name, err)
	}
	socket, ok := ln.(*net.TCPListener)
	if !ok {
		_ = ln.Close()
		return nil, fmt.Errorf("the socket %q from systemd is not TCP\nits unit needs ListenStream= with a TCP port", name)
	}
	return socket, nil
}

// connected reports a socket that has a peer, which net.FileListener would take
// for one that listens.
func connected(file *os.File) bool {
	conn, err := net.FileConn(file)
	if err != nil {
		return false
	}
	defer conn.Close()
	return conn.RemoteAddr() != nil
}

// CheckAllNamed refuses a passed socket that none of addrs names, since its
// clients would wait for ever, and one that several name.
func CheckAllNamed(addrs []string) error {
	for _, name := range slices.Sorted(maps.Keys(passed())) {
		first := slices.Index(addrs, Prefix+name)
		if slices.Contains(addrs[first+1:], Prefix+name) {
			return fmt.Errorf("two addresses name the socket %q from systemd\ngive each a .socket unit with a FileDescriptorName= of its own", name)
		}
		if first < 0 {
			return fmt.Errorf("systemd passed the socket %q, but no address names it\nwrite systemd:%[1]s in place of HOST:PORT, or disable that .socket unit", name)
		}
	}
	return nil
}

// Supervise reports the daemon ready, feeds the watchdog until ctx ends or stop
// is called, and then reports it stopping. It calls probe before each feeding,
// so a daemon is restarted if that hangs.
func Supervise(ctx context.Context, log *zap.Logger, probe func()) (stop func()) {
	var feed <-chan time.Time
	if timeout, err := daemon.SdWatchdogEnabled(false); err != nil {
		log.Warn("cannot feed systemd's watchdog", zap.Error(err))
	} else {
		feed = time.Tick(timeout / 3) // nil if there is no watchdog
	}

	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		notify(ctx, log, daemon.SdNotifyReady)
		if feed != nil { // or upgrades in quick succession would starve it
			notify(ctx, log, daemon.SdNotifyWatchdog)
		}
		for {
			select {
			case <-feed:
				probe()
				notify(ctx, log, daemon.SdNotifyWatchdog)
			case <-ctx.Done():
				last, cancel := context.WithTimeout(context.WithoutCancel(ctx), stoppingTimeout)
				defer cancel()
				notify(last, log, daemon.SdNotifyStopping)
				return
			}
		}
	})
	return func() {
		cancel()
		wg.Wait()
	}
}

// notify sends a state and logs a failure, other than the cancelling of ctx.
func notify(ctx context.Context, log *zap.Logger, state string) {
	err := send(ctx, state)
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		log.Warn("cannot notify systemd", zap.String("state", state), zap.Error(err))
	}
}

// send tells the manager of a state. It waits while the manager's queue is full,
// as daemon.SdNotify does, but only until ctx ends.
func send(ctx context.Context, state string) error {
	path := os.Getenv("NOTIFY_SOCKET")
	if path == "" {
		return nil
	}
	conn, err := net.Dial("unixgram", path)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetWriteDeadline(time.Now()) })()
	_, err = conn.Write([]byte(state))
	return err
}
