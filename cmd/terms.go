package cmd

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route/control"
)

// sayTerms names a tenant, and says what keeps its clients out. The boot stack has
// no tenant, and for that it says nothing.
func sayTerms(c *cobra.Command, t control.Tenant) {
	if t.Slug == "" {
		return
	}
	var terms []string
	if t.Suspended {
		terms = append(terms, fmt.Sprintf("suspended: its clients get %q until the operator resumes it", denial(t)))
	}
	if limits := limitsOf(t); len(limits) > 0 {
		terms = append(terms, "limited to "+strings.Join(limits, " and "))
	}
	if len(terms) == 0 {
		say(c, "tenant %s", t.Slug)
		return
	}
	say(c, "tenant %s is %s", t.Slug, strings.Join(terms, "; it is "))
}

func limitsOf(t control.Tenant) (limits []string) {
	switch {
	case t.Rate > 0 && t.Burst > 0:
		limits = append(limits, fmt.Sprintf("a rate of %s (burst %d)", formatRate(t.Rate), t.Burst))
	case t.Rate > 0:
		limits = append(limits, "a rate of "+formatRate(t.Rate))
	}
	if t.ConnRate > 0 {
		limits = append(limits, formatRate(t.ConnRate)+" on each connection")
	}
	if t.MaxConns > 0 {
		limits = append(limits, plain.Count(t.MaxConns, "connection"))
	}
	return limits
}
