package cmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/pflag"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"

	"github.com/txco/txco/cmd/internal/daemon"
	"github.com/txco/txco/cmd/internal/logging"
	"github.com/txco/txco/cmd/internal/memory"
	"github.com/txco/txco/cmd/internal/reload"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
)

// nodeFlags are the flags that serve and dev share.
type nodeFlags struct {
	node      daemon.Options
	logs      logging.Options
	egress    egress.Options
	heldBytes int
}

// nodeDefaults are the defaults in which serve and dev differ.
type nodeDefaults struct {
	idleTimeout time.Duration
	usageLog    string
	loopback    bool   // whether ops may connect there
	secretKey   string // where it comes from, in words
}

func (n *nodeFlags) add(f *pflag.FlagSet, d nodeDefaults) {
	l, r := &n.node.Listen, &n.node.Route
	f.DurationVar(&l.ConnectRespTimeout, "tcp-connect-resp-timeout", 3*time.Second, "time to answer the connect event")
	f.DurationVar(&l.RespTimeout, "tcp-resp-timeout", 10*time.Second, "time to answer a line, and to write the reply")
	f.DurationVar(&l.IdleTimeout, "tcp-max-idle-timeout", d.idleTimeout, "time to wait for a client's next line; 0 is no limit")
	f.DurationVar(&l.MaxStackIdleTimeout, "tcp-max-stack-idle-timeout", 24*time.Hour, "how far @tcp.res.idle may raise the idle timeout; 0 is not at all")
	f.DurationVar(&l.HandshakeTimeout, "tcp-handshake-timeout", 5*time.Second, "time for a TLS handshake or a PROXY header")
	f.DurationVar(&l.DrainTimeout, "tcp-drain-timeout", 5*time.Second, "time that shutdown waits for open connections")
	f.IntVar(&l.MaxConns, "tcp-max-conns", 0, "open connections on all listeners; 0 is no limit")
	f.IntVar(&r.MaxConnsPerTenant, "tcp-max-conns-per-tenant", 0, "open connections of one tenant; 0 is no limit")
	f.IntVar(&l.MaxConnsPerIP, "tcp-max-conns-per-ip", 0, "open connections from one address or IPv6 /64; 0 is no limit")
	addHeldFlag(f, &n.heldBytes)
	f.Int64Var(&l.ConnFuel, "tcp-conn-fuel", 100, "fuel charged for accepting a connection")
	f.IntVar(&l.MaxLineBytes, "tcp-max-line-bytes", 10<<20, "longest line; a longer one is dropped")
	f.IntVar(&r.MaxStateBytes, "tcp-max-state-bytes", control.DefaultMaxStateBytes, "largest @tcp.state of a connection, as JSON")
	f.IntVar(&r.MaxQueueBytes, "tcp-max-queue-bytes", control.DefaultMaxQueueBytes, "backlog at which a connection is closed as slow, and so the longest message")
	f.IntVar(&r.MaxHops, "op-scope-ttl-max", control.DefaultMaxHops, "scopes that one run may enter; 0 is no limit")
	f.Int64Var(&r.MaxFuel, "max-fuel-per-request", control.DefaultMaxFuel, "fuel that one run may use; 0 is no limit")
	f.Int64Var(&r.MaxRunBytes, "max-run-bytes", control.DefaultMaxRunBytes, "bytes of values that one run may build; 0 is no limit")

	f.Int64Var(&r.MaxPayloadBytes, "op-payload-max", control.DefaultMaxPayloadBytes, "bytes of the response to an HTTP op")
	f.Int64Var(&r.MaxRuleBytes, "max-rule-bytes-per-tenant", control.DefaultMaxRuleBytes, "weight of one tenant's active rules, and an eighth of what its versions may take; 0 is no limit")
	f.IntVar(&r.MaxHTTPOps, "max-http-ops-per-tenant", control.DefaultMaxHTTPOps, "one tenant's HTTP ops at once; further ones wait")
	f.Int64Var(&r.MaxKVBytes, "kv-max-bytes-per-tenant", control.DefaultMaxKVBytes, "bytes of one tenant's kv; 0 is no limit")
	f.IntVar(&r.KVCacheBytes, "kv-cache-bytes", 0, "memory for kv; 0 is an eighth of --max-held-bytes, up to 64 MiB")
	f.Int64Var(&r.MaxStreamBytes, "stream-max-bytes-per-tenant", control.DefaultMaxStreamBytes, "bytes of one tenant's streams; 0 is no limit")
	f.DurationVar(&r.StreamRetention, "stream-retention", control.DefaultStreamRetention, "how long a stream keeps a record that no sink lacks")
	f.StringVar(&n.node.Files.SecretKey, "secret-key-file", "", "`file` with the key that encrypts secrets, 32 bytes as base64 (default "+d.secretKey+")")
	n.egress.Loopback = d.loopback
	parsedVar(f, &n.egress.Open, parseEgressPolicy, "egress-policy", "private", "`policy` for where ops, sinks and relays connect: private allows only public addresses, and open any")
	f.StringArrayVar(&n.egress.Allow, "egress-allow-cidrs", nil, "`networks` that ops, sinks and relays may also reach, each [TENANT=]CIDR[:PORT]; repeatable")
	f.StringArrayVar(&n.egress.Deny, "egress-deny-cidrs", nil, "`networks` that ops, sinks and relays may never reach, each [TENANT=]CIDR[:PORT]; repeatable")
	f.StringVar(&n.node.Files.Egress, "egress-file", "", "`file` of more networks to allow, or after deny to deny; reread at SIGHUP")

	addLogFlags(f, &n.logs, "info")
	f.StringVar(&n.logs.Usage, "usage-log", d.usageLog, "`file` to append usage lines to, reopened at SIGHUP, or off; empty is stderr")
}

// minHeldBytes leaves room for some clients' ordinary messages.
const minHeldBytes = 1 << 20

func addHeldFlag(f *pflag.FlagSet, bytes *int) {
	f.IntVar(bytes, "max-held-bytes", 0, "memory for all clients; 0 is a quarter of the process's, up to 1 GiB")
}

func heldPool(bytes int) (*held.Pool, error) {
	if bytes > 0 && bytes < minHeldBytes {
		return nil, usagef("--max-held-bytes is in bytes, and %d would refuse ordinary messages; give %d or more", bytes, minHeldBytes)
	}
	return memory.Pool(bytes), nil
}

// The words that some flags choose from.
var (
	logLevels      = []string{"debug", "info", "warn", "error"}
	logFormats     = []string{logging.JSON, logging.Console}
	egressPolicies = []string{"private", "open"}
)

func addLogFlags(f *pflag.FlagSet, o *logging.Options, level string) {
	parsedVar(f, &o.Level, parseLevel, "log-level", level, "least `level` to log: debug, info, warn or error")
	parsedVar(f, &o.Format, oneOf(logFormats...), "log-format", "", "log `format`: json or console (default console on a terminal, else json)")
}

func parseLevel(text string) (zapcore.Level, error) {
	level, err := oneOf(logLevels...)(text)
	if err != nil {
		return 0, err
	}
	return zapcore.ParseLevel(level)
}

func parseEgressPolicy(text string) (open bool, err error) {
	policy, err := oneOf(egressPolicies...)(text)
	return policy == "open", err
}

// settle checks the flags and completes the node's options from them.
func (n *nodeFlags) settle() (err error) {
	r := &n.node.Route
	switch {
	case n.node.Listen.MaxLineBytes == 0:
		return usagef("--tcp-max-line-bytes: 0 would drop every line; give 1 or more")
	case r.MaxStateBytes == 0:
		return usagef("--tcp-max-state-bytes: 0 would refuse every state; give 1 or more")
	case r.MaxQueueBytes == 0:
		return usagef("--tcp-max-queue-bytes: 0 would refuse every message; give 1 or more")
	case r.MaxPayloadBytes == 0:
		return usagef("--op-payload-max: 0 would refuse every response; give 1 or more")
	case r.StreamRetention == 0:
		return usagef("--stream-retention: 0 would remove records before anyone could read them; give a time such as 1h")
	case r.MaxHTTPOps == 0:
		return usagef("--max-http-ops-per-tenant: 0 would let no HTTP op run; give 1 or more")
	}
	r.Egress, err = egress.New(n.egress)
	if err != nil {
		return usageError{err}
	}
	if file := n.node.Files.Egress; file != "" {
		err = daemon.LoadEgressFile(r.Egress, file)
		if err != nil {
			return fmt.Errorf("--egress-file: %w", err)
		}
	}
	if n.node.Files.SecretKey != "" {
		r.SecretKey, err = daemon.ReadSecretKey(n.node.Files.SecretKey)
		if err != nil {
			return fmt.Errorf("--secret-key-file: %w", err)
		}
	}
	n.node.Version, r.Errors, r.Faults = version(), new(errlog.Log), storeFaults
	return nil
}

// storeFaults is nil, except in the daemons that this package's tests start.
var storeFaults func(step string) error

// run calls serve with the node's options, logs open. The first SIGINT or
// SIGTERM ends stop, and the second ends abort.
func (n *nodeFlags) run(serve func(stop, abort context.Context, o daemon.Options) error) (err error) {
	// Unless the command has caught SIGHUP already, it still ends with its terminal.
	if n.node.Reloads == nil && !hasTerminal() {
		n.node.Reloads = reload.Catch()
	}
	if err := n.settle(); err != nil {
		return err
	}
	n.node.Route.Memory, err = heldPool(n.heldBytes)
	if err != nil {
		return err
	}
	if cache, most := n.node.Route.KVCacheBytes, n.node.Route.Memory.Stats().Limit/2; cache > most {
		return usagef("--kv-cache-bytes counts in --max-held-bytes, and %d would leave clients too little; give %d or less, or raise --max-held-bytes", cache, most)
	}
	n.node.Logs, err = logging.Open(n.logs)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.node.Logs.Close()) }()

	stop, abort, release := watchSignals()
	defer release()
	defer exitIfStuck(stop, n.node.Listen.DrainTimeout+stuckAfter)()
	defer exitIfStuck(abort, stuckAfter)()
	return serve(stop, abort, n.node)
}

func hasTerminal() bool {
	isTerminal := func(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
	return isTerminal(os.Stdin) || isTerminal(os.Stdout) || isTerminal(os.Stderr)
}

// stuckAfter is longer than any orderly end of a node takes once it has drained.
const stuckAfter = 4 * time.Second

// exitIfStuck ends the process some time after ctx ends, unless it is cancelled.
// Nothing else can interrupt a read or write of a disk that does not answer. It
// prints nothing, since that could hang too.
func exitIfStuck(ctx context.Context, after time.Duration) (cancel func()) {
	done := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(after):
			os.Exit(1)
		case <-done:
		}
	})
	return func() {
		stop()
		close(done)
	}
}

// watchSignals returns contexts that end at the first and the second SIGINT or SIGTERM.
func watchSignals() (stop, abort context.Context, release func()) {
	// Go would otherwise end the process when the reader of its log goes away.
	signal.Ignore(syscall.SIGPIPE)

	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	abort, endAbort := context.WithCancel(context.Background())
	stop, endStop := context.WithCancel(abort)
	var wg sync.WaitGroup
	wg.Go(func() {
		// A third signal has its usual effect.
		defer signal.Stop(signals)
		for _, end := range []func(){endStop, endAbort} {
			select {
			case <-signals:
			case <-abort.Done():
			}
			end()
		}
	})
	return stop, abort, func() {
		endAbort()
		wg.Wait()
	}
}
