// Package systemd is a daemon's side of its service manager: the sockets that it
// is passed, readiness and the watchdog. Away from systemd, it does nothing.
package systemd

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"
)

// Prefix begins the address of a socket that systemd passes.
const Prefix = "systemd:"

// passed can be read from the environment only once.
var passed = sync.OnceValue(activation.FilesWithNames)

// Socket returns the passed socket that has this name. Each can be taken once.
func Socket(name string) (*net.TCPListener, error) {
	files := passed()[name]
	switch {
	case len(files) == 0:
		return nil, fmt.Errorf("systemd passed no socket named %q\nstart the .socket unit that has FileDescriptorName=%[1]s, or give HOST:PORT", name)
	case len(files) > 1:
		return nil, fmt.Errorf("systemd passed %d sockets named %q\ngive each .socket unit one ListenStream= and a FileDescriptorName= of its own; a bare port serves IPv4 and IPv6", len(files), name)
	}
	defer files[0].Close()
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

// CheckAllNamed refuses a passed socket that none of addrs names, since its
// clients would wait for ever.
func CheckAllNamed(addrs []string) error {
	for _, name := range slices.Sorted(maps.Keys(passed())) {
		if !slices.Contains(addrs, Prefix+name) {
			return fmt.Errorf("systemd passed the socket %q, but no address names it\nwrite systemd:%[1]s in place of HOST:PORT, or disable that .socket unit", name)
		}
	}
	return nil
}

// Supervise reports the daemon ready, feeds the watchdog until ctx ends or stop
// is called, and then reports it stopping. It calls probe before each feeding,
// so a daemon is restarted if that hangs.
func Supervise(ctx context.Context, log *zap.Logger, probe func()) (stop func()) {
	notify := func(state string) {
		if _, err := daemon.SdNotify(false, state); err != nil {
			log.Warn("cannot notify systemd", zap.String("state", state), zap.Error(err))
		}
	}
	var feed <-chan time.Time
	if timeout, err := daemon.SdWatchdogEnabled(false); err != nil {
		log.Warn("cannot feed systemd's watchdog", zap.Error(err))
	} else {
		feed = time.Tick(timeout / 3) // nil if there is no watchdog
	}

	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		notify(daemon.SdNotifyReady)
		for {
			select {
			case <-feed:
				probe()
				notify(daemon.SdNotifyWatchdog)
			case <-ctx.Done():
				notify(daemon.SdNotifyStopping)
				return
			}
		}
	})
	return func() {
		cancel()
		wg.Wait()
	}
}
