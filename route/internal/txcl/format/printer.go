package format

import (
	"slices"
	"strings"
)

// maxIndent bounds the levels of indentation, and so how much longer than its source a text can get.
const maxIndent = 16

// printer reads the source in step with what it writes. The tree says which token comes next, and the
// source says which comments and line breaks lie in the gap before it.
type printer struct {
	src     string
	pos     int    // how much of src has been read
	pending string // the part of the next gap that has been read

	out        strings.Builder
	lineIndent int // the level of the line that is being written
	indent     int // the level that a new line would have
}

// token writes the next token, which differs from the source in letter case at most.
func (p *printer) token(text string) {
	p.out.WriteString(text)
	p.pos += len(text)
}

// readGap moves the white space and comments before the next token to pending.
func (p *printer) readGap() {
	rest := strings.TrimLeft(p.src[p.pos:], " \t\n")
	for strings.HasPrefix(rest, "#") {
		_, rest, _ = strings.Cut(rest, "\n")
		rest = strings.TrimLeft(rest, " \t\n")
	}
	end := len(p.src) - len(rest)
	p.pending += p.src[p.pos:end]
	p.pos = end
}

// takeGap returns the lines of the gap before the next token. The first is the rest of the last token's
// line, and the last is what precedes the next token on its own.
func (p *printer) takeGap() []string {
	p.readGap()
	lines := strings.Split(p.pending, "\n")
	p.pending = ""
	return lines
}

// at reports whether the next token starts with a symbol.
func (p *printer) at(symbol string) bool {
	p.readGap()
	return strings.HasPrefix(p.src[p.pos:], symbol)
}

func (p *printer) atLineBreak() bool {
	p.readGap()
	return strings.Contains(p.pending, "\n")
}

// skipComma passes a comma, if one is next, and makes one gap of those on its two sides.
func (p *printer) skipComma() bool {
	if !p.at(",") {
		return false
	}
	p.pos++
	if before := strings.TrimRight(p.pending, " \t"); strings.HasSuffix(before, "\n") &&
		strings.HasPrefix(strings.TrimLeft(p.src[p.pos:], " \t"), "\n") {
		p.pending = strings.TrimSuffix(before, "\n") // A comma that had a line to itself leaves no blank one.
	}
	return true
}

// comma writes a comma directly after the last token, wherever the source has it, and even if it has none.
func (p *printer) comma() {
	p.skipComma()
	p.out.WriteByte(',')
}

// join writes a space, which may be empty, and a token that belongs on the line of the last.
func (p *printer) join(space, token string) {
	p.closeGap(space)
	p.token(token)
}

// closeGap is gap for a place where only a comment may break the line.
func (p *printer) closeGap(space string) {
	p.readGap()
	if !strings.Contains(p.pending, "#") {
		p.pending = ""
	}
	p.gap(space)
}

// gap writes the comments and line breaks before the next token, or a space if there are none.
func (p *printer) gap(space string) { p.gapTo(space, p.indent) }

// gapTo is gap for a token that has a level of its own if it starts a line.
func (p *printer) gapTo(space string, level int) {
	lines := p.takeGap()
	if len(lines) == 1 {
		p.out.WriteString(space)
		return
	}
	p.endLine(lines[0])
	p.commentLines(lines[1:len(lines)-1], p.indent)
	p.startLine(level)
}

// beginDeclaration writes the gap before a declaration, which starts a line, or before the end of the file.
// If apart is set, a blank line separates the declaration and its comments from the one before.
func (p *printer) beginDeclaration(apart bool) {
	lines := p.takeGap()
	atEnd, margin := p.pos == len(p.src), 0
	if last := len(lines) - 1; !atEnd && (last > 0 || p.out.Len() == 0) {
		lines, margin = lines[:last], len(lines[last])
	}
	if p.out.Len() == 0 {
		for len(lines) > 0 && isBlank(lines[0]) {
			lines = lines[1:]
		}
	} else {
		p.endLine(lines[0])
		lines = p.closingComments(lines[1:], margin)
		if apart && !slices.ContainsFunc(lines, isBlank) {
			p.out.WriteByte('\n')
		}
	}
	for atEnd && len(lines) > 0 && isBlank(lines[len(lines)-1]) {
		lines = lines[:len(lines)-1]
	}
	p.commentLines(lines, 0)
	p.lineIndent, p.indent = 0, 1
}

// closingComments writes the comments that end a declaration, such as a clause that is commented out,
// and returns the other lines. They follow it directly, and are indented beyond the next one's margin.
func (p *printer) closingComments(lines []string, margin int) []string {
	n := 0
	for n < len(lines) && strings.IndexByte(lines[n], '#') > margin {
		n++
	}
	p.commentLines(lines[:n], 1)
	return lines[n:]
}

// commentLines writes lines that hold a comment or nothing. Blank lines in a row become one.
func (p *printer) commentLines(lines []string, level int) {
	for i, line := range lines {
		switch {
		case !isBlank(line):
			p.startLine(level)
			p.out.WriteString(strings.Trim(line, " \t") + "\n")
		case i == 0 || !isBlank(lines[i-1]):
			p.out.WriteByte('\n')
		}
	}
}

// endLine ends the line that is being written, with its comment if it has one.
func (p *printer) endLine(comment string) {
	if !isBlank(comment) {
		p.out.WriteString(" " + strings.Trim(comment, " \t"))
	}
	p.out.WriteByte('\n')
}

func (p *printer) startLine(level int) {
	p.lineIndent = level
	p.out.WriteString(strings.Repeat("  ", min(level, maxIndent)))
}

func isBlank(line string) bool { return !strings.Contains(line, "#") }
