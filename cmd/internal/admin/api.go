// Package admin is a daemon's control API, JSON over HTTP: its server and its client.
//
// Every request names its tenant in the query and nowhere else, so that one
// check can confine a caller to it.
package admin

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/txco/txco/cmd/internal/handover"
	"github.com/txco/txco/listener"
	"github.com/txco/txco/listener/upstream"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/connfilter"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/held"
	"github.com/txco/txco/route/lang"
)

// AllTenants stands for the tenant in a listing of every tenant's things.
const AllTenants = "*"

const (
	maxRequestBytes = 64 << 20 // of a push, a message or an answer
	maxChangeBytes  = 2 << 20  // of any other request
	requestTimeout  = time.Minute

	// throwawayHeader marks the answer to a change that will not be kept.
	throwawayHeader = "Txco-Throwaway"
	// errorTrailer says why an answer that had begun was ended. As a header, it says why an agent was refused.
	errorTrailer = "Txco-Error"
)

// operation ties a method and path to the types of its request and answer, so
// that the server and the client cannot disagree.
type operation[In, Out any] struct {
	method, path string
	access       access
}

// The operations whose requests may be large.
const (
	pushPath = "/v1/stacks/push"
	sendPath = "/v1/conns/send"
)

func (e operation[In, Out]) key() string { return e.method + " " + e.path }

// maxBytes bounds the body of a request.
func (e operation[In, Out]) maxBytes() int64 {
	if e.path == pushPath || e.path == sendPath {
		return maxRequestBytes
	}
	return maxChangeBytes
}

func (e operation[In, Out]) tooLarge() error {
	advice := "a value may be 64 KiB"
	switch e.path {
	case pushPath:
		advice = "push the stacks one by one"
	case sendPath:
		advice = "send less at once"
	}
	return refuse(http.StatusRequestEntityTooLarge, "the request is over %d MiB; %s", e.maxBytes()>>20, advice)
}

var (
	getStatus      = define("GET", "/v1/status", tenantsToo, (*server).status)
	push           = define("POST", pushPath, tenantsToo, (*server).push)
	activate       = define("POST", "/v1/stacks/activate", tenantsToo, (*server).activate)
	deactivate     = define("POST", "/v1/stacks/deactivate", tenantsToo, (*server).deactivate)
	listVersions   = define("GET", "/v1/stacks/versions", tenantsToo, (*server).versions)
	pull           = define("GET", "/v1/stacks/pull", tenantsToo, (*server).pull)
	listHostnames  = define("GET", "/v1/hostnames", tenantsToo, (*server).hostnames)
	addHostname    = define("POST", "/v1/hostnames/add", tenantsToo, (*server).addHostname)
	verifyHostname = define("POST", "/v1/hostnames/verify", tenantsToo, (*server).verifyHostname)
	removeHostname = define("POST", "/v1/hostnames/remove", tenantsToo, (*server).removeHostname)
)

type none struct{}

// scope is a request's query: whose things it is about, and which.
type scope struct {
	tenant, stack  string
	version        int       // of the stack; 0 is its current one
	namespace, key string    // in kv
	topic          string    // of connections
	since, until   time.Time // of usage; zero is no bound
	stream, sink   string
	only           connfilter.Filter   // of connections, errors and traces
	record         bool                // whether traces are to have what their runs saw
	read           control.ReadOptions // of the stream; After is also for a sink's rejected records

	// Known to the server alone.
	caller  caller
	hold    *held.Hold // for the request and its answer; nil for the operator
	implied bool       // the query named no tenant
	exchange
}

func (sc scope) encode() string {
	query := url.Values{
		"tenant": {sc.tenant}, "stack": {sc.stack}, "version": {strconv.Itoa(sc.version)},
		"namespace": {sc.namespace}, "key": {sc.key},
	}
	for name, bound := range map[string]time.Time{"since": sc.since, "until": sc.until} {
		if !bound.IsZero() {
			query.Set(name, bound.Format(time.RFC3339))
		}
	}
	for name, text := range map[string]string{
		"topic": sc.topic, "stream": sc.stream, "sink": sc.sink, "epoch": sc.read.Epoch,
		"name": sc.only.Name, "conn": sc.only.Conn, "client": sc.only.Client.String(),
	} {
		if text != "" {
			query.Set(name, text)
		}
	}
	if sc.read.After != 0 {
		query.Set("after", strconv.FormatInt(sc.read.After, 10))
	}
	if sc.read.Follow {
		query.Set("follow", "true")
	}
	if sc.record {
		query.Set("record", "true")
	}
	return query.Encode()
}

var queryNames = []string{"tenant", "stack", "version", "namespace", "key", "topic", "name", "conn", "client", "since", "until", "stream", "sink", "after", "epoch", "follow", "record"}

// parseScope is strict, or a slip of the operator's would act on the default tenant.
func parseScope(rawQuery string, c caller) (sc scope, err error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return sc, refuse(http.StatusBadRequest, "the query is malformed: %.100v", err)
	}
	for name := range query {
		if !slices.Contains(queryNames, name) {
			return sc, refuse(http.StatusBadRequest, "the query has %.40q: it takes %s", name, strings.Join(queryNames, ", "))
		}
	}
	sc = scope{
		tenant: cmp.Or(query.Get("tenant"), c.tenant, route.DefaultTenant), stack: query.Get("stack"),
		namespace: query.Get("namespace"), key: query.Get("key"), topic: query.Get("topic"),
		stream: query.Get("stream"), sink: query.Get("sink"), read: control.ReadOptions{Epoch: query.Get("epoch")},
		caller: c, implied: query.Get("tenant") == "",
	}
	sc.only, err = connfilter.Parse(query.Get("name"), query.Get("conn"), query.Get("client"))
	if err != nil {
		return sc, refuse(http.StatusBadRequest, "%v", err)
	}
	sc.version, err = strconv.Atoi(cmp.Or(query.Get("version"), "0"))
	if err != nil {
		return sc, refuse(http.StatusBadRequest, "the version is not a whole number")
	}
	sc.read.After, err = strconv.ParseInt(cmp.Or(query.Get("after"), "0"), 10, 64)
	if err != nil || sc.read.After < 0 {
		return sc, refuse(http.StatusBadRequest, "after is not a position: a whole number, 0 or more")
	}
	sc.read.Follow, err = strconv.ParseBool(cmp.Or(query.Get("follow"), strconv.FormatBool(query.Has("follow"))))
	if err != nil {
		return sc, refuse(http.StatusBadRequest, "follow is not true or false")
	}
	sc.record, err = strconv.ParseBool(cmp.Or(query.Get("record"), strconv.FormatBool(query.Has("record"))))
	if err != nil {
		return sc, refuse(http.StatusBadRequest, "record is not true or false")
	}
	for name, bound := range map[string]*time.Time{"since": &sc.since, "until": &sc.until} {
		if text := query.Get(name); text != "" && bound.UnmarshalText([]byte(text)) != nil {
			return sc, refuse(http.StatusBadRequest, "%s is not a time such as 2026-01-31T00:00:00Z", name)
		}
	}
	return sc, nil
}

type pushRequest struct {
	Stacks []lang.Source `json:"stacks"`
}

type stackRequest struct {
	Version int `json:"version,omitempty"`
}

type hostnameRequest struct {
	Name     string `json:"name"`
	Verified bool   `json:"verified,omitempty"`
}

// failure is the body of every answer but 200.
type failure struct {
	Error       string            `json:"error"`
	Diagnostics []lang.Diagnostic `json:"diagnostics,omitempty"`
}

// Node describes a running daemon. A tenant's token is shown none of it.
type Node struct {
	Version string    `json:"version,omitempty"`
	PID     int       `json:"pid,omitempty"`
	Started time.Time `json:"started,omitzero"`
	// Throwaway is set if the store ends with the process, as under txco dev.
	Throwaway bool `json:"throwaway"`
}

// Status is what is listening and deployed.
type Status struct {
	Node
	// Tenant is whose token asked, or empty for the operator.
	Tenant    string               `json:"tenant,omitempty"`
	Draining  bool                 `json:"draining"`
	Listeners []Listener           `json:"listeners"`
	Stacks    []control.Stack      `json:"stacks"`
	Agents    []upstream.AgentInfo `json:"agents"`
	Upstreams []upstream.HostInfo  `json:"upstreams"`
	// Errors is how many entries the same caller would get from /v1/errors.
	Errors int `json:"errors"`
	// FailingSinks are those whose latest try failed, of the tenants that Errors covers.
	FailingSinks []control.Sink `json:"failing_sinks"`
	// Terms are those of each tenant that was asked about.
	Terms []control.Tenant `json:"terms"`
	// StoreFault is why the store cannot keep what it is given, if it cannot.
	StoreFault string `json:"store_fault,omitempty"`
	// Predecessors are the daemons of before an upgrade that still carry connections.
	Predecessors []handover.Process `json:"predecessors,omitempty"`
}

// Listener is a listener and its ingress route, if it has one.
type Listener struct {
	listener.Info
	Route route.Target `json:"route,omitzero"`
}
