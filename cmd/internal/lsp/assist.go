package lsp

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/txco/txco/route/lang/assist"
)

// assist reads the stack that holds a document. It also returns the stack's files, in the assistant's order.
func (s *server) assist(doc *document) (*assist.Stack, []*document) {
	p := s.snapshot().stackOf(doc)
	var docs []*document
	for _, f := range p.sources[0].Files {
		docs = append(docs, p.document(p.file(p.sources[0].Name, f.Path), f.Text))
	}
	if !slices.Contains(docs, doc) {
		docs = append(docs, doc)
	}
	var texts []string
	for _, d := range docs {
		texts = append(texts, d.text)
	}
	return assist.NewStack(texts, slices.Index(docs, doc)), docs
}

var completionKinds = map[assist.Kind]int{
	assist.Keyword:  completionKeyword,
	assist.Function: completionFunction,
	assist.Op:       completionModule,
	assist.Option:   completionProperty,
	assist.Field:    completionConstant,
	assist.Key:      completionField,
	assist.Variable: completionVariable,
	assist.Type:     completionStruct,
	assist.Word:     completionValue,
}

func markdown(text string) markup {
	if text == "" {
		return markup{}
	}
	return markup{"markdown", text}
}

func (s *server) complete(doc *document, p queryParams) []completionItem {
	assistant, _ := s.assist(doc)
	offset := doc.offset(p.Position)
	found, span := assistant.Complete(offset)
	replaced, items := doc.between(span.Start, span.End), []completionItem{}
	if replaced.Start.Line != replaced.End.Line { // which the protocol forbids
		return items
	}
	for _, item := range found {
		items = append(items, completionItem{item.Name, completionKinds[item.Kind], item.Detail, markdown(item.Doc), textEdit{replaced, item.Name}})
	}
	return items
}

func (s *server) hover(doc *document, p queryParams) *hover {
	assistant, _ := s.assist(doc)
	item, span := assistant.Describe(doc.offset(p.Position))
	if item.Detail == "" {
		return nil
	}
	return &hover{markdown("```\n" + item.Detail + "\n```\n" + item.Doc), doc.between(span.Start, span.End)}
}

func (s *server) signature(doc *document, p queryParams) *signatureHelp {
	assistant, _ := s.assist(doc)
	found := assistant.Signature(doc.offset(p.Position))
	if found == nil {
		return nil
	}
	shown := signature{Label: found.Detail, Documentation: markdown(found.Doc)}
	for _, param := range found.Params { // a signature is ASCII, so its offsets need no conversion
		shown.Parameters = append(shown.Parameters, parameter{[2]int{param.Start, param.End}})
	}
	return &signatureHelp{[]signature{shown}, found.Active}
}

func (s *server) definition(doc *document, p queryParams) []location {
	return s.locate(doc, p.Position, func(defines bool) bool { return defines })
}

func (s *server) references(doc *document, p queryParams) []location {
	return s.locate(doc, p.Position, func(defines bool) bool { return !defines || p.Context.IncludeDeclaration })
}

func (s *server) locate(doc *document, at position, wanted func(defines bool) bool) (found []location) {
	assistant, docs := s.assist(doc)
	for _, r := range assistant.References(doc.offset(at)) {
		if holder := docs[r.File]; wanted(r.Defines) {
			found = append(found, location{holder.uri, holder.between(r.Start, r.End)})
		}
	}
	return found
}

var symbolKinds = map[assist.Kind]int{
	assist.Scope:    symbolNamespace,
	assist.Rule:     symbolEvent,
	assist.Function: symbolFunction,
	assist.Sink:     symbolInterface,
}

func (s *server) outline(doc *document, _ queryParams) []symbol {
	ruleName := strings.TrimSpace(strings.TrimSuffix(filepath.Base(doc.file), ".txcl"))
	return doc.symbols(assist.Outline(doc.text, cmp.Or(ruleName, "rule")))
}

func (d *document) symbols(outline []assist.Symbol) (symbols []symbol) {
	for _, s := range outline {
		symbols = append(symbols, symbol{
			Name:           s.Name,
			Detail:         s.Detail,
			Kind:           symbolKinds[s.Kind],
			Range:          d.between(s.Whole.Start, s.Whole.End),
			SelectionRange: d.between(s.Heading.Start, s.Heading.End),
			Children:       d.symbols(s.Rules),
		})
	}
	return symbols
}
