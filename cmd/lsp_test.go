package cmd

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sourcegraph/jsonrpc2"
)

// editor speaks to txco lsp.
type editor struct {
	*site
	cmd    *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
	stderr strings.Builder
	id     int
}

func (s *site) startEditor(capabilities string) *editor {
	e := &editor{site: s, cmd: s.command("lsp", "--stdio")}
	in, err := e.cmd.StdinPipe()
	s.must(err)
	out, err := e.cmd.StdoutPipe()
	s.must(err)
	e.in, e.out, e.cmd.Stderr = in, bufio.NewReader(out), &e.stderr
	s.must(e.cmd.Start())
	watchdog := time.AfterFunc(2*patience, func() { _ = e.cmd.Process.Kill() })
	s.Cleanup(func() {
		watchdog.Stop()
		_ = e.cmd.Process.Kill()
		_ = e.cmd.Wait()
	})
	e.ask("initialize", `{"capabilities": `+capabilities+`}`, `"hoverProvider":true`)
	e.send(`"method": "initialized", "params": {}`)
	return e
}

func (e *editor) send(fields string) {
	e.Helper()
	e.must(jsonrpc2.VSCodeObjectCodec{}.WriteObject(e.in, json.RawMessage(`{"jsonrpc": "2.0", `+fields+`}`)))
}

// await returns the next message that has all the parts.
func (e *editor) await(parts ...string) string {
	e.Helper()
	var passed []string
	for {
		var message json.RawMessage
		if err := (jsonrpc2.VSCodeObjectCodec{}).ReadObject(e.out, &message); err != nil {
			e.Fatalf("%v, with no message that has %q among\n%s", err, parts, strings.Join(passed, "\n"))
		}
		found := true
		for _, part := range parts {
			found = found && strings.Contains(string(message), part)
		}
		if found {
			return string(message)
		}
		passed = append(passed, string(message))
	}
}

// ask makes a request, whose answer must have each of wants.
func (e *editor) ask(method, params string, wants ...string) {
	e.Helper()
	e.id++
	e.send(fmt.Sprintf(`"id": "q%d", "method": %q, "params": %s`, e.id, method, params))
	answer := e.await(fmt.Sprintf(`"id":"q%d"`, e.id))
	for _, want := range wants {
		if !strings.Contains(answer, want) {
			e.Errorf("the answer to %s %s lacks %s:\n%s", method, params, want, answer)
		}
	}
}

func (e *editor) query(method, file string, line, character int, wants ...string) {
	e.Helper()
	e.ask("textDocument/"+method, fmt.Sprintf(`{"textDocument": {"uri": %s}, "position": {"line": %d, "character": %d},
		"range": {"start": {"line": %[2]d}, "end": {"line": %[2]d}}, "context": {"diagnostics": [{}]}}`, e.uri(file), line, character), wants...)
}

// uri is in quotes.
func (e *editor) uri(file string) string {
	return `"` + (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(e.path(file)), "/")}).String() + `"`
}

// edit opens a file or changes it, without saving.
func (e *editor) edit(method, file, text string) {
	e.Helper()
	quoted, err := json.Marshal(text)
	e.must(err)
	e.send(fmt.Sprintf(`"method": "textDocument/%s", "params": {"textDocument": {"uri": %s, "text": %s}, "contentChanges": [{"text": %[3]s}]}`, method, e.uri(file), quoted))
}

func (e *editor) exitCode() int {
	_ = e.cmd.Wait() // the code tells
	return e.cmd.ProcessState.ExitCode()
}

func onLine(line, start, end int) string {
	return fmt.Sprintf(`{"start":{"line":%d,"character":%d},"end":{"line":%[1]d,"character":%[3]d}}`, line, start, end)
}

func TestLSPSeesUnsavedFilesAcrossAStack(t *testing.T) {
	const rules, defs = "OPS/shop/_tcp/100 my rules/a.txcl", "OPS/shop/_tcp/defs.txcl"
	s := newSite(t)
	s.write(rules, "EMIT .a = &twice(1)\n")
	e := s.startEditor(`{}`)

	e.edit("didOpen", defs, "DEF &thrice(n) = n * 3\n")
	e.await(e.uri(rules), `unknown function \u0026twice`)
	e.edit("didChange", defs, "# Doubles.\nDEF &twice(n) = n * 2\n")
	e.await(e.uri(rules), `"diagnostics":[]`)
	e.query("references", defs, 1, 6, e.uri(rules), onLine(0, 10, 16))

	e.edit("didOpen", rules, "EMIT .a = &twice(")
	e.await(e.uri(rules), "the file ends")
	e.query("definition", rules, 0, 12, e.uri(defs), onLine(1, 4, 10))
	e.query("hover", rules, 0, 12, "Doubles.")
	e.query("signatureHelp", rules, 0, 17, `twice(n)"`, `"label":[7,8]`)
	e.query("documentSymbol", rules, 0, 0, `"name":"a"`)
	e.query("formatting", rules, 0, 0, `"result":null`)

	e.edit("didClose", rules, "")
	e.edit("didClose", defs, "")
	e.query("hover", rules, 0, 12, `"result":null`)
	e.ask("shutdown", "null", `"result":null`)
	e.send(`"method": "exit"`)
	if code := e.exitCode(); code != 0 || e.stderr.Len() > 0 {
		t.Errorf("it ended with %d, and printed %s", code, &e.stderr)
	}
}

func TestLSPPositions(t *testing.T) {
	for _, units := range []struct {
		name        string
		mark, emoji int
	}{{"utf-16", 1, 2}, {"utf-8", 3, 4}} {
		t.Run(units.name, func(t *testing.T) {
			const file, emojis = "lone.txcl", 100
			e := newSite(t).startEditor(`{"general": {"positionEncodings": ["` + units.name + `"]}}`)
			text := `"` + strings.Repeat("😀", emojis) + `"`
			e.edit("didOpen", file, "\ufeffEMIT .a = "+text+", .b = &uper(.a)\r\nEMIT  .c = "+text+", .d = &len(\"\r\nx\")\r\n")
			width := 2 + emojis*units.emoji
			first, second := units.mark+17+width, 18+width
			e.await("did you mean", onLine(0, first, first+5))
			e.query("codeAction", file, 0, 0, `{"range":`+onLine(0, first, first+5)+`,"newText":"\u0026upper"}`)
			e.query("hover", file, 1, second, "The number of bytes", onLine(1, second, second+4))
			e.query("completion", file, 1, second+2, `{"range":`+onLine(1, second, second+4)+`,"newText":"\u0026lower"}`)
			e.query("formatting", file, 0, 0, `EMIT .c = `, `\r\n`)
			// The first keyword comes after the mark, and the last string is a token on each of its lines.
			e.query("semanticTokens/full", file, 0, 0, fmt.Sprintf(`"data":[0,%d,4,`, units.mark), fmt.Sprintf(",0,2,%d,10,0,", width), ",0,5,1,10,0,1,0,2,10,0]")
		})
	}
}

func TestLSPAnswersWrongRequests(t *testing.T) {
	e := newSite(t).startEditor(`{}`)
	e.edit("didOpen", "a.txcl", "EMIT .a = &len(1)")
	e.ask("textDocument/rename", `{}`, `"code":-32601`)
	e.ask("textDocument/hover", `[1]`, `"code":-32602`)
	for _, method := range []string{"completion", "hover", "signatureHelp", "definition", "references", "codeAction"} {
		e.query(method, "a.txcl", -1, -1, `"result":`)
		e.query(method, "a.txcl", 1<<30, 1<<30, `"result":`)
	}
	e.edit("didChange", "a.txcl", strings.Repeat("#", 2<<20))
	e.await("split it")
}

func TestLSPRefusesMessagesWithoutBound(t *testing.T) {
	for input, want := range map[string]string{
		"Content-Length: 4000000000\r\n\r\n": "a message may have",
		strings.Repeat("x", 5000):            "must start with a Content-Length",
		"Content-Length: -1\r\n\r\n":         "must start with a Content-Length",
	} {
		t.Run(want, func(t *testing.T) {
			e := newSite(t).startEditor(`{}`)
			_, err := io.WriteString(e.in, input)
			e.must(err)
			if code := e.exitCode(); code != 1 || !strings.Contains(e.stderr.String(), want) {
				t.Errorf("it ended with %d, and printed %s", code, &e.stderr)
			}
		})
	}
}

func TestLSPInNeovim(t *testing.T) {
	nvim := program(t, "nvim")
	s := newSite(t)
	manual, err := os.ReadFile("../docs/editors.md")
	s.must(err)
	s.write("init.lua", string(regexp.MustCompile("(?s)```lua\n(.*?)```").FindSubmatch(manual)[1]))
	script, err := os.ReadFile("testdata/neovim.lua")
	s.must(err)
	s.write("test.lua", string(script))
	s.write("OPS/shop/_tcp/defs.txcl", "DEF &head() = \"id:u16 kind:u8\"\n")
	s.write("OPS/shop/_tcp/shop.txcl", "\ufeffSCOPE 100\r\nRULE parse WHEN @tcp.phase == \"line\"\r\n  EMIT ._m = &unpack(&head(), @client.text)\r\n"+
		"SCOPE 200\r\nRULE reply WHEN exists ._m\r\n  EMIT .a = \"😀\", .b = &uper(\"b\")\r\n")

	ctx, cancel := context.WithTimeout(t.Context(), 4*patience)
	defer cancel()
	c := exec.CommandContext(ctx, nvim, "--headless", "-n", "-i", "NONE", "-u", "init.lua", "-c", "luafile test.lua", "-c", "cquit")
	c.Dir, c.Env, c.WaitDelay = s.dir, os.Environ(), patience
	for _, name := range []string{"CONFIG", "DATA", "STATE", "CACHE"} {
		c.Env = append(c.Env, "XDG_"+name+"_HOME="+s.path(name))
	}
	if out, err := c.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	saved, err := os.ReadFile(s.path("OPS/shop/_tcp/shop.txcl"))
	s.must(err)
	if want := "&upper(\"b\")\r\n  EMIT .c = ._m.kind\r\n"; !strings.HasSuffix(string(saved), want) {
		t.Errorf("Neovim saved %q, which does not end in %q", saved, want)
	}
}
