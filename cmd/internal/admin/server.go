package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/txco/txco/cmd/internal/handover"
	"github.com/txco/txco/listener"
	"github.com/txco/txco/listener/upstream"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/lang"
)

// maxRequestCommas is far above what the largest push has. Without it, a body of
// empty objects would take many times its size to decode.
const maxRequestCommas = 1 << 20

// ServerOptions hand the server what it controls and reports on.
type ServerOptions struct {
	Node      Node
	Control   *control.Node
	Head      *listener.Server
	Upstreams *upstream.Set
	Errors    *errlog.Log
	Logger    *zap.Logger
	Health    func() error // why /healthz fails, or nil
	// Predecessors, if not nil, returns the earlier daemons that still carry connections.
	Predecessors func() []handover.Process
}

type server struct {
	// Fixed.
	ServerOptions
	http     *http.Server
	identify func(*http.Request) (caller, error)
	routes   map[string]apiRoute // by method and path: "GET /v1/status"
	closing  context.Context     // ends when Shutdown begins

	requests *headcount // in progress under each tenant's tokens
	watchers *headcount // of each tenant's runs, whoever they are
	readers  *headcount // of each tenant's streams, likewise
	calls    *headcount // waiting under each tenant's tokens
}

// apiRoute is an operation as the server holds it.
type apiRoute struct {
	access access
	slots  *headcount // nil for the server's requests
	// serve returns an error only if it has written nothing.
	serve func(*server, http.ResponseWriter, *http.Request, scope) error
}

// NewServer returns the API's server, with Go's profiles. It trusts every caller
// as the operator, so serve it only where nobody else can connect.
func NewServer(o ServerOptions) *http.Server {
	s := newServer(o, func(*http.Request) (caller, error) { return caller{operator: true}, nil })
	s.http.Handler = withProfiles(s)
	return s.http
}

// NewRemoteServer returns the API's server for a network address. Every request
// needs a bearer token: the operator's, or one of a tenant.
func NewRemoteServer(o ServerOptions, operatorToken *OperatorToken) *http.Server {
	g := &gate{node: o.Control, logger: o.Logger, operator: operatorToken, warnings: rate.Sometimes{Interval: time.Second}}
	return newServer(o, g.identify).http
}

func newServer(o ServerOptions, identify func(*http.Request) (caller, error)) *server {
	closing, beginClosing := context.WithCancel(context.Background())
	s := &server{
		ServerOptions: o, identify: identify, routes: maps.Clone(defined), closing: closing,
		requests: newHeadcount(maxTenantRequests, "requests of this tenant are in progress already; try again when one ends"),
		watchers: newHeadcount(maxWatchers, "traces of this tenant are running already; stop one"),
		readers:  newHeadcount(maxReaders, "reads of this tenant's streams are running already; stop one"),
		calls:    newHeadcount(maxTokenCalls, "calls under this tenant's tokens are waiting already; try again when one ends"),
	}
	reads := newHeadcount(maxTokenReaders, "reads of streams under this tenant's tokens are running already; stop one")
	traces := newHeadcount(maxTenantRequests, "traces under this tenant's tokens are running already; stop one")
	agents := newHeadcount(maxAgentHandshakes, "agents of this tenant are connecting already; try again")
	s.routes[watchTraces.key()] = apiRoute{watchTraces.access, traces, (*server).trace}
	s.routes[readStream.key()] = apiRoute{readStream.access, reads, (*server).readStream}
	s.routes[getBackup.key()] = apiRoute{getBackup.access, traces, (*server).backup}
	s.routes[linkAgent.key()] = apiRoute{linkAgent.access, agents, (*server).linkAgent}
	s.http = &http.Server{
		Handler:           s,
		ReadHeaderTimeout: 5 * time.Second,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      requestTimeout,
		IdleTimeout:       10 * time.Second,
		MaxHeaderBytes:    16 << 10,
		ErrorLog:          zap.NewStdLog(o.Logger),
		Protocols:         new(http.Protocols),

		DisableGeneralOptionsHandler: true, // which would answer without a token
	}
	s.http.Protocols.SetHTTP1(true)
	s.http.RegisterOnShutdown(beginClosing)
	return s
}

// defined has the route of every operation that has one answer.
var defined = map[string]apiRoute{}

// define returns an operation that has one answer, and has every server take it.
func define[In, Out any](method, path string, who access, serve func(*server, context.Context, scope, In) (Out, error)) operation[In, Out] {
	e := operation[In, Out]{method, path, who}
	defined[e.key()] = apiRoute{access: who, serve: func(s *server, w http.ResponseWriter, r *http.Request, sc scope) error {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()

		if !sc.caller.operator {
			sc.hold = s.Control.Tenants.Hold(sc.tenant)
			defer sc.hold.Close()
			r.Body = &heldBody{r.Body, ctx, sc.hold}
		}
		in, err := e.decode(w, r)
		if err != nil {
			return err
		}
		// A caller can hold its body back until its token has been revoked.
		if e.method != http.MethodGet {
			if _, err := s.identify(r); err != nil {
				return err
			}
		}
		out, err := serve(s, ctx, sc, in)
		if err != nil {
			return err
		}
		if s.Node.Throwaway && e.method != http.MethodGet {
			w.Header().Set(throwawayHeader, "true")
		}
		reply(w, http.StatusOK, out)
		return nil
	}}
	return e
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	c, err := s.identify(r)
	if c.accepted != nil {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(c.accepted, cancel)()
		r = r.WithContext(ctx)
	}
	if err == nil {
		err = s.dispatch(w, r, c)
	}
	if err != nil && !c.stillAccepted() {
		err = errTokenReplaced
	}
	if err != nil {
		s.fail(w, r, c, err)
	}
}

// dispatch makes every check that needs no body, and then serves the request.
func (s *server) dispatch(w http.ResponseWriter, r *http.Request, c caller) error {
	found, ok := s.routes[r.Method+" "+r.URL.Path]
	if !ok {
		return refuse(http.StatusNotFound, "the daemon has no route %.10s %.80q; check the URL, and use the txco version that it runs", r.Method, r.URL.Path)
	}
	sc, err := parseScope(r.URL.RawQuery, c)
	if err != nil {
		return err
	}
	if !c.operator {
		if err := confine(found.access, sc); err != nil {
			return err
		}
		slots := cmp.Or(found.slots, s.requests)
		if err := slots.add(c.tenant); err != nil {
			return err
		}
		sc.leaveSlot = sync.OnceFunc(func() { slots.remove(c.tenant) })
		defer sc.leaveSlot()
	}
	sc.w, sc.r = w, r
	return found.serve(s, w, r, sc)
}

// decode reads a request's body. An empty one counts as {}.
func (e operation[In, Out]) decode(w http.ResponseWriter, r *http.Request) (in In, err error) {
	if e.method == http.MethodGet {
		return in, nil
	}
	if r.ContentLength > e.maxBytes() {
		return in, e.tooLarge()
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, e.maxBytes()))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return in, e.tooLarge()
	}
	if errors.Is(err, held.ErrNoRoom) {
		return in, err
	}
	if bytes.Count(body, []byte(",")) > maxRequestCommas {
		return in, refuse(http.StatusRequestEntityTooLarge, "the request has over %d JSON values; push the stacks one by one", maxRequestCommas)
	}
	if err == nil && len(body) > 0 {
		dec := json.NewDecoder(bytes.NewReader(body))
		dec.DisallowUnknownFields()
		err = dec.Decode(&in)
		if err == nil && len(bytes.TrimSpace(body[dec.InputOffset():])) > 0 {
			err = errors.New("there is more after its JSON value")
		}
	}
	if err != nil {
		return in, refuse(http.StatusBadRequest, "the daemon cannot read the request: %.200v; use the txco version that it runs", err)
	}
	return in, nil
}

// copies is how often the bytes of a request or an answer are in memory, as they are converted.
const copies = 3

// heldBody counts a tenant's request against its memory, as it arrives.
type heldBody struct {
	io.ReadCloser
	ctx  context.Context
	hold *held.Hold
}

func (b *heldBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	return n, cmp.Or(b.hold.Grow(b.ctx, copies*n), err)
}

// statusError is a refusal of the API's own, as against package control's.
type statusError struct {
	status  int
	message string
}

func refuse(status int, format string, args ...any) error {
	return &statusError{status, fmt.Sprintf(format, args...)}
}

func (e *statusError) Error() string { return e.message }

// failureOf returns what a caller is told of an error. It logs one that is the daemon's own.
func (s *server) failureOf(r *http.Request, c caller, err error) (status int, body failure) {
	status, body = http.StatusInternalServerError, failure{Error: err.Error()}
	own, isOwn := errors.AsType[*statusError](err)
	switch rules, refused := errors.AsType[*lang.RulesError](err); {
	case isOwn:
		status = own.status
	case refused:
		status, body.Diagnostics = http.StatusUnprocessableEntity, rules.Diagnostics
	case errors.Is(err, control.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, control.ErrInvalid):
		status = http.StatusBadRequest
	case errors.Is(err, control.ErrConflict):
		status = http.StatusConflict
	case errors.Is(err, control.ErrUnavailable), errors.Is(err, held.ErrNoRoom):
		status = http.StatusServiceUnavailable
	default:
		if r.Context().Err() == nil {
			s.Logger.Error("admin request failed", zap.String("path", r.URL.Path), zap.Error(err))
		}
		if !c.operator {
			body.Error = "the daemon failed; its operator will find the cause in the log"
		}
	}
	return status, body
}

func (s *server) fail(w http.ResponseWriter, r *http.Request, c caller, err error) {
	status, body := s.failureOf(r, c, err)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="txco"`)
	}
	if r.URL.Path == linkAgent.path { // whose client reads no body
		w.Header().Set(errorTrailer, body.Error)
	}
	// Or else net/http would wait for the rest of the body, to reuse the connection.
	w.Header().Set("Connection", "close")
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second))
	reply(w, status, body)
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has gone
}

func (sc scope) target() route.Target { return route.Target{Tenant: sc.tenant, Stack: sc.stack} }

// filter is the tenant as the listings of package control take it.
func (sc scope) filter() string {
	if sc.tenant == AllTenants {
		return ""
	}
	return sc.tenant
}

// logged logs a change unless it has failed with err, which it returns.
func (s *server) logged(err error, msg string, sc scope, fields ...zap.Field) error {
	if err == nil {
		s.logChange(msg, sc, fields...)
	}
	return err
}

func (s *server) logChange(msg string, sc scope, fields ...zap.Field) {
	who := []zap.Field{zap.Stringer("by", sc.caller), zap.String("tenant", sc.tenant)}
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
