package value

import "slices"

// maxKeptMembers is the most room that Reset keeps for the next use.
const maxKeptMembers = 64

// Draft is an object whose top level can be changed in place, which spares a
// run from copying its envelope for every write. What it holds is immutable as
// ever. The zero Draft is empty.
type Draft struct {
	members []Member
}

// Reset empties d and lets go of its values.
func (d *Draft) Reset() {
	if cap(d.members) > maxKeptMembers {
		d.members = nil
	}
	clear(d.members)
	d.members = d.members[:0]
}

// Load makes d hold the sorted members alone.
func (d *Draft) Load(members []Member) {
	d.Reset()
	d.members = append(d.members, members...)
}

// Members returns the members in key order, valid until d changes.
func (d *Draft) Members() []Member { return d.members }

// Value returns the object as it stands.
func (d *Draft) Value() Value { return objectOf(d.members) }

// Shared returns the object less the keys that start with "_", other than keep.
func (d *Draft) Shared(keep string) Value {
	// Being sorted, those keys are together.
	from, to, kept := 0, 0, d.members[:0]
	for i := range d.members {
		if key := d.members[i].Key; key == "" || key[0] < '_' {
			from, to = i+1, i+1
		} else if key[0] > '_' {
			break
		} else if to++; key == keep {
			kept = d.members[i:to]
		}
	}
	n := allocObject(len(d.members) - (to - from) + len(kept))
	n.add(d.members[:from])
	n.add(kept)
	n.add(d.members[to:])
	return n.seal()
}

// Get returns the member named key.
func (d *Draft) Get(key string) Value { return lookup(d.members, key) }

// At returns the value at path, which must not be empty.
func (d *Draft) At(path Path) Value { return d.Get(path[0]).At(path[1:]) }

// slot returns the place of key's value, adding it as missing if need be.
func (d *Draft) slot(key string) *Value {
	i := len(d.members)
	for ; i > 0; i-- {
		if c := compareKeys(d.members[i-1].Key, key); c == 0 {
			return &d.members[i-1].Value
		} else if c < 0 {
			break
		}
	}
	d.members = append(d.members, Member{})
	for j := len(d.members) - 1; j > i; j-- {
		d.members[j] = d.members[j-1]
	}
	d.members[i] = Member{Key: key}
	return &d.members[i].Value
}

// Set writes x at path, as Value.With does.
func (d *Draft) Set(b *Budget, path Path, x Value) {
	if len(d.members) > maxKeptMembers && b != nil && !b.Work(len(d.members)*memberBytes) {
		return
	}
	v := d.slot(path[0])
	if len(path) > 1 {
		x = b.held(v.With(b, path[1:], x))
	}
	*v = x.OrNull()
}

// Delete removes what is at path.
func (d *Draft) Delete(b *Budget, path Path) {
	switch i, ok := find(d.members, path[0]); {
	case ok && len(path) == 1:
		d.members = slices.Delete(d.members, i, i+1)
	case ok:
		d.members[i].Value = d.members[i].Value.Without(b, path[1:])
	}
}

// Merge merges other into d, as the function Merge does.
func (d *Draft) Merge(b *Budget, other *Draft) {
	if len(other.members) > maxKeptMembers { // inserting one by one would be quadratic
		if size := len(d.members) + len(other.members); b.TakeMembers(size) {
			d.members = mergeMembers(b, make([]Member, 0, size), d.members, other.members, Merge)
			b.Holds(d.Value())
		}
		return
	}
	for i := range other.members {
		d.MergeMember(b, other.members[i].Key, other.members[i].Value)
	}
}

// MergeMember is Merge for an object of one member. It is quickest for keys that
// come in order.
func (d *Draft) MergeMember(b *Budget, key string, x Value) {
	if last := len(d.members) - 1; last < 0 || initial(d.members[last].Key) < initial(key) {
		d.members = append(d.members, Member{key, x})
		return
	}
	v := d.slot(key)
	if v.Exists() {
		x = b.held(Merge(b, *v, x))
	}
	*v = x
}

func initial(key string) byte {
	if key == "" {
		return 0
	}
	return key[0]
}
