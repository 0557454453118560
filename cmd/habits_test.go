//go:build unix

package cmd

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestCompletionAsksTheDaemon(t *testing.T) {
	s := newSite(t)
	offers := func(want string, words ...string) {
		t.Helper()
		out, err := s.command(append([]string{"__complete"}, words...)...).Output()
		if got, _, _ := strings.Cut(string(out), ":"); err != nil || strings.Join(strings.Fields(got), " ") != want {
			t.Errorf("after %q, got %q, %v; want %q", words, got, err, want)
		}
	}
	s.write("OPS/shop/_tcp/shop.txcl", relayRules)
	s.write("OPS/draft/100/a.txcl", "")
	offers("", "activate", "")
	p := s.start(serveShop()...)
	s.run("push", "shop/_tcp")
	s.edit("OPS/shop/_tcp/shop.txcl", `join = "all"`, `join = ["all", "$(reboot)"]`)
	s.run("push", "shop/_tcp")
	s.run("tenant", "create", "acme")
	p.member()

	offers("draft shop/_tcp", "push", "")
	offers("shop/_tcp", "activate", "")
	offers("", "activate", "--tenant", "acme", "")
	offers("1 2", "activate", "shop/_tcp", "--to", "")
	offers("acme", "tenant", "suspend", "a")
	offers("acme default", "status", "--tenant", "")
	offers("all", "send", "")
	offers("all", "conns", "--topic", "")
	id := strings.Fields(strings.Split(s.run("conns"), "\n")[1])[0]
	offers(id, "conns", "kill", "")
	offers(id, "send", "--conn", "")
	offers("warn", "serve", "--log-level", "w")
	offers("messages bytes", "top", "--sort", "")
	offers("rejected resume retry rewind", "help", "sinks", "re")
}

func TestDiffShowsWhatAPushWouldChange(t *testing.T) {
	s := newSite(t)
	expect := func(code int, want ...string) {
		t.Helper()
		o := s.finish(s.command("diff", "shop/_tcp", "--exit-code"), "")
		for _, text := range want {
			if o.code != code || !strings.Contains(o.stdout+o.stderr, text) {
				t.Errorf("exit code %d, and no %q in:\n%s%s", o.code, text, o.stdout, o.stderr)
			}
		}
	}
	s.write("OPS/shop/_tcp/100/a.txcl", "WHEN *\nEMIT .a = 1\n")
	expect(2, "txco serve")
	s.start(serveShop()...)
	expect(1, "--- /dev/null", "+EMIT .a = 1", "has not been pushed")
	s.run("push", "shop/_tcp")
	s.write("OPS/shop/_tcp/100/a.txcl", "\ufeffWHEN *\r\nEMIT .a = 1")
	expect(0, "has these rules already")
	s.run("deactivate", "shop/_tcp")
	expect(1, "would activate it")
	if out := s.run("push", "shop/_tcp"); !strings.Contains(out, "version 1 is active (1 rule, put back in service)") {
		t.Error(out)
	}
	s.write("OPS/shop/_tcp/200/broken.txcl", "WHEN (")
	expect(2, "+WHEN (", "a push would be refused")
	s.edit("OPS/shop/_tcp/100/a.txcl", "1", "\"\x1b\"")
	s.must(os.Remove(s.path("OPS/shop/_tcp/200/broken.txcl")))
	expect(1, " WHEN *\n-EMIT .a = 1\n+EMIT .a = \"\\x1b\"\n")
}

func TestJSONTellsOfFailuresToo(t *testing.T) {
	s := newSite(t)
	s.start(serveShop()...)
	expect := func(code int, want string, args ...string) {
		t.Helper()
		o := s.finish(s.command(append(args, "--json")...), "")
		var compact bytes.Buffer
		if json.Compact(&compact, []byte(o.stdout)) != nil || o.code != code || !strings.Contains(compact.String(), want) {
			t.Errorf("%q exited with %d, and printed %s; want %s", args, o.code, o.stdout, want)
		}
	}
	expect(0, `"go":"go1.`, "version")
	s.write("OPS/t/100/a.txcl", "EMIT .a = 1")
	s.write("OPS/t/a.txtest", "connect\n> x\n< {}\n")
	expect(0, `"errors":0,"warnings":0,"diagnostics":[]`, "lint")
	expect(0, `"stacks":[{"stack":"t","version":1`, "push", "t")
	expect(1, `[{"file":"OPS/t/a.txtest","stack":"t","result":"failed","report":"OPS/t/a.txtest:3`, "test")
	s.write("OPS/t/100/a.txcl", "EMIT .a = ")
	expect(1, `"file":"OPS/t/100/a.txcl","stack":"t","path":"100/a.txcl","line":1`, "lint")
	expect(1, `{"stacks":[],"diagnostics":[{"file":"OPS/t/100/a.txcl"`, "push", "t")
	expect(1, `[{"file":"OPS/t/100/a.txcl","stack":"t","result":"failed","report":"OPS/t/100/a.txcl:1:`, "test")
	expect(0, `{"draining":true,"closing":false,"conns":0}`, "drain")
	expect(0, `"conns":0}`, "drain", "--wait", "1s")
}

func TestRunFindsTheOnlyInlet(t *testing.T) {
	s := newSite(t)
	s.write("OPS/shared/100/a.txcl", "EMIT .v = 0")
	s.write("OPS/shop/_echo/100/a.txcl", "EMIT .v = 0")
	s.write("OPS/shop/_tcp/100/a.txcl", `WHEN @tcp.phase == "line" WITH stream = "lines", value = @client.text EXEC "txco://stream/append"`)
	if o := s.finish(s.command("run"), "<a> & b\n"); o.code != 0 || !strings.Contains(o.stderr, `append lines "<a> & b"`) {
		t.Errorf("%+v", o)
	}
	s.write("OPS/till/_tcp/100/a.txcl", "EMIT .v = 2")
	if o := s.finish(s.command("run"), ""); o.code != exitUsage || !strings.Contains(o.stderr, "missing STACK; the workspace has") {
		t.Errorf("%+v", o)
	}
}

// withoutJSON has the commands that print no JSON on request, by the reason.
var withoutJSON = map[string][]string{
	"it runs until it is stopped, and its log is JSON": {"serve", "dev", "expose", "ahp serve", "ahp forward"},
	"its output is another protocol's or program's":    {"lsp", "run", "ahp dial", "diff", "completion", "help"},
	"it prints JSON anyway":                            {"kv get"},
	"its --json is the message, and an answer is JSON": {"send"},
	// A new command does not belong here: it prints what it has changed.
	"it was released with its exit code as its only result": {
		"activate", "backup", "conns kill", "deactivate", "delete", "hostnames remove", "hostnames verify", "import", "init", "kv delete", "kv set",
		"pull", "secrets remove", "secrets set", "tenant create", "tenant delete", "tenant resume", "tenant suspend",
	},
}

func TestEveryCommandPrintsJSON(t *testing.T) {
	excused := slices.Concat(slices.Collect(maps.Values(withoutJSON))...)
	for _, c := range allCommands() {
		if onlyHoldsOthers(c) {
			continue
		}
		flag := c.Flags().Lookup("json")
		prints := flag != nil && flag.Value.Type() == "bool"
		if prints == slices.Contains(excused, strings.TrimPrefix(c.CommandPath(), "txco ")) {
			t.Errorf("%s must either have --json or be in withoutJSON", c.CommandPath())
		}
	}
}

func TestEveryOperandAndFlagIsCompleted(t *testing.T) {
	const fix = "give it a completion, or add its placeholder to freeText"
	for _, c := range allCommands() {
		for i := range strings.Fields(c.Use)[1:] {
			operand := nextOperand(c, make([]string, i))
			known := placeholderCompletion(operand) != nil || isRemote(c) && operandOffers[operand] != nil
			if !known && c.ValidArgs == nil && c.Name() != "fmt" { // which offers .txcl files
				t.Errorf("%s %s: %s", c.CommandPath(), operand, fix)
			}
		}
		c.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if _, found := c.GetFlagCompletionFunc(f.Name); !found && f.Value.Type() != "bool" {
				t.Errorf("%s --%s: %s", c.CommandPath(), f.Name, fix)
			}
		})
	}
}
