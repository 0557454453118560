package engine

import (
	"errors"
	"slices"

	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/txcl"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

var (
	deletePath = envelope.At("delete")
	gotoPath   = envelope.At("goto")

	errBadGoto = errors.New(`@goto takes a scope, such as 300, or a stage, such as "shop/300"`)
)

// next applies @delete, @halt and @goto, in that order. It returns the scope to
// enter, or nil at the end.
func (r *run) next(scope *txcl.Scope) *txcl.Scope {
	var target string
	if control := r.env.Data.Get(envelope.Reserved); control.Exists() {
		if doomed := control.Get("delete"); doomed.Exists() {
			r.env.Delete(deletePath)
			r.delete(scope.Stack.Guard, doomed)
			control = r.env.Data.Get(envelope.Reserved)
		}
		if control.Get("halt").Truth() {
			return nil
		}
		if jump := control.Get("goto"); jump.Exists() {
			r.env.Delete(gotoPath)
			target = jump.Text()
		}
	}
	switch {
	case r.budget.Err() != nil:
		return nil
	case target != "":
		return r.jump(scope, target)
	case scope.Next != nil:
		return scope.Next
	}
	return r.land(nil, scope.Stack.Parent, scope.Number+1)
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

func (r *run) jump(scope *txcl.Scope, target string) *txcl.Scope {
	r.jumped = true
	switch name, number, ok := txcl.ParseJump(target); {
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
