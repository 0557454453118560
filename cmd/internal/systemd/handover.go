package systemd

import (
	"context"
	"fmt"
	"os"

	"go.uber.org/zap"
)

// HandOver makes another process the unit's main one. This one tells systemd nothing afterwards.
func HandOver(ctx context.Context, log *zap.Logger, pid int) {
	notify(context.WithoutCancel(ctx), log, fmt.Sprint("MAINPID=", pid))
	_ = os.Unsetenv("NOTIFY_SOCKET") // which cannot fail
}
