package admin

import (
	"context"
	"net/http"
	"net/http/pprof"
	"slices"

	"go.uber.org/zap"

	"github.com/txco/txco/listener"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
)

// The running node's connections.
var (
	listConns = define("GET", "/v1/conns", tenantsToo, (*server).conns)
	killConn  = define("POST", "/v1/conns/kill", tenantsToo, (*server).kill)
)

type idRequest struct {
	ID string `json:"id"`
}

// Conns lists the tenant's open connections. For an operator who names no tenant,
// it lists them all. A topic, if not empty, leaves only its members.
func (c *Client) Conns(ctx context.Context, topic string) ([]listener.ConnInfo, error) {
	return call(ctx, c, listConns, scope{topic: topic}, none{})
}

// Kill ends one of the connections that Conns lists.
func (c *Client) Kill(ctx context.Context, id string) error {
	_, err := call(ctx, c, killConn, scope{}, idRequest{ID: id})
	return err
}

func (s *server) status(ctx context.Context, sc scope, _ none) (Status, error) {
	stacks, err := s.Control.Stacks.List(ctx, sc.filter())
	if err != nil {
		return Status{}, err
	}
	status := Status{Draining: s.Head.Draining(), Stacks: list(stacks)}
	status.Agents = list(s.Upstreams.Agents(sc.connFilter(), s.Head.InheritedChannels()))
	status.Upstreams = list(s.Upstreams.Hosts(sc.connFilter()))
	status.Errors = len(s.Errors.Recent(sc.connFilter()))
	status.Terms, err = s.terms(ctx, sc)
	if err != nil {
		return Status{}, err
	}
	status.FailingSinks, err = s.failingSinks(ctx, sc)
	if err != nil {
		return Status{}, err
	}
	if fault := s.Control.Store.Health(); fault != nil {
		status.StoreFault = fault.Error()
	}
	for _, info := range s.Head.Listeners() {
		status.Listeners = append(status.Listeners, Listener{Info: info, Route: s.Control.Listeners.Route(info.Name)})
	}
	if !sc.caller.operator {
		status.Tenant, status.Listeners = sc.tenant, list(s.asSeenBy(sc.tenant, status.Listeners))
		return status, nil
	}
	status.Node = s.Node
	if s.Predecessors != nil {
		status.Predecessors = s.Predecessors()
	}
	if sc.tenant != AllTenants {
		// The boot stack belongs to no tenant, and bears on them all.
		all, err := s.Control.Stacks.List(ctx, "")
		if err != nil {
			return Status{}, err
		}
		status.Stacks = list(append(slices.DeleteFunc(all, func(s control.Stack) bool { return s.Tenant != "" }), stacks...))
	}
	return status, nil
}

// asSeenBy returns the listeners that lead to a tenant, by ingress or by hostname,
// with that tenant's routes and connections alone.
func (s *server) asSeenBy(tenant string, listeners []Listener) (seen []Listener) {
	open := map[string]int{}
	for _, c := range s.connsOf(tenant) {
		open[c.Listener]++
	}
	for _, l := range listeners {
		l.Conns = open[l.Name]
		if l.Route.Tenant != tenant {
			l.Route = route.Target{}
		}
		if l.Route.Tenant == tenant || l.TLS || l.Proxy || l.Conns > 0 {
			seen = append(seen, l)
		}
	}
	return seen
}

// connsOf returns a tenant's connections, or with no tenant all.
func (s *server) connsOf(tenant string) []listener.ConnInfo {
	return slices.DeleteFunc(s.Head.Conns(), func(c listener.ConnInfo) bool { return tenant != "" && c.Tenant != tenant })
}

// connFilter is filter for connections, of which the operator sees all by default.
func (sc scope) connFilter() string {
	if sc.caller.operator && sc.implied {
		return ""
	}
	return sc.filter()
}

func (s *server) conns(ctx context.Context, sc scope, _ none) ([]listener.ConnInfo, error) {
	tenant := sc.connFilter()
	if tenant != "" { // the whole list needs no store, which may be down
		if err := s.Control.Tenants.Require(ctx, tenant); err != nil {
			return nil, err
		}
	}
	conns := slices.DeleteFunc(s.connsOf(tenant), func(c listener.ConnInfo) bool { return !sc.only.Matches(c.Name, c.ID, c.ClientAddr()) })
	if sc.topic != "" {
		conns = s.membersOnly(conns, sc.topic)
	}
	return list(conns), nil
}

func (s *server) kill(_ context.Context, sc scope, req idRequest) (none, error) {
	if !s.Head.Kill(req.ID, sc.connFilter()) {
		return none{}, refuse(http.StatusNotFound, "there is no open connection %.40q; txco conns lists those there are", req.ID)
	}
	s.Logger.Info("connection killed", zap.Stringer("by", sc.caller), zap.String("conn", req.ID))
	return none{}, nil
}

// withProfiles serves Go's profiles beside api. They show every tenant's data.
func withProfiles(api http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", api)
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/cmdline", pprof.Cmdline)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return mux
}
