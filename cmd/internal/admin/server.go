package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/listener"
	"github.com/txco/txco/route"
)

// ServerOptions hand the server what it controls and reports on.
type ServerOptions struct {
	Node    Node
	Router  *route.Router
	Head    *listener.Server
	Ingress map[string]route.Target
	Logger  *zap.Logger
}

type server struct {
	ServerOptions
	mux      *http.ServeMux
	closing  context.Context // ends when Shutdown begins
	watchers headcount
}

// NewServer returns the API's server. It trusts every caller as the operator,
// so serve it only where nobody else can connect.
func NewServer(o ServerOptions) *http.Server {
	closing, beginClosing := context.WithCancel(context.Background())
	s := &server{ServerOptions: o, mux: http.NewServeMux(), closing: closing, watchers: headcount{byTenant: map[string]int{}}}
	handle(s, getStatus, s.status)
	handle(s, push, s.push)
	handle(s, activate, s.activate)
	handle(s, deactivate, s.deactivate)
	handle(s, listVersions, s.versions)
	handle(s, pull, s.pull)
	handle(s, listHostnames, s.hostnames)
	handle(s, addHostname, s.addHostname)
	handle(s, removeHostname, s.removeHostname)
	handle(s, getEntry, s.entry)
	handle(s, listEntries, s.entries)
	handle(s, setEntry, s.setEntry)
	handle(s, removeEntry, s.removeEntry)
	handle(s, listSecrets, s.secrets)
	handle(s, setSecret, s.setSecret)
	handle(s, removeSecret, s.removeSecret)
	register(s, watchTraces, s.trace)
	srv := &http.Server{
		Handler:           s.mux,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      requestTimeout,
		MaxHeaderBytes:    16 << 10,
		ErrorLog:          zap.NewStdLog(o.Logger),
	}
	srv.RegisterOnShutdown(beginClosing)
	return srv
}

// register puts serve behind everything that all requests have in common. Serve
// returns an error only if it has written nothing.
func register[In, Out any](s *server, e endpoint[In, Out], serve func(http.ResponseWriter, *http.Request, scope) error) {
	s.mux.HandleFunc(e.method+" "+e.path, func(w http.ResponseWriter, r *http.Request) {
		sc, err := parseScope(r.URL.Query())
		if err == nil {
			err = serve(w, r, sc)
		}
		if err != nil {
			s.fail(w, e.path, err)
		}
	})
}

// handle registers an endpoint that has one answer.
func handle[In, Out any](s *server, e endpoint[In, Out], serve func(context.Context, scope, In) (Out, error)) {
	register(s, e, func(w http.ResponseWriter, r *http.Request, sc scope) error {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()

		var in In
		if e.method != http.MethodGet {
			if status, err := decode(w, r, &in); err != nil {
				reply(w, status, failure{Error: err.Error()})
				return nil
			}
			if s.Node.Throwaway {
				w.Header().Set(throwawayHeader, "true")
			}
		}
		out, err := serve(ctx, sc, in)
		if err == nil {
			reply(w, http.StatusOK, out)
		}
		return err
	})
}

var errTooLarge = fmt.Errorf("the request is over %d MiB; push the stacks one by one", maxRequestBytes>>20)

func decode(w http.ResponseWriter, r *http.Request, in any) (status int, err error) {
	if r.ContentLength > maxRequestBytes {
		return http.StatusRequestEntityTooLarge, errTooLarge
	}
	dec := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes))
	dec.DisallowUnknownFields()
	err = dec.Decode(in)
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge, errTooLarge
	}
	if err != nil {
		return http.StatusBadRequest, fmt.Errorf("the daemon cannot read the request: %w; use the txco version that it runs", err)
	}
	return http.StatusOK, nil
}

func (s *server) fail(w http.ResponseWriter, path string, err error) {
	body := failure{Error: err.Error()}
	status := http.StatusInternalServerError
	switch rules, refused := errors.AsType[*route.RulesError](err); {
	case refused:
		status, body.Diagnostics = http.StatusUnprocessableEntity, rules.Diagnostics
	case errors.Is(err, route.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, route.ErrInvalid):
		status = http.StatusBadRequest
	case errors.Is(err, route.ErrConflict):
		status = http.StatusConflict
	case errors.Is(err, errTooManyWatchers):
		status = http.StatusTooManyRequests
	default:
		s.Logger.Error("admin request failed", zap.String("path", path), zap.Error(err))
	}
	reply(w, status, body)
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has gone
}

func (sc scope) target() route.Target { return route.Target{Tenant: sc.tenant, Stack: sc.stack} }

// filter is the tenant as the router's listings take it.
func (sc scope) filter() string {
	if sc.tenant == AllTenants {
		return ""
	}
	return sc.tenant
}

func (s *server) status(ctx context.Context, sc scope, _ none) (Status, error) {
	stacks, err := s.Router.Stacks(ctx, sc.filter())
	if err != nil {
		return Status{}, err
	}
	if sc.tenant != AllTenants {
		// The boot stack belongs to no tenant, and bears on them all.
		all, err := s.Router.Stacks(ctx, "")
		if err != nil {
			return Status{}, err
		}
		stacks = append(slices.DeleteFunc(all, func(s route.Stack) bool { return s.Tenant != "" }), stacks...)
	}
	status := Status{Node: s.Node, Stacks: list(stacks)}
	for _, info := range s.Head.Listeners() {
		status.Listeners = append(status.Listeners, Listener{Info: info, Route: s.Ingress[info.Name]})
	}
	return status, nil
}

func (s *server) push(ctx context.Context, sc scope, req pushRequest) (route.PushResult, error) {
	result, err := s.Router.Push(ctx, sc.tenant, req.Stacks)
	if err != nil {
		return result, err
	}
	for _, p := range result.Stacks {
		s.logChange("stack pushed", scope{tenant: sc.tenant, stack: p.Stack}, zap.Int("version", p.Version), zap.Bool("changed", p.Changed))
	}
	return result, nil
}

func (s *server) activate(ctx context.Context, sc scope, req stackRequest) (route.Stack, error) {
	stack, err := s.Router.Activate(ctx, sc.target(), req.Version)
	if err == nil {
		s.logChange("stack activated", sc, zap.Int("version", stack.Version))
	}
	return stack, err
}

func (s *server) deactivate(ctx context.Context, sc scope, _ stackRequest) (route.Stack, error) {
	stack, err := s.Router.Deactivate(ctx, sc.target())
	if err == nil {
		s.logChange("stack deactivated", sc)
	}
	return stack, err
}

func (s *server) versions(ctx context.Context, sc scope, _ none) ([]route.Version, error) {
	versions, err := s.Router.Versions(ctx, sc.target())
	return list(versions), err
}

func (s *server) pull(ctx context.Context, sc scope, _ none) (route.Source, error) {
	return s.Router.Pull(ctx, sc.target(), sc.version)
}

func (s *server) hostnames(ctx context.Context, sc scope, _ none) ([]route.Hostname, error) {
	hostnames, err := s.Router.Hostnames(ctx, sc.filter())
	return list(hostnames), err
}

func (s *server) addHostname(ctx context.Context, sc scope, req hostnameRequest) (route.Hostname, error) {
	h, err := s.Router.AddHostname(ctx, route.Hostname{Name: req.Name, Tenant: sc.tenant, Stack: sc.stack, Verified: req.Verified})
	if err == nil {
		s.logChange("hostname added", sc, zap.String("host", h.Name), zap.Bool("verified", h.Verified))
	}
	return h, err
}

func (s *server) removeHostname(ctx context.Context, sc scope, req hostnameRequest) (none, error) {
	err := s.Router.RemoveHostname(ctx, sc.tenant, req.Name)
	if err == nil {
		s.logChange("hostname removed", sc, zap.String("host", req.Name))
	}
	return none{}, err
}

func (s *server) logChange(msg string, sc scope, fields ...zap.Field) {
	who := []zap.Field{zap.String("tenant", sc.tenant)}
	if sc.stack != "" {
		who = append(who, zap.String("stack", sc.stack))
	}
	s.Logger.Info(msg, append(who, fields...)...)
}

// list keeps an empty listing from being sent as null.
func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
