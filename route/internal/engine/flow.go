package engine

import (
	"errors"
	"slices"
	"strconv"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

var errBadGoto = errors.New(`@goto takes a scope, such as 300, or a stage, such as "shop/300"`)

// following returns the scope after one that has not steered the run, or nil.
func (m *Machine) following(scope *txcl.Scope) *txcl.Scope {
	if !scope.FallsBack {
		return scope.Next
	}
	return m.land(nil, scope.Stack.Parent, scope.Number+1)
}

// leave returns the scope to enter after one, or nil.
func (m *Machine) leave(scope *txcl.Scope) *txcl.Scope {
	m.Env.Arena.Work(scope.Work)
	if !m.Env.Steered() && !scope.FallsBack {
		return scope.Next
	}
	next := m.steer(scope)
	if next != nil && next.Stack != m.visiting {
		m.visitStack(next.Stack)
	}
	return next
}

// steer applies @delete, @halt and @goto, in that order. It returns the scope to
// enter, or nil at the end.
func (m *Machine) steer(scope *txcl.Scope) *txcl.Scope {
	if m.Env.Slot(envelope.Delete).Exists() {
		m.delete(scope.Stack.Guard, m.Env.Take(envelope.Delete))
	}
	if halt := m.Env.Slot(envelope.Halt); halt.IsTrue() || halt.Truth() { // IsTrue is inlined, and spares most runs a call
		return nil
	}
	if target := m.Env.Take(envelope.Goto); !target.IsNull() && !target.Is("") {
		return m.jump(scope, m.Env.Arena.Text(target))
	}
	return m.following(scope)
}

func (m *Machine) delete(guard envelope.Guard, doomed value.Value) {
	list := doomed.Items()
	if doomed.Kind() == value.String {
		list = slices.Values([]value.Value{doomed})
	}
	for item := range list {
		if item.Kind() != value.String {
			continue
		}
		if path := m.Env.PathOf(item); guard.Allows(path) {
			m.Env.Remove(path)
		}
	}
}

func (m *Machine) jump(scope *txcl.Scope, target string) *txcl.Scope {
	m.track()
	switch name, number, ok := syntax.ParseJump(target); {
	case !ok || len(name) > txcl.MaxStackName:
		m.report(scope.Stage, errBadGoto)
		return nil
	case name == "":
		return m.land(scope.Stack, scope.Stack.Name, number)
	default:
		next := m.land(nil, name, number)
		if next == nil && m.Stacks.Stack(m.Env.Conn.Tenant, name) == nil {
			m.missJump(scope, name)
		}
		return next
	}
}

var errNoStack = errors.New("a jump named a stack that is not active, so the run ended there")

// missJump ends a run whose rules were to go on in a stack that is not active. That stack might have
// stored what a reply acknowledges, so after any verdict the jump is a failure.
func (m *Machine) missJump(scope *txcl.Scope, name string) {
	m.Note(Problem{errlog.Verdict, scope.Stage, builtin.WithData(errNoStack.Error(), errors.New(strconv.Quote(name)))})
	if m.Env.Decided() || m.Replied() {
		m.Env.Fail(value.NewObject(text("message", errNoStack.Error()), text("rule", scope.Stage)))
		m.failures = append(m.failures, failure{message: errNoStack.Error()})
	}
}

// land returns the first scope at or above number in the named stack or, failing
// that, in its parents. The caller passes the stack if it has it already.
func (m *Machine) land(stack *txcl.Stack, name string, number int) *txcl.Scope {
	for ; name != ""; stack, name = nil, txcl.Parent(name) {
		if stack == nil {
			stack = m.Stacks.Stack(m.Env.Conn.Tenant, name)
		}
		if stack != nil {
			if scope := stack.From(number); scope != nil {
				return scope
			}
		}
	}
	return nil
}
