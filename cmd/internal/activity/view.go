package activity

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/errlog"
)

const (
	// printedRows and printedCells bound each table where there is no screen to fill.
	printedRows  = 10
	printedCells = 160
	// maxNameCells keeps one device's long name from pushing every row's figures aside.
	maxNameCells = 40
)

// line is text that is safe for a terminal.
type line struct {
	text    string
	heading bool
}

// section is one of a Sample's tables.
type section struct {
	items int
	// weight is its share of a screen's rows.
	weight int
	// lines returns the heading and the first rows, fitted to so many cells.
	lines func(rows, cells int) []string
}

// newSection returns a section in which the column that shrinks says how many items there are, if some are left out.
func newSection[T any](items []T, weight int, columns ...column[T]) section {
	return section{len(items), weight, func(rows, cells int) []string {
		titled := slices.Clone(columns)
		for i, c := range titled {
			if c.shrinks && rows < len(items) {
				titled[i].title += fmt.Sprintf(" (%d of %d)", rows, len(items))
			}
		}
		return table(titled, items[:rows], cells)
	}}
}

// sections returns the tables that have something to show.
func (s *Sample) sections() []section {
	var all []section
	if len(s.Tenants) > 1 { // or the summary says it all
		all = append(all, loadSection("TENANT", s.Tenants, func(l Load) string { return l.Tenant }))
	}
	all = append(all,
		loadSection("STACK", s.Stacks, func(l Load) string { return stackName(l.Tenant, l.Stack) }),
		s.connSection(), s.sinkSection(), s.errorSection())
	return slices.DeleteFunc(all, func(s section) bool { return s.items == 0 })
}

func loadSection(title string, loads []Load, name func(Load) string) section {
	return newSection(loads, 1, []column[Load]{
		{title: title, shrinks: true, text: name},
		{title: "CONNS", right: true, drop: 1, text: func(l Load) string { return strconv.Itoa(l.Conns) }},
		{title: "MSG/S", right: true, text: func(l Load) string { return amount(l.Messages) }},
		{title: "IN/S", right: true, drop: 2, text: func(l Load) string { return byteAmount(l.BytesIn) }},
		{title: "OUT/S", right: true, drop: 3, text: func(l Load) string { return byteAmount(l.BytesOut) }},
		{title: "ERR/S", right: true, text: func(l Load) string { return amount(l.Errors) }},
	}...)
}

func (s *Sample) connSection() section {
	return newSection(s.Conns, 3, []column[Conn]{
		{title: "CONNECTION", shrinks: true, text: func(c Conn) string { return clip(cmp.Or(c.Name, c.ID), maxNameCells) }},
		{title: "MSG/S", right: true, text: func(c Conn) string { return amount(c.Rates.Messages) }},
		{title: "IN/S", right: true, text: func(c Conn) string { return byteAmount(c.Rates.BytesIn) }},
		{title: "OUT/S", right: true, drop: 1, text: func(c Conn) string { return byteAmount(c.Rates.BytesOut) }},
		{title: "STACK", drop: 2, text: func(c Conn) string { return stackName(c.Tenant, c.Stack) }},
		{title: "CLIENT", drop: 3, text: func(c Conn) string { return c.Client }},
		{title: "AGE", right: true, drop: 4, text: func(c Conn) string { return s.age(c.Started) }},
		{title: "ID", drop: 5, text: func(c Conn) string { return c.ID }},
	}...)
}

func (s *Sample) sinkSection() section {
	return newSection(s.Sinks, 1, []column[control.Sink]{
		{title: "SINK", text: func(k control.Sink) string { return qualify(k.Tenant, k.Name) }},
		{title: "PENDING", right: true, text: func(k control.Sink) string { return strconv.FormatInt(k.Pending, 10) }},
		{title: "OLDEST", right: true, drop: 1, text: func(k control.Sink) string { return s.age(k.Oldest) }},
		{title: "REJECTED", right: true, drop: 2, text: func(k control.Sink) string { return strconv.FormatInt(k.Rejected, 10) }},
		{title: "STATE", shrinks: true, text: func(k control.Sink) string { return joinSome(string(k.State), k.Error) }},
	}...)
}

func (s *Sample) errorSection() section {
	return newSection(s.Errors, 1, []column[errlog.Entry]{
		{title: "AGO", right: true, text: func(e errlog.Entry) string { return s.age(e.Time) }},
		{title: "COUNT", right: true, drop: 1, text: func(e errlog.Entry) string { return strconv.FormatInt(e.Count, 10) }},
		{title: "STACK", drop: 3, text: func(e errlog.Entry) string { return stackName(e.Tenant, e.Stack) }},
		{title: "FROM", drop: 2, text: func(e errlog.Entry) string { return clip(cmp.Or(e.Name, e.Client), comfortableCells) }},
		{title: "ERROR", shrinks: true, text: func(e errlog.Entry) string { return joinSome(e.Rule, e.Cause) }},
	}...)
}

// joinSome joins the texts that are not empty.
func joinSome(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), ": ")
}

func stackName(tenant, stack string) string {
	if tenant == "" {
		return cmp.Or(stack, "(no route)")
	}
	return qualify(tenant, cmp.Or(stack, "(any stack)"))
}

func qualify(tenant, name string) string {
	if tenant == route.DefaultTenant {
		return name
	}
	return tenant + ":" + name
}

// age is measured by the daemon's clock, which may differ from this machine's.
func (s *Sample) age(t time.Time) string {
	age := max(s.Time.Sub(t), 0)
	switch {
	case t.IsZero():
		return ""
	case age < 2*time.Minute:
		return fmt.Sprintf("%ds", age/time.Second)
	case age < 2*time.Hour:
		return fmt.Sprintf("%dm", age/time.Minute)
	case age < 48*time.Hour:
		return fmt.Sprintf("%dh", age/time.Hour)
	}
	return fmt.Sprintf("%dd", age/(24*time.Hour))
}

// summary returns the totals, in as many lines of so many cells as they need, and any notes.
func (s *Sample) summary(cells int) []line {
	t := s.Total
	lines := []line{{text: s.Time.Local().Format(time.TimeOnly)}}
	for _, figure := range []string{
		plain.Count(t.Conns, "connection"), amount(t.Messages) + " msg/s",
		byteAmount(t.BytesIn) + "/s in", byteAmount(t.BytesOut) + "/s out", amount(t.Errors) + " errors/s",
	} {
		last := &lines[len(lines)-1]
		if len(last.text+gap+figure) > cells {
			lines = append(lines, line{text: figure})
		} else {
			last.text += gap + figure
		}
	}
	if s.SinksError != "" {
		lines = append(lines, line{text: plain.Line("sinks cannot be read: " + s.SinksError)})
	}
	if len(s.Stacks) == 0 && len(s.Conns) == 0 {
		lines = append(lines, line{}, line{text: "no client has connected yet; `txco status` lists the listeners"})
	}
	return lines
}

func appendSection(lines []line, s section, rows, cells int) []line {
	lines = append(lines, line{})
	for i, text := range s.lines(rows, cells) {
		lines = append(lines, line{text, i == 0})
	}
	return lines
}

// Write prints the Sample as plain text, with the first rows of each table.
func (s *Sample) Write(w io.Writer) error {
	lines := s.summary(printedCells)
	for _, section := range s.sections() {
		lines = appendSection(lines, section, min(section.items, printedRows), printedCells)
	}
	for _, l := range lines {
		if _, err := fmt.Fprintln(w, l.text); err != nil {
			return err
		}
	}
	return nil
}

// fill returns as much of the Sample as a screen of this size holds.
func (s *Sample) fill(cells, height int) []line {
	lines, sections := s.summary(cells), s.sections()
	for i, rows := range shareRows(sections, height-len(lines)) {
		if rows > 0 {
			lines = appendSection(lines, sections[i], rows, cells)
		}
	}
	return lines
}

// shareRows deals out lines to the sections, in turn and by weight, and returns how many rows each has.
func shareRows(sections []section, lines int) []int {
	rows := make([]int, len(sections))
	for dealt := true; dealt; {
		dealt = false
		for i, s := range sections {
			share, overhead := s.weight, 0
			if rows[i] == 0 {
				share, overhead = 1, 2 // a blank line and the heading
			}
			if n := min(share, s.items-rows[i], lines-overhead); n > 0 {
				rows[i] += n
				lines -= n + overhead
				dealt = true
			}
		}
	}
	return rows
}
