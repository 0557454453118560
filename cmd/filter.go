package cmd

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/listener"
	"github.com/txco/txco/route/connfilter"
)

// filterFlags narrow a command to some connections.
type filterFlags struct{ name, conn, client string }

func addFilterFlags(c *cobra.Command) *filterFlags {
	f, flags := new(filterFlags), pflag.NewFlagSet("filter", pflag.ContinueOnError)
	flags.StringVar(&f.name, "name", "", "only connections that rules gave this `name`, with @tcp.res.name")
	flags.StringVar(&f.conn, "conn", "", "only the connection with this `id`")
	flags.StringVar(&f.client, "client", "", "only connections from this `address`, with or without a port")
	prefixTwins(flags, "ONLY_") // TXCO_NAME names an agent, and must hide no connection
	c.Flags().AddFlagSet(flags)
	return f
}

func (f *filterFlags) parse() (connfilter.Filter, error) {
	filter, err := connfilter.Parse(f.name, f.conn, f.client)
	if err != nil {
		return filter, usageError{err}
	}
	return filter, nil
}

// describeFilter returns words to follow a noun, such as ` with name "d7"`, or "" for no filter.
func describeFilter(filter connfilter.Filter) string {
	return choose(filter.IsZero(), "", " with "+filter.String())
}

// connOffers offers one field of the open connections.
func connOffers(field func(listener.ConnInfo) string) offers {
	return func(ctx context.Context, client *admin.Client, _ []string) []string {
		conns, _ := client.Conns(ctx, "")
		return distinct(slices.DeleteFunc(namesOf(conns, field), func(value string) bool { return value == "" }))
	}
}

func connName(c listener.ConnInfo) string { return c.Name }
func connID(c listener.ConnInfo) string   { return c.ID }
func connIP(c listener.ConnInfo) string   { return c.ClientAddr().Addr().String() }
