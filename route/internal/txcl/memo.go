package txcl

import "github.com/txco/txco/route/internal/txcl/syntax"

// Memo keeps what WeighText has found, so that a text is weighed and parsed only once. The zero Memo
// is ready to use, by one goroutine at a time. A nil one keeps nothing.
type Memo struct {
	recent, earlier map[string]weighed // by a file's text
}

// weighed is what follows from a file's text alone.
type weighed struct {
	tree    *syntax.File
	weight  int64 // of its rules
	hasDefs bool
}

// Trim forgets the texts that have not been asked for since the last Trim.
func (m *Memo) Trim() { m.recent, m.earlier = nil, m.recent }

func (m *Memo) get(file File) (w weighed, found bool) {
	if m == nil {
		return w, false
	}
	if w, found = m.recent[string(file.Text)]; found {
		return w, true
	}
	if w, found = m.earlier[string(file.Text)]; found {
		m.put(file, w)
	}
	return w, found
}

func (m *Memo) put(file File, w weighed) {
	if m == nil {
		return
	}
	if m.recent == nil {
		m.recent = map[string]weighed{}
	}
	m.recent[string(file.Text)] = w
}
