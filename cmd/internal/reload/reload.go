// Package reload is a daemon's answer to SIGHUP: it reads its files again and
// goes on serving.
package reload

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"

	"go.uber.org/zap"

	"github.com/txco/txco/cmd/internal/systemd"
)

// Step reloads one setting. If Apply fails, it must leave the old one in force.
type Step struct {
	Flag  string // that names the file, as "--ingress-config"
	Apply func() error
}

// Watcher receives the process's SIGHUPs.
type Watcher struct {
	hangups chan os.Signal // one slot: any number during a reload ask for one more
	failed  atomic.Bool
}

// Catch keeps SIGHUP from ending the process, from now until it exits. Call it
// before reading any file: a signal that comes before Serve is kept for it.
func Catch() *Watcher {
	w := &Watcher{hangups: make(chan os.Signal, 1)}
	signal.Notify(w.hangups, syscall.SIGHUP)
	return w
}

// Ask does what a SIGHUP does.
func (w *Watcher) Ask() {
	select {
	case w.hangups <- syscall.SIGHUP:
	default:
	}
}

// Succeeded reports whether every step of the last reload did. It is true before the first.
func (w *Watcher) Succeeded() bool { return !w.failed.Load() }

// Serve runs the steps at each SIGHUP until stop is called, which waits for a
// reload under way. Call it once the daemon is ready. The end of serving says
// that the daemon is draining: reloads go on, since a log may be rotated
// meanwhile, but systemd is no longer told of them.
func (w *Watcher) Serve(serving context.Context, log *zap.Logger, steps ...Step) (stop func()) {
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			select {
			case <-w.hangups:
				systemd.Reloading(serving, log)
				failed := w.reload(log, steps)
				systemd.Reloaded(serving, log, failed)
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		wg.Wait()
	}
}

// reload runs every step, and returns the flags of those that failed.
func (w *Watcher) reload(log *zap.Logger, steps []Step) (failed []string) {
	for _, step := range steps {
		err := step.Apply()
		if err != nil {
			log.Error("cannot reload; keeping the old setting", zap.String("flag", step.Flag), zap.Error(err))
			failed = append(failed, step.Flag)
		}
	}
	w.failed.Store(len(failed) > 0)
	if len(failed) > 0 {
		log.Warn("reloaded", zap.Strings("failed", failed))
	} else {
		log.Info("reloaded")
	}
	return failed
}
