package cmd

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
)

func newUsage(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "usage",
		Short: "Show what each tenant and stack has used",
		Long: `Show what each tenant and stack has used, on every node that shares the store.

Totals are kept by the hour, and every hour that overlaps the period counts. The
table adds them up. With --json there is a row for each hour.

A time is a month, a day or an RFC 3339 time, in UTC unless it says otherwise, or
else how long ago, such as 90m or 7d. A month or a day stands for its first moment.`,
		Example: `  txco usage --since 24h

  # January's bill
  txco usage --since 2026-01 --until 2026-02 --tenant acme --json | jq 'map(.fuel) | add'`,
	}
	var since, until time.Time
	parsedVar(c.Flags(), &since, parseMoment, "since", "", "the `time` the period begins (default the earliest kept)")
	parsedVar(c.Flags(), &until, parseMoment, "until", "", "the `time` the period ends (default now)")
	asJSON := jsonFlag(c)
	remoteListing(g, c, func(c *cobra.Command, client *admin.Client, _ []string) error {
		if !until.IsZero() && !since.Before(until) {
			return usagef("--since must be before --until; a day or a month stands for its first moment, so end with the next one")
		}
		hours, err := client.Usage(c.Context(), since, until)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(c, hours)
		case len(hours) == 0:
			say(c, "no usage")
			return nil
		}
		err = printTable(c, "TENANT STACK RUNS FUEL DENIED DENIED_FUEL BYTES_IN BYTES_OUT CONNECTIONS CPU", sumByStack(hours), usageRow)
		remark(c, "from %s to %s", hours[0].Hour.Format(time.RFC3339), hours[len(hours)-1].Hour.Add(time.Hour).Format(time.RFC3339))
		return err
	})
	c.Flag("tenant").Usage = onlyTenantUsage
	return c
}

func sumByStack(hours []control.UsageRow) []control.UsageRow {
	sums := map[route.Target]control.UsageRow{}
	for _, hour := range hours {
		sums[hour.Target] = control.UsageRow{Target: hour.Target, Usage: sums[hour.Target].Plus(hour.Usage)}
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b control.UsageRow) int {
		return slices.Compare([]string{a.Tenant, a.Stack}, []string{b.Tenant, b.Stack})
	})
}

func usageRow(u control.UsageRow) []string {
	row := []string{u.Tenant, u.Stack}
	for _, n := range []int64{u.Runs, u.Fuel, u.Denied, u.DeniedFuel, u.BytesIn, u.BytesOut, u.Connections} {
		row = append(row, strconv.FormatInt(n, 10))
	}
	return append(row, (time.Duration(u.CPUMicros) * time.Microsecond).String())
}

// parseMoment reads a time, or how long ago that was.
func parseMoment(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04", time.DateTime, "2006-01-02 15:04", time.DateOnly, "2006-01"} {
		if t, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			return t, nil
		}
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return time.Now().UTC().AddDate(0, 0, -int(days)), nil
	}
	ago, err := time.ParseDuration(text)
	if err != nil || ago < 0 {
		return time.Time{}, errors.New("write a month (2026-01), a day (2026-01-31), a time (2026-01-31T09:00:00Z), or how long ago (90m, 7d)")
	}
	return time.Now().UTC().Add(-ago), nil
}
