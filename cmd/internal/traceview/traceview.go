// Package traceview shows the trace of a run to a person.
package traceview

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route"
)

// Write shows one run, and a blank line, in a single write. Nothing that it
// writes can act on a terminal.
func Write(w io.Writer, t route.Trace) {
	var b strings.Builder
	line := func(format string, args ...any) {
		b.WriteString(strings.TrimRight(plain.Line(fmt.Sprintf(format, args...)), " ") + "\n")
	}
	if t.Missed > 0 {
		line("(missed %s)", plain.Count(int(t.Missed), "run"))
	}
	line("%s  %s  %s  %s", t.Time.Local().Format("15:04:05.000"), stack(t.Target), client(t), event(t))
	if t.Note != "" {
		line("  %s", t.Note)
		fmt.Fprintln(w, b.String())
		return
	}
	if t.Framing != "" {
		line("  cut by %s", t.Framing)
	}

	stageWidth, nameWidth := widths(t)
	for _, scope := range t.Scopes {
		stage := stageName(t, scope)
		for _, rule := range scope.Rules {
			name := "- " + rule.Name
			if rule.Error != "" {
				name = "! " + rule.Name
			} else if rule.Fired {
				name = "+ " + rule.Name
			}
			for _, detail := range details(rule) {
				line("  %-*s  %-*s  %s", stageWidth, stage, nameWidth+2, name, quotedHex.ReplaceAllString(detail, `x"$1"`))
				stage, name = "", ""
			}
		}
	}
	if t.Truncated {
		line("  (some rules are not shown: the run was stopped within a scope, or did more than a trace holds)")
	}
	for _, notice := range t.Notices {
		line("  %s", notice)
	}
	if t.Status == "exhausted" {
		line("  %s", t.Result)
	}
	status := t.Status
	if t.Error != "" {
		status += " (" + t.Error + ")"
	}
	line("  %s, fuel %d, %s", status, t.Fuel, duration(t.DurationUS))
	fmt.Fprintln(w, b.String())
}

func stack(t route.Target) string {
	if t.Tenant == "" || t.Tenant == route.DefaultTenant {
		return t.Stack
	}
	return t.Tenant + ":" + t.Stack
}

// client is the address, and the connection's name if it has one.
func client(t route.Trace) string {
	if t.Name == "" {
		return t.Client
	}
	return t.Client + " (" + t.Name + ")"
}

func event(t route.Trace) string {
	switch {
	case t.Phase == "message" && t.Subject != "":
		return "message on " + strconv.Quote(t.Subject) + ": " + input(t)
	case t.Phase == "message":
		return "message: " + input(t)
	case t.Phase != "":
		return t.Phase + " " + strconv.Quote(t.Subject)
	case t.Connect:
		return "connect"
	case t.NoteKind == route.NoteSent && t.SentHidden:
		return "sent " + plain.Count(t.SentSize, "byte")
	case t.NoteKind == route.NoteSent:
		return fmt.Sprintf("sent %.1000q", t.Sent)
	case t.Note != "":
		return "no message"
	case t.Line == "" && !t.LineHidden:
		return t.Source + " event"
	}
	return input(t)
}

func input(t route.Trace) string {
	switch {
	case t.LineHidden:
		return "(line hidden)"
	case t.LineHex != "":
		return `x"` + t.LineHex + `"`
	}
	if text := strings.TrimRight(t.Line, "\r\n"); strings.HasPrefix(text, "{") && json.Valid([]byte(text)) {
		return text
	}
	return strconv.Quote(t.Line)
}

// stageName is a scope's number, after its stack if the run has left its own.
func stageName(t route.Trace, scope route.TraceScope) string {
	if number, ok := strings.CutPrefix(scope.Stage, t.Stack+"/"); ok && !strings.Contains(number, "/") {
		return number
	}
	return scope.Stage
}

func widths(t route.Trace) (stage, name int) {
	for _, scope := range t.Scopes {
		stage = max(stage, len(stageName(t, scope)))
		for _, rule := range scope.Rules {
			name = max(name, len(rule.Name))
		}
	}
	return stage, name
}

// details returns one or more lines about a rule.
func details(r route.TraceRule) (lines []string) {
	if r.Fired {
		lines = outcome(r)
	} else {
		lines = []string{r.Why}
	}
	for _, call := range r.Calls {
		lines = append(lines, "called "+call)
	}
	return lines
}

// outcome returns one or more lines about what a rule that fired did.
func outcome(r route.TraceRule) (lines []string) {
	if r.Op != "" && r.WaitedUS > 0 {
		lines = append(lines, fmt.Sprintf("EXEC %s, waited %s", r.Op, duration(r.WaitedUS)))
	} else if r.Op != "" {
		lines = append(lines, "EXEC "+r.Op)
	}
	lines = appendWrites(lines, "", r.Wrote)
	if r.Error != "" {
		lines = append(lines, "failed: "+r.Error)
	}
	if lines == nil {
		return []string{"wrote nothing"}
	}
	return lines
}

// quotedHex is how JSON holds the literal that a trace has for a binary value.
var quotedHex = regexp.MustCompile(`"x\\"([0-9a-f ]+)\\""`)

var bareKey = regexp.MustCompile(`^[\w-]+$`)

// appendWrites adds what is below path as assignments. Only the @ fields are
// taken apart: a rule's own values are easier to read whole.
func appendWrites(lines []string, path string, v json.RawMessage) []string {
	var members map[string]json.RawMessage
	descend := path == "" || strings.HasPrefix(path+".", "._txc.")
	if !descend || json.Unmarshal(v, &members) != nil || len(members) == 0 {
		if path == "" {
			return lines
		}
		if field, ok := strings.CutPrefix(path, "._txc."); ok {
			path = "@" + field
		}
		return append(lines, path+" = "+string(v))
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		segment := key
		if !bareKey.MatchString(key) {
			segment = strconv.Quote(key)
		}
		lines = appendWrites(lines, path+"."+segment, members[key])
	}
	return lines
}

func duration(microseconds int64) time.Duration {
	d := time.Duration(microseconds) * time.Microsecond
	if d >= time.Millisecond {
		return d.Round(100 * time.Microsecond)
	}
	return d
}
