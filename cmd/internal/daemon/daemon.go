// Package daemon wires a control.Node, its listeners, certificates, the admin API and
// metrics into a node.
package daemon

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/datadir"
	"github.com/txco/txco/cmd/internal/endpoint"
	"github.com/txco/txco/cmd/internal/handover"
	"github.com/txco/txco/cmd/internal/logging"
	"github.com/txco/txco/cmd/internal/metrics"
	"github.com/txco/txco/cmd/internal/reload"
	"github.com/txco/txco/cmd/internal/upgrade"
	"github.com/txco/txco/cmd/internal/upstreamflag"
	"github.com/txco/txco/listener"
	"github.com/txco/txco/listener/upstream"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/processor"
	"github.com/txco/txco/tlsmgr"
)

// Options describe a node.
type Options struct {
	Version string
	Logs    *logging.Logs

	// Reloads, if not nil, has the node reopen Logs and read its files again at SIGHUP.
	Reloads *reload.Watcher
	Files   Files

	// Dir holds the admin socket; with none there is no socket.
	Dir *datadir.Dir
	// CertDir is the directory below which minted and ordered certificates are kept.
	CertDir string
	// Throwaway says that the store will not outlive the process.
	Throwaway bool
	// Takeover has Run take the place of the daemon that holds the data directory, if one does.
	Takeover bool
	// Reporter, if not nil, is told when a successor that the daemon has started serves.
	Reporter *upgrade.Reporter

	CertFiles      []tlsmgr.Pair
	ACME           ACMEOptions
	CertsPerDomain int // that the CA issues in a week; 0 is no limit
	Admin          AdminOptions
	MetricsAddr    string // "" is no metrics
	Upstreams      []upstreamflag.Spec

	// Start fills in the loggers, handlers, version, router, dialer and certificates of these two.
	Route  control.Options
	Listen listener.Options

	sockets      handover.Sockets       // for Start to take in place of binding; may be nil
	predecessors *handover.Predecessors // may be nil
	starter      *upgrade.Starter       // Start makes one if it is nil
	// resuming says that the process goes on after a failed upgrade, so Start keeps the rules that the store has.
	resuming bool
}

// AdminOptions describe remote control. With no address there is none.
type AdminOptions struct {
	endpoint.Address
	Token          string // the operator's
	AllowPlainHTTP bool   // beyond loopback
}

// Node is a daemon that has loaded its store and bound its sockets.
type Node struct {
	Control *control.Node

	options    *Options // which reloads keep up to date
	logger     *zap.Logger
	head       *listener.Server
	certs      *tlsmgr.Manager  // nil if there is no source of certificates
	selfSigned *tls.Certificate // nil if no address has ;self-signed

	outbound        *outbound
	upstreams       *upstream.Set
	upstreamClients upstreamflag.Clients
	adminToken      *admin.OperatorToken

	streamMetrics *metrics.Streams // nil if there is no metricsPort

	reloads *reload.Watcher // may be nil
	steps   []reload.Step

	sockets     handover.Sockets // every listening socket
	offering    sync.Mutex       // held while a successor gets ready
	successions chan *succession // from offer to serve
	serving     context.Context  // set by serve; ends when a shutdown or a handover begins

	// Any of these may be nil.
	adminSocket, adminPort, metricsPort, acmePort *endpoint.HTTP
}

// Handlers returns the names of the protocol handlers in this build.
func Handlers() []string { return listener.Handlers() }

// Start loads and binds everything, or nothing. The caller must close the Node.
func Start(ctx context.Context, o Options) (_ *Node, err error) {
	n := &Node{logger: o.Logs.Logger, reloads: o.Reloads, adminToken: admin.NewOperatorToken(o.Admin.Token)}
	n.options, n.sockets, n.successions = &o, handover.Sockets{}, make(chan *succession)
	if o.starter == nil {
		o.starter = upgrade.NewStarter(ctx, n.logger, o.self())
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, n.Close())
		}
	}()

	o.Route.Logger, o.Route.UsageLog = n.logger, o.Logs.Usage
	o.Route.Handlers = Handlers()
	o.Route.Version = strings.Trim(o.Version, "()") // "(devel)" is no token in a User-Agent
	o.Route.Egress = cmp.Or(o.Route.Egress, new(egress.Policy))
	counts := o.startCounting()
	n.Control, err = control.Open(ctx, o.Route)
	if err != nil {
		return nil, err
	}
	if err := n.loadCertificates(&o); err != nil {
		return nil, err
	}
	if err := n.bindAllHTTP(&o); err != nil {
		return nil, err
	}

	n.upstreams = upstream.Open(upstream.Options{Registry: n.Control.Agents, Logger: n.logger, Errors: o.Route.Errors, Version: o.Version})
	n.upstreamClients, err = upstreamflag.Open(o.Upstreams, n.upstreams, o.Version, n.logger)
	if err != nil {
		return nil, fmt.Errorf("--ahp-upstreams: %w", err)
	}
	n.outbound = newOutbound(o.Route.Egress, n.logger, o.Route.Errors)
	o.Listen.CheckEgress, o.Listen.HasVia = o.Route.Egress.Check, n.upstreams.Has
	o.Listen.Dial = func(ctx context.Context, to processor.Destination) (net.Conn, error) {
		if to.Via != "" {
			conn, err := n.upstreams.Dial(ctx, to)
			return conn, markRefusal(err)
		}
		return n.outbound.dial(ctx, to.Tenant, to.Address)
	}

	if counts != nil {
		counts.Certificates(n.certs, n.selfSigned)
		counts.Fleet(n.Control)
		n.streamMetrics = counts.Streams(n.Control, o.Route.MaxStreamBytes)
		counts.Upstreams(n.upstreams)
		counts.Memory(o.Route.Memory)
		counts.KVCache(n.Control.KV.CacheBytes)
		counts.DroppedLogLines(o.Logs.Dropped)
		if n.reloads != nil {
			counts.Reloads(n.reloads.Succeeded)
		}
	}
	// The listeners come last, because they log that they are bound.
	o.Listen.Router, o.Listen.Logger, o.Listen.Bind = n.Control.Router, n.logger, n.bind
	o.Listen.Errors = o.Route.Errors
	n.head, err = listener.Listen(o.Listen)
	if err != nil {
		return nil, err
	}
	if err := n.reserve(o.Route.Egress); err != nil {
		return nil, err
	}
	// The rules come after all else that can fail, because the store keeps them. Clients queue until Serve.
	if !o.resuming {
		if err := n.applyRules(ctx, o.Files.Rules); err != nil {
			return nil, fmt.Errorf("--rules: %w", err)
		}
	}
	n.equipHTTP(&o, counts)
	n.steps = n.reloadSteps(&o)
	return n, nil
}

// startCounting hooks metrics into the router and the listeners. It returns nil if
// there is no address to serve them on.
func (o *Options) startCounting() *metrics.Registry {
	if o.MetricsAddr == "" {
		return nil
	}
	counts := metrics.New(o.Version)
	head := counts.Head(o.listenerNames(), o.Route.Errors)
	o.Listen.Observer, o.Route.OnTenant = head, head.AddTenant
	return counts
}

func (o *Options) listenerNames() (names []string) {
	for _, spec := range o.Listen.Specs {
		names = append(names, spec.Name)
	}
	return names
}

// bindAllHTTP opens every socket that is not a listener's.
func (n *Node) bindAllHTTP(o *Options) (err error) {
	if o.Dir != nil {
		if err := n.bindAdminSocket(); err != nil {
			return err
		}
	}
	n.metricsPort, err = n.bindHTTP("metrics", "--metrics-addr", o.MetricsAddr)
	if err != nil {
		return err
	}
	n.acmePort, err = n.bindHTTP("acme", "--acme-http-addr", o.ACME.HTTPAddr)
	if err != nil {
		return err
	}
	n.adminPort, err = n.bindHTTP("admin", "--admin-addr", o.Admin.Addr)
	if err != nil {
		return err
	}
	if n.adminPort == nil {
		return nil
	}
	if n.adminSocket != nil {
		n.adminSocket.Name = "admin.sock" // so that a name has one listening line
	}
	return o.Admin.checkExposure(n.adminPort.Socket.Addr().String()) // The address of a socket from systemd is known only now.
}

// equipHTTP gives a server to each socket that bindAllHTTP has opened.
func (n *Node) equipHTTP(o *Options, counts *metrics.Registry) {
	checks := []func() error{n.Control.Store.Health, n.Control.Usage.Health}
	api := admin.ServerOptions{
		Node:      admin.Node{Version: o.Version, PID: os.Getpid(), Started: time.Now().UTC(), Throwaway: o.Throwaway},
		Control:   n.Control,
		Head:      n.head,
		Upstreams: n.upstreams,
		Errors:    o.Route.Errors,
		Logger:    n.logger,
		Health:    func() error { return metrics.Health(n.head.Draining(), checks...) },

		Predecessors: cmp.Or(o.predecessors, new(handover.Predecessors)).List,
	}
	if n.adminSocket != nil {
		n.adminSocket.Server = admin.NewServer(api)
		local := http.NewServeMux()
		local.Handle("/", n.adminSocket.Server.Handler)
		local.HandleFunc("POST "+handover.Path, n.greetSuccessor)
		local.Handle("POST "+upgrade.Path, o.starter.Handler(n.mayHandOver, n.reread))
		n.adminSocket.Server.Handler = local
	}
	if n.adminPort != nil {
		n.adminPort.Server = admin.NewRemoteServer(api, n.adminToken)
		n.adminPort.TLS = httpsConfig(o.Admin.Address, &o.Listen)
	}
	if n.metricsPort != nil {
		n.metricsPort.Server = endpoint.NewServer(counts.Handler(n.head.Draining, checks...))
	}
	if n.acmePort != nil {
		n.acmePort.Server = endpoint.NewServer(n.certs.HTTPHandler())
	}
	for _, h := range n.http() {
		h.Errors = o.Route.Errors
		h.Announce(n.logger)
	}
}

func (n *Node) http() []*endpoint.HTTP {
	all := []*endpoint.HTTP{n.adminSocket, n.adminPort, n.metricsPort, n.acmePort}
	return slices.DeleteFunc(all, func(h *endpoint.HTTP) bool { return h == nil })
}

// reserve keeps tenants' dials away from every port of the node's own.
func (n *Node) reserve(policy *egress.Policy) error {
	for _, l := range n.Listeners() {
		own, err := netip.ParseAddrPort(l.Addr)
		if err != nil {
			return fmt.Errorf("listener %q: %w", l.Name, err)
		}
		policy.Reserve(own)
	}
	for _, h := range n.http() {
		if own, ok := h.Socket.Addr().(*net.TCPAddr); ok {
			policy.Reserve(own.AddrPort())
		}
	}
	return nil
}

// Listeners describes the listeners as they were bound.
func (n *Node) Listeners() []listener.Info { return n.head.Listeners() }

// Close releases the sockets and upstreams, flushes the usage lines and closes the store.
func (n *Node) Close() error {
	// Serve has closed the sockets already, unless it never ran.
	if n.head != nil {
		_ = n.head.Close()
	}
	for _, h := range n.http() {
		_ = h.Socket.Close()
	}
	if n.upstreams != nil {
		n.upstreams.Close()
	}
	if n.Control == nil {
		return nil
	}
	return n.Control.Close()
}
