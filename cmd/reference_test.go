package cmd

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var rewrite = flag.Bool("rewrite", false, "write docs/flags.md from the commands")

const rewriteCommand = "go test ./cmd -run TestFlagReference -rewrite"

const referenceHead = "# Commands and flags\n\n" +
	"<!-- Generated from the commands. To change it, change them and run: " + rewriteCommand + " -->\n\n" +
	"`txco COMMAND --help` has examples. Every command takes [`--data-dir`](operations.md#the-data-directory), and every\n" +
	"flag has [an environment variable](operations.md#the-environment). A default follows `=`, and a shared flag is described once.\n" +
	"A command marked † talks to a daemon, and takes the flags of [`txco status`](#txco-status) that say which:\n"

var daemonFlags = []string{"--target", "--token-file", "--ca-file", "--allow-plain-http"}

func TestFlagReferenceIsCurrent(t *testing.T) {
	const file = "../docs/flags.md"
	want := reference()
	if *rewrite {
		if err := os.WriteFile(file, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(file)
	if err != nil || strings.ReplaceAll(string(got), "\r\n", "\n") != want {
		t.Errorf("docs/flags.md is stale or missing; regenerate it with: %s", rewriteCommand)
	}
}

// referencePage is docs/flags.md in the making.
type referencePage struct {
	strings.Builder
	describedBy map[string]*cobra.Command // by a flag's item
}

func reference() string {
	p := referencePage{describedBy: map[string]*cobra.Command{}}
	p.WriteString(referenceHead + "`" + strings.Join(daemonFlags, "`, `") + "`.\n")
	root := newRoot()
	for _, group := range append(root.Groups(), &cobra.Group{Title: "Other"}) {
		fmt.Fprintf(&p, "\n## %s\n", strings.TrimSuffix(group.Title, ":"))
		commands := slices.Clone(root.Commands())
		// These two have the flags that the others share.
		for _, name := range []string{"status", "serve"} {
			i := slices.IndexFunc(commands, func(c *cobra.Command) bool { return c.Name() == name })
			first := commands[i]
			commands = slices.Insert(slices.Delete(commands, i, i+1), 0, first)
		}
		for _, c := range commands {
			if c.GroupID == group.ID {
				p.command(c)
			}
		}
	}
	return p.String()
}

func (p *referencePage) command(c *cobra.Command) {
	if !onlyHoldsOthers(c) {
		fmt.Fprintf(p, "\n### %s\n\n", c.CommandPath())
		if _, operands, found := strings.Cut(c.Use, " "); found {
			fmt.Fprintf(p, "`%s`: ", operands)
		}
		fmt.Fprintf(p, "%s.%s\n", prose(c.Short), choose(isRemote(c), "†", ""))
		p.flags(c)
	}
	for _, sub := range c.Commands() {
		p.command(sub)
	}
}

func onlyHoldsOthers(c *cobra.Command) bool {
	return !c.HasParent() || c.HasSubCommands() && !c.HasAvailableLocalFlags()
}

func isRemote(c *cobra.Command) bool { return c.Flag("target") != nil }

// flags describes those of c's flags that are new to the page, and links to the others.
func (p *referencePage) flags(c *cobra.Command) {
	var items, links []string
	var owners []*cobra.Command
	shared := map[*cobra.Command][]string{}
	c.NonInheritedFlags().VisitAll(func(f *pflag.Flag) {
		item := flagItem(f)
		owner := p.describedBy[item]
		if owner == nil {
			p.describedBy[item], items = c, append(items, item)
			return
		}
		if isRemote(c) && slices.Contains(daemonFlags, "--"+f.Name) {
			return
		}
		if shared[owner] == nil {
			owners = append(owners, owner)
		}
		shared[owner] = append(shared[owner], "`--"+f.Name+"`")
	})
	for _, owner := range owners {
		links = append(links, fmt.Sprintf("[%s](#%s)", strings.Join(shared[owner], ", "), strings.ReplaceAll(owner.CommandPath(), " ", "-")))
	}
	if items != nil {
		p.WriteString("\n" + strings.Join(items, ""))
	}
	if links != nil {
		fmt.Fprintf(p, "%s %s.\n", choose(items == nil, "Takes", "\nAlso"), strings.Join(links, ", "))
	}
}

func flagItem(f *pflag.Flag) string {
	value, usage := pflag.UnquoteUsage(f)
	name := strings.TrimSpace("--" + f.Name + " " + strings.ToUpper(value))
	meaning := prose(usage)
	if before, words, ok := strings.Cut(usage, " (default "); ok {
		meaning = prose(before) + " (default " + prose(strings.TrimSuffix(words, ")")) + ")"
	} else if text := strings.Trim(f.DefValue, "[]"); !slices.Contains([]string{"", "false", "0s"}, text) {
		name = "--" + f.Name + "=" + strings.Replace(text, "h0m0s", "h", 1)
	}
	if f.Shorthand != "" {
		name = "-" + f.Shorthand + ", " + name
	}
	return fmt.Sprintf("- `%s`: %s\n", name, meaning)
}

// literal matches a word of a help text that Markdown could take for its own, less the punctuation after it.
var literal = regexp.MustCompile(`\S*(?:--|[\[*$_@~]|://)(?:\S*[^\s,;.])?`)

func prose(text string) string { return literal.ReplaceAllString(text, "`$0`") }
