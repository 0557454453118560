// Package envelope owns what a rule can see and what it may write: the facts
// under "@", the data that rules have written over them, and the guard that
// keeps the two apart.
//
// Facts are never stored in the envelope. Each is computed if a rule reads it,
// and what has been written is laid over the result.
package envelope

import (
	"strings"

	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// Reserved is the top-level key that "@" stands for.
const Reserved = "_txc"

// Timestamp is the top-level key of the time at which the run began.
const Timestamp = "_ts"

// Envelope is the data of a run, or one rule's private view of it.
type Envelope struct {
	Data  value.Draft
	Facts *Facts
}

// Ref is a path, resolved ahead of time to the fact that it reads, if any.
type Ref struct {
	path value.Path
	fact func(*Facts) value.Value
	rest value.Path // of path, below the fact
}

// NewRef resolves a path, which must not be empty.
func NewRef(path value.Path) Ref {
	fact, rest := factAt(path)
	return Ref{path, fact, rest}
}

// Read returns the value that ref names.
func (e *Envelope) Read(ref *Ref) value.Value {
	// Finding a field may mean going through the whole line.
	if !e.Facts.Budget.Work(len(e.Facts.Body)) {
		return value.Value{}
	}
	written := e.Data.Get(ref.path[0]).At(ref.path[1:])
	if ref.fact == nil {
		return written
	}
	return value.Overlay(e.Facts.Budget, ref.fact(e.Facts).At(ref.rest), written)
}

// Query reads a path that is known only at run time and may use "#".
func (e *Envelope) Query(path value.Path) value.Value {
	plain := 1
	for plain < len(path) && path[plain] != "#" {
		plain++
	}
	ref := NewRef(path[:plain])
	return e.Read(&ref).Query(e.Facts.Budget, path[plain:])
}

// Whole returns the envelope as one object, facts included.
func (e *Envelope) Whole() value.Value {
	facts := value.NewObject(
		value.Member{Key: Timestamp, Value: e.Facts.timestamp()},
		value.Member{Key: Reserved, Value: e.Facts.all()},
	)
	if whole := value.Overlay(e.Facts.Budget, facts, e.Data.Value()); e.Facts.Budget.Holds(whole) {
		return whole
	}
	return facts
}

// Delete removes what is at a writable path.
func (e *Envelope) Delete(path value.Path) {
	if len(path) == 1 && path[0] == Timestamp {
		e.Facts.unstamped = true
	}
	e.Data.Delete(e.Facts.Budget, path)
}

// ParsePath reads a path that was given as a string: ".a.b", "a.b" or "@a.b".
// It returns nil if there is none.
func ParsePath(s string) value.Path {
	if rest, ok := strings.CutPrefix(s, "@"); ok {
		return At(rest)
	}
	if s = strings.TrimPrefix(s, "."); s == "" {
		return nil
	}
	return value.SplitPath(s)
}

// At returns the path of the field that rules write as "@" and name.
func At(name string) value.Path {
	return append(value.Path{Reserved}, value.SplitPath(name)...)
}

// FormatPath spells a path as a rule would.
func FormatPath(path value.Path) string {
	if len(path) > 1 && path[0] == Reserved {
		return "@" + strings.Join(path[1:], ".")
	}
	return "." + strings.Join(path, ".")
}
