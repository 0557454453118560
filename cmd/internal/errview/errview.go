// Package errview shows a tenant's errors to a person.
package errview

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/errlog"
)

// Write shows one error in two lines: where and how often, and then its cause.
func Write(w io.Writer, e errlog.Entry) {
	stack, conn := e.Stack, ""
	switch {
	case e.Client != "":
		stack, conn = cmp.Or(stack, "(no route)"), fmt.Sprintf("conn %s  %s  ", e.Conn, e.Client)
	case stack == "":
		stack = "(any stack)"
	}
	if e.Name != "" {
		conn += fmt.Sprintf("%q  ", e.Name)
	}
	if e.Tenant != "" && e.Tenant != route.DefaultTenant {
		stack = e.Tenant + ":" + stack
	}
	heading := fmt.Sprintf("%s  %s  %s  %s%s", e.Time.Local().Format(time.DateTime), stack, e.Kind, conn, plain.Count(int(e.Count), "time"))
	cause := e.Cause
	if e.Rule != "" {
		cause = e.Rule + ": " + cause
	}
	fmt.Fprintf(w, "%s\n  %s\n", plain.Line(heading), plain.Line(cause))
}

// Tail reads a Log as it grows.
type Tail struct {
	Log  *errlog.Log
	seen time.Time
}

// Next returns the errors that have happened, or happened again, since the last call.
func (t *Tail) Next() []errlog.Entry {
	entries := t.Log.Recent("")
	for len(entries) > 0 && !entries[0].Time.After(t.seen) {
		entries = entries[1:]
	}
	if len(entries) > 0 {
		t.seen = entries[len(entries)-1].Time
	}
	return entries
}
