package cmd

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var (
	fenced     = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	codeSpan   = regexp.MustCompile("`[^`\n]*`")
	link       = regexp.MustCompile(`\]\(([^)\s]*)\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug  = regexp.MustCompile(`[^\pL\pN_ -]`)
	quoted     = regexp.MustCompile(`'[^'\n]*'|"[^"\n]*"`)
	comment    = regexp.MustCompile(`#.*`)
	invocation = regexp.MustCompile(`(?m)(?:^|[$|;(]|sudo) *txco ([^|;()<>\n]*)`)
)

// manual returns the text of every page, by its path.
func manual(t *testing.T) map[string]string {
	pages := map[string]string{}
	read := func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".md" {
			return err
		}
		text, err := os.ReadFile(path)
		pages[filepath.Clean(path)] = strings.ReplaceAll(string(text), "\r\n", "\n")
		return err
	}
	for _, root := range []string{"../README.md", "../docs"} {
		if err := filepath.WalkDir(root, read); err != nil {
			t.Fatal(err)
		}
	}
	return pages
}

// anchors returns the fragments that GitHub gives a page's headings.
func anchors(page string) map[string]bool {
	found, seen := map[string]bool{}, map[string]int{}
	for _, h := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		slug := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-")
		seen[slug]++
		if seen[slug] > 1 {
			slug = fmt.Sprintf("%s-%d", slug, seen[slug]-1)
		}
		found[slug] = true
	}
	return found
}

func TestLinksInTheManualResolve(t *testing.T) {
	pages, links := manual(t), 0
	for path, page := range pages {
		prose := codeSpan.ReplaceAllString(fenced.ReplaceAllString(page, ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			links++
			file, anchor, _ := strings.Cut(match[1], "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", path, match[1], err)
			} else if anchor != "" && !anchors(pages[target])[anchor] {
				t.Errorf("%s links to %s, but %s has no such heading", path, match[1], target)
			}
		}
	}
	if links == 0 {
		t.Error("found no links")
	}
}

// allCommands returns the root and every command below it, each before its own.
func allCommands() (all []*cobra.Command) {
	var visit func(*cobra.Command)
	visit = func(c *cobra.Command) {
		all = append(all, c)
		for _, sub := range c.Commands() {
			visit(sub)
		}
	}
	root := newRoot()
	root.InitDefaultHelpCmd()
	visit(root)
	return all
}

// checkInvocations parses, without running them, the txco commands in a shell
// script, and returns how many there are.
func checkInvocations(t *testing.T, where, script string) int {
	script = quoted.ReplaceAllString(strings.ReplaceAll(script, "\\\n", ""), "quoted")
	script = comment.ReplaceAllString(script, "")
	matches := invocation.FindAllStringSubmatch(script, -1)
	for _, match := range matches {
		c, args, err := allCommands()[0].Find(strings.Fields(match[1]))
		if err == nil {
			c.InitDefaultHelpFlag()
			// Values are left unjudged: they may be quoted, or stand for the reader's own.
			c.Flags().AddFlagSet(c.InheritedFlags())
			err = c.Flags().ParseAll(args, func(*pflag.Flag, string) error { return nil })
		}
		if err == nil {
			err = c.ValidateArgs(c.Flags().Args())
		}
		if err != nil {
			t.Errorf("%s: txco %s: %v", where, match[1], err)
		}
	}
	return len(matches)
}

func TestCommandsInTheManualParse(t *testing.T) {
	commands := 0
	for path, page := range manual(t) {
		for _, block := range fenced.FindAllStringSubmatch(page, -1) {
			if block[1] == "sh" {
				commands += checkInvocations(t, path, block[2])
			}
		}
	}
	if commands == 0 {
		t.Error("found no commands")
	}
}

func TestEveryHelpHasAnExampleThatParses(t *testing.T) {
	for _, c := range allCommands() {
		var help strings.Builder
		root := newRoot()
		root.SetOut(&help)
		root.SetArgs(append(strings.Fields(c.CommandPath())[1:], "--help"))
		if err := root.Execute(); err != nil {
			t.Fatal(err)
		}
		if !strings.Contains(c.Example, c.CommandPath()) || !strings.Contains(help.String(), "Examples:\n"+c.Example) {
			t.Errorf("%s --help has no example of that command", c.CommandPath())
		}
		checkInvocations(t, c.CommandPath()+" --help", c.Example)
	}
}
