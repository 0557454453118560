package cmd

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/route/control"
)

func newTenant(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "tenant",
		Short: "Create tenants, limit or suspend them, and give them tokens",
		Long: `A tenant owns stacks, hostnames, kv and secrets, which no other can reach.
A change to its terms holds from its next event, on open connections too.`,
		Example: `  txco tenant create acme
  txco tenant limits acme --rate 50/s --max-conns 100
  txco tenant token acme > acme.token`,
	}
	return holding(c, newTenantCreate(g), newTenantList(g), newTenantSuspend(g), newTenantResume(g), newTenantLimits(g), newTenantToken(g), newTenantDelete(g))
}

// onTenant is remote for a command whose first argument is the tenant.
func onTenant(g *globals, c *cobra.Command, run remoteRun) *cobra.Command {
	return remoteNode(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		return run(c, client.For(args[0]), args)
	})
}

func newTenantCreate(g *globals) *cobra.Command {
	return onTenant(g, &cobra.Command{
		Use:               "create SLUG",
		ValidArgsFunction: cobra.NoFileCompletions,
		Short:             "Create a tenant, with no limits",
		Example: `  txco tenant create acme
  txco push fleet/_tcp --tenant acme`,
	}, func(c *cobra.Command, client *admin.Client, _ []string) error {
		t, err := client.CreateTenant(c.Context())
		if err != nil {
			return err
		}
		say(c, "created %s; `txco tenant token %[1]s` gives it a token", t.Slug)
		return nil
	})
}

func newTenantList(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "list",
		Short: "List tenants and their terms",
		Example: `  txco tenant list
  txco tenant list --json`,
	}
	asJSON := jsonFlag(c)
	return remoteNode(g, c, func(c *cobra.Command, client *admin.Client, _ []string) error {
		tenants, err := client.Tenants(c.Context())
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(c, tenants)
		}
		return printTenants(c, tenants...)
	})
}

func printTenants(c *cobra.Command, tenants ...control.Tenant) error {
	limit := func(n int) string { return choose(n == 0, "", strconv.Itoa(n)) }
	return printTable(c, "TENANT STATE RATE BURST MAX-CONNS CONN-RATE", tenants, func(t control.Tenant) []string {
		return []string{t.Slug, choose(t.Suspended, "suspended ("+denial(t)+")", "active"), formatRate(t.Rate), limit(t.Burst), limit(t.MaxConns), formatRate(t.ConnRate)}
	})
}

// denial is the line that a suspended tenant's clients get.
func denial(t control.Tenant) string {
	return fmt.Sprintf("%d %s", cmp.Or(t.Status, http.StatusForbidden), cmp.Or(t.Reason, "suspended"))
}

func newTenantSuspend(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "suspend SLUG",
		Short: "Refuse a tenant's connections",
		Long: `Answer a tenant's new connections, and its open ones at their next event, with
a status and a reason, and close them. Its data is kept, and its tokens still work.`,
		Example: `  txco tenant suspend acme
  txco tenant suspend acme --status 402 --reason payment_required`,
	}
	status := c.Flags().Int("status", http.StatusForbidden, "the `status` that clients get, from 400 to 599")
	reason := c.Flags().String("reason", "suspended", "the `text` that follows the status")
	return onTenant(g, c, func(c *cobra.Command, client *admin.Client, _ []string) error {
		t, err := client.Suspend(c.Context(), *status, *reason)
		if err != nil {
			return err
		}
		say(c, "%s is suspended; its clients get %q", t.Slug, denial(t))
		return nil
	})
}

func newTenantResume(g *globals) *cobra.Command {
	return onTenant(g, &cobra.Command{
		Use:     "resume SLUG",
		Short:   "End a tenant's suspension",
		Example: "  txco tenant resume acme",
	}, func(c *cobra.Command, client *admin.Client, _ []string) error {
		t, err := client.Resume(c.Context())
		if err != nil {
			return err
		}
		say(c, "%s is active", t.Slug)
		return nil
	})
}

func newTenantLimits(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "limits SLUG",
		Short: "Set or show a tenant's limits",
		Long:  "Set a tenant's limits, and show them. A flag that is left out keeps its value.",
		Example: `  txco tenant limits acme --rate 50/s --burst 200 --max-conns 100

  # Lift the rate limit alone
  txco tenant limits acme --rate 0`,
	}
	var rate, connRate float64
	f := c.Flags()
	parsedVar(f, &rate, parseRate, "rate", "", "`rate` of events over all its connections, such as 50/s or 600/m; 0 is no limit")
	parsedVar(f, &connRate, parseRate, "conn-rate", "", "`rate` of events on one connection, which is slowed and never closed; 0 is no limit")
	burst := f.Int("burst", 0, "`events` that may come at once; 0 is a second's worth")
	maxConns := f.Int("max-conns", 0, "open `connections`; 0 leaves it to the daemon's --tcp-max-conns-per-tenant")
	asJSON := jsonFlag(c)
	return onTenant(g, c, func(c *cobra.Command, client *admin.Client, _ []string) error {
		t, err := client.Limit(c.Context(), admin.Limits{
			Rate: ifGiven(c, "rate", &rate), Burst: ifGiven(c, "burst", burst), MaxConns: ifGiven(c, "max-conns", maxConns),
			ConnRate: ifGiven(c, "conn-rate", &connRate),
		})
		if err != nil {
			return err
		}
		if *burst > 0 && t.Rate == 0 {
			remark(c, "note: a burst limits nothing until there is a --rate")
		}
		if *asJSON {
			return printJSON(c, t)
		}
		return printTenants(c, t)
	})
}

// ifGiven returns value if the flag was given, else nil.
func ifGiven[T any](c *cobra.Command, flag string, value *T) *T {
	if !c.Flags().Changed(flag) {
		return nil
	}
	return value
}

var (
	ratePattern = regexp.MustCompile(`^(\d{1,9}(?:\.\d{1,9})?)/([smh])$`)
	rateSeconds = map[string]float64{"s": 1, "m": 60, "h": 3600}
)

// parseRate returns a rate in events a second.
func parseRate(text string) (float64, error) {
	if text == "0" {
		return 0, nil
	}
	m := ratePattern.FindStringSubmatch(strings.ToLower(text))
	if m == nil {
		return 0, fmt.Errorf("%q is not a rate; give one such as 50/s, 600/m or 1000/h, or 0 for no limit", text)
	}
	events, err := strconv.ParseFloat(m[1], 64)
	return events / rateSeconds[m[2]], err
}

// formatRate writes a rate in the shortest unit that makes it whole, and none as "".
func formatRate(perSecond float64) string {
	if perSecond == 0 {
		return ""
	}
	for _, unit := range []string{"s", "m", "h"} {
		if events := perSecond * rateSeconds[unit]; events >= 0.5 && math.Abs(events-math.Round(events)) < 1e-6 {
			return fmt.Sprintf("%.0f/%s", events, unit)
		}
	}
	return strconv.FormatFloat(perSecond, 'f', -1, 32) + "/s"
}
