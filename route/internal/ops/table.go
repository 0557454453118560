package ops

import (
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/builtin"
)

// starter begins the op of a prepared rule, whose options suit their types.
type starter func(*Ops, *txcl.Frame) (Call, error)

// starters has the code of each of builtin.Ops.
var starters = map[string]starter{
	builtin.Jump:           jump,
	builtin.HTTP:           (*Ops).startHTTP,
	"txco://noop":          noop,
	"txco://copy":          copyValue,
	"txco://detect-tenant": detectTenant,
	"txco://route":         route,

	"txco://tcp/send":  (*Ops).send,
	"txco://tcp/close": (*Ops).dismiss,

	"txco://kv/get":     keyed((*Ops).get),
	"txco://kv/set":     keyed((*Ops).set),
	"txco://kv/delete":  keyed((*Ops).delete),
	"txco://kv/incr":    keyed((*Ops).incr),
	"txco://kv/cas":     keyed((*Ops).cas),
	"txco://kv/list":    spaced((*Ops).list),
	"txco://kv/mget":    spaced((*Ops).getMany),
	"txco://kv/mset":    spaced((*Ops).setMany),
	"txco://kv/mdelete": spaced((*Ops).deleteMany),
}
