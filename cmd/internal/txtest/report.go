package txtest

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/cmd/internal/traceview"
	"github.com/txco/txco/route"
)

// Report shows each step that failed as a diff: "-" is what the transcript
// expects, and "+" what happened instead. withTraces adds the runs of those steps.
func (r *Result) Report(w io.Writer, withTraces bool) {
	t := r.transcript
	row := func(number, mark, text string) { fmt.Fprintf(w, "%6s %s %s\n", number, mark, plain.Line(text)) }
	for _, f := range r.failures {
		fmt.Fprintf(w, "%s:%d: - expected, + got\n", plain.Line(t.name), f.edits[0].line)
		edits := f.edits
		for n, last := f.step.line, f.step.lastLine(); n <= last; n++ {
			var removed bool
			var added []string
			removed, added, edits = editsAt(n, edits)
			if removed {
				row(strconv.Itoa(n), "-", t.text(n))
			} else {
				row(strconv.Itoa(n), " ", t.text(n))
			}
			for _, text := range added {
				row("", "+", text)
			}
		}
		if f.ended != nil {
			row("", " ", "(the connection failed: "+f.ended.Error()+")")
		}
		for _, trace := range f.traces {
			if withTraces {
				traceview.Write(w, trace)
				continue
			}
			for _, note := range RuleFailures(trace) {
				row("", " ", "("+note+")")
			}
		}
	}
	for _, n := range r.notes {
		fmt.Fprintf(w, "%s:%d: note: %s\n", plain.Line(t.name), n.line, plain.Line(n.String()))
	}
	for _, loss := range r.losses {
		fmt.Fprintf(w, "%s: note: %s\n", plain.Line(t.name), plain.Line(loss))
	}
}

// RuleFailures says which rules failed in a run, and why.
func RuleFailures(trace route.Trace) (notes []string) {
	for _, scope := range trace.Scopes {
		for _, rule := range scope.Rules {
			if rule.Error != "" {
				notes = append(notes, fmt.Sprintf("rule %s of %s failed: %s", rule.Name, scope.Stage, rule.Error))
			}
		}
	}
	if refused(trace) || trace.Unhandled {
		notes = append(notes, trace.Error)
	}
	return notes
}

// refused reports whether a run came to an end and what it wrote was then refused as
// invalid. A transcript may expect an unhandled failure, but never that.
func refused(trace route.Trace) bool {
	return trace.Status == "error" && trace.Error != "" && !trace.Unhandled
}

// editsAt takes the edits of line n from the front of edits.
func editsAt(n int, edits []edit) (removed bool, added []string, rest []edit) {
	for ; len(edits) > 0 && edits[0].line == n; edits = edits[1:] {
		removed = removed || edits[0].remove
		if edits[0].text != "" {
			added = append(added, edits[0].text)
		}
	}
	return removed, added, edits
}

// Updated returns the transcript with what happened in place of what was expected.
// Every other line stays byte for byte, and new ones end as the first line does.
func (r *Result) Updated() []byte {
	var edits []edit
	for _, f := range r.failures {
		edits = append(edits, f.edits...)
	}
	lines, eol := r.transcript.lines, "\n"
	if strings.HasSuffix(lines[0], "\r\n") {
		eol = "\r\n"
	}
	var b strings.Builder
	var unended string // what the file's last line lacks
	for i, line := range lines {
		var removed bool
		var added []string
		removed, added, edits = editsAt(i+1, edits)
		if !strings.HasSuffix(line, "\n") {
			unended = eol
		}
		if !removed {
			b.WriteString(line + unended)
		}
		indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
		for _, text := range added {
			b.WriteString(indent + text + eol)
		}
	}
	return []byte(strings.TrimSuffix(b.String(), unended))
}
