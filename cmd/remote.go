package cmd

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/route"
)

// remoteFlags say which daemon a command talks to, and for which tenant.
type remoteFlags struct {
	*globals
	tenant     string
	allTenants bool
}

// remoteRun is the body of a command that needs a daemon.
type remoteRun func(c *cobra.Command, client *admin.Client, args []string) error

// remote completes c as a command that runs against a daemon.
func remote(g *globals, c *cobra.Command, run remoteRun) *cobra.Command {
	return (&remoteFlags{globals: g}).bind(c, run)
}

// remoteListing is remote for a command that can also list every tenant's things.
func remoteListing(g *globals, c *cobra.Command, run remoteRun) *cobra.Command {
	r := &remoteFlags{globals: g}
	c.Flags().BoolVar(&r.allTenants, "all-tenants", false, "cover every tenant")
	return r.bind(c, run)
}

func (r *remoteFlags) bind(c *cobra.Command, run remoteRun) *cobra.Command {
	c.Flags().StringVar(&r.tenant, "tenant", route.DefaultTenant, "the tenant's `slug`")
	c.Args = operands
	c.RunE = func(c *cobra.Command, args []string) error {
		// An unset shell variable must not send a push to the default tenant.
		if r.tenant == "" {
			return usagef("--tenant is empty; give a tenant's slug, or leave the flag out")
		}
		o := admin.ClientOptions{DataDir: r.dataDir, Tenant: r.tenant, OnThrowaway: func() {
			fmt.Fprintln(c.ErrOrStderr(), "note: this went to `txco dev`, which keeps nothing when it exits")
		}}
		if r.allTenants {
			o.Tenant = admin.AllTenants
		}
		return run(c, admin.NewClient(o), args)
	}
	return c
}
