package daemon

import (
	"net"
	"testing"

	"go.uber.org/zap"

	"github.com/txco/txco/route/egress"
)

func TestOutboundForgetsOnlyClosedConnections(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	defer ln.Close()
	policy, err := egress.New(egress.Options{Loopback: true})
	must(err)
	o := newOutbound(policy, zap.NewNop(), nil)
	dial := func() net.Conn {
		conn, err := o.dial(t.Context(), "acme", ln.Addr().String())
		must(err)
		far, err := ln.Accept()
		must(err)
		must(far.Close())
		return conn
	}
	kept := dial()
	defer kept.Close()
	for range 3 * minPruneAt {
		must(dial().Close())
	}
	if len(o.tenants) > minPruneAt || o.tenants[kept.(*net.TCPConn)] != "acme" {
		t.Errorf("it knows %d connections, or not the open one", len(o.tenants))
	}
}
