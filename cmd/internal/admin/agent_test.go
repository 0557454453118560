package admin

import (
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"go.uber.org/zap"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/listener/upstream"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/processor"
)

func TestADeletedTenantsAgentIsNotTheNextOfItsName(t *testing.T) {
	ctx, must, log := t.Context(), (&shared{T: t}).must, new(errlog.Log)
	node, err := control.Open(ctx, control.Options{Errors: log})
	must(err)
	defer node.Close()
	must(node.Tenants.Create(ctx, "acme"))
	upstreams := upstream.Open(upstream.Options{Registry: node.Agents, Logger: zap.NewNop(), Errors: log})
	defer upstreams.Close()
	site, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	defer site.Close()

	// The agent has the operator's token, which outlives any tenant.
	asking := upstream.Agent{Tenant: "acme", Name: "site", To: site.Addr().String(), Lapsed: caller{operator: true}.lapsed}
	accepted, ended := make(chan error, 1), make(chan error, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { accepted <- upstreams.Accept(w, r, asking) }))
	defer server.Close()
	host, err := channel.NewHost(channel.HostOptions{})
	must(err)
	go func() {
		ended <- host.Offer(ctx, channel.OfferOptions{URL: &url.URL{Scheme: "ws", Host: server.Listener.Addr().String()}})
	}()
	must(<-accepted)

	must(node.Tenants.Delete(ctx, "acme"))
	must(node.Tenants.Create(ctx, "acme"))
	if conn, err := upstreams.Dial(ctx, processor.Destination{Tenant: "acme", Via: "site"}); err == nil {
		_ = conn.Close()
		t.Fatal("the new tenant reached the earlier one's site")
	}
	listed := upstreams.Agents("acme", nil)
	if err := <-ended; err == nil {
		t.Error("the agent was not dismissed")
	}
	upstreams.Close()
	listed = append(listed, upstreams.Agents("acme", nil)...)
	if errors := log.Recent("acme"); len(listed)+len(errors) > 0 {
		t.Errorf("the new tenant was shown the agents %v and the errors %v", listed, errors)
	}
}
