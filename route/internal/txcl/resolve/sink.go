package resolve

import (
	"regexp"
	"strings"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/syntax"
)

// Sink is what one SINK means.
type Sink struct {
	syntax.Pos             // of its name
	Span       syntax.Span // of all of it
	Name       string
	With       []Assign
	Exec       *Expr // nil if it has none

	// ResolveSink fills in the rest.
	Kind *builtin.SinkKind // nil after a mistake
	Findings
}

// maxSinkOptions bounds the assignments in a sink's WITH.
const maxSinkOptions = 256

// ResolveSink fills in a lowered sink.
func (s *Stack) ResolveSink(sink *Sink) {
	r := &resolver{Stack: s, Rule: &Rule{Findings: sink.Findings}}
	switch {
	case s.Guard.Boot:
		r.Errorf(sink.Pos, "the boot stack belongs to no tenant, and so has no streams; move this SINK to a tenant's stack")
	case len(sink.With) > maxSinkOptions:
		r.Errorf(sink.Pos, "a sink may have %d options, and this has %d", maxSinkOptions, len(sink.With))
	case sink.Exec == nil:
		r.Errorf(sink.Pos, `sink %s needs EXEC and the URL to deliver to, such as EXEC "https://example.com/records"`, sink.Name)
	default:
		sink.Kind = r.findSinkKind(sink.Exec)
		for _, option := range sink.With {
			r.constant(option)
		}
	}
	sink.Findings = r.Findings
}

// constant resolves the value of a sink's option, which may read no path.
func (r *resolver) constant(option Assign) {
	paths := option.Value.Paths()
	if paths == nil {
		r.expr(option.Value)
		paths = option.Value.Paths() // those that its functions read
	}
	if paths == nil {
		return
	}
	hint := ""
	switch option.Target.Keys[0] {
	case "key":
		hint = `; to name a path in the record, put it in quotes: "` + envelope.FormatPath(paths[0]) + `"`
	case "topic":
		hint = `; an MQTT topic names a key of the record in a plain string, as in "fleet/{id}"`
	}
	r.Errorf(option.Value.Pos, "a sink's options are constant, and so cannot read a path%.200s", hint)
}

var urlScheme = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]{0,39})://`)

// findSinkKind repeats no more of a URL than its scheme, since the rest may hold a password.
func (r *resolver) findSinkKind(url *Expr) *builtin.SinkKind {
	var schemes []string
	for _, kind := range builtin.SinkKinds {
		for _, scheme := range kind.Schemes {
			schemes = append(schemes, scheme+"://")
		}
	}
	match := urlScheme.FindStringSubmatch(url.Value.Text())
	if match == nil {
		r.Errorf(url.Pos, "a sink's EXEC takes a URL that starts with %s", builtin.Either(schemes))
		return nil
	}
	kind := builtin.LookupSinkKind(strings.ToLower(match[1]))
	if kind == nil {
		hint := syntax.Suggest("", match[0], schemes).Or(": a sink's EXEC takes " + builtin.Either(schemes))
		r.Errorf(url.Pos, "unknown scheme %q%s", match[1], hint)
	}
	return kind
}
