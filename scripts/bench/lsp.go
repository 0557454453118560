package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/sourcegraph/jsonrpc2"
)

const editedRule = `RULE command%d
  WHEN @client.text =~ /^CMD%[1]d (\w+)$/ && &len(@client.text) < 200
  EMIT @tcp.res.write = f"OK %[1]d {&upper(@client.text)}\n"

`

// languageServer measures the time from an edit to its diagnostics, in a stack of 1,000 rules.
func (b *bench) languageServer() {
	for _, files := range []int{10, 1000} {
		dir := b.newPath("workspace")
		var file, text string
		for f := range files {
			var rules strings.Builder
			for r := range 1000 / files {
				fmt.Fprintf(&rules, editedRule, f+r*files)
			}
			text = rules.String()
			file = write(filepath.Join(dir, "OPS/shop/_tcp/100", fmt.Sprintf("part%d.txcl", f)), text)
		}
		all := b.alternate(b.editor("file://"+file, text), func() float64 {
			start := time.Now()
			b.command(b.txco, "lint", dir)
			return time.Since(start).Seconds() * 1000
		})
		workload := fmt.Sprintf("From an edit to its diagnostics, 1,000 rules in %d files", files)
		report(workload, " ms", all[0].median(), target{atMost: 100})
		compare(workload, " ms", all[0], "`txco lint`", all[1], target{})
	}
}

// editor starts a language server. Each call of edit types another mistake, and returns the milliseconds until it is reported.
func (b *bench) editor(uri, text string) (edit func() float64) {
	server := exec.CommandContext(b.ctx, b.txco, "lsp")
	in, out := must(server.StdinPipe()), bufio.NewReader(must(server.StdoutPipe()))
	check(server.Start())
	b.cleanup = append(b.cleanup, func() {
		_ = in.Close()
		_ = server.Wait() // which fails for want of a shutdown request
	})
	var codec jsonrpc2.VSCodeObjectCodec
	send := func(method, params string, args ...any) {
		request := jsonrpc2.Request{Method: method, Notif: method != "initialize"}
		check(request.SetParams(json.RawMessage(fmt.Sprintf(params, args...))))
		check(codec.WriteObject(in, request))
	}
	await := func(want string) {
		var message json.RawMessage
		check(codec.ReadObject(out, &message))
		if !strings.Contains(string(message), want) {
			check(fmt.Errorf("the language server said %s, without %s", message, want))
		}
	}
	send("initialize", `{}`)
	await("capabilities")
	send("textDocument/didOpen", `{"textDocument": {"uri": %q, "text": %q}}`, uri, text)
	await(`"diagnostics":[]`)
	version := 0
	return func() float64 {
		version++
		mistake := fmt.Sprintf("upper%d", version)
		start := time.Now()
		send("textDocument/didChange", `{"textDocument": {"uri": %q, "version": %d}, "contentChanges": [{"text": %q}]}`,
			uri, version, strings.Replace(text, "upper", mistake, 1))
		await(mistake)
		return time.Since(start).Seconds() * 1000
	}
}
