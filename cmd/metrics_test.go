//go:build unix

package cmd

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

// awaitMetrics scrapes until each sample, series or metric is there. A count may trail the reply
// that it counts.
func (p *process) awaitMetrics(samples ...string) {
	p.Helper()
	giveUp := time.Now().Add(patience)
	for _, sample := range samples {
		for {
			_, page := p.httpGet("http://" + p.addrs["metrics"] + "/metrics")
			if strings.Contains(page, "\n"+sample+"\n") || strings.Contains(page, "\n"+sample+" ") || strings.Contains(page, "\n"+sample+"{") {
				break
			}
			if time.Now().After(giveUp) {
				p.Fatalf("no %s in\n%s", sample, page)
			}
		}
	}
}

func (p *process) expectHealth(want int) {
	p.Helper()
	if got, body := p.httpGet("http://" + p.addrs["metrics"] + "/healthz"); got != want {
		p.Fatalf("/healthz is %d %q, want %d", got, body, want)
	}
}

func TestMetrics(t *testing.T) {
	s := newSite(t)
	flags, cert := s.mintPair("certs")
	p := s.start(serveShop(append(flags, "--metrics-addr", "127.0.0.1:0", "--tcp-listen-addrs", "tls=127.0.0.1:0;tls")...)...)
	s.dial(p.addrs["default"], "").expectClose()
	s.pushShop("EMIT .v = 1")
	c := s.dial(p.addrs["default"], "")
	c.ask("abc", `{"v":1}`)

	const shop = `listener="default",tenant="default"}`
	p.awaitMetrics(
		`txco_refusals_total{listener="default",reason="unrouted",tenant=""} 1`,
		`txco_connections_open{`+shop+` 1`,
		`txco_bytes_total{direction="in",`+shop+` 4`,
		`txco_bytes_total{direction="out",`+shop+` 8`,
		`txco_events_total{listener="default",status="ok",tenant="default"} 2`,
		`txco_run_duration_seconds_count{`+shop+` 2`,
		fmt.Sprintf(`txco_certificate_expiry_timestamp_seconds{name="localhost",source="file"} %g`, float64(cert.NotAfter.Unix())),
	)

	p.expectHealth(http.StatusOK)
	s.run("drain")
	p.expectHealth(http.StatusServiceUnavailable)
	s.dial(p.addrs["default"], "").expect("503 draining")
	p.awaitMetrics(`txco_draining 1`, `txco_refusals_total{listener="default",reason="draining",tenant=""} 1`)
	s.run("drain", "--resume")
	p.expectHealth(http.StatusOK)

	s.run("tenant", "suspend", "default", "--status", "402", "--reason", "payment_required")
	c.ask("abc", "402 payment_required")
	p.stderr.await(`"reason":"denied","error":"402`)
	var fuel int
	for line := range strings.Lines(p.stderr.String()) {
		var usage struct{ Fuel int }
		s.must(json.Unmarshal([]byte(line), &usage))
		fuel += usage.Fuel
	}
	p.awaitMetrics(
		`txco_refusals_total{listener="default",reason="suspended",tenant="default"} 1`,
		`txco_connections_closed_total{listener="default",reason="denied",tenant="default"} 1`,
		`txco_events_total{listener="default",status="denied",tenant="default"} 1`,
		`txco_connections_open{`+shop+` 0`,
		fmt.Sprintf(`txco_fuel_total{%s %d`, shop, fuel),
	)
}

func TestAClientThatAHPRulesRefuseIsNotCountedAsSuspended(t *testing.T) {
	s := newSite(t)
	s.write("OPS/gate/_ahp/100/refuse.txcl", `EMIT @ahp.res.allow = false`)
	p := s.start("serve", "--metrics-addr", "127.0.0.1:0", "--tcp-listen-addrs", "127.0.0.1:0;handler=ahp", "--ingress-listeners", "default=gate/_ahp")
	s.run("push", "gate/_ahp")
	s.ahpDial("", "ws://"+p.addrs["default"], s.closedPort()).failed("token")
	p.awaitMetrics(
		`txco_refusals_total{listener="default",reason="unauthorized",tenant="default"} 1`,
		`txco_refusals_total{listener="default",reason="suspended",tenant="default"} 0`,
	)
}

func TestAHPMetrics(t *testing.T) {
	s := newSite(t)
	echo := s.server(echoBack)
	host, url := s.host("--metrics-addr", "127.0.0.1:0", "--allow", echo)
	host.expectHealth(http.StatusOK)
	s.write("wrong", "wrong")
	s.ahpDial("", url, echo, "--token-file", "wrong").failed("token")
	s.ahpDial("", url, s.closedPort()).failed("allow")

	client := s.forward(url, "-L", "0:"+echo)
	s.dial(client.addrs["forward"], "").ask("hello", "hello")
	bytes := []string{`txco_ahp_bytes_total{direction="in"} 6`, `txco_ahp_bytes_total{direction="out"} 6`}
	host.awaitMetrics(append(bytes,
		`txco_ahp_refusals_total{reason="token"} 1`, `txco_ahp_channels_closed_total{reason="denied"} 1`,
		`txco_ahp_clients_total 2`, `txco_ahp_clients_open 1`, `txco_ahp_channels_open 1`)...)

	client.stop(sigterm)
	host.awaitMetrics(`txco_ahp_clients_open 0`, `txco_ahp_channels_open 0`)
	host.awaitMetrics(bytes...)
	if code := host.stop(sigterm); code != 0 {
		t.Errorf("exit code %d", code)
	}
}
