package txcl

import (
	"regexp"
	"slices"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/value"
)

// term is one part of a WHEN that must hold.
type term struct {
	holds condition
	text  string
	reads []value.Path
	parts []part // the first few, to explain it by
}

// part is a path that a term reads, or a side of a comparison that has to be computed.
type part struct {
	text string
	path value.Path
	eval expression // if it is no path
}

// maxParts bounds term.parts.
const maxParts = 6

// when compiles a WHEN, and keeps its terms for Explain.
func (c *compiler) when(node *resolve.Expr) {
	nodes := []*resolve.Expr{node}
	if and := node.Unwrap(); and.Is(resolve.And) {
		nodes = and.Args
	}
	var all []condition
	for _, node := range nodes {
		c.term = &term{text: node.Text, reads: node.Paths()}
		c.term.holds = c.condition(node)
		c.rule.terms, all = append(c.rule.terms, *c.term), append(all, c.term.holds)
	}
	c.term = nil
	c.rule.holds, c.rule.requires = junction(all, false), requirementOf(node)
}

func (c *compiler) notePath(p *resolve.Expr) {
	if c.term != nil {
		c.term.note(part{text: p.Text, path: p.Keys})
	}
}

// side compiles one side of a comparison.
func (c *compiler) side(node *resolve.Expr) operand {
	side := c.operand(node)
	if c.term != nil && c.lists == 0 && !node.Is(resolve.Path) && !side.known.Exists() {
		c.term.note(part{text: node.Text, eval: side.eval})
	}
	return side
}

func (t *term) note(p part) {
	if len(t.parts) < maxParts && !slices.ContainsFunc(t.parts, func(q part) bool { return q.text == p.text }) {
		t.parts = append(t.parts, p)
	}
}

// Miss is why a rule did not fire. The zero Miss means that it was outranked.
type Miss struct {
	Test  string // the part of its WHEN that is false
	Found []Finding
	reads []value.Path
}

// Finding is what one piece of a test came to.
type Finding struct {
	Text  string
	Value value.Value
	Err   error
}

// Reads reports whether the test reads path.
func (m Miss) Reads(path value.Path) bool { return containsPath(m.reads, path) }

// Explain returns why a rule that did not fire on env did not.
func (r *Rule) Explain(env *envelope.Envelope) (miss Miss) {
	f := &Frame{Env: env}
	for _, t := range r.terms {
		if t.holds(f) {
			continue
		}
		for _, p := range t.parts {
			miss.Found = append(miss.Found, p.find(f))
		}
		miss.Test, miss.reads = oneLine(t.text), t.reads
		break
	}
	return miss
}

func (p part) find(f *Frame) Finding {
	found := Finding{Text: oneLine(p.text)}
	if p.eval == nil {
		found.Value = f.Env.Query(p.path)
		return found
	}
	found.Value = p.eval(f)
	if !found.Value.Exists() {
		found.Err = f.err
	}
	return found
}

var lineBreaks = regexp.MustCompile(`\s*\n\s*`)

func oneLine(text string) string {
	const most = 1000
	return lineBreaks.ReplaceAllLiteralString(text[:min(len(text), most)], " ")
}

func containsPath(paths []value.Path, path value.Path) bool {
	return slices.ContainsFunc(paths, func(p value.Path) bool { return slices.Equal(p, path) })
}

// Hints are the paths that rules ask to have kept out of traces.
type Hints struct {
	Redact, Omit []value.Path
	// Keys are the paths that hidden options, such as a cipher's key, are read or made from.
	Keys []value.Path
	// Keyed says that a rule has a hidden option, whether or not it is read from a path.
	Keyed bool
}

// maxHints bounds each list.
const maxHints = resolve.MaxListedPaths

// All returns Redact and Omit as one list.
func (h *Hints) All() []value.Path { return slices.Concat(h.Redact, h.Omit) }

// Add adds the values of the options redact and omit: each a path, several
// separated by commas, or an array of them.
func (h *Hints) Add(redact, omit value.Value) {
	h.Join(Hints{Redact: resolve.PathsIn(redact), Omit: resolve.PathsIn(omit)})
}

// Join adds the paths of other.
func (h *Hints) Join(other Hints) {
	join := func(list *[]value.Path, added []value.Path) {
		for _, path := range added {
			if len(*list) < maxHints && !containsPath(*list, path) {
				*list = append(*list, path)
			}
		}
	}
	join(&h.Redact, other.Redact)
	join(&h.Omit, other.Omit)
	join(&h.Keys, other.Keys)
	h.Keyed = h.Keyed || other.Keyed
}
