package control

import (
	"io"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/internal/ops"
	"github.com/txco/txco/route/internal/store"
	"github.com/txco/txco/route/lang"
	"github.com/txco/txco/route/processor"
)

// The usual values of the Options with these names.
const (
	DefaultMaxHops         = 500
	DefaultMaxFuel         = 100000
	DefaultMaxRunBytes     = 64 << 20
	DefaultMaxStateBytes   = 64 << 10
	DefaultMaxQueueBytes   = 8 << 20
	DefaultMaxRuleBytes    = lang.MaxWeight
	DefaultMaxPayloadBytes = 4 << 20
	DefaultMaxKVBytes      = 256 << 20
	DefaultKVCacheBytes    = 64 << 20
	DefaultMaxStreamBytes  = 1 << 30
	DefaultStreamRetention = 24 * time.Hour
	DefaultMaxHTTPOps      = ops.DefaultMaxInFlight
)

// Postgres names the database that a fleet shares, by its URL and Password.
type Postgres = store.Database

// Options configures a Node.
type Options struct {
	// DataDir is the existing directory that holds the store. If it is empty, the
	// store lives in memory and is lost on Close.
	DataDir string
	// Postgres, if not nil, holds the store instead, and makes this Node one of a fleet.
	Postgres *Postgres
	// Logger may be nil.
	Logger *zap.Logger
	// UsageLog, if not nil, receives the usage lines as JSON, whole lines at a time.
	UsageLog io.Writer
	// Errors, if not nil, is told of what goes wrong for tenants.
	Errors *errlog.Log
	// OnTenant, if not nil, is called with each tenant's slug as the Node loads it, and when its terms change.
	OnTenant func(slug string)

	// Handlers names the protocol handlers, whose verdicts rules may then write.
	Handlers []string
	// Listeners routes, by listener name, the connections that no hostname does.
	Listeners map[string]route.Target
	// AutoVerifyLocal verifies localhost and its like as the operator adds them.
	AutoVerifyLocal bool
	// Resolver looks up the records that verify hostnames. Nil is the system's.
	Resolver *net.Resolver

	// The budgets of a run. Zero lifts one.
	MaxHops     int
	MaxFuel     int64
	MaxRunBytes int64
	// MaxStateBytes caps a connection's state, as JSON. Zero is DefaultMaxStateBytes.
	MaxStateBytes int
	// MaxQueueBytes caps the messages that wait for a connection. Zero is DefaultMaxQueueBytes.
	MaxQueueBytes int
	// MaxConnsPerTenant caps each tenant that has no cap of its own. Zero is none.
	MaxConnsPerTenant int

	// Memory, if not nil, bounds what connections and their runs hold.
	Memory *held.Pool

	// MaxRuleBytes caps the weight of each tenant's active stacks, and all of its versions
	// at eight times as much. Zero is no cap.
	MaxRuleBytes int64
	// MaxKVBytes caps each tenant's kv. Zero is no cap.
	MaxKVBytes int64
	// KVCacheBytes bounds the keys that a single node has in memory. Zero is DefaultKVCacheBytes, or
	// an eighth of Memory if that is less.
	KVCacheBytes int
	// MaxStreamBytes caps each tenant's streams, with what its sinks have set aside. Zero is no cap.
	MaxStreamBytes int64
	// StreamRetention is how long a record is kept, unless a sink still needs it. Zero is DefaultStreamRetention.
	StreamRetention time.Duration
	// NoSinks keeps sinks from delivering. It is for testing rules.
	NoSinks bool
	// OnAppend, if not nil, is told of each record that a rule appends, as JSON. Calls may overlap.
	// It is for testing rules.
	OnAppend func(stream, record string)
	// Receivers, if not nil, decides what tcp/send and tcp/close count for a topic or a connection's id.
	// Calls may overlap. It is for testing rules.
	Receivers func(to string, count int) int
	// MaxPayloadBytes caps the response to an HTTP op. Zero is DefaultMaxPayloadBytes.
	MaxPayloadBytes int64
	// MaxHTTPOps caps the HTTP ops of each tenant that are under way. Zero is DefaultMaxHTTPOps.
	MaxHTTPOps int
	// Egress judges where ops and sinks may connect. Nil allows public addresses only.
	Egress *egress.Policy
	// Transport, if not nil, takes the requests of HTTP ops in the network's place,
	// and so without Egress. It is for testing rules.
	Transport http.RoundTripper
	// Clock, if not nil, is the time of timers, kv's ttl and &now. It is for testing rules.
	Clock processor.Clock
	// Faults, if not nil, is called at each step of the store's work on kv, such as "commit" or a
	// statement. It is for tests, which fail the step by returning an error, or stall it.
	Faults func(step string) error
	// SecretKey is the 32 bytes that secrets are encrypted under. Without it there
	// can be no secrets, and no message crosses a fleet.
	SecretKey []byte
	// Version follows "txco/" in the User-Agent of HTTP ops.
	Version string
}

func (o *Options) kvCacheBytes() int {
	switch {
	case o.KVCacheBytes > 0:
		return o.KVCacheBytes
	case o.Memory == nil:
		return DefaultKVCacheBytes
	}
	return min(DefaultKVCacheBytes, o.Memory.Stats().Limit/8)
}
