package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"go.uber.org/zap"
)

var (
	// inherited are the variables from systemd that a successor needs as the daemon has them.
	inherited = []string{"NOTIFY_SOCKET", "WATCHDOG_USEC", "JOURNAL_STREAM", "MEMORY_PRESSURE_WATCH", "MEMORY_PRESSURE_WRITE"}
	// personal are those that hold only for the process that systemd gave them to.
	personal = []string{
		"WATCHDOG_PID", "LISTEN_PID", "LISTEN_PIDFDID", "LISTEN_FDS", "LISTEN_FDNAMES", "FDSTORE",
		"MAINPID", "MAINPIDFDID", "SYSTEMD_EXEC_PID",
	}
)

// Settings returns an environment in order, without what differs among a unit's processes.
func Settings(environment []string) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(environment)), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains(inherited, name) || slices.Contains(personal, name)
	})
}

// SuccessorEnvironment returns the Settings of an environment, with this process's ties to systemd.
func SuccessorEnvironment(environment []string) []string {
	environment = Settings(environment)
	for _, name := range inherited {
		if value, set := os.LookupEnv(name); set {
			environment = append(environment, name+"="+value)
		}
	}
	return environment
}

// Supervised reports whether systemd listens to this process.
func Supervised() bool { return os.Getenv("NOTIFY_SOCKET") != "" }

// MayHandOver returns an error if systemd would end a successor along with this process.
func MayHandOver() error {
	if os.Getenv("SYSTEMD_EXEC_PID") == strconv.Itoa(os.Getpid()) && !Supervised() {
		return errors.New("systemd would stop the daemon's unit when this process exits; give the unit Type=notify, and restart it once")
	}
	return nil
}

// HandOver makes another process the unit's main one. This one tells systemd nothing afterwards.
func HandOver(ctx context.Context, log *zap.Logger, pid int) {
	notify(context.WithoutCancel(ctx), log, fmt.Sprintf("MAINPID=%d\nSTATUS=", pid))
	_ = os.Unsetenv("NOTIFY_SOCKET") // which cannot fail
}

// UpgradeFailed has `systemctl status` say why, until the next reload.
func UpgradeFailed(ctx context.Context, log *zap.Logger, why error) {
	notify(ctx, log, status("could not upgrade: "+strings.ReplaceAll(why.Error(), "\n", "; ")))
}
