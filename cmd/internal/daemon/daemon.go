// Package daemon wires a router, its listeners and the admin socket into a node.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/datadir"
	"github.com/txco/txco/cmd/internal/logging"
	"github.com/txco/txco/listener"
	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/tlsmgr"
)

// adminGrace is how long shutdown waits for an admin request in flight.
const adminGrace = time.Second

// Options describe a node.
type Options struct {
	Version string
	Logs    *logging.Logs

	// Dir holds the admin socket; with none there is no socket.
	Dir *datadir.Dir
	// CertDir is the directory below which the self-signed certificate is kept.
	CertDir string
	// Throwaway says that the store will not outlive the process.
	Throwaway bool

	// Start fills in the loggers, handlers, version, router and certificates of these two.
	Route  route.Options
	Listen listener.Options
}

// Node is a daemon that has loaded its store and bound its sockets.
type Node struct {
	Router *route.Router

	logger  *zap.Logger
	head    *listener.Server
	admin   *http.Server
	adminLn net.Listener // nil if there is no admin socket
}

// Handlers returns the names of the protocol handlers in this build.
func Handlers() []string { return slices.Sorted(maps.Keys(tcp.Handlers())) }

// Start loads and binds everything, or nothing. The caller must close the Node.
func Start(ctx context.Context, o Options) (_ *Node, err error) {
	n := &Node{logger: o.Logs.Logger}
	defer func() {
		if err != nil {
			err = errors.Join(err, n.Close())
		}
	}()

	if slices.ContainsFunc(o.Listen.Specs, func(s listener.Spec) bool { return s.SelfSigned }) {
		if o.Listen.SelfSigned, err = tlsmgr.SelfSigned(o.CertDir); err != nil {
			return nil, err
		}
	}

	o.Route.Logger, o.Route.UsageLog, o.Route.UsageLogger = n.logger, o.Logs.UsageWriter, o.Logs.UsageLogger
	o.Route.Handlers = Handlers()
	o.Route.Version = strings.Trim(o.Version, "()") // "(devel)" is no token in a User-Agent
	o.Route.Egress = cmp.Or(o.Route.Egress, new(egress.Policy))
	if n.Router, err = route.Open(ctx, o.Route); err != nil {
		return nil, err
	}

	if o.Dir != nil {
		if n.adminLn, err = o.Dir.Listen(); err != nil {
			return nil, fmt.Errorf("cannot open the admin socket: %w", err)
		}
	}

	o.Listen.Router, o.Listen.Logger = n.Router, n.logger
	if n.head, err = listener.Listen(o.Listen); err != nil {
		return nil, err
	}
	for _, l := range n.Listeners() {
		own, err := netip.ParseAddrPort(l.Addr)
		if err != nil {
			return nil, fmt.Errorf("listener %q: %w", l.Name, err)
		}
		o.Route.Egress.Reserve(own)
	}
	n.warnOfDeadRoutes(o.Route.Listeners)

	n.admin = admin.NewServer(admin.ServerOptions{
		Node:    admin.Node{Version: o.Version, PID: os.Getpid(), Started: time.Now().UTC(), Throwaway: o.Throwaway},
		Router:  n.Router,
		Head:    n.head,
		Ingress: o.Route.Listeners,
		Logger:  n.logger,
	})
	if n.adminLn != nil {
		n.logger.Info("listening", zap.String("listener", "admin"), zap.Stringer("addr", n.adminLn.Addr()))
	}
	return n, nil
}

func (n *Node) warnOfDeadRoutes(routes map[string]route.Target) {
	var names []string
	for _, l := range n.Listeners() {
		names = append(names, l.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(routes)) {
		if !slices.Contains(names, name) {
			n.logger.Warn("ingress route for a listener that does not exist", zap.String("listener", name), zap.Strings("listeners", names))
		}
	}
}

// Listeners describes the listeners as they were bound.
func (n *Node) Listeners() []listener.Info { return n.head.Listeners() }

// Serve serves until ctx ends and then drains. The end of abort cuts the drain short.
func (n *Node) Serve(ctx, abort context.Context) error {
	defer context.AfterFunc(abort, func() { _ = n.head.Close() })()

	g, ctx := errgroup.WithContext(ctx)
	if n.adminLn != nil {
		g.Go(func() error {
			if err := n.admin.Serve(n.adminLn); !errors.Is(err, http.ErrServerClosed) {
				return fmt.Errorf("admin socket: %w", err)
			}
			return nil
		})
	}
	g.Go(func() error {
		defer n.stopAdmin(abort)
		return n.head.Serve(ctx)
	})
	n.logger.Info("ready")
	return g.Wait()
}

func (n *Node) stopAdmin(abort context.Context) {
	grace, cancel := context.WithTimeout(abort, adminGrace)
	defer cancel()
	if n.admin.Shutdown(grace) != nil {
		_ = n.admin.Close()
	}
}

// Close releases the sockets, flushes the usage lines and closes the store.
func (n *Node) Close() error {
	// Serve has closed the sockets already, unless it never ran.
	if n.head != nil {
		_ = n.head.Close()
	}
	if n.adminLn != nil {
		_ = n.adminLn.Close()
	}
	if n.Router == nil {
		return nil
	}
	return n.Router.Close()
}
