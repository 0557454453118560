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
	switch n := v.node; {
	case n == nil:
	case n.kind == Object:
		return lookup(n.members, key)
	case n.kind == parsed && v.bits&1 != 0:
		return v.parsedMember(key)
	case n.kind >= Array:
		return v.item(key)
	}
	return Value{}
}

func (v Value) item(key string) Value {
	switch i, ok := index(key); {
	case ok && v.node.kind == parsed:
		return v.parsedItem(i)
	case ok && i < len(v.node.items):
		return v.node.items[i]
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

// Query is At, except that on an array a last "#" is its length and "#" with
// more after it collects the rest of the path from each element.
func (v Value) Query(b *Budget, path Path) Value {
	for i, key := range path {
		if key != "#" || v.Kind() != Array {
			v = v.Get(key)
			continue
		}
		if i == len(path)-1 {
			return NewInt(int64(v.Len()))
		}
		var found []Value
		for item := range v.Items() {
			if item = item.Query(b, path[i+1:]); item.Exists() && b.TakeItems(1) {
				found = append(found, item)
			}
		}
		return arrayOf(new(node), found)
	}
	return v
}

// With returns v with x at path. It creates what the path needs, an array for
// digits and an object for a name, and replaces whatever else is in the way.
func (v Value) With(b *Budget, path Path, x Value) Value {
	if len(path) == 0 {
		return x.OrNull()
	}
	if !b.holds(0, int32(min(len(path), math.MaxInt32))) {
		return v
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
		if size = max(size, i+1); !b.TakeItems(size) {
			return v
		}
		items := slices.AppendSeq(make([]Value, 0, size), v.Items())
		for len(items) < size {
			items = append(items, NewNull())
		}
		items[i] = items[i].With(b, path[1:], x)
		return arrayOf(new(node), items)
	}

	members := v.Members()
	if !b.TakeMembers(len(members) + 1) {
		return v
	}
	i, found := find(members, key)
	var old Value
	after := members[i:]
	if found {
		old, after = after[0].Value, after[1:]
	}
	n := allocObject(i + 1 + len(after))
	n.members = append(n.members, members[:i]...)
	n.members = append(n.members, Member{key, old.With(b, path[1:], x)})
	n.members = append(n.members, after...)
	return n.seal()
}

// Without returns v less what is at path, or missing if path is empty.
// Removing an element shifts those after it.
func (v Value) Without(b *Budget, path Path) Value {
	if len(path) == 0 {
		return Value{}
	}
	if !v.At(path).Exists() {
		return v
	}
	if len(path) > 1 {
		return v.With(b, path[:len(path)-1], v.At(path[:len(path)-1]).Without(b, path[len(path)-1:]))
	}
	if !b.TakeMembers(v.Len()) {
		return v
	}
	if v.Kind() == Array {
		i, _ := index(path[0])
		return arrayOf(new(node), slices.Delete(slices.Collect(v.Items()), i, i+1))
	}
	members := v.Members()
	i, _ := find(members, path[0])
	n := allocObject(len(members) - 1)
	n.members = append(append(n.members, members[:i]...), members[i+1:]...)
	return n.seal()
}

// Merge combines two objects key by key and two arrays end to end. In every
// other case over replaces base.
func Merge(b *Budget, base, over Value) Value {
	switch kind := base.Kind(); {
	case kind != over.Kind():
	case kind == Object:
		return mergeObjects(b, base, over, Merge)
	case kind == Array:
		if size := base.Len() + over.Len(); b.TakeItems(size) {
			items := slices.AppendSeq(make([]Value, 0, size), base.Items())
			return arrayOf(new(node), slices.AppendSeq(items, over.Items()))
		}
	}
	return over
}

// Overlay is Merge, except that an array replaces an array and that a missing
// over leaves base.
func Overlay(b *Budget, base, over Value) Value {
	switch {
	case !over.Exists():
		return base
	case base.Kind() == Object && over.Kind() == Object:
		return mergeObjects(b, base, over, Overlay)
	}
	return over
}

type combiner func(b *Budget, base, over Value) Value

func mergeObjects(b *Budget, base, over Value, combine combiner) Value {
	old, added := base.Members(), over.Members()
	if !b.TakeMembers(len(old) + len(added)) {
		return over
	}
	n := allocObject(len(old) + len(added))
	n.members = mergeMembers(b, n.members, old, added, combine)
	return n.seal()
}

func mergeMembers(b *Budget, dst, old, added []Member, combine combiner) []Member {
	for len(old) > 0 && len(added) > 0 {
		switch c := compareKeys(old[0].Key, added[0].Key); {
		case c < 0:
			dst, old = append(dst, old[0]), old[1:]
		case c > 0:
			dst, added = append(dst, added[0]), added[1:]
		default:
			dst = append(dst, Member{old[0].Key, combine(b, old[0].Value, added[0].Value)})
			old, added = old[1:], added[1:]
		}
	}
	return append(append(dst, old...), added...)
}
