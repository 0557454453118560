package value

// Step is one segment of a path, with what can be known of it before a run.
type Step struct {
	key   string
	index uint // beyond any array, unless key is digits
	hash  uint8
}

// Steps prepares a path for Follow.
func Steps(path Path) []Step {
	steps := make([]Step, len(path))
	for n, key := range path {
		steps[n] = Step{key, ^uint(0), hashOf(key)}
		if i, digits := index(key); digits {
			steps[n].index = uint(i)
		}
	}
	return steps
}

func hashOf(key string) uint8 {
	if key == "" {
		return uint8(fieldHash('"', 2, '"'))
	}
	return uint8(fieldHash(key[0], uint(len(key))+2, key[len(key)-1]))
}

// Follow is Find for one Step. It goes straight to an element, or to a field that the
// scan has picked out.
func (a *Arena) Follow(v Value, s *Step) Value {
	n := v.node
	if n == nil || n.kind < Array {
		return Value{}
	}
	v.check()
	if s.index < uint(len(n.items)) {
		return n.items[s.index]
	}
	if uint32(v.bits) == outermostObject {
		if i := uint32(n.doc.fields[s.hash%64]); i != 0 {
			if t := n.doc.tape[i]; v.text[t.start+1:t.end-1] == s.key && a.Work(int(n.doc.tape[i+2].offset()-t.end)) {
				return v.valueAt(i + 1)
			}
		}
	}
	return a.search(v, s.key)
}

// outermostObject is what lies below the stamp of a parsed text that is an object.
const outermostObject = 1

// search is Get within the budget, since finding a field may mean going through a whole text.
func (a *Arena) search(v Value, key string) Value {
	if !a.Work(len(v.text)) {
		return Value{}
	}
	return a.get(v, key)
}
