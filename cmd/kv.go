package cmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
)

func newKV(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "kv",
		Short: "Seed and inspect the values that rules keep",
		Long: `Rules keep JSON values under a namespace and a key. The namespace is the stack
that the connection was routed to, such as shop/_tcp, unless a rule names another.`,
		Example: `  txco kv set device-7 '{"token":"s3cr3t"}' --namespace devices
  txco kv list --namespace devices`,
	}
	return holding(c, newKVGet(g), newKVSet(g), newKVDelete(g), newKVList(g))
}

// inNamespace is remote for a command that works on one namespace.
func inNamespace(g *globals, c *cobra.Command, run func(c *cobra.Command, client *admin.Client, namespace string, args []string) error) *cobra.Command {
	given := c.Flags().String("namespace", "", "the keys' `namespace` (default the only stack that connections are routed to)")
	return remote(g, c, func(c *cobra.Command, client *admin.Client, args []string) error {
		if c.Flags().Changed("namespace") {
			if *given == "" {
				return usagef("--namespace is empty; name one, or leave the flag out")
			}
			return run(c, client, strings.TrimSuffix(*given, "/"), args)
		}
		status, err := client.Status(c.Context())
		if err != nil {
			return err
		}
		switch stacks := likelyNamespaces(status); len(stacks) {
		case 0:
			return usagef("missing --namespace: no stack is deployed to take it from; name one, such as --namespace shop/_tcp")
		case 1:
			return run(c, client, stacks[0], args)
		default:
			return usagef("missing --namespace: it could be %s, or one that a rule names", strings.Join(stacks, ", "))
		}
	})
}

// likelyNamespaces returns the tenant's stacks that connections can be routed to,
// or all of them if none is known to be.
func likelyNamespaces(status admin.Status) []string {
	var all, routed []string
	for _, s := range status.Stacks {
		// Under dev, an inactive stack is one whose files are gone.
		if s.Tenant == "" || status.Throwaway && !s.Active {
			continue
		}
		all = append(all, s.Name)
		leadsHere := func(l admin.Listener) bool { return l.Route == route.Target{Tenant: s.Tenant, Stack: s.Name} }
		if strings.HasPrefix(path.Base(s.Name), "_") || slices.ContainsFunc(status.Listeners, leadsHere) {
			routed = append(routed, s.Name)
		}
	}
	if routed == nil {
		return all
	}
	return routed
}

func newKVGet(g *globals) *cobra.Command {
	return inNamespace(g, &cobra.Command{
		Use:     "get KEY",
		Short:   "Print a key's value as JSON",
		Example: "  txco kv get device-7 --namespace devices",
	}, func(c *cobra.Command, client *admin.Client, namespace string, args []string) error {
		entry, err := client.Entry(c.Context(), namespace, args[0])
		if err != nil {
			return err
		}
		return printJSONLine(c, entry.Value)
	})
}

func newKVSet(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "set KEY VALUE",
		Short: "Set a key",
		Long:  "Set a key. VALUE is JSON, or else is taken as a string; - reads it from stdin.",
		Example: `  # A number, and a string that expires
  txco kv set stock 12
  txco kv set motd 'closed today' --ttl 12h

  # From a file
  txco kv set prices - < prices.json`,
	}
	var ttl time.Duration
	parsedVar(c.Flags(), &ttl, parseTTL, "ttl", "", "`time` until the key expires, in seconds or such as 12h (default never)")
	return inNamespace(g, c, func(c *cobra.Command, client *admin.Client, namespace string, args []string) (err error) {
		value := []byte(args[1])
		if args[1] == "-" {
			value, err = readValue(c.InOrStdin())
			if err != nil {
				return err
			}
		}
		if !utf8.Valid(value) {
			return errors.New("the value is not UTF-8 text; convert it, or encode it as base64")
		}
		kind := "JSON"
		if !json.Valid(value) {
			kind = "a string"
			value, err = json.Marshal(string(value))
			if err != nil {
				return err
			}
		}
		if err := client.SetEntry(c.Context(), namespace, args[0], value, ttl); err != nil {
			return err
		}
		say(c, "set %s in %s, as %s%s", args[0], namespace, kind, choose(ttl == 0, "", ", for "+ttl.String()))
		return nil
	})
}

// parseTTL takes a duration, or bare seconds as a rule's ttl does.
func parseTTL(text string) (time.Duration, error) {
	ttl, err := time.ParseDuration(text + choose(strings.Trim(text, "0123456789.") == "", "s", ""))
	if err != nil || ttl < 0 {
		return 0, fmt.Errorf("%q is not a time to live, such as 90, 90s or 12h", text)
	}
	return ttl, nil
}

func newKVDelete(g *globals) *cobra.Command {
	return inNamespace(g, &cobra.Command{
		Use:     "delete KEY",
		Short:   "Delete a key, if it exists",
		Example: "  txco kv delete device-7 --namespace devices",
	}, func(c *cobra.Command, client *admin.Client, namespace string, args []string) error {
		if err := client.RemoveEntry(c.Context(), namespace, args[0]); err != nil {
			return err
		}
		say(c, "%s is no longer in %s", args[0], namespace)
		return nil
	})
}

func newKVList(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "list",
		Short: "List a namespace's keys and values",
		Example: `  txco kv list --namespace devices

  # With long values whole
  txco kv list --json`,
	}
	asJSON := jsonFlag(c)
	return inNamespace(g, c, func(c *cobra.Command, client *admin.Client, namespace string, _ []string) error {
		entries := client.Entries(c.Context(), namespace)
		return printSequence(c, *asJSON, entries, "no keys in "+namespace, "KEY EXPIRES VALUE", func(e control.Entry) []string {
			return []string{e.Key, choose(e.Expires.IsZero(), "", localTime(e.Expires)), shortValue(e.Value)}
		})
	})
}
