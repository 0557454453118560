package txcl

import (
	"slices"
	"strings"

	"github.com/txco/txco/route/internal/oracle/internal/envelope"
	"github.com/txco/txco/route/internal/oracle/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/oracle/internal/value"
)

// term is one part of a WHEN that must hold.
type term struct {
	holds condition
	text  string
	reads []value.Path
}

// when compiles a WHEN, and keeps its terms for Explain.
func (c *compiler) when(node syntax.Cond) {
	nodes, ok := node.(syntax.And)
	if !ok {
		nodes = syntax.And{node}
	}
	var all []condition
	for _, node := range nodes {
		t := term{holds: c.condition(node), text: syntax.Format(node)}
		for test := range syntax.Tests(node) {
			t.reads = append(t.reads, test.Left.Keys)
		}
		c.rule.terms, all = append(c.rule.terms, t), append(all, t.holds)
	}
	c.rule.when, c.rule.requires = junction(all, false), requirementOf(node)
}

// Miss is why a rule did not fire. The zero Miss means that it was outranked.
type Miss struct {
	Test  string         // the part of its WHEN that is false
	Found []value.Member // what the paths in that part held
	reads []value.Path
}

// Reads reports whether the test reads path.
func (m Miss) Reads(path value.Path) bool { return containsPath(m.reads, path) }

// maxFound bounds Miss.Found.
const maxFound = 4

// Explain returns why a rule that did not fire on env did not.
func (r *Rule) Explain(env *envelope.Envelope) (miss Miss) {
	for _, t := range r.terms {
		if t.holds(&Frame{env: env}) {
			continue
		}
		for i, path := range t.reads {
			if len(miss.Found) < maxFound && !containsPath(t.reads[:min(i, maxHints)], path) {
				miss.Found = append(miss.Found, value.Member{Key: envelope.FormatPath(path), Value: env.Query(path)})
			}
		}
		miss.Test, miss.reads = t.text, t.reads
		break
	}
	return miss
}

func containsPath(paths []value.Path, path value.Path) bool {
	return slices.ContainsFunc(paths, func(p value.Path) bool { return slices.Equal(p, path) })
}

// Peek reads a path as the rule has it: in its output, or else in its view.
func (f *Frame) Peek(path value.Path) value.Value {
	if v := f.Output.At(path); v.Exists() {
		return v
	}
	return f.env.Query(path)
}

// Hints are the paths that rules ask to have kept out of traces.
type Hints struct {
	Redact, Omit []value.Path
}

// maxHints bounds each list.
const maxHints = 256

// All returns both lists as one.
func (h *Hints) All() []value.Path { return slices.Concat(h.Redact, h.Omit) }

// Add adds the values of the options redact and omit: each a path, several
// separated by commas, or an array of them.
func (h *Hints) Add(redact, omit value.Value) { h.Join(Hints{hinted(redact), hinted(omit)}) }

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
}

func hinted(option value.Value) (paths []value.Path) {
	for item := range option.Items() {
		paths = append(paths, hinted(item)...)
	}
	if option.Kind() == value.String {
		for text := range strings.SplitSeq(option.Text(), ",") {
			if path := envelope.ParsePath(strings.TrimSpace(text)); path != nil && len(paths) < maxHints {
				paths = append(paths, path)
			}
		}
	}
	return paths
}
