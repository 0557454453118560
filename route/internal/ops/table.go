package ops

import (
	"strings"

	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/resolve"
)

// starter reads the options of a prepared rule, and begins its op.
type starter func(*Ops, *txcl.Frame) (Call, error)

// table is every op. Its options are apart by spaces.
var table = []struct {
	name               string
	start              starter
	required, optional string
	reach              resolve.Reach
	bootOnly           bool
}{
	{name: resolve.Jump, start: jump, reach: resolve.Anything},
	{
		name: resolve.HTTP, start: (*Ops).startHTTP, reach: resolve.Anything,
		optional: "method url headers secrets body_encoding body_path into status_into response",
	},
	{name: "txco://noop", start: noop},
	{name: "txco://copy", start: copyValue, required: "from to", optional: "fallback encode", reach: resolve.Data},
	{name: "txco://detect-tenant", start: detectTenant, reach: resolve.Data, bootOnly: true},
	{name: "txco://route", start: route, reach: resolve.Anything, bootOnly: true},

	{name: "txco://tcp/send", start: (*Ops).send, required: "text", optional: "topic session_id self into", reach: resolve.Data},
	{name: "txco://tcp/close", start: (*Ops).dismiss, optional: "topic session_id into", reach: resolve.Data},

	{name: "txco://kv/get", start: keyed((*Ops).get), required: "key", optional: "namespace into fallback", reach: resolve.Data},
	{name: "txco://kv/set", start: keyed((*Ops).set), required: "key", optional: "namespace value from ttl"},
	{name: "txco://kv/delete", start: keyed((*Ops).delete), required: "key", optional: "namespace"},
	{name: "txco://kv/incr", start: keyed((*Ops).incr), required: "key", optional: "namespace by ttl into", reach: resolve.Data},
	{name: "txco://kv/cas", start: keyed((*Ops).cas), required: "key", optional: "namespace value from expected ttl into", reach: resolve.Data},
	{name: "txco://kv/list", start: spaced((*Ops).list), optional: "namespace after limit into", reach: resolve.Data},
	{name: "txco://kv/mget", start: spaced((*Ops).getMany), required: "items", optional: "namespace into", reach: resolve.Data},
	{name: "txco://kv/mset", start: spaced((*Ops).setMany), required: "items", optional: "namespace ttl"},
	{name: "txco://kv/mdelete", start: spaced((*Ops).deleteMany), required: "items", optional: "namespace into", reach: resolve.Data},
}

var (
	// Specs is what the compiler is told of each op, by name.
	Specs    = map[string]*resolve.Op{}
	starters = map[string]starter{}
)

func init() {
	for _, op := range table {
		starters[op.name] = op.start
		Specs[op.name] = &resolve.Op{
			Name: op.name, Required: strings.Fields(op.required), Optional: strings.Fields(op.optional),
			Reach: op.reach, BootOnly: op.bootOnly,
		}
	}
}
