package cmd

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/plain"
	"github.com/txco/txco/route/control"
)

func newTenantToken(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "token SLUG [ID]",
		Short: "Give a tenant a token, or list or revoke its tokens",
		Long: `Print a new token, with which the tenant manages its own things through --target.
It is shown this once: the daemon keeps only a hash. Earlier tokens stay valid.`,
		Example: `  (umask 077; txco tenant token acme > acme.token)
  txco tenant token acme --list

  # One to leave on a device, which can only be the agent site7
  txco tenant token acme --expose site7 --label 'pump house' --expires 365d

  # Revoke one, or all
  txco tenant token acme --revoke k3vq7x2mfa
  txco tenant token acme --revoke`,
	}
	list := c.Flags().Bool("list", false, "list the tenant's tokens")
	revoke := c.Flags().Bool("revoke", false, "revoke the token with this ID, or with no ID all the tenant's")
	var terms control.TokenTerms
	c.Flags().StringVar(&terms.Expose, "expose", "", "let the token only be the agent of this `name` or hostname, for txco expose")
	c.Flags().StringVar(&terms.Label, "label", "", "`text` that --list shows for the token")
	parsedVar(c.Flags(), &terms.Expires, parseExpiry, "expires", "", "`time` at which the token ends: 12h, 90d or a date (default never)")
	asJSON := jsonFlag(c)
	return onTenant(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		id := strings.Join(args[1:], "")
		switch {
		case *list && *revoke:
			return usagef("give --list or --revoke, not both")
		case (*list || *revoke) && terms != control.TokenTerms{}:
			return usagef("--expose, --label and --expires are for a new token")
		case c.Flags().Changed("expose") && terms.Expose == "": // an unset shell variable must not give a full token
			return usagef("--expose is empty; give the agent's name, or leave the flag out")
		case len(args) > 1 && !*revoke:
			return usagef("an ID goes with --revoke")
		case len(args) > 1 && id == "": // an unset shell variable must not revoke them all
			return usagef("the ID is empty; give one, or leave it out to revoke every token")
		case *revoke:
			return revokeTokens(c, client, id, *asJSON)
		case *list:
			return listTokens(c, client, *asJSON)
		}
		token, err := client.CreateToken(c.Context(), terms)
		if err != nil {
			return err
		}
		remark(c, "note: this is token %s of %s, and it is not shown again", token.ID, token.Tenant)
		if *asJSON {
			return printJSON(c, token)
		}
		_, err = fmt.Fprintln(c.OutOrStdout(), plain.Line(token.Secret))
		return err
	})
}

func listTokens(c *cobra.Command, client *admin.Client, asJSON bool) error {
	tokens, err := client.Tokens(c.Context())
	if err != nil {
		return err
	}
	return printList(c, asJSON, tokens, "no tokens; make one with `txco tenant token SLUG`", "ID TENANT CREATED EXPIRES EXPOSE LABEL", tokenRow)
}

func revokeTokens(c *cobra.Command, client *admin.Client, id string, asJSON bool) error {
	revoked, err := client.RevokeTokens(c.Context(), id)
	if err != nil {
		return err
	}
	return printResult(c, asJSON, revoked, "revoked %s", plain.Count(len(revoked), "token"))
}

// parseExpiry reads a time from now, or a date.
func parseExpiry(text string) (time.Time, error) {
	days, inDays := strings.CutSuffix(text, "d")
	if n, err := strconv.ParseUint(days, 10, 16); err == nil && inDays {
		return time.Now().AddDate(0, 0, int(n)), nil
	}
	if d, err := time.ParseDuration(text); err == nil {
		return time.Now().Add(d), nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(layout, text); err == nil && !t.IsZero() {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time; give one such as 12h, 90d, 2031-01-31 or 2031-01-31T12:00:00Z", text)
}

func tokenRow(t control.Token) []string {
	expires := ""
	if !t.Expires.IsZero() {
		expires = localTime(t.Expires) + choose(t.Expired(), " (past)", "")
	}
	return []string{t.ID, t.Tenant, localTime(t.Created), expires, t.Expose, t.Label}
}
