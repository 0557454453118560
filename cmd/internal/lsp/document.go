package lsp

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

// encoding names the units in which a position counts along its line.
type encoding string

const (
	utf8Units  encoding = "utf-8"
	utf16Units encoding = "utf-16"
)

func (e encoding) count(text string) (units int) {
	if e == utf8Units {
		return len(text)
	}
	for i := range len(text) { // by bytes, since the text may start or end within a character
		if c := text[i]; c >= 0xf0 {
			units += 2
		} else if utf8.RuneStart(c) {
			units++
		}
	}
	return units
}

const byteOrderMark = "\ufeff"

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// document is one version of a file. It never changes.
type document struct {
	uri, file string
	version   *int   // nil unless the editor has it open
	raw       string // as the editor has it
	text      string // with no byte-order mark, and with LF alone; offsets count its bytes

	units      encoding
	markUnits  int // that a byte-order mark takes up in the first line
	lineStarts []int
	blockUnits []int // those before each block, so that a position in a long line is quick to find
}

const blockBytes = 256

func newDocument(uri, raw string, units encoding) *document {
	d := &document{uri: uri, file: fileName(uri), raw: raw, text: clean(raw), units: units, lineStarts: []int{0}}
	if strings.HasPrefix(raw, byteOrderMark) {
		d.markUnits = units.count(byteOrderMark)
	}
	for i := range len(d.text) {
		if d.text[i] == '\n' {
			d.lineStarts = append(d.lineStarts, i+1)
		}
	}
	d.blockUnits = make([]int, 1+len(d.text)/blockBytes)
	for i := 1; i < len(d.blockUnits); i++ {
		d.blockUnits[i] = d.blockUnits[i-1] + units.count(d.text[(i-1)*blockBytes:i*blockBytes])
	}
	return d
}

func (d *document) unitsBefore(offset int) int {
	block := offset / blockBytes
	return d.blockUnits[block] + d.units.count(d.text[block*blockBytes:offset])
}

func clean(raw string) string { return lineEnds.Replace(strings.TrimPrefix(raw, byteOrderMark)) }

// offset converts a position. One beyond its line or the text means the end of that.
func (d *document) offset(p position) int {
	if p.Line == 0 {
		p.Character -= d.markUnits
	}
	return d.seek(p.Line, p.Character, d.units.count)
}

// offsetOfColumn converts a diagnostic's line and column, which count from 1, the latter in characters.
func (d *document) offsetOfColumn(line, column int) int {
	return d.seek(line-1, column-1, utf8.RuneCountInString)
}

func (d *document) seek(line, units int, count func(string) int) int {
	if line >= len(d.lineStarts) {
		return len(d.text)
	}
	start := d.lineStarts[max(line, 0)]
	for i, r := range d.text[start:] {
		units -= count(string(r))
		if units < 0 || r == '\n' {
			return start + i
		}
	}
	return len(d.text)
}

func (d *document) position(offset int) position {
	offset = min(offset, len(d.text))
	next, _ := slices.BinarySearch(d.lineStarts, offset+1)
	p := position{Line: next - 1, Character: d.unitsBefore(offset) - d.unitsBefore(d.lineStarts[next-1])}
	if p.Line == 0 {
		p.Character += d.markUnits
	}
	return p
}

func (d *document) between(start, end int) textRange {
	return textRange{d.position(start), d.position(end)}
}

// fileName returns the file that a URI names, or the URI itself if it names none, as for an untitled buffer.
func fileName(uri string) string {
	u, err := url.Parse(uri)
	if err != nil || u.Scheme != "file" {
		return uri
	}
	name := u.Path
	if u.Host != "" && u.Host != "localhost" {
		name = "//" + u.Host + name
	} else if onDrive := strings.TrimPrefix(name, "/"); filepath.VolumeName(onDrive) != "" {
		name = onDrive
	}
	return filepath.Clean(filepath.FromSlash(name))
}

func fileURI(name string) string {
	u := url.URL{Scheme: "file", Path: "/" + strings.TrimLeft(filepath.ToSlash(name), "/")}
	if strings.HasPrefix(name, `\\`) { // a Windows share
		u.Host, u.Path, _ = strings.Cut(u.Path[1:], "/")
	}
	return u.String()
}
