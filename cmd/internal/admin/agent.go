package admin

import (
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/txco/txco/cmd/internal/endpoint"
	"github.com/txco/txco/listener/upstream"
	"github.com/txco/txco/route/held"
)

// linkAgent becomes a WebSocket, over which the caller is an AHP host.
var linkAgent = operation[none, none]{"GET", "/v1/agents/link", agentsToo}

const (
	// agentHeader has an Agent, as JSON.
	agentHeader = "Txco-Agent"
	// portsHeader lists the ports on which the node can relay to an agent by hostname.
	portsHeader = "Txco-Ports"

	// maxAgentHandshakes is how many of one tenant's agents may be connecting at once.
	maxAgentHandshakes = 256
)

// Agent is what txco expose says of itself. The fields are as in upstream.Agent.
type Agent struct {
	Name     string `json:"name,omitempty"`
	Hostname string `json:"hostname,omitempty"`
	To       string `json:"to,omitempty"`
	Process  string `json:"process"`
	Link     int    `json:"link"`
	// AgeMS stands for the time that it started, since its clock may be wrong.
	AgeMS int64 `json:"age_ms"`
}

// Request returns where and how an agent connects to the daemon at target.
func (a Agent) Request(target *url.URL, tenant string) (*url.URL, http.Header) {
	link := target.JoinPath(linkAgent.path)
	link.Scheme = strings.Replace(link.Scheme, "http", "ws", 1)
	if tenant != "" {
		link.RawQuery = url.Values{"tenant": {tenant}}.Encode()
	}
	text, _ := json.Marshal(a) // which cannot fail
	return link, http.Header{agentHeader: {string(text)}}
}

// AgentPorts reads the answer to a Request that was accepted.
func AgentPorts(answer http.Header) []string { return strings.Fields(answer.Get(portsHeader)) }

// AgentRefusal reads the answer to one that was not. It is "" unless the daemon itself refused.
func AgentRefusal(answer http.Header) string { return answer.Get(errorTrailer) }

func (s *server) linkAgent(w http.ResponseWriter, r *http.Request, sc scope) error {
	const maxFieldBytes, maxAge = 512, 100 * 365 * 24 * time.Hour
	var a Agent
	err := json.Unmarshal([]byte(r.Header.Get(agentHeader)), &a)
	switch {
	case !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") || !httpguts.HeaderValuesContainsToken(r.Header.Values("Connection"), "upgrade"):
		return refuse(http.StatusBadRequest, "the request asks for no WebSocket; have any proxy in front of the daemon pass on the Upgrade and Connection headers")
	case err != nil || a.Process == "" || max(len(a.To), len(a.Process)) > maxFieldBytes || a.AgeMS < 0 || a.AgeMS > maxAge.Milliseconds():
		return refuse(http.StatusBadRequest, "the header %s is missing or malformed; connect with txco expose", agentHeader)
	case !endpoint.MayLinger(r):
		return refuse(http.StatusServiceUnavailable, "%v", held.ErrNoDescriptors)
	}
	w.Header().Set(portsHeader, strings.Join(s.relayPorts(), " "))
	err = s.Upstreams.Accept(w, r, upstream.Agent{
		Tenant: sc.tenant, Name: a.Name, Hostname: a.Hostname, To: a.To,
		Started: time.Now().Add(-time.Duration(a.AgeMS) * time.Millisecond), Process: a.Process, Link: a.Link,
		TokenID: sc.caller.token.ID, OnlyName: sc.caller.token.Expose, Lapsed: sc.caller.lapsed,
	})
	switch {
	case errors.Is(err, upstream.ErrBarred):
		return refuse(http.StatusForbidden, "%v", err)
	case errors.Is(err, upstream.ErrBusy):
		return refuse(http.StatusServiceUnavailable, "%v", err)
	}
	return err
}

// relayPorts returns the ports of the listeners that relay, and can learn a hostname.
func (s *server) relayPorts() (ports []string) {
	for _, l := range s.Head.Listeners() {
		_, port, _ := net.SplitHostPort(l.Addr)
		if l.Handler == "forward" && (l.TLS || l.Passthrough || l.Proxy) && !slices.Contains(ports, port) {
			ports = append(ports, port)
		}
	}
	return ports
}
