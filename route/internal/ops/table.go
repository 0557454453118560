package ops

import (
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/builtin"
)

// starter begins the op of a prepared rule, whose options suit their types.
type starter func(*Caller, *txcl.Frame) (Call, error)

// starters has the code of each of builtin.Ops.
var starters = map[string]starter{
	builtin.Jump:           jump,
	builtin.HTTP:           (*Caller).startHTTP,
	"txco://noop":          noop,
	"txco://copy":          copyValue,
	"txco://detect-tenant": detectTenant,
	"txco://route":         route,

	"txco://tcp/send":  (*Caller).send,
	"txco://tcp/close": (*Caller).dismiss,

	"txco://kv/get":     keyed((*Caller).get),
	"txco://kv/set":     keyed((*Caller).set),
	"txco://kv/delete":  keyed((*Caller).delete),
	"txco://kv/incr":    keyed((*Caller).incr),
	"txco://kv/cas":     keyed((*Caller).cas),
	"txco://kv/list":    spaced((*Caller).list),
	"txco://kv/mget":    spaced((*Caller).getMany),
	"txco://kv/mset":    spaced((*Caller).setMany),
	"txco://kv/mdelete": spaced((*Caller).deleteMany),

	"txco://stream/append": (*Caller).append,

	"txco://aes/encrypt": encrypt.start,
	"txco://aes/decrypt": decrypt.start,
}

var startersByIndex = func() (list []starter) {
	for _, op := range builtin.Ops {
		list = append(list, starters[op.Name])
	}
	return list
}()
