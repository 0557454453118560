package syntax

func (p *parser) sinkHeading() {
	sink := new(Sink)
	p.begin(sink, &sink.Span, &sink.Clauses)
	p.headingName(&sink.Name, "SINK", "db")
}

// checkSinkClause fails unless the token in hand starts a clause that a SINK may have.
func (p *parser) checkSinkClause() {
	switch {
	case p.at("WITH", "EXEC"):
	case p.at(clauseKeywords...):
		keyword := p.advance()
		p.failAt(keyword.Pos, "a SINK takes only WITH and EXEC, and delivers every record of its stream; a rule after it starts with RULE and a name, and not with %s", keyword.text)
	default:
		p.expectedWith("WITH or EXEC", p.clauseHint())
	}
}
