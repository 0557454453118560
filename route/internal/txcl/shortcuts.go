package txcl

import (
	"slices"

	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// A shortcut does the usual case of a call in one closure. It decides nothing else: any other
// case, and every failure, is left to the function itself.

// shortcut is for whole numbers that fit an int64.
func (op *arithmetic) shortcut(fn *function, args []operand) expression {
	s := &struct {
		site
		small func(a, b int64) (int64, bool)
	}{*fn.at(args), op.small}
	return func(f *Frame) value.Value {
		x := s.first(f)
		if !x.Exists() {
			return x
		}
		a, ok := x.SmallInt()
		if !ok {
			return s.callWith(f, x)
		}
		y := s.second(f)
		if !y.Exists() {
			return y
		}
		b, ok := y.SmallInt()
		if !ok || b == 0 {
			return s.checkAndCall(f, value.NewInt(a), y)
		}
		if result, ok := s.small(a, b); ok {
			return value.NewInt(result)
		}
		return s.checkAndCall(f, value.NewInt(a), value.NewInt(b))
	}
}

// putOffBase64 is a shortcut for b64encode of a plain string.
func putOffBase64(fn *function, args []operand) expression {
	s := fn.at(args)
	return func(f *Frame) value.Value {
		v := s.first(f)
		if !v.Exists() {
			return v
		}
		if _, ok := v.Plain(); !ok {
			return s.checkAndCall(f, v, value.Value{})
		}
		return v.PlainBase64()
	}
}

// template is a concatenation of one value between constants.
type template struct {
	*function
	value         expression
	before, after value.Label
	size          int // of the constants
}

func (t *template) whole(f *Frame, v value.Value) value.Value {
	args := f.push(3)
	f.pop(3)
	args[0], args[1], args[2] = value.NewString(t.before.String()), v, value.NewString(t.after.String())
	return t.apply(f, args, t.size+v.Weight())
}

// fillTemplate is a shortcut for a template with a short result.
func fillTemplate(fn *function, args []operand) expression {
	t := &template{function: fn}
	var text []byte
	for _, arg := range args {
		switch {
		case arg.known.IsString():
			text, t.size = arg.known.AppendText(text), t.size+arg.known.Size()
		case t.value == nil:
			t.value, t.before, text = arg.eval, value.NewLabel(string(text)), nil
		default:
			return nil
		}
	}
	if t.value == nil {
		return nil
	}
	t.after = value.NewLabel(string(text))
	return func(f *Frame) value.Value {
		v := t.value(f)
		if !v.Exists() {
			return v
		}
		buffer, size := f.Env.Arena.ShortBuffer(), t.size+v.Weight()
		if buffer == nil || size >= len(buffer)/2 || !f.Env.Arena.Small(size) {
			return t.whole(f, v)
		}
		out := t.before.Append(buffer[:0])
		if n, ok := v.Int(); ok {
			out = value.AppendInt(out, n)
		} else {
			out = v.AppendText(out)
		}
		if t.after.String() != "" {
			out = t.after.Append(out)
		}
		return f.Env.Arena.String(out)
	}
}

// isLine reports whether node is &b64decode(@client.body), and so gives the client's line.
func (c *compiler) isLine(node syntax.Expr) bool {
	call, ok := node.(*syntax.Call)
	if !ok || call.Name != "b64decode" || len(call.Args) != 1 {
		return false
	}
	path, ok := call.Args[0].(*syntax.Path)
	return ok && path.View == 0 && !c.afterOp && slices.Equal(path.Keys, bodyPath)
}

// parseLine is a shortcut for parseJSON of the client's line.
func parseLine(fn *function, args []operand) expression {
	whole := fn.at(args).unaryCall()
	return func(f *Frame) value.Value {
		if f.Env.IsBare() {
			if v := f.Env.ParseLine(f.Env.Body); v.Exists() {
				return v
			}
		}
		return whole(f)
	}
}
