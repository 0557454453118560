package assist

import (
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// mention is a place where a rule names a path of the envelope.
type mention struct {
	*token
	path   value.Path
	writes bool
	value  *token // the first of what is written, if that is spelt out
	local  bool   // whether it means what its rule's SET gives, which no other rule sees
}

var statePath, stateVerdict = envelope.At("tcp.state"), envelope.State.Path

// path returns the path of the envelope that a token names, be it in a string, or else nil.
func (t *token) path() value.Path {
	switch {
	case t.is(syntax.StringClass) && t.namesPath():
		return envelope.ParsePath(t.Value)
	case !t.is(syntax.PathClass) || t.continues():
		return nil
	case t.Text[0] == '@':
		return slices.Concat(value.Path{envelope.Reserved}, t.Keys)
	}
	return t.Keys
}

// namesPath reports whether a string is given to an option that takes paths, or to @delete.
func (t *token) namesPath() bool {
	before := t.prev
	if t.bracket.says("[") {
		before = t.bracket.prev
	}
	if !before.says("=") {
		return false
	}
	if option := t.param(); option != nil {
		return option.Type == builtin.SourcePath || option.Type == builtin.TargetPath || option.Type == builtin.PathList
	}
	return before.prev.is(syntax.PathClass) && slices.Equal(before.prev.path(), envelope.Delete.Path)
}

// asRead returns the path at which later runs read what is written to the connection's state. Any other is unchanged.
func asRead(path value.Path) value.Path {
	if path.HasPrefix(stateVerdict) {
		return slices.Concat(statePath, path[len(stateVerdict):])
	}
	return path
}

func (d *decl) mentions() (all []mention) {
	set := map[string]bool{}
	selected, redirected := false, false
	for t := d.first; t != nil; t = t.next {
		selected = selected || t.says("SELECT")
		path := t.path()
		if len(path) == 0 {
			continue
		}
		m := mention{token: t, path: asRead(path)}
		switch {
		case t.is(syntax.StringClass):
			m.writes = t.option != nil && t.param().Type == builtin.TargetPath
			redirected = redirected || m.writes
		case t.prev.says("AS"):
			m.writes = true
		case t.isTarget() && t.next.says("="):
			m.writes, m.value = true, t.next.next
		}
		setsLocal := m.writes && t.clause == "SET" && !selected
		set[path[0]] = set[path[0]] || setsLocal
		m.local = setsLocal || set[path[0]] && !m.writes && path[0] != envelope.Reserved
		all = append(all, m)
	}
	if op := d.op(); op != nil && !redirected {
		for _, option := range op.Options {
			if option.Default != nil {
				all = append(all, mention{token: d.exec, path: option.Default, writes: true})
			}
		}
	}
	return all
}

// mentions returns those of the whole stack, by their paths' first keys.
func (s *Stack) mentions() map[string][]mention {
	byKey := map[string][]mention{}
	for _, f := range s.files {
		for _, d := range f.decls {
			for _, m := range d.mentions() {
				byKey[m.path[0]] = append(byKey[m.path[0]], m)
			}
		}
	}
	return byKey
}

func (m mention) seenFrom(d *decl) bool { return !m.local || m.decl == d }

// keyAt returns the key of a path that an offset is in, and how many keys follow it.
func (t *token) keyAt(offset int) (key Span, following int) {
	key, quoted := Span{int(t.Start) + 1, int(t.End)}, false
	if t.is(syntax.StringClass) {
		return t.content(), 0
	}
	for i := 1; i < len(t.Text); i++ {
		at := int(t.Start) + i
		switch c := t.Text[i]; {
		case c == '"':
			quoted = !quoted
		case c != '.' || quoted:
		case at < offset:
			key.Start = at + 1
		default:
			key.End = min(key.End, at)
			following++
		}
	}
	return key, following
}

// upTo returns a token's keys, without those after the one that an offset is in.
func (t *token) upTo(keys value.Path, offset int) value.Path {
	_, following := t.keyAt(offset)
	return keys[:max(len(keys)-following, min(len(keys), 1))]
}

// spelt returns a key as a path must have it.
func spelt(key string) string {
	if strings.Trim(key, keyBytes) != "" {
		return `"` + key + `"`
	}
	return key
}

// keyBytes are those of a key that needs no quotes, and of a word in a layout.
const keyBytes = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
