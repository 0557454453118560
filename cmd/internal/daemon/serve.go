package daemon

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/txco/txco/cmd/internal/endpoint"
)

// Serve serves until ctx ends and then drains. The end of abort cuts the drain short.
func (n *Node) Serve(ctx, abort context.Context) error {
	_, err := n.serve(ctx, abort)
	return err
}

// serve is Serve, but also stops for a successor. It then returns the succession, which holds the
// node's connections.
func (n *Node) serve(ctx, abort context.Context) (*succession, error) {
	defer context.AfterFunc(abort, func() { _ = n.head.Close() })()

	// The HTTP servers run until the drain is over, so that the operator can watch it. The admin API has
	// its own context, because it must stop before a handover.
	drained, endDrain := context.WithCancel(context.Background())
	adminCtx, stopAdmin := context.WithCancelCause(drained)
	defer stopAdmin(nil)
	g, ctx := errgroup.WithContext(ctx)
	var endServing func()
	n.serving, endServing = context.WithCancel(ctx)
	defer endServing()

	g.Go(func() error {
		defer endDrain()
		return n.head.Serve(ctx)
	})
	var adminServers sync.WaitGroup
	for _, h := range n.http() {
		if !n.isAdmin(h) {
			g.Go(func() error { return h.Serve(drained, abort, n.logger) })
			continue
		}
		adminServers.Add(1)
		g.Go(func() error {
			defer adminServers.Done()
			return h.Serve(adminCtx, abort, n.logger)
		})
	}
	if n.certs != nil {
		g.Go(func() error {
			n.certs.Run(n.serving)
			return nil
		})
	}
	if n.streamMetrics != nil {
		g.Go(func() error {
			n.streamMetrics.Run(drained)
			return nil
		})
	}
	n.logger.Info("ready")
	stopReloading := func() {}
	if n.reloads != nil {
		stopReloading = sync.OnceFunc(n.reloads.Serve(ctx, n.logger, n.steps...))
	}
	defer stopReloading()

	select {
	case <-ctx.Done():
		return nil, g.Wait()
	case <-drained.Done():
		return nil, g.Wait()
	case s := <-n.successions:
		endServing()
		stopReloading()
		stopAdmin(endpoint.ErrUpgrading)
		adminServers.Wait()
		if !n.detach(ctx, s) {
			s.successor.Refuse(errStopping)
			s.sockets.Close()
			return nil, g.Wait()
		}
		return s, g.Wait()
	}
}

func (n *Node) isAdmin(h *endpoint.HTTP) bool { return h == n.adminSocket || h == n.adminPort }
