package systemd

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"
)

// startExtension is how much longer the start may take, from each report of waiting.
const startExtension = 5 * time.Minute

// Waiting keeps the manager from timing the start out, and has `systemctl status` say why.
func Waiting(ctx context.Context, log *zap.Logger, status string) {
	oneLine := strings.Join(strings.Fields(status), " ") // another line would be another command
	notify(ctx, log, fmt.Sprintf("EXTEND_TIMEOUT_USEC=%d\nSTATUS=%.500s", startExtension.Microseconds(), oneLine))
}

// DoneWaiting clears what Waiting showed.
func DoneWaiting(ctx context.Context, log *zap.Logger) { notify(ctx, log, "STATUS=") }
