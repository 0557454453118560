package cmd

import (
	"os"
	"os/exec"
	"regexp"
	"testing"
)

const alertRules = "../scripts/prometheus/alerts.yml"

func TestPromtoolAcceptsTheAlerts(t *testing.T) {
	t.Parallel()
	if out, err := exec.Command(program(t, "promtool"), "check", "rules", "--lint-fatal", alertRules).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestAlertsNameMetricsThatExist(t *testing.T) {
	s := newSite(t)
	rules, err := os.ReadFile(alertRules)
	s.must(err)
	names := regexp.MustCompile(`\b(txco|process|go)_\w+`).FindAllString(string(rules), -1)
	if len(names) == 0 {
		t.Fatal("the alerts name no metric")
	}

	// Some series need a certificate, a sink or an error.
	p := s.start(serveShop("--metrics-addr", "127.0.0.1:0", "--tcp-listen-addrs", "tls=127.0.0.1:0;self-signed")...)
	s.write("OPS/shop/_tcp/sink.txcl", `SINK out WITH stream = "orders" EXEC "http://`+s.closedPort()+`/"`)
	s.pushShop(`WHEN @tcp.phase == "line" EXEC "http://` + s.closedPort() + `/"`)
	c := s.dial(p.addrs["default"], "")
	c.send("x\n")
	for _, name := range names {
		p.awaitMetrics(name)
	}
}
