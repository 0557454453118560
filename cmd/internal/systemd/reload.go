package systemd

import (
	"context"
	"strings"

	"github.com/coreos/go-systemd/v22/daemon"
	"go.uber.org/zap"
)

// Reloading reports that a reload has begun, unless ctx has ended.
func Reloading(ctx context.Context, log *zap.Logger) {
	if ctx.Err() != nil {
		return
	}
	// Type=notify-reload wants the time, to tell this reload from an earlier one.
	notify(ctx, log, strings.TrimSpace(daemon.SdNotifyReloading+"\n"+daemon.SdNotifyMonotonicUsec()))
}

// Reloaded reports that it is over, unless ctx has ended. `systemctl status`
// shows the settings that failed, until the next reload.
func Reloaded(ctx context.Context, log *zap.Logger, failed []string) {
	if ctx.Err() != nil {
		return
	}
	text := ""
	if len(failed) > 0 {
		text = "could not reload " + strings.Join(failed, ", ") + "; see the log"
	}
	notify(ctx, log, daemon.SdNotifyReady+"\n"+status(text))
}
