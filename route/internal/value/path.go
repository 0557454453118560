package value

import (
	"math"
	"slices"
	"strings"
)

// Path names a place in a value, one key or array index for each segment.
type Path []string

// SplitPath splits "a.b" at its dots. `\.` is a dot within a key.
func SplitPath(s string) Path {
	var path Path
	for more := true; more; {
		var key string
		key, s, more = CutPath(s)
		path = append(path, key)
	}
	return path
}

// Path is SplitPath of a string's text, within the budget.
func (a *Arena) Path(v Value) Path {
	const segmentBytes = 3 * 16 // a string's header, in a slice that doubles
	text := a.Text(v)
	a.Charge(segmentBytes * strings.Count(text, "."))
	return SplitPath(text)
}

// CutPath returns the first segment of what SplitPath would split, and the rest
// if there is more.
func CutPath(s string) (key, rest string, more bool) {
	end, escaped := 0, false
	for ; end < len(s); end++ {
		if s[end] == '.' {
			if end == 0 || s[end-1] != '\\' {
				rest, more = s[end+1:], true
				break
			}
			escaped = true
		}
	}
	if escaped {
		return strings.ReplaceAll(s[:end], `\.`, "."), rest, more
	}
	return s[:end], rest, more
}

// HasPrefix reports whether p is prefix or lies below it.
func (p Path) HasPrefix(prefix Path) bool {
	return len(p) >= len(prefix) && slices.Equal(p[:len(prefix)], prefix)
}

// Related reports whether p is, lies below or lies above any of paths.
func (p Path) Related(paths []Path) bool {
	return slices.ContainsFunc(paths, func(q Path) bool { return p.HasPrefix(q) || q.HasPrefix(p) })
}

// index reads a segment of digits. One too large for any array stays too large.
func index(key string) (n int, ok bool) {
	for i := range len(key) {
		if !isDigit(key[i]) {
			return 0, false
		}
		n = min(n*10+int(key[i]-'0'), math.MaxInt32)
	}
	return n, key != ""
}

// Get returns an object's member, or the array element that key numbers.
func (v Value) Get(key string) Value {
	n := v.node
	if n == nil || n.kind < Array {
		return Value{}
	}
	v.check()
	switch {
	case n.kind == Object:
		return lookup(n.members, key)
	case n.kind == parsed && v.bits&1 != 0:
		return v.parsedMember(key)
	}
	switch i, ok := index(key); {
	case ok && n.kind == parsed:
		return v.parsedItem(i)
	case ok && i < len(n.items):
		return n.items[i]
	}
	return Value{}
}

// At returns the value at path.
func (v Value) At(path Path) Value {
	for _, key := range path {
		v = v.Get(key)
	}
	return v
}

// Find is At within the budget.
func (a *Arena) Find(v Value, path Path) Value {
	for _, key := range path {
		v = a.Get(v, key)
	}
	return v
}

// Query is Find, except that on an array a last "#" is its length and "#" with
// more after it collects the rest of the path from each element.
func (a *Arena) Query(v Value, path Path) Value {
	for i, key := range path {
		if key != "#" || v.Kind() != Array {
			v = a.Get(v, key)
			continue
		}
		if i == len(path)-1 {
			return NewInt(int64(a.Len(v)))
		}
		var found []Value
		for item := range v.Items() {
			a.Work(itemBytes)
			item = a.Query(item, path[i+1:])
			if item.Exists() {
				found = a.Append(found, item)
			}
		}
		return a.Array(found)
	}
	return v
}

// With returns v with x at path. It creates what the path needs, an array for
// digits and an object for a name, and replaces whatever else is in the way.
func (a *Arena) With(v Value, path Path, x Value) Value {
	if len(path) == 0 {
		return x.OrNull()
	}
	if a != nil && len(path) > maxBuiltDepth {
		panic(stop{ErrMemory})
	}
	key := path[0]
	if i, digits := index(key); v.Kind() != Object && (digits || key == "-1") {
		size := 0
		if v.Kind() == Array {
			size = v.Len()
		}
		if !digits {
			i = size
		}
		size = max(size, i+1)
		x = a.With(v.Get(key), path[1:], x)
		items := slices.AppendSeq(a.List(size), v.Items())
		for len(items) < size {
			items = append(items, NewNull())
		}
		items[i] = x
		return a.Array(items)
	}

	old := a.Members(v)
	members := a.Fields(len(old) + 1)
	i, found := find(old, key)
	var replaced Value
	after := old[i:]
	if found {
		replaced, after = after[0].Value, after[1:]
	}
	members = append(append(members, old[:i]...), Member{key, a.With(replaced, path[1:], x)})
	return a.sorted(append(members, after...))
}

// Sketch returns an object with x at a path that is not empty, as With would, except that x comes first
// in any array on the way. Its size so depends on no number in the path, and it needs no budget.
func Sketch(path Path, x Value) Value {
	for _, key := range slices.Backward(path[1:]) {
		if IsPosition(key) {
			x = NewArray(x)
		} else {
			x = NewObject(Member{key, x})
		}
	}
	return NewObject(Member{path[0], x})
}

// IsPosition reports whether With makes an array for a key.
func IsPosition(key string) bool {
	_, digits := index(key)
	return digits || key == "-1"
}

// Without returns v less what is at path, or missing if path is empty.
// Removing an element shifts those after it.
func (a *Arena) Without(v Value, path Path) Value {
	last := len(path) - 1
	switch {
	case last < 0:
		return Value{}
	case !a.Find(v, path).Exists():
		return v
	case last > 0:
		return a.With(v, path[:last], a.Without(v.At(path[:last]), path[last:]))
	case v.Kind() == Array:
		i, _ := index(path[0])
		return a.Array(slices.Delete(slices.AppendSeq(a.List(v.Len()), v.Items()), i, i+1))
	}
	old := a.Members(v)
	members := a.Fields(len(old))
	i, _ := find(old, path[0])
	return a.sorted(append(append(members, old[:i]...), old[i+1:]...))
}

// Filter returns an object with only the members whose keys are wanted.
func (a *Arena) Filter(object Value, wanted func(key string) bool) Value {
	all := a.Members(object)
	members := append(a.Fields(len(all)), all...)
	return a.sorted(slices.DeleteFunc(members, func(m Member) bool { return !wanted(m.Key) }))
}

// Merge combines two objects key by key and two arrays end to end. In every
// other case over replaces base.
func (a *Arena) Merge(base, over Value) Value {
	switch kind := base.Kind(); {
	case kind != over.Kind():
	case kind == Object:
		return a.mergeObjects(base, over, (*Arena).Merge)
	case kind == Array:
		items := slices.AppendSeq(a.List(base.Len()+over.Len()), base.Items())
		return a.Array(slices.AppendSeq(items, over.Items()))
	}
	return over
}

// Overlay is Merge, except that an array replaces an array and that a missing
// over leaves base.
func (a *Arena) Overlay(base, over Value) Value {
	switch {
	case !over.Exists():
		return base
	case base.Kind() == Object && over.Kind() == Object:
		return a.mergeObjects(base, over, (*Arena).Overlay)
	}
	return over
}

func (a *Arena) mergeObjects(base, over Value, combine func(a *Arena, base, over Value) Value) Value {
	old, added := a.Members(base), a.Members(over)
	members := a.Fields(len(old) + len(added))
	for len(old) > 0 && len(added) > 0 {
		switch c := a.compareKeys(old[0].Key, added[0].Key); {
		case c < 0:
			members, old = append(members, old[0]), old[1:]
		case c > 0:
			members, added = append(members, added[0]), added[1:]
		default:
			members = append(members, Member{old[0].Key, combine(a, old[0].Value, added[0].Value)})
			old, added = old[1:], added[1:]
		}
	}
	return a.sorted(append(append(members, old...), added...))
}
