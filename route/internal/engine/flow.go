package engine

import (
	"errors"
	"slices"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
)

var (
	deletePath = envelope.At("delete")
	haltPath   = envelope.At("halt")
	gotoPath   = envelope.At("goto")

	errBadGoto = errors.New(`@goto takes a scope, such as 300, or a stage, such as "shop/300"`)
)

// control applies @delete, and reports whether the run is over.
func (r *run) control(scope *txcl.Scope) (over bool) {
	if doomed := r.env.Data.At(deletePath); doomed.Exists() {
		r.env.Delete(deletePath)
		r.delete(scope.Stack.Guard, doomed)
	}
	return r.budget.Err() != nil || r.env.Data.At(haltPath).Truth()
}

func (r *run) delete(guard envelope.Guard, doomed value.Value) {
	list := doomed.Items()
	if doomed.Kind() == value.String {
		list = slices.Values([]value.Value{doomed})
	}
	for item := range list {
		if item.Kind() != value.String || !r.budget.TakeItems(item.Len()/2) {
			continue
		}
		if path := envelope.ParsePath(item.Text()); guard.Allows(path) {
			r.env.Delete(path)
		}
	}
}

// next applies @goto, and returns the scope to enter, or nil at the end.
func (r *run) next(scope *txcl.Scope) *txcl.Scope {
	target := r.env.Data.At(gotoPath)
	if target.Exists() {
		r.env.Delete(gotoPath)
	}
	if target.Text() == "" {
		if scope.Next != nil {
			return scope.Next
		}
		return r.land(nil, scope.Stack.Parent, scope.Number+1)
	}
	r.jumped = true
	switch name, number, ok := txcl.ParseJump(target.Text()); {
	case !ok || len(name) > txcl.MaxStackName:
		r.report(scope.Stage, errBadGoto)
		return nil
	case name == "":
		return r.land(scope.Stack, scope.Stack.Name, number)
	default:
		return r.land(nil, name, number)
	}
}

// land returns the first scope at or above number in the named stack or, failing
// that, in its parents. The caller passes the stack if it has it already.
func (r *run) land(stack *txcl.Stack, name string, number int) *txcl.Scope {
	for ; name != ""; stack, name = nil, txcl.Parent(name) {
		if stack == nil {
			stack = r.stacks.Stack(r.facts.Conn.Tenant, name)
		}
		if stack != nil {
			if scope := stack.From(number); scope != nil {
				return scope
			}
		}
	}
	return nil
}
