package assist

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route/internal/casefile"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/builtin/pack"
	"github.com/txco/txco/route/internal/txcl/syntax"
)

const cursor = "‸"

var kindNames = strings.Fields("none keyword function op option field key variable type word scope rule sink string number regex operator comment")

// A case is a question, and then a stack's files, parted by "--". The first file has the cursor.
func TestCases(t *testing.T) {
	casefile.Run(t, func(t *testing.T, input string) (lines []string) {
		question, files, _ := strings.Cut(input, "\n")
		offset := strings.Index(files, cursor)
		texts := strings.Split(strings.Replace(files, cursor, "", 1), "\n--\n")
		s, text := NewStack(texts, 0), texts[0]
		switch question {
		case "complete": // as an editor would, it keeps those that start with what is typed
			items, span := s.Complete(offset)
			for _, item := range items {
				if strings.HasPrefix(item.Name, text[span.Start:offset]) {
					lines = append(lines, item.Name)
				}
			}
			return []string{strings.TrimSpace(fmt.Sprintf("[%s] %s", text[span.Start:span.End], strings.Join(lines, " ")))}
		case "describe":
			item, span := s.Describe(offset)
			return []string{strings.TrimSpace(fmt.Sprintf("[%s] %s | %s", text[span.Start:span.End], item.Detail, oneLine(item.Doc)))}
		case "signature":
			found := s.Signature(offset)
			if found == nil {
				return []string{"none"}
			}
			active := append(found.Params, Span{})[found.Active]
			return []string{fmt.Sprintf("%s [%s]", found.Detail, found.Detail[active.Start:active.End])}
		case "references":
			for _, r := range s.References(offset) {
				line := 1 + strings.Count(texts[r.File][:r.Start], "\n")
				lines = append(lines, fmt.Sprintf("%d:%d %s defines=%t", r.File, line, texts[r.File][r.Start:r.End], r.Defines))
			}
		case "outline":
			return outlined(Outline(text, "file"), "")
		case "colours":
			for _, c := range Colours(text) {
				lines = append(lines, fmt.Sprintf("%s‹%s›", kindNames[c.Kind], oneLine(text[c.Start:c.End])))
			}
			return []string{strings.Join(lines, " ")}
		default:
			t.Fatalf("unknown question %q", question)
		}
		return lines
	})
}

func outlined(symbols []Symbol, indent string) (lines []string) {
	for _, s := range symbols {
		lines = append(lines, indent+oneLine(kindNames[s.Kind]+" "+s.Name+" "+s.Detail))
		lines = append(lines, outlined(s.Rules, "  ")...)
	}
	return lines
}

func TestEveryEntryOfTheTablesIsDescribed(t *testing.T) {
	var texts []string
	for _, name := range builtin.FunctionNames() {
		texts = append(texts, "EMIT .a = &‸"+name+"(")
	}
	for _, field := range envelope.Fields {
		texts = append(texts, "WHEN @‸"+field.Name)
	}
	for _, layoutType := range pack.Types {
		texts = append(texts, `EMIT .a = &pack("‸`+layoutType.Name)
	}
	for _, op := range builtin.Ops {
		target := strings.Replace(op.Name, builtin.HTTP, "https://example.com", 1)
		texts = append(texts, fmt.Sprintf("EXEC ‸%q", target))
		for _, option := range op.OptionNames() {
			texts = append(texts, fmt.Sprintf("WITH ‸%s = 1 EXEC %q", option, target))
		}
	}
	for _, kind := range builtin.SinkKinds {
		for _, option := range kind.AllOptions() {
			texts = append(texts, fmt.Sprintf("SINK s WITH ‸%s = 1 EXEC %q", option.Name, kind.Example))
		}
	}
	for _, text := range texts {
		item, _ := NewStack([]string{strings.Replace(text, cursor, "", 1)}, 0).Describe(strings.Index(text, cursor))
		if item.Detail == "" || item.Doc == "" || strings.Contains(item.Doc, ".md") {
			t.Errorf("%s is described as %+v", text, item)
		}
	}
}

func TestTheOutlineOfSoundRulesAgreesWithTheParser(t *testing.T) {
	for _, text := range casefile.AllRules(t, "../../..") {
		tree := syntax.Parse(text)
		if tree.Errors != nil {
			continue
		}
		var want, got []syntax.Span
		for _, d := range tree.Decls {
			if span := d.Extent(); span.End > span.Start {
				want = append(want, span)
			}
		}
		for _, d := range read(text).decls {
			got = append(got, syntax.Span{Start: d.first.Start, End: d.last.End})
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s\nhas declarations at %v, not %v", text, want, got)
		}
	}
}

var seeds = []string{
	"# é😀\nDEF &l() = \"n:u8 g:(a:u8 b:bits8)[n]\"\nSCOPE 1\nRULE a WHEN @client.text =~ /a/ SET ._m = &unpack(&l(), x\"00\")\n" +
		"  EMIT ._a = [r.a FOR r IN ._m.g], @tcp.res.state.k = f\"{._m.g[0].b}{{\", @delete = [\"._a\"]",
	"WITH into = \"._x\", headers.\"a.b\" = b64\"a\" EXEC \"txco://kv/get\"\nSINK s WITH secrets.url.secret = \"A\" EXEC \"mqtt://\"",
	"DEF &a() = &a()\nRULE r EMIT ._a = &coalesce(._a, ._a, &match(.s, \"(?P<n>a)\")), .b = ._a.1 + &unpack(&a(), {a: (.c)}.a).z",
}

// askEverything checks that each answer at each offset of a span lies within the text.
func askEverything(t *testing.T, text string, offsets Span) {
	check := func(s Span) {
		if s.Start < 0 || s.Start > s.End || s.End > len(text) {
			t.Fatalf("%v is not within %q", s, text)
		}
	}
	s := NewStack([]string{text}, 0)
	for offset := offsets.Start; offset <= offsets.End; offset++ {
		items, span := s.Complete(offset)
		check(span)
		if items != nil && !span.touches(offset) {
			t.Fatalf("a completion at %d of %q replaces %v", offset, text, span)
		}
		_, span = s.Describe(offset)
		check(span)
		s.Signature(offset)
		for _, r := range s.References(offset) {
			check(r.Span)
		}
	}
	for _, symbol := range Outline(text, "file") {
		check(symbol.Whole)
		check(Span{symbol.Whole.Start, symbol.Heading.Start})
		check(Span{symbol.Heading.End, symbol.Whole.End})
	}
	end := 0
	for _, colour := range Colours(text) {
		check(Span{end, colour.Start})
		check(colour.Span)
		end = colour.End
	}
}

func TestEveryStageOfTyping(t *testing.T) {
	for _, text := range seeds {
		for i := range len(text) {
			askEverything(t, text[:i], Span{i, i})
			askEverything(t, text[:i]+text[i+1:], Span{i, i})
		}
	}
}

func FuzzEveryQuestionAtEveryOffset(f *testing.F) {
	for _, text := range seeds {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = text[:min(len(text), 400)]
		askEverything(t, text, Span{0, len(text)})
	})
}
