package tcp

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/txco/txco/route/processor"
)

var (
	registryMu sync.Mutex
	registry   = map[string]func(*processor.Unit) Handler{}

	validName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,31}$`)
)

// reserved are the names that would let a handler's facts pass for another's.
var reserved = []string{
	// Fields under "@".
	"client", "delete", "error", "fuel_used", "goto", "halt", "hostname_verified", "ingress",
	"op", "rid", "route", "src", "stack", "step", "tcp", "telemetry", "tenant", "ttl",
	// The default protocol, other heads, and the operator's own stacks.
	"line", "cron", "dns", "http", "imap", "lmtp", "mail", "sys", "web", "websocket",
}

// RegisterHandler makes a protocol available as ";handler=NAME". Call it from an
// init function. build is called once for each listener that names the handler.
//
// The name is also the @src of the handler's events, the inlet that hostnames
// route into ("_NAME"), and the root of its facts (@NAME) and verdicts
// (@NAME.res). RegisterHandler panics if it is malformed, reserved or taken.
func RegisterHandler(name string, build func(*processor.Unit) Handler) {
	registryMu.Lock()
	defer registryMu.Unlock()
	var problem string
	switch {
	case !validName.MatchString(name):
		problem = "a name is a lower-case letter, then up to 31 lower-case letters, digits or underscores"
	case slices.Contains(reserved, name):
		problem = "the name belongs to an envelope field or another head; choose another"
	case registry[name] != nil:
		problem = "the name is already registered"
	case build == nil:
		problem = "the constructor is nil"
	default:
		registry[name] = build
		return
	}
	panic(fmt.Sprintf("tcp: cannot register handler %q: %s", name, problem))
}

// Handlers returns a copy of the registry: each handler's constructor, by name.
func Handlers() map[string]func(*processor.Unit) Handler {
	registryMu.Lock()
	defer registryMu.Unlock()
	return maps.Clone(registry)
}
