package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/txco/txco/channel"
)

func (b *bench) agents() {
	b.pinSelf(bothCores)
	far, admin, relay := b.farEnd(b.span), freeAddr(), freeAddr()
	token := strings.Repeat("t", 32)
	tokenFile := write(b.newPath("token"), token)
	n := b.serve(bothCores, readingRules, "--admin-addr", admin+";self-signed", "--admin-token-file", tokenFile,
		"--tcp-listen-addrs", "relay="+relay+";handler=forward", "--ingress-listeners", "relay=t/_forward")
	b.apply(n, "t/_forward", map[string]string{"100/open": `EMIT @forward.res.via = "far"`})
	report("An idle agent on the node, at 5,000 over TLS", " KiB", b.eachAgent(n, admin, token, 5000), target{atMost: 64})

	b.start(bothCores, relay, b.txco, "expose", far, "--name", "far", "--target", "https://"+admin,
		"--token-file", tokenFile, "--ca-file", filepath.Join(n.dataDir, "tls", "self-signed.pem"))
	time.Sleep(time.Second) // for it to connect
	var ssh string
	if forward := b.sshd(); forward != nil {
		ssh = forward(far)
	}
	for _, way := range ways {
		r := b.alternate(b.throughput(relay, way.task), b.throughput(ssh, way.task))
		compare("A relay through an agent, over TLS, "+way.name, " MB/s", r[0], "ssh -L, default cipher", r[1], target{})
	}
}

// eachAgent returns how much resident memory a node gains for each of many agents, once they
// have been idle for some rounds of pings.
func (b *bench) eachAgent(n *node, admin, token string, count int) float64 {
	ctx, stop := context.WithCancel(b.ctx)
	var agents sync.WaitGroup
	defer agents.Wait()
	defer stop()
	host, before := must(channel.NewHost(channel.HostOptions{})), n.memory("VmRSS")
	accepted, ended := make(chan struct{}, count), make(chan error, count)
	for i := range count {
		agents.Go(func() {
			ended <- host.Offer(ctx, channel.OfferOptions{
				URL: &url.URL{Scheme: "wss", Host: admin, Path: "/v1/agents/link"}, Token: token, TLS: &tls.Config{InsecureSkipVerify: true},
				Header:     http.Header{"Txco-Agent": {fmt.Sprintf(`{"name":"a%d","process":"p"}`, i)}},
				OnAccepted: func(http.Header) { accepted <- struct{}{} },
			})
		})
		select {
		case <-accepted:
		case err := <-ended:
			check(fmt.Errorf("an agent ended: %w", err))
		}
	}
	select {
	case <-time.After(20 * time.Second):
	case err := <-ended:
		check(fmt.Errorf("an idle agent ended: %w", err))
	}
	return (n.memory("VmRSS") - before) / float64(count)
}
