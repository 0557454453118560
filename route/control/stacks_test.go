package control_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/lang"
)

func TestVersions(t *testing.T) {
	dir := t.TempDir()
	onDisk := func(o *control.Options) { o.DataDir = dir }
	n := open(t, onDisk)
	push := func(text string, version int, changed bool) {
		t.Helper()
		if got := n.push(files{"t/1/a.txcl": text}).Stacks[0]; got.Version != version || got.Changed != changed {
			t.Errorf("pushing %q: %+v", text, got)
		}
	}
	push("EMIT\n.v = 1\n", 1, true)
	push("\ufeffEMIT\r\n.v = 1", 1, false)
	push("EMIT .v = 2", 2, true)
	must(n.Stacks.Activate(t.Context(), own("t"), 1))(t)
	n.connect().expect("", `{"v":1}`)
	push("EMIT .v = 2", 2, false)
	must(n.Stacks.Deactivate(t.Context(), own("t")))(t)
	push("EMIT .v = 2", 2, false)
	n.bind("t.localhost", "t")
	n.push(files{"t/_tcp/1/a.txcl": `EMIT .inlet = 1`, "off/1/a.txcl": ``})
	must(n.Stacks.Deactivate(t.Context(), own("off")))(t)
	wantError(n.Stacks.Activate(t.Context(), own("t"), 3))(t, control.ErrNotFound)
	wantError(n.Stacks.Deactivate(t.Context(), own("nope")))(t, control.ErrNotFound)
	n.close()

	n = open(t, onDisk)
	n.connect().expect("", `{"v":2}`)
	n.connect(sni("t.localhost")).expect("", `{"inlet":1}`)
	if stacks := must(n.Stacks.List(t.Context(), ""))(t); len(stacks) != 3 || stacks[0].Active || !stacks[1].Active {
		t.Errorf("%+v", stacks)
	}
	if versions := must(n.Stacks.Versions(t.Context(), own("t")))(t); len(versions) != 2 || !versions[1].Current {
		t.Errorf("%+v", versions)
	}
}

func TestABadPushChangesNothing(t *testing.T) {
	n := open(t)
	n.push(files{"t/1/a.txcl": `EMIT .v = 1`})
	_, err := n.Stacks.Push(t.Context(), "default", files{"t/1/a.txcl": `EMIT .v = 2`, "u/1/a.txcl": `EMIT`, "u/2/b.txcl": `WHEN .a = 1 EMIT .b = &nope()`}.sources())
	if refusal, ok := errors.AsType[*lang.RulesError](err); !ok || len(refusal.Diagnostics) != 3 {
		t.Errorf("want three errors: %v", err)
	}
	wantError(n.Stacks.Push(t.Context(), "nobody", files{"t/1/a.txcl": ``}.sources()))(t, control.ErrNotFound)
	wantError(n.Stacks.Push(t.Context(), "default", []lang.Source{{Name: "t"}}))(t, control.ErrInvalid)
	n.connect().expect("", `{"v":1}`)
}

func TestAPushIsBounded(t *testing.T) {
	n := open(t)
	large := lang.File{Path: "1/a.txcl", Text: make([]byte, 1<<20)}
	for limit, files := range map[string][]lang.File{"100000 files": make([]lang.File, 100001), "32 MiB": slices.Repeat([]lang.File{large}, 33)} {
		if _, err := n.Stacks.Push(t.Context(), "default", []lang.Source{{Name: "t", Files: files}}); err == nil || !strings.Contains(err.Error(), limit) {
			t.Errorf("%s: %.200v", limit, err)
		}
	}
}

func TestATenantsActiveRulesAreBounded(t *testing.T) {
	n := open(t, func(o *control.Options) { o.MaxRuleBytes = 1000 })
	check(t, n.Tenants.Create(t.Context(), "acme"))
	large := strings.Repeat("#", 600)
	n.push(files{"a/1/a.txcl": large})
	n.push(files{"a/1/a.txcl": large + "#"})
	n.pushAs("acme", files{"b/1/a.txcl": large})
	wantError(n.Stacks.Push(t.Context(), "default", files{"b/1/a.txcl": large}.sources()))(t, control.ErrConflict)
	must(n.Stacks.Deactivate(t.Context(), own("a")))(t)
	n.push(files{"b/1/a.txcl": large})
	wantError(n.Stacks.Activate(t.Context(), own("a"), 0))(t, control.ErrConflict)
}

func TestWhatIsCostlyToCompileIsRefusedByItsWeight(t *testing.T) {
	n := open(t, func(o *control.Options) { o.MaxRuleBytes = control.DefaultMaxRuleBytes })
	for name, rule := range map[string]string{
		"classes":  `WHEN .a =~ /[` + strings.Repeat(`\pL`, 300000) + `]/`,
		"folding":  `EMIT .a = &match(.b, "(?i)[` + strings.Repeat(`\x{41}-\x{1e000}`, 400) + `]")`,
		"brackets": `WHEN .a =~ /[` + strings.Repeat("[:a", 300000) + `]/`,
		"repeats":  `WHEN .a == 1` + strings.Repeat(` || .a =~ /a{1000}/`, 2000),
	} {
		_, err := n.Stacks.Push(t.Context(), route.DefaultTenant, files{"t/1/fine.txcl": `EMIT .a = 1`, "t/2/" + name + ".txcl": rule}.sources())
		if !errors.Is(err, control.ErrConflict) || !strings.Contains(err.Error(), "t/2/"+name+".txcl") {
			t.Errorf("%s: %.300v", name, err)
		}
	}
}

func TestAStoredStackLoadsWhateverItWeighs(t *testing.T) {
	dir := t.TempDir()
	n := open(t, func(o *control.Options) { o.DataDir = dir })
	n.push(scopes(`WHEN @client.text =~ /^\pL+$/ EMIT .word = true`))
	n.close()
	open(t, func(o *control.Options) { o.DataDir, o.MaxRuleBytes = dir, 1 }).connect().expect("é", `{"word":true}`)
}

func TestAStackWithOnlySinksTakesNoConnection(t *testing.T) {
	n := open(t)
	n.push(scopes(`EMIT .ok = true`))
	c := n.connect()
	c.expect("a", `{"ok":true}`)

	n.push(files{"t/1/a.txcl": `SINK a WITH stream = "s", secrets.url.secret = "URL" EXEC "https://"`})
	if reply, err := c.try("b"); err == nil {
		t.Errorf("an open connection got %s", reply)
	}
	if _, err := n.tryConnect(); !errors.Is(err, route.ErrUnrouted) || !strings.Contains(err.Error(), "has only sinks") {
		t.Errorf("a new connection got %v", err)
	}
}
