package envelope

import (
	"slices"

	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// Guard decides what an author may write. Every write that reaches the
// envelope passes it, whether from a rule or from an op.
type Guard struct {
	// Handlers names the handlers whose verdicts, @NAME.res, may be written.
	Handlers []string
	// Boot is set for the boot stack, which alone may write @route.
	Boot bool
}

// Allows reports whether path may be written or deleted.
func (g Guard) Allows(path value.Path) bool {
	if len(path) < 2 || path[0] != Reserved {
		return len(path) > 0 && path[0] != Reserved
	}
	switch field := path[1]; field {
	case "halt", "goto", "delete", "telemetry":
		return true
	case "route":
		return g.Boot
	default:
		return len(path) > 2 && path[2] == "res" && (field == "tcp" || slices.Contains(g.Handlers, field))
	}
}
