package builtin_test

import (
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/builtin/pack"
)

var update = flag.Bool("update", false, "rewrite the manual's tables of functions, layout types, ops, sinks and fields")

// TestTheManualShowsTheTables compares each marked part of the manual with what the code's tables say.
func TestTheManualShowsTheTables(t *testing.T) {
	ofConnection := func(f envelope.Field) bool { return f.Path()[1] == "client" || f.Path()[1] == "tcp" }
	for _, part := range []struct{ page, name, text string }{
		{"txcl.md", "functions", functions()},
		{"txcl.md", "layout types", layoutTypes()},
		{"txcl.md", "run facts", fields("Field", "Value", func(f envelope.Field) bool { return !f.Verdict && !ofConnection(f) })},
		{"txcl.md", "verdicts", fields("Field", "Effect", func(f envelope.Field) bool { return f.Verdict })},
		{"listeners.md", "connection facts", fields("Fact", "Value", func(f envelope.Field) bool { return !f.Verdict && ofConnection(f) })},
		{"ops.md", "kv ops", ops(t, "txco://kv/")},
		{"ops.md", "aes ops", ops(t, "txco://aes/")},
		{"ops.md", "http options", options(t, builtin.LookupOp("https://example.com/").Options)},
		{"sinks.md", "sink options", sinks()},
		{"topics.md", "tcp ops", ops(t, "txco://tcp/")},
	} {
		path := "../../../../docs/" + part.page
		page, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		begin, end := "<!-- generated: "+part.name+" -->\n", "<!-- end -->\n"
		before, rest, _ := strings.Cut(strings.ReplaceAll(string(page), "\r\n", "\n"), begin)
		got, after, marked := strings.Cut(rest, end)
		want := "\n" + strings.ReplaceAll(part.text, "]("+part.page+"#", "](#") + "\n"
		switch {
		case !marked:
			t.Errorf("%s lacks %q, or %q after it", part.page, begin, end)
		case *update:
			if err := os.WriteFile(path, []byte(before+begin+want+end+after), 0o644); err != nil {
				t.Fatal(err)
			}
		case got != want:
			t.Errorf("%s differs from the code in its %s; change the Doc in the code, and run: go test ./route/internal/txcl/builtin -update", part.page, part.name)
		}
	}
}

func TestEveryEntryIsDescribed(t *testing.T) {
	docs := map[string]string{}
	for _, name := range builtin.FunctionNames() {
		docs["&"+name] = builtin.Lookup(name).Doc
	}
	for _, op := range builtin.Ops {
		docs[op.Name] = op.Doc
		for _, name := range op.OptionNames() {
			docs[op.Name+" "+name] = op.Option(name).Doc
		}
	}
	for _, kind := range builtin.SinkKinds {
		for _, option := range kind.AllOptions() {
			docs[kind.Name+" "+option.Name] = option.Doc
		}
	}
	for _, f := range envelope.Fields {
		docs["@"+f.Name] = f.Doc
	}
	unfit := regexp.MustCompile(`^$|[|\n]|\]\(#`)
	for name, doc := range docs {
		if unfit.MatchString(doc) {
			t.Errorf("%s needs a Doc that fits a table's cell, and whose links name their page: %q", name, doc)
		}
	}
}

func code(text string) string { return "`" + text + "`" }

func row(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func heading(titles ...string) string {
	return row(titles...) + strings.Repeat("|---", len(titles)) + "|\n"
}

func functions() (text string) {
	for _, group := range builtin.Groups {
		text += heading(group.Title, "Result")
		for _, fn := range group.Functions {
			text += row(code(fn.Signature()), fn.Doc)
		}
		text += "\n"
	}
	var lenient []string
	for _, name := range builtin.FunctionNames() {
		if builtin.Lookup(name).Lenient {
			lenient = append(lenient, code("&"+name))
		}
	}
	return text + "To get `null` where the plain function would fail, call\n" + builtin.Either(lenient) + ".\n"
}

// layoutTypes returns a table in which neighbours with the same Doc share a row.
func layoutTypes() string {
	text := heading("Type", "Is")
	var examples []string
	for i, t := range pack.Types {
		examples = append(examples, code(t.Example()))
		if i+1 == len(pack.Types) || pack.Types[i+1].Doc != t.Doc {
			text += row(strings.Join(examples, " "), t.Doc)
			examples = nil
		}
	}
	return text
}

func fields(title, meaning string, wanted func(envelope.Field) bool) string {
	text := heading(title, meaning)
	for _, f := range envelope.Fields {
		if wanted(f) {
			text += row(code("@"+f.Name), f.Doc)
		}
	}
	return text
}

// ops returns a table of the ops whose names have a prefix, and one of their options.
func ops(t *testing.T, prefix string) string {
	text := heading(code(prefix+"…"), "Options", "Does")
	var all []builtin.Param
	for _, op := range builtin.Ops {
		name, wanted := strings.CutPrefix(op.Name, prefix)
		if !wanted {
			continue
		}
		var names []string
		for _, option := range op.Options {
			if slices.Index(op.OneOf, option.Name) > 0 {
				names[len(names)-1] += " or " + code(option.Name)
			} else {
				names = append(names, code(option.Name))
			}
		}
		text += row(code(name), strings.Join(names, ", "), op.Doc)
		all = append(all, op.Options...)
	}
	return text + "\n" + options(t, all)
}

// sinks returns a table of the kinds of sink, and one of their options.
func sinks() string {
	kinds, options := heading("Kind", "`EXEC`"), heading("Option", "For", "Meaning")
	add := func(title string, list []builtin.Param) {
		for _, option := range list {
			doc := option.Doc
			if !option.Optional {
				doc += ". Required"
			}
			options += row(code(option.Name), title, doc)
		}
	}
	add("All", builtin.CommonSinkOptions)
	for _, kind := range builtin.SinkKinds {
		kinds += row(kind.Title, code(strings.Join(kind.Schemes, "://`, `")+"://"))
		add(kind.Title, kind.Options)
	}
	return kinds + "\n" + options
}

func options(t *testing.T, list []builtin.Param) string {
	text, docs := heading("Option", "Meaning"), map[string]string{}
	for _, option := range list {
		if doc, seen := docs[option.Name]; !seen {
			text += row(code(option.Name), option.Doc)
		} else if doc != option.Doc {
			t.Errorf("the option %s has one row, but two Docs", option.Name)
		}
		docs[option.Name] = option.Doc
	}
	return text
}
