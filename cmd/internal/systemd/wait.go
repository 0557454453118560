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
func Waiting(ctx context.Context, log *zap.Logger, why string) {
	notify(ctx, log, fmt.Sprintf("EXTEND_TIMEOUT_USEC=%d\n%s", startExtension.Microseconds(), status(why)))
}

// status returns the command that has `systemctl status` show some text.
func status(text string) string {
	oneLine := strings.Join(strings.Fields(text), " ") // another line would be another command
	return fmt.Sprintf("STATUS=%.500s", oneLine)
}

// DoneWaiting clears what Waiting showed.
func DoneWaiting(ctx context.Context, log *zap.Logger) { notify(ctx, log, "STATUS=") }
