package txcl

import (
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// Most scopes fire one rule, and most rules only EMIT a few separate fields. Then
// there is no need to build an output first: merging each field in turn comes to
// the same.

// maxDirect bounds the fields of such a rule.
const maxDirect = 32

// field is one assignment of such a rule.
type field struct {
	key   string
	below value.Path
	value expression
	known value.Value // the whole member, if it is constant
	place int         // among the fields, in order of key
}

// directFields returns nil unless every assignment is to a writable path of
// names, and none is to or under another's.
func directFields(emit []assignment) (fields []field) {
	var paths []value.Path
	for _, a := range emit {
		indexes := slices.ContainsFunc(a.path, func(key string) bool { return strings.Trim(key, "-0123456789") == "" })
		if !a.writable || indexes || related(paths, a.path) || len(fields) == maxDirect || len(a.path) > maxDirect {
			return nil
		}
		f := field{key: a.path[0], below: a.path[1:], value: a.value}
		if a.known.Exists() {
			f.known = value.Nest(nil, f.below, a.known)
		}
		fields, paths = append(fields, f), append(paths, a.path)
	}
	for i := range fields {
		for j, other := range fields {
			if other.key < fields[i].key || other.key == fields[i].key && j < i {
				fields[i].place++
			}
		}
	}
	return fields
}

// Direct reports whether Apply can stand for all the steps of the rule, when it
// fires alone.
func (r *Rule) Direct() bool { return r.direct != nil }

// Apply fires the rule and merges its output into env, unless it fails. It
// borrows f.
func (r *Rule) Apply(f *Frame, env *envelope.Envelope) (err error) {
	f.env = env
	b := env.Facts.Budget
	if len(f.members) < len(r.direct) {
		f.members = make([]value.Member, maxDirect)
	}
	// Every value is worked out before any is written.
	members := f.members[:len(r.direct)]
	for i := range r.direct {
		field := &r.direct[i]
		v := field.known
		if !v.Exists() {
			if v, err = field.value(f); err != nil {
				break
			}
			if len(field.below) > 0 {
				v = value.Nest(b, field.below, v)
			}
		}
		members[field.place] = value.Member{Key: field.key, Value: v}
	}
	for i := range members {
		if err == nil {
			env.Data.MergeMember(b, members[i].Key, members[i].Value)
		}
		members[i].Value = value.Value{}
	}
	f.env = nil
	return err
}
