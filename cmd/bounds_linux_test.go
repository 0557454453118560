package cmd

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/txco/txco/route/errlog"
)

func TestWorkBeyondTheBoundOnMemoryIsRefusedWithAReason(t *testing.T) {
	s := newSite(t)
	p := s.start(serveShop("--max-held-bytes", "4000000", "--metrics-addr", "127.0.0.1:0")...)
	s.pushShop(`EMIT .n = &len(&pad("", &coalesce(&number(@client.text), 1), "x"))`)
	c := s.dial(p.addrs["default"], "")
	c.ask("1000000", `{"n":1000000}`)
	c.ask("5000000", `{"code":"txco_node_busy","last_stage":"shop/_tcp/100","last_transitions":[]}`)
	s.expectError(errlog.Memory, "a run was refused memory")
	c.ask(strings.Repeat("x", 1000000), `{"n":1}`)

	long := s.dial(p.addrs["default"], "")
	_, _ = io.WriteString(long.conn, strings.Repeat("x", 5000000)) // which may be cut short
	long.expect("503 out of memory")
	s.expectError(errlog.Memory, "a long message had to wait, or was refused")
	c.ask("2", `{"n":2}`)
	p.awaitMetrics("txco_held_bytes 0", `txco_refusals_total{listener="default",reason="out_of_memory",tenant="default"} 1`)
}

func TestAConnectionOverItsRateIsSlowedAndCostsNoOther(t *testing.T) {
	s := newSite(t)
	p := s.start(serveShop()...)
	s.pushShop(`EMIT .v = 1`)
	s.run("tenant", "limits", "default", "--rate", "20/s", "--burst", "5", "--conn-rate", "1/h")
	loud := s.dial(p.addrs["default"], "")
	loud.send("x\nx\nx\n")
	loud.expect(`{"v":1}`)
	s.dial(p.addrs["default"], "").ask("x", `{"v":1}`)
	s.expectError(errlog.Slowed, "--conn-rate")

	s.run("tenant", "limits", "default", "--rate", "0", "--conn-rate", "0")
	loud.expect(`{"v":1}`)
	loud.expect(`{"v":1}`)
}

func TestATenantsHTTPOpsWaitForEachOther(t *testing.T) {
	s := newSite(t)
	var inFlight, most atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if n := inFlight.Add(1); n > most.Load() {
			most.Store(n)
		}
		defer inFlight.Add(-1)
		_, _ = io.WriteString(w, `{"l":[1]}`)
	}))
	defer server.Close()
	p := s.start(serveShop("--max-http-ops-per-tenant", "1", "--egress-allow-cidrs", server.Listener.Addr().String())...)
	for i := range 20 {
		s.write(fmt.Sprintf("OPS/shop/_tcp/100/%d.txcl", i), `WHEN @tcp.phase == "line" EXEC "`+server.URL+`"`)
	}
	s.run("push", "shop/_tcp")
	s.dial(p.addrs["default"], "").ask("x", `{"l":[1`+strings.Repeat(",1", 19)+`]}`)
	s.expectError(errlog.Queue, "--max-http-ops-per-tenant")
	if most.Load() != 1 {
		t.Errorf("%d were under way at once", most.Load())
	}
}

func TestClientsLeaveDescriptorsForTheStoreAndTheAdminSocket(t *testing.T) {
	s := newSite(t)
	p := s.start(serveShop()...)
	s.pushShop(`EMIT .v = 1`)
	s.must(unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 128, Max: 128}, nil))
	first := s.dial(p.addrs["default"], "")
	first.ask("x", `{"v":1}`)
	for range 300 {
		s.dial(p.addrs["default"], "")
	}
	s.dial(p.addrs["default"], "").rest()
	s.pushShop(`EMIT .v = 2`)
	first.ask("x", `{"v":2}`)
	s.expectError(errlog.Refused, "short of file descriptors")
}

func TestTheAdminAddressHasACapForEachPeer(t *testing.T) {
	s := newSite(t)
	s.write("token", "0123456789abcdefghijklmnop")
	p := s.start(serveShop("--admin-addr", "127.0.0.1:0", "--admin-token-file", "token")...)
	for range 64 {
		s.dial(p.addrs["admin"], "")
	}
	s.dial(p.addrs["admin"], "").expectClose()
	s.expectError(errlog.Refused, "64 connections there already")

	other, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}).Dial("tcp", p.addrs["admin"])
	s.must(err)
	defer other.Close()
	_, err = io.WriteString(other, "GET /v1/status HTTP/1.0\r\n\r\n")
	s.must(err)
	if answer, _ := io.ReadAll(other); !strings.HasPrefix(string(answer), "HTTP/1.0 401") {
		t.Errorf("another peer got %q", answer)
	}
}
