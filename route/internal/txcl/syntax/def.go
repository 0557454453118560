package syntax

// maxParams bounds the parameters of a function.
const maxParams = 64

func (p *parser) definition() {
	const form = "; write DEF &name(a, b) = value"
	def := new(Def)
	p.begin(def, &def.Span, nil)
	p.advance()
	p.expect("&", form)
	name := p.name("a function's name")
	def.Name = &name
	if len(name.Text) > maxNameBytes {
		p.failAt(name.Start, "a function's name may have %d letters, digits and _", maxNameBytes)
	}
	p.expect("(", form)
	for more := !p.at(")"); more; more = p.accept(",") {
		if len(def.Params) == maxParams {
			p.failAt(p.tok.Pos, "a function may have %d parameters; pass a list or an object", maxParams)
		}
		def.Params = append(def.Params, &Variable{p.name("a parameter's name, which is a plain word and no keyword")})
	}
	p.expect(")", form)
	p.expect("=", form)
	body := p.expression()
	if !p.atClauseEnd() {
		p.expectedWith("the end of the function, whose body is one value", p.clauseHint())
	}
	def.Body = body
}
