package admin

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/listener"
	"github.com/txco/txco/listener/upstream"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/lang"
)

const (
	operatorToken = "the-operator's-token"
	// private marks all that belongs to the tenant zeta or to the operator.
	private = "private"
)

// shared is a node on which acme and zeta have things of the same names.
type shared struct {
	*testing.T
	options ServerOptions
	url     string
	token   string            // acme's
	conns   map[string]string // the id of each tenant's connection
}

func (n *shared) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func rule(stack, text string) lang.Source {
	return lang.Source{Name: stack, Files: []lang.File{{Path: "1/a.txcl", Text: []byte(text)}}}
}

// keeper is a stack that appends at each event: to the stream log, which has the sink out, and to one named mark.
func keeper(mark string) lang.Source {
	text := fmt.Sprintf(`SCOPE 1
RULE a WITH stream = "log", value = %q EXEC "txco://stream/append"
RULE b WITH stream = %[1]q, value = 1 EXEC "txco://stream/append"
SINK out WITH stream = "log" EXEC "http://127.0.0.1:1/%[1]s"`, mark)
	return lang.Source{Name: "keep", Files: []lang.File{{Path: "keep.txcl", Text: []byte(text)}}}
}

// awaitRecord returns once a stream has a record on disk.
func awaitRecord(t *testing.T, node *control.Node, name control.StreamName) {
	ctx, found := context.WithTimeout(t.Context(), 10*time.Second)
	defer found()
	err := node.Streams.Read(ctx, name, control.ReadOptions{Follow: true}, func(page control.RecordPage) error {
		if len(page.Records) > 0 {
			found()
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}

func newShared(t *testing.T) *shared {
	n, ctx := &shared{T: t, conns: map[string]string{}}, t.Context()
	ingress := map[string]route.Target{"acme": {Tenant: "acme", Stack: "s"}, "zeta": {Tenant: "zeta", Stack: "s"}}
	noDNS := func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported }
	ingress["keep-acme"], ingress["keep-zeta"] = route.Target{Tenant: "acme", Stack: "keep"}, route.Target{Tenant: "zeta", Stack: "keep"}
	node, err := control.Open(ctx, control.Options{
		NoSinks: true, DataDir: t.TempDir(), Listeners: ingress, SecretKey: make([]byte, 32), AutoVerifyLocal: true,
		Resolver: &net.Resolver{PreferGo: true, Dial: noDNS},
	})
	n.must(err)
	t.Cleanup(func() { _ = node.Close() })

	for tenant, mark := range map[string]string{"acme": "own", "zeta": private} {
		n.must(node.Tenants.Create(ctx, tenant))
		_, err := node.Stacks.Push(ctx, tenant, []lang.Source{rule("s", `EMIT .a = "`+mark+`"`), rule(mark, "EMIT .a = 1"), keeper(mark)})
		n.must(err)
		_, err = node.Hostnames.Add(ctx, control.Hostname{Name: mark + ".localhost", Tenant: tenant, Stack: "s"})
		n.must(err)
		n.must(node.KV.Set(ctx, control.Key{Tenant: tenant, Namespace: "s", Name: "k"}, []byte(`"`+mark+`"`), 0))
		n.must(node.Secrets.Set(ctx, control.Secret{Tenant: tenant, Name: mark}, []byte(mark)))
		session, _, err := node.Router.Connect(ctx, route.Conn{ID: "keep", Listener: "keep-" + tenant}, 0)
		n.must(err)
		n.Cleanup(session.Close)
		awaitRecord(t, node, control.StreamName{Tenant: tenant, Name: "log"})
		awaitRecord(t, node, control.StreamName{Tenant: tenant, Name: mark})
	}
	_, err = node.Stacks.Push(ctx, "zeta", []lang.Source{rule("_sys/boot", `EMIT ._a = "`+private+`"`)})
	n.must(err)
	n.token = n.newToken(node, "acme")
	n.newToken(node, "zeta")

	head, err := listener.Listen(listener.Options{Router: node.Router, Specs: []listener.Spec{
		{Name: "acme", Addr: "127.0.0.1:0", Handler: "line"}, {Name: "zeta", Addr: "127.0.0.1:0", Handler: "line"},
	}})
	n.must(err)
	served := make(chan error)
	go func() { served <- head.Serve(ctx) }()
	t.Cleanup(func() { n.must(<-served) })
	for _, l := range head.Listeners() {
		conn := n.dial(l.Addr, "hello\n")
		_, err := bufio.NewReader(conn).ReadString('\n')
		n.must(err)
	}
	for _, c := range head.Conns() {
		n.conns[c.Tenant] = c.ID
	}

	upstreams := upstream.Open(upstream.Options{Registry: node.Agents, Logger: zap.NewNop()})
	t.Cleanup(upstreams.Close)
	n.options = ServerOptions{Upstreams: upstreams, Node: Node{Version: private, PID: 1, Started: time.Now()}, Control: node, Head: head, Logger: zap.NewNop(), Health: node.Store.Health}
	n.url = n.serve(NewRemoteServer(n.options, NewOperatorToken(operatorToken)))
	return n
}

func (n *shared) newToken(node *control.Node, tenant string) string {
	token, err := node.Tokens.Create(n.Context(), tenant, control.TokenTerms{})
	n.must(err)
	return token.Secret
}

func (n *shared) serve(s *http.Server) string {
	ts := httptest.NewUnstartedServer(nil)
	ts.Config = s
	ts.Start()
	n.Cleanup(ts.Close)
	return ts.URL
}

// dial connects to addr and sends text.
func (n *shared) dial(addr, text string) net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(addr, "http://"))
	n.must(err)
	n.Cleanup(func() { _ = conn.Close() })
	n.must(conn.SetDeadline(time.Now().Add(30 * time.Second)))
	_, err = io.WriteString(conn, text)
	n.must(err)
	return conn
}

// withhold sends the head of a request, and returns the first status that comes
// back while the body is still awaited.
func (n *shared) withhold(token, request, headers string) (int, net.Conn) {
	conn := n.dial(n.url, fmt.Sprintf("%s HTTP/1.1\r\nHost: txco\r\nAuthorization: Bearer %s\r\nContent-Length: 2\r\n%s\r\n", request, token, headers))
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	n.must(err)
	defer resp.Body.Close()
	return resp.StatusCode, conn
}

// ask makes a request such as "GET /v1/status". It does not wait for a trace to end.
func (n *shared) ask(token, request, body string) (status int, answer string) {
	n.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(n.Context(), method, n.url+path, strings.NewReader(body))
	n.must(err)
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	n.must(err)
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK && req.URL.Path == watchTraces.path {
		return resp.StatusCode, ""
	}
	text, err := io.ReadAll(resp.Body)
	n.must(err)
	return resp.StatusCode, string(text)
}

// others returns, as the operator sees it, all that acme must not change.
func (n *shared) others() string {
	var all strings.Builder
	for _, path := range []string{
		"tenants?", "tokens?", "hostnames?", "secrets?", "kv?namespace=s", "kv?namespace=_sys/boot",
		"stacks/versions?stack=s", "stacks/versions?stack=_sys/boot", "streams?", "sinks?",
	} {
		_, answer := n.ask(operatorToken, "GET /v1/"+path+"&tenant=zeta", "")
		all.WriteString(answer)
	}
	stacks, err := n.options.Control.Stacks.List(n.Context(), "")
	n.must(err)
	stacks = slices.DeleteFunc(stacks, func(s control.Stack) bool { return s.Tenant == "acme" })
	open := slices.ContainsFunc(n.options.Head.Conns(), func(c listener.ConnInfo) bool { return c.Tenant == "zeta" })
	return fmt.Sprint(all.String(), stacks, open, n.options.Head.Draining())
}

func (n *shared) client(token string) *Client {
	target, err := url.Parse(n.url)
	n.must(err)
	return NewClient(ClientOptions{Target: target, Token: token})
}

func routeNames() []string {
	return slices.Sorted(maps.Keys(newServer(ServerOptions{Logger: zap.NewNop()}, nil).routes))
}

func pushOf(stacks ...string) string {
	var req pushRequest
	for _, stack := range stacks {
		req.Stacks = append(req.Stacks, rule(stack, "EMIT .a = 2"))
	}
	body, _ := json.Marshal(req)
	return string(body)
}

func TestEveryRouteConfinesATenant(t *testing.T) {
	type probe struct {
		operator bool
		body     string         // of a request that succeeds
		query    string         // of the same
		status   int            // of the same, if that is not 200
		refused  map[string]int // other bodies, and the status that each gets
	}
	probes := map[string]probe{
		"GET /v1/status":             {},
		"POST /v1/stacks/push":       {body: pushOf("s"), refused: map[string]int{pushOf("_sys/boot"): 403, pushOf("s", "_sys/boot"): 403}},
		"POST /v1/stacks/activate":   {query: "stack=s"},
		"POST /v1/stacks/deactivate": {query: "stack=s"},
		"POST /v1/stacks/delete":     {query: "stack=s"},
		"POST /v1/stacks/prune":      {},
		"GET /v1/stacks/versions":    {query: "stack=s"},
		"GET /v1/stacks/pull":        {query: "stack=s"},
		"GET /v1/hostnames":          {},
		"POST /v1/hostnames/add": {query: "stack=s", body: `{"name":"new.localhost"}`, refused: map[string]int{
			`{"name":"private.localhost"}`: 409, `{"name":"new.localhost","verified":true}`: 403,
		}},
		"POST /v1/hostnames/verify": {body: `{"name":"own.localhost"}`, refused: map[string]int{`{"name":"private.localhost"}`: 404}},
		"POST /v1/hostnames/remove": {body: `{"name":"own.localhost"}`, refused: map[string]int{`{"name":"private.localhost"}`: 404}},
		"GET /v1/kv":                {query: "namespace=s"},
		"GET /v1/kv/get":            {query: "namespace=s&key=k"},
		"POST /v1/kv/set":           {query: "namespace=s&key=k", body: `{"value":1}`},
		"POST /v1/kv/delete":        {query: "namespace=s&key=k"},
		"GET /v1/secrets":           {},
		"POST /v1/secrets/set":      {body: `{"name":"private","value":"eA=="}`},
		"POST /v1/secrets/remove":   {body: `{"name":"own"}`, refused: map[string]int{`{"name":"private"}`: 404}},
		"GET /v1/streams":           {},
		"GET /v1/streams/read":      {query: "stream=log"},
		"POST /v1/streams/delete":   {query: "stream=own"},
		"GET /v1/sinks":             {},
		"GET /v1/sinks/get":         {query: "sink=out"},
		"GET /v1/sinks/rejected":    {query: "sink=out"},
		"POST /v1/sinks/retry":      {query: "sink=out"},
		"POST /v1/sinks/rewind": {query: "sink=out", body: `{"position":1}`, refused: map[string]int{
			`{}`: 400, `{"position":-1}`: 400, `{"position":1,"time":"2026-01-01T00:00:00Z"}`: 400,
		}},
		"POST /v1/sinks/skip":      {query: "sink=out"},
		"POST /v1/sinks/pause":     {query: "sink=out"},
		"POST /v1/sinks/resume":    {query: "sink=out"},
		"GET /v1/traces":           {},
		"GET /v1/conns":            {},
		"GET /v1/activity":         {},
		"GET /v1/errors":           {},
		"GET /v1/usage":            {},
		"POST /v1/conns/kill":      {body: `{"id":"$acme"}`, refused: map[string]int{`{"id":"$zeta"}`: 404}},
		"POST /v1/conns/send":      {body: `{"conn":"$zeta","text":"a"}`, refused: map[string]int{`{"topic":"t"}`: 400}},
		"GET /v1/agents/link":      {status: http.StatusBadRequest},
		"GET /v1/topics":           {},
		"GET /v1/drain":            {operator: true},
		"GET /v1/health":           {operator: true},
		"POST /v1/drain":           {operator: true},
		"GET /v1/backup":           {operator: true},
		"GET /v1/tenants":          {operator: true},
		"POST /v1/tenants/create":  {operator: true, query: "tenant=new"},
		"POST /v1/tenants/suspend": {operator: true},
		"POST /v1/tenants/delete":  {operator: true, query: "tenant=zeta"},
		"POST /v1/tenants/resume":  {operator: true},
		"POST /v1/tenants/limits":  {operator: true, body: `{"rate":1}`},
		"GET /v1/tokens":           {operator: true},
		"POST /v1/tokens/create":   {operator: true},
		"POST /v1/tokens/revoke":   {operator: true, body: `{"all":true}`},
	}
	if got, want := slices.Sorted(maps.Keys(probes)), routeNames(); !slices.Equal(got, want) {
		t.Fatalf("the probes are for\n%q\nand the routes are\n%q", got, want)
	}
	for name, p := range probes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newShared(t)
			before := n.others()
			expect := func(token, query, body string, want int) string {
				t.Helper()
				status, answer := n.ask(token, name+"?"+query+"&"+p.query, os.Expand(body, func(tenant string) string { return n.conns[tenant] }))
				if status != want {
					t.Errorf("with ?%s and %s: got %d %.200s, want %d", query, body, status, answer, want)
				}
				return answer
			}

			for _, token := range []string{"", operatorToken + "x", operatorToken[:9], n.token + "x"} {
				expect(token, "", p.body, http.StatusUnauthorized)
			}
			for _, query := range []string{"tenant=zeta", "tenant=zeta&tenant=acme", "tenant=default", "tenant=nobody", "tenant=*", "stack=_sys/boot", "namespace=_sys%2Fboot"} {
				expect(n.token, query, p.body, http.StatusForbidden)
			}
			agents, err := n.options.Control.Tokens.Create(t.Context(), "acme", control.TokenTerms{Expose: "site"})
			n.must(err)
			expect(agents.Secret, "", p.body, cmp.Or(p.status, http.StatusForbidden))
			for body, want := range p.refused {
				expect(n.token, "", body, want)
			}
			if p.operator {
				expect(n.token, "tenant=acme", p.body, http.StatusForbidden)
			} else if answer := expect(n.token, "", p.body, cmp.Or(p.status, http.StatusOK)); strings.Contains(answer, private) || strings.Contains(answer, "zeta") || strings.Contains(answer, "_sys") {
				t.Errorf("acme was shown %s", answer)
			}
			if after := n.others(); after != before {
				t.Errorf("acme changed\n%s\ninto\n%s", before, after)
			}
			if p.operator {
				expect(operatorToken, "", p.body, http.StatusOK)
			}
		})
	}
}

func TestTheManualNamesEveryRoute(t *testing.T) {
	page, err := os.ReadFile("../../../docs/api.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range routeNames() {
		if !strings.Contains(string(page), "| `"+name+"` |") {
			t.Errorf("docs/api.md has no row for %s", name)
		}
	}
}

func TestATenantGetsItsOwnViewAndNoTrust(t *testing.T) {
	n := newShared(t)
	acme := n.client(n.token)
	status, err := acme.Status(t.Context())
	if err != nil || status.Node != (Node{}) || len(status.Listeners) != 1 || status.Listeners[0].Conns != 1 {
		t.Errorf("status %+v, %v", status, err)
	}
	if source, err := acme.Pull(t.Context(), "s", 0); err != nil || !strings.Contains(string(source.Files[0].Text), "own") {
		t.Errorf("pulled %q, %v", source, err)
	}
	if h, err := acme.AddHostname(t.Context(), "new.localhost", "s", false); err != nil || h.Verified {
		t.Errorf("a local name on a tenant's word: %+v, %v", h, err)
	}
}

func TestRefusalsDoNotWaitForTheBody(t *testing.T) {
	n := newShared(t)
	for token, want := range map[string]int{"wrong": http.StatusUnauthorized, n.token: http.StatusForbidden} {
		if got, _ := n.withhold(token, "POST /v1/stacks/push?tenant=zeta", ""); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
	big := []lang.Source{rule("s", strings.Repeat("#", 4<<20))}
	if _, err := n.client("wrong").Push(t.Context(), big); err == nil || !strings.Contains(err.Error(), "unknown or has been revoked") {
		t.Errorf("a large push with a wrong token: %v", err)
	}
}

func TestAnEmptyOperatorTokenOpensNothing(t *testing.T) {
	n := newShared(t)
	n.url = n.serve(NewRemoteServer(n.options, NewOperatorToken("")))
	if status, _ := n.ask("", "GET /v1/status", ""); status != http.StatusUnauthorized {
		t.Errorf("got %d", status)
	}
}

func TestATenantHoldsOnlyAFewRequests(t *testing.T) {
	n := newShared(t)
	var held net.Conn
	for range maxTenantRequests {
		var status int
		status, held = n.withhold(n.token, "POST /v1/stacks/push", "Expect: 100-continue\r\n")
		if status != http.StatusContinue {
			t.Fatalf("got %d", status)
		}
	}
	node := n.options.Control
	for token, want := range map[string]int{n.newToken(node, "acme"): 429, n.newToken(node, "zeta"): 200, operatorToken: 200} {
		if status, answer := n.ask(token, "GET /v1/status", ""); status != want {
			t.Errorf("got %d %s, want %d", status, answer, want)
		}
	}
	_, err := io.WriteString(held, "{}")
	n.must(err)
	_, err = held.Read(make([]byte, 1))
	n.must(err)
	if status, _ := n.ask(n.token, "GET /v1/status", ""); status != http.StatusOK {
		t.Errorf("once a request had ended: %d", status)
	}
}

func TestProfilesAreOnTheSocketOnly(t *testing.T) {
	n := newShared(t)
	if status, _ := n.ask(operatorToken, "GET /debug/pprof/heap", ""); status != http.StatusNotFound {
		t.Errorf("remotely: %d", status)
	}
	n.url = n.serve(NewServer(n.options))
	if _, answer := n.ask("", "GET /debug/pprof/goroutine?debug=1", ""); !strings.HasPrefix(answer, "goroutine profile") {
		t.Errorf("on the socket: %.100s", answer)
	}
}

func TestARequestDoesNotOutliveItsToken(t *testing.T) {
	n, operator := newShared(t), NewOperatorToken(operatorToken)
	n.url = n.serve(NewRemoteServer(n.options, operator))
	for token, revoke := range map[string]func(){
		operatorToken: func() { operator.Set("another token") },
		n.token: func() {
			_, err := n.options.Control.Tokens.Revoke(t.Context(), "acme", "")
			n.must(err)
		},
	} {
		status, conn := n.withhold(token, deactivate.method+" "+deactivate.path+"?tenant=acme&stack=s", "Expect: 100-continue\r\n")
		revoke()
		_, err := io.WriteString(conn, "{}")
		n.must(err)
		answer, err := bufio.NewReader(conn).ReadString('\n')
		if status != http.StatusContinue || !strings.Contains(answer, "401") {
			t.Errorf("got %d, then %q, %v", status, answer, err)
		}
	}
}
