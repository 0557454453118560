//go:build unix

package cmd

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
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
}

func TestDiffShowsWhatAPushWouldChange(t *testing.T) {
	s := newSite(t)
	s.start(serveShop()...)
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
	expect(1, "+WHEN (", "a push would be refused")
	s.edit("OPS/shop/_tcp/100/a.txcl", "1", "\"\x1b\"")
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
}
