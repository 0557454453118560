// Package admin is a daemon's control API, JSON over HTTP: its server and its client.
//
// Every request names its tenant in the query and nowhere else, so that one
// check can confine a caller to it.
package admin

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/txco/txco/listener"
	"github.com/txco/txco/route"
)

// AllTenants stands for the tenant in a listing of every tenant's things.
const AllTenants = "*"

const (
	maxRequestBytes = 64 << 20
	requestTimeout  = time.Minute

	// throwawayHeader marks the answer to a change that will not be kept.
	throwawayHeader = "Txco-Throwaway"
)

// endpoint ties a method and path to the types of its request and answer, so
// that the server and the client cannot disagree.
type endpoint[In, Out any] struct{ method, path string }

var (
	getStatus      = endpoint[none, Status]{"GET", "/v1/status"}
	push           = endpoint[pushRequest, route.PushResult]{"POST", "/v1/stacks/push"}
	activate       = endpoint[stackRequest, route.Stack]{"POST", "/v1/stacks/activate"}
	deactivate     = endpoint[stackRequest, route.Stack]{"POST", "/v1/stacks/deactivate"}
	listVersions   = endpoint[none, []route.Version]{"GET", "/v1/stacks/versions"}
	pull           = endpoint[none, route.Source]{"GET", "/v1/stacks/pull"}
	listHostnames  = endpoint[none, []route.Hostname]{"GET", "/v1/hostnames"}
	addHostname    = endpoint[hostnameRequest, route.Hostname]{"POST", "/v1/hostnames/add"}
	removeHostname = endpoint[hostnameRequest, none]{"POST", "/v1/hostnames/remove"}
)

type none struct{}

// scope is a request's query: whose things it is about, and which.
type scope struct {
	tenant, stack  string
	version        int    // of the stack; 0 is its current one
	namespace, key string // in kv
}

func (sc scope) encode() string {
	return url.Values{
		"tenant": {sc.tenant}, "stack": {sc.stack}, "version": {strconv.Itoa(sc.version)},
		"namespace": {sc.namespace}, "key": {sc.key},
	}.Encode()
}

func parseScope(query url.Values) (sc scope, err error) {
	sc = scope{
		tenant: cmp.Or(query.Get("tenant"), route.DefaultTenant), stack: query.Get("stack"),
		namespace: query.Get("namespace"), key: query.Get("key"),
	}
	if sc.version, err = strconv.Atoi(cmp.Or(query.Get("version"), "0")); err != nil {
		return sc, fmt.Errorf("%w: the version is not a whole number", route.ErrInvalid)
	}
	return sc, nil
}

type pushRequest struct {
	Stacks []route.Source `json:"stacks"`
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
	Error       string             `json:"error"`
	Diagnostics []route.Diagnostic `json:"diagnostics,omitempty"`
}

// Node describes a running daemon.
type Node struct {
	Version string    `json:"version"`
	PID     int       `json:"pid"`
	Started time.Time `json:"started"`
	// Throwaway is set if the store ends with the process, as under txco dev.
	Throwaway bool `json:"throwaway"`
}

// Status is what is listening and deployed.
type Status struct {
	Node
	Listeners []Listener    `json:"listeners"`
	Stacks    []route.Stack `json:"stacks"`
}

// Listener is a listener and its ingress route, if it has one.
type Listener struct {
	listener.Info
	Route route.Target `json:"route,omitzero"`
}
