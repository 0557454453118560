package txcl

import (
	"fmt"
	"slices"

	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

// maxCompared bounds the sinks, and the streams, whose names are compared with one another.
const maxCompared = 100

// sinkStream is where a sink names its stream. Only all the stacks together show whether that is misspelt.
type sinkStream struct {
	name  string
	place Diagnostic // with no Message
}

func (b *builder) noteSinkStream(src *source, tree *resolve.Sink, name string) {
	if b.options.Stored || len(b.stack.sinkStreams) >= maxCompared {
		return
	}
	for _, a := range tree.With {
		if slices.Equal(a.Target.Keys, value.Path{"stream"}) {
			place := diagnose(src.path, src.text, syntax.Errorf(a.Value.Pos, "%s", syntax.DidYouMean(name, name)))
			place.Stack, place.Warning = b.stack.Name, true
			b.stack.sinkStreams = append(b.stack.sinkStreams, sinkStream{name, place})
		}
	}
}

// MisspeltStreams warns of each sink whose stream none of the stacks appends to, if one appends to a
// stream of nearly that name. Any other name may be that of a stream which is filled elsewhere. A stack may be nil.
func MisspeltStreams(stacks []*Stack) (warnings []Diagnostic) {
	var appended []string
	var sinks []sinkStream
	for _, s := range stacks {
		if s == nil || slices.Contains(s.Appends, "") { // it may append to any stream
			return nil
		}
		appended = append(appended, s.Appends...)
		sinks = append(sinks, s.sinkStreams...)
	}
	slices.Sort(appended)
	appended = slices.Compact(appended)
	if len(appended) > maxCompared || len(sinks) > maxCompared {
		return nil
	}
	for _, sink := range sinks {
		meant := syntax.Closest(sink.name, appended)
		if meant == "" || slices.Contains(appended, sink.name) {
			continue
		}
		d := sink.place
		d.Message = fmt.Sprintf("none of these rules appends to the stream %q; did you mean %q?", sink.name, meant)
		if d.Fix != nil {
			d.Fix = &Fix{d.Fix.Line, d.Fix.Column, d.Fix.Old, meant}
		}
		warnings = append(warnings, d)
	}
	return warnings
}
