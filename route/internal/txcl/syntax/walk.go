package syntax

import "iter"

// Children returns the nodes directly below one. Some may be nil.
func Children(e Expr) []Expr {
	switch e := e.(type) {
	case *Call:
		return e.Args
	case *Member:
		return []Expr{e.Of}
	case *Index:
		return []Expr{e.Of, e.Key}
	case *List:
		return e.Items
	case *Object:
		return e.Values
	case *For:
		return []Expr{e.Over, e.Filter, e.Result}
	case *Paren:
		return []Expr{e.Inner}
	case *Logic:
		return e.Terms
	case *Not:
		return []Expr{e.Operand}
	case *Exists:
		return []Expr{e.Operand}
	case *Test:
		return []Expr{e.Left, e.Right}
	}
	return nil
}

// All yields a node, which may be nil, and all that are below it.
func All(e Expr) iter.Seq[Expr] {
	return func(yield func(Expr) bool) { walk(e, yield) }
}

func walk(e Expr, yield func(Expr) bool) bool {
	if e == nil {
		return true
	}
	if !yield(e) {
		return false
	}
	for _, child := range Children(e) {
		if !walk(child, yield) {
			return false
		}
	}
	return true
}

// Unwrap returns what is inside any parentheses.
func Unwrap(e Expr) Expr {
	for {
		paren, ok := e.(*Paren)
		if !ok {
			return e
		}
		e = paren.Inner
	}
}
