package txtest

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// record is one that a rule appended, or that a transcript expects.
type record struct {
	stream string
	text   string // JSON
	value  any
}

type wantedRecord struct {
	line int
	record
}

func parseAppend(line int, text string) (*wantedRecord, error) {
	stream, value := cutWord(text)
	if stream == "" || strings.ContainsAny(stream[:1], `{["`) {
		return nil, errors.New(`write append STREAM [VALUE], as in: append positions {"id":7}`)
	}
	value, err := asJSON(cmp.Or(value, wildcard))
	if err != nil {
		return nil, err
	}
	return &wantedRecord{line, newRecord(stream, value)}, nil
}

// In a record, a byte that is not UTF-8 is an escape from \udc80 to \udcff. Package json reads all of
// those alike, so a decoded record has a private character in the place of each.
const privateOffset = 0x100000

var (
	jsonEscape   = regexp.MustCompile(`(?i)\\(ud[89ab]..\\ud[c-f]..|u(dc[89a-f].)|.)`)
	privateBytes = regexp.MustCompile(`[\x{10dc80}-\x{10dcff}]`)
)

func newRecord(stream, text string) record {
	decodable := jsonEscape.ReplaceAllStringFunc(text, func(escape string) string {
		code, err := strconv.ParseUint(jsonEscape.FindStringSubmatch(escape)[2], 16, 16)
		if err != nil {
			return escape
		}
		return string(rune(privateOffset + code))
	})
	return record{stream, text, decode(decodable)}
}

func (w *wantedRecord) accepts(r record) bool {
	return w.stream == r.stream && matchJSON(w.value, r.value)
}

// expectation returns the line that expects r, with those of old's wildcards that still fit.
func (r record) expectation(old record) string {
	text := r.text
	if strings.Contains(old.text, wildcard) {
		text = privateBytes.ReplaceAllStringFunc(encode(mendJSON(old.value, r.value)), func(private string) string {
			return fmt.Sprintf(`\u%04x`, []rune(private)[0]-privateOffset)
		})
	}
	if r.stream == answerStream {
		return "answer " + text
	}
	return "append " + r.stream + " " + text
}

func (s *step) compareRecords(got []record) (edits []edit) {
	met := map[*wantedRecord]bool{}
	var unexpected []record
	for i, owner := range pair(s.appends, got, (*wantedRecord).accepts) {
		met[owner] = true
		if owner == nil {
			unexpected = append(unexpected, got[i])
		}
	}
	for _, w := range s.appends {
		if met[w] {
			continue
		}
		e := edit{line: w.line, remove: true}
		if len(unexpected) > 0 {
			// The one that it most likely meant: of the same stream, or else any left over.
			meant := max(slices.IndexFunc(unexpected, func(r record) bool { return r.stream == w.stream }), 0)
			e.text = unexpected[meant].expectation(w.record)
			unexpected = slices.Delete(unexpected, meant, meant+1)
		}
		edits = append(edits, e)
	}
	for _, r := range unexpected {
		edits = append(edits, edit{line: s.lastEffectLine(), text: r.expectation(record{})})
	}
	return edits
}
