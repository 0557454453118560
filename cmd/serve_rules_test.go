//go:build unix

package cmd

import (
	"net/http"
	"os"
	"syscall"
	"testing"

	"github.com/txco/txco/route/control"
)

func TestRulesAreAppliedAtTheStartAndAtAReload(t *testing.T) {
	const broken = `EMIT .said = `
	s := newSite(t)
	serve := serveShop("--rules", s.dir)
	s.expectOutput(false, "--rules: there is no folder", serve...)
	s.write(shopRule, broken)
	s.expectOutput(false, `--rules: 1 error in the rules\n.*say.txcl:1:`, serve...)
	s.expectOutput(false, `--rules: 1 error in the rules\n.*say.txcl:1:`, append(serve, "--check")...)

	s.write(shopRule, `EMIT .said = 1`)
	s.write("OPS/old/100/say.txcl", `EMIT .said = 0`)
	s.expectOutput(true, "the configuration is valid", append(serve, "--check")...)
	p := s.start(serve...)
	c := s.dial(p.addrs["default"], "")
	c.ask("{}", `{"said":1}`)

	s.write(shopRule, broken)
	p.reloadRefusing("--rules")
	c.ask("{}", `{"said":1}`)

	s.write(shopRule, `EMIT .said = 2`)
	s.must(os.RemoveAll(s.path("OPS/old")))
	s.must(p.cmd.Process.Signal(syscall.SIGHUP))
	p.stderr.await(`a stack that --rules lacks stays active.*"stack":"old"`)
	c.ask("{}", `{"said":2}`)

	p.stop(sigterm)
	s.start(serve...)
	s.expectOutput(true, `old +active +1 .*\n.*shop/_tcp +active +2 `, "status")
}

func TestRulesKeepARemovedSinkUntilItHasCaughtUp(t *testing.T) {
	s := newSite(t)
	api := s.orderAPI(http.StatusServiceUnavailable)
	const sinkFile = "OPS/shop/_tcp/out.txcl"
	s.write(appenderFile, appenderRules)
	s.write(sinkFile, `SINK api WITH stream = "orders" EXEC "`+api.url+`"`)
	serve := serveShop("--rules", ".", "--egress-allow-cidrs", "127.0.0.1:"+portOf(api.url))
	p := s.start(serve...)
	s.dial(p.addrs["default"], "").ask(`{"n":1}`, `{"ok":true}`)
	p.stop(sigterm)

	s.must(os.Remove(s.path(sinkFile)))
	p = s.launch(s.command(serve...))
	p.stderr.await(`a removed sink stays until it has caught up.*"sink":"api","pending":1`)
	p.awaitReady()
	api.status.Store(http.StatusOK)
	s.awaitListedSinks(func(sinks []control.Sink) bool { return len(sinks) == 0 })
}

func TestASuccessorAppliesTheRules(t *testing.T) {
	s := newSite(t)
	s.write(shopRule, `EMIT .said = 1`)
	p := s.start(serveShop("--rules", ".")...)
	c := s.dial(p.addrs["default"], "")
	c.ask("{}", `{"said":1}`)

	// This successor fails only at its push. The old process then goes on, although its own workspace is broken by now.
	s.write(shopRule, `EMIT .said = `)
	s.write("heavy/OPS/other/100/say.txcl", `EMIT .said = 2`)
	s.expectOutput(false, "--rules: .*would weigh more", serveShop("--takeover", "--rules", "heavy", "--max-rule-bytes-per-tenant", "1")...)
	c.ask("{}", `{"said":1}`)

	s.write(shopRule, `EMIT .said = 3`)
	s.start(serveShop("--takeover", "--rules", ".")...)
	c.ask("{}", `{"said":3}`)
}
