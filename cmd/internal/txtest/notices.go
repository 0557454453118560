package txtest

import (
	"slices"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/errlog"
)

// maxNotes is how many unexpected notices of one step are shown.
const maxNotes = 10

// wantedNotice is a report or unhandled line. A notice that no line expects fails nothing.
type wantedNotice struct {
	line int
	kind errlog.Kind
	text pattern
}

func (w *wantedNotice) accepts(n route.Notice) bool {
	return w.kind == n.Kind && w.text.matches(pattern{text: plain.Line(n.Text)})
}

// unexpectedNotices returns those that no line of the step accepts.
func (s *step) unexpectedNotices(got []route.Notice) []route.Notice {
	return slices.DeleteFunc(slices.Clone(got), func(n route.Notice) bool {
		return slices.ContainsFunc(s.notices, func(w *wantedNotice) bool { return w.accepts(n) })
	})
}

func (s *step) compareNotices(got []route.Notice) (edits []edit) {
	unexpected := s.unexpectedNotices(got)
	for _, w := range s.notices {
		if slices.ContainsFunc(got, w.accepts) {
			continue
		}
		e := edit{line: w.line, remove: true}
		if i := slices.IndexFunc(unexpected, func(n route.Notice) bool { return n.Kind == errlog.Reported }); i >= 0 {
			e.text = "report " + plain.Line(unexpected[i].Text)
			unexpected = slices.Delete(unexpected, i, i+1)
		}
		edits = append(edits, e)
	}
	return edits
}
