package route

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/internal/engine"
	"github.com/txco/txco/route/internal/envelope"
	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/value"
)

// Report tells the connection's tenant of an error. Reports with one cause count as
// repeats, so what varies between them belongs in detail. Either may quote a value,
// in double quotes: a stack that redacts anything is shown no such value.
func (s *Session) Report(kind errlog.Kind, cause, detail string) {
	if s.tenantDeleted() {
		return
	}
	if s.redacts.Load() {
		cause, detail = conceal(cause), conceal(detail)
	}
	s.router.report(&s.facts, s.Name(), errlog.Report{Kind: kind, Cause: cause, Detail: detail})
}

func (r *Router) report(conn *envelope.Conn, name string, report errlog.Report) {
	report.Tenant, report.Stack = conn.Tenant, conn.Stack
	report.Conn, report.Name, report.Client = conn.ID, name, conn.Client
	r.options.Errors.Add(report)
}

// reportRun reports all that went wrong in a run, whose data may be secret if it redacts.
func (r *Router) reportRun(m *engine.Machine, redacts bool) {
	if err := m.Env.NotJSON(); err != nil {
		if cause, detail := explainJSON(m.Env.JSONText(), err); cause != "" {
			r.report(m.Env.Conn, m.Env.Name, errlog.Report{Kind: errlog.JSON, Cause: cause, Detail: detail})
		}
	}
	for _, p := range m.Problems {
		report := errlog.Report{Kind: p.Kind, Rule: p.Rule, Cause: p.Err.Error()}
		if varying, ok := errors.AsType[*builtin.DataError](p.Err); ok {
			report.Cause, report.Detail = varying.Cause, report.Cause
		}
		if notice, ok := errors.AsType[*engine.Notice](p.Err); ok {
			report.Cause = noticeText(notice, redacts)
		}
		if m.Redacts() && report.Detail != "" && p.Kind != errlog.Budget && p.Kind != errlog.Memory {
			report.Detail = value.Redacted
		}
		r.report(m.Env.Conn, m.Env.Name, report)
	}
}

// shownValue matches the ways in which a message can hold a run's data: in quotes,
// or as a number too long to be a status.
var shownValue = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|\d{4,}`)

// conceal blots out every value in a message. It cannot tell which of them came from
// a redacted path.
func conceal(message string) string {
	if !strings.ContainsAny(message, `"0123456789`) {
		return message
	}
	return shownValue.ReplaceAllLiteralString(message, value.Redacted)
}

// explainJSON says why a line that begins as an object or an array is not JSON,
// without quoting it. For any other line the cause is empty.
func explainJSON(line []byte, err error) (cause, detail string) {
	const prefix = "a line is not valid JSON, so it has no @client.json: "
	if start := bytes.TrimLeft(line, " \t"); len(start) == 0 || start[0] != '{' && start[0] != '[' {
		return "", ""
	}
	syntax, ok := errors.AsType[*value.SyntaxError](err)
	if !ok {
		return prefix + "txco cannot hold what it says", err.Error()
	}
	const context = 16 // bytes, on each side
	head, tail := bytes.TrimRight(line[:syntax.Offset], " \t"), bytes.TrimRight(line[syntax.Offset:], "\r\n")
	before, rest := string(head[max(0, len(head)-context):]), string(tail[:min(len(tail), context)])
	switch {
	case rest == "":
		cause = prefix + "it ends too soon; send each value whole, on one line"
	case hasAnyPrefix(rest, "NaN", "nan", "Inf", "inf", "None", "undefined"):
		cause = prefix + "JSON has no NaN, Infinity, None or undefined; send null"
	case strings.HasSuffix(before, "0") && rest[0] >= '0' && rest[0] <= '9':
		cause = prefix + "a number has a leading zero; leave it out, or send a string"
	case strings.HasSuffix(before, ",") && hasAnyPrefix(rest, "}", "]"):
		cause = prefix + "a comma comes last in an object or array; leave it out"
	case rest[0] < ' ':
		cause = prefix + "it holds a raw control character, such as a NUL or a tab in a string; escape it or leave it out"
	case rest[0] == '\'':
		cause = prefix + "it uses single quotes; send double ones"
	case strings.HasSuffix(before, "}") || strings.HasSuffix(before, "]"):
		cause = prefix + "more follows a value; end each message with a newline and nothing else"
	default:
		cause = prefix + "check its quotes, commas and brackets"
	}
	return cause, "at byte " + strconv.Itoa(syntax.Offset+1)
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(s, prefix) {
			return true
		}
	}
	return false
}
