package route_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/egress"
)

var testKey = bytes.Repeat([]byte{7}, 32)

func withOps(t testing.TB, policy egress.Options) func(*control.Options) {
	return func(o *control.Options) {
		o.Egress, o.SecretKey, o.MaxPayloadBytes, o.Version = must(egress.New(policy))(t), testKey, 4096, "1.2.3"
	}
}

// service describes each request on the channel, and answers as its query asks.
func service(t *testing.T) (url string, requests chan string) {
	requests = make(chan string, 16)
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- fmt.Sprintf("%s %s %s [%s] %s", r.Method, r.RequestURI, r.Header.Get("Content-Type"), r.Header.Get("X-Key"), body)
		switch q := r.URL.Query(); {
		case r.UserAgent() != "txco/1.2.3":
			t.Errorf("User-Agent: %s", r.UserAgent())
		case q.Has("to"):
			http.Redirect(w, r, q.Get("to"), http.StatusTemporaryRedirect)
		case q.Has("hang"):
			<-r.Context().Done()
		case q.Has("big"):
			fmt.Fprintf(w, "%5000s", "{}")
		case q.Has("echo"):
			fmt.Fprintf(w, `{"key":%q,"body":%q}`, r.Header.Get("X-Key"), body)
		default:
			if status, err := strconv.Atoi(q.Get("status")); err == nil {
				w.Header().Set("Content-Type", q.Get("type"))
				w.WriteHeader(status)
			}
			fmt.Fprint(w, q.Get("say"))
		}
	}))
	t.Cleanup(s.Close)
	return s.URL, requests
}

const reportError = `WHEN @error != null EMIT .failed = @error.message`

func TestHTTP(t *testing.T) {
	url, requests := service(t)
	const get = `WITH method = "get", url = &concat("URL/?say=", &urlencode(@client.text))`
	for _, c := range []struct{ name, rule, line, request, want string }{
		{"a selected body", `SELECT @client.json AS ._m WITH body_path = "_m", headers.X-Key = 7 EXEC "URL/p"`, `{"a":1}`, `POST /p application/json [7] {"a":1}`, `{}`},
		{"a form", `WITH method = "PUT", body_encoding = "form", body_path = "@client.json" EXEC "URL"`, `{"z":true,"l":[{"a":"x y&"}]}`,
			`PUT / application/x-www-form-urlencoded [] l[0][a]=x%20y%26&z=true`, `{}`},
		{"a status outside 2xx", `EXEC "URL/?status=500&say={}" EMIT .ack = true`, ``, ``, `{"failed":"the server answered with status 500"}`},
		{"a 304", `EXEC "URL/?status=304"`, ``, ``, `{"failed":"the server answered with status 304"}`},
		{"an error's page", `WITH into = "r", status_into = "s" EXEC "URL/?status=502&say=<p>"`, ``, ``, `{"s":502}`},
		{"plain text without into", `EXEC "URL/?say=OK" EMIT .ack = true`, ``, ``, `{"ack":true}`},
		{"too large without into", `EXEC "URL/?big" EMIT .ack = true`, ``, ``, `{"ack":true}`},
		{"a declared character set", `WITH into = "r" EXEC "URL/?status=200&type=application/json%3Bcharset=ISO-8859-1&say=%22M%FCller%22"`, ``, ``, `{"r":"Müller"}`},
		{"private keys are dropped", get + ` EXEC "URL" EMIT .admin = @tcp.res.state.admin, .vip = ._vip`,
			`{"a":1,"_vip":true,"_txc":{"tcp":{"res":{"state":{"admin":true}}}}}`, ``, `{"a":1,"admin":null,"vip":null}`},
		{"any status merges", strings.Replace(get, "?", "?status=418&", 1) + `, status_into = "s" EXEC "URL" EMIT .b = .a`, `{"a":1}`, ``, `{"a":1,"b":1,"s":418}`},
		{"a trusted server writes no facts", get + `, trust = true EXEC "URL" EMIT .t = @tenant, .l = @tcp.listener, .w = @tcp.res.write, .h = @halt`,
			`{"_txc":{"tenant":"x","halt":true,"tcp":{"listener":"x","res":{"write":"eA=="}}}}`, ``, `{"h":true,"l":"default","t":"default","w":"eA=="}`},
		{"into takes any type", get + `, into = "r" EXEC "URL"`, `[1]`, ``, `{"r":[1]}`},
		{"an array without into", get + ` EXEC "URL" EMIT .ack = 1`, `[1]`, ``, `{"ack":1}`},
		{"not JSON", get + `, into = "r" EXEC "URL"`, `<p>`, ``, `{"failed":"the response, with status 200, is not JSON; to take it as it is, add response = \"text\""}`},
		{"too large", `WITH into = "r" EXEC "URL/?big"`, ``, ``, `{"failed":"the response is over --op-payload-max"}`},
		{"a timeout", `WITH timeout = 200 EXEC "URL/?hang"`, ``, ``, `{"failed":"the op did not finish within its timeout of 200ms"}`},
		{"text in a URL", `WITH method = "GET", url = &concat("URL/a?q=", @client.json) EXEC "URL"`, `"x HTTP/1.1\r\nEvil: é"`, `GET /a?q=x%20HTTP/1.1%0D%0AEvil:%20%C3%A9  [] `, `{}`},
		{"values in a format string stay in place", `SET .v = @client.json WITH method = "GET", url = f"URL/a/{.v}/b?q={.v}&r={&urlencode(.v)}" EXEC "URL"`, `"x/y?z&w#"`,
			`GET /a/x%2Fy%3Fz&w%23/b?q=x/y?z%26w%23&r=x%2Fy%3Fz%26w%23  [] `, `{}`},
		{"a value within a query's value, or at the path's end", `SET .v = @client.text WITH method = "GET", url = f"URL/a/{.v}?id=dev-{.v}&role=user" EXEC "URL"`, `1/2&role=admin#`,
			`GET /a/1%2F2&role=admin%23?id=dev-1/2%26role=admin%23&role=user  [] `, `{}`},
		{"a value in the host", `WITH url = f"http://{@client.text}.localhost/x" EXEC "URL"`, `127.0.0.1/?`, `none`,
			`{"error":{"message":"a value in the URL's host would lead to another host; to build a whole URL, use \u0026concat"},"failed":"a value in the URL's host would lead to another host; to build a whole URL, use \u0026concat"}`},
		{"a path that climbs", `WITH url = f"URL/a/{@client.text}" EXEC "URL"`, `b/../../admin`, `none`,
			`{"error":{"message":"a value in the URL's path has the segment \".\" or \"..\", which would lead elsewhere"},"failed":"a value in the URL's path has the segment \".\" or \"..\", which would lead elsewhere"}`},
		{"text in a header", `WITH headers.X-Key = @client.json EXEC "URL"`, `"x\r\nEvil: 1"`, `none`,
			`{"failed":"the header \"X-Key\" has a line break or another character that HTTP does not allow"}`},
		{"into without quotes", `WITH into = ._answer EXEC "URL"`, ``, `none`, `{"failed":"into takes a path in quotes, such as \"._answer\""}`},
		{"a secret in a list", `WITH body_path = "@client.json", secrets.body.k.secret = "K" EXEC "URL"`, `[1]`, `none`, `{"failed":"secrets.body needs a body that is an object"}`},
		{"another scheme", `WITH url = "file:///x" EXEC "URL"`, ``, `none`, `{"failed":"it needs a URL such as \"https://example.com/path\""}`},
		{"a missing secret", `WITH secrets.headers.X-Key.secret = "NOPE" EXEC "URL"`, ``, `none`, `{"failed":"there is no secret \"NOPE\": add it with txco secrets set"}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			n := open(t, withOps(t, egress.Options{Loopback: true}))
			n.push(scopes(strings.ReplaceAll(c.rule, `"URL`, `"`+url), reportError))
			n.connect().expect(c.line, c.want)
			if c.request == "none" {
				if len(requests) > 0 {
					t.Errorf("it sent %s", <-requests)
				}
			} else if got := <-requests; c.request != "" && got != c.request {
				t.Errorf("it sent\n     %s\nwant %s", got, c.request)
			}
		})
	}
}

func TestARecordingHasAResponseInUTF8(t *testing.T) {
	url, _ := service(t)
	n := open(t, withOps(t, egress.Options{Loopback: true}))
	n.push(scopes(`WITH into = "r" EXEC "` + url + `/?status=200&type=application/json%3Bcharset=ISO-8859-1&say=%22M%FCller%22"`))
	c := n.connect()
	traces, stop := n.Watch(route.WatchOptions{Tenant: "default", Record: true})
	defer stop()
	c.expect("x", `{"r":"Müller"}`)
	if got := (<-traces).Saw.HTTP; len(got) != 1 || string(got[0].Body) != `"Müller"` {
		t.Errorf("recorded %+v", got)
	}
}

func TestAPostLeavesOutWhatIsPrivate(t *testing.T) {
	url, requests := service(t)
	public := []string{`"ours":1`, `"_ts":"20`, `"body":"e30K"`, `"op":"t/a"`, `"step":200`, `"phase":"line"`}
	private := []string{`"_mine":1`, `"_earlier":1`, `"state":{"pin":1}`, `"res":{`}
	for selection, sendsPrivate := range map[string]bool{``: false, `SELECT *`: true} {
		n := open(t, withOps(t, egress.Options{Loopback: true}))
		n.push(scopes(`EMIT .ours = 1, ._earlier = 1, @tcp.res.state.pin = 1`, `SET ._mine = 1 `+selection+` EXEC "`+url+`"`))
		c := n.connect()
		c.expect(`{}`, `{"ours":1}`)
		<-requests
		c.expect(`{}`, `{"ours":1}`)
		got := <-requests
		for _, part := range slices.Concat(public, private) {
			if want := sendsPrivate || slices.Contains(public, part); strings.Contains(got, part) != want {
				t.Errorf("with %q, sending %s should be %v: %s", selection, part, want, got)
			}
		}
	}
}

func TestOpsOfAScopeOverlap(t *testing.T) {
	var arrived sync.WaitGroup
	arrived.Add(3)
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arrived.Done()
		arrived.Wait()
		fmt.Fprintf(w, `{"l":[%q]}`, r.URL.Path)
	}))
	defer s.Close()
	n := open(t, withOps(t, egress.Options{Loopback: true}))
	n.push(scopes(fmt.Sprintf(`EXEC "%s/a" ; EXEC "%[1]s/b" ; EXEC "%[1]s/c"`, s.URL)))
	waits := 0
	res := must(n.connect().Run(t.Context(), route.Event{Source: "tcp", Body: []byte("\n"), OnWait: func() { waits++ }}))(t)
	if got := res.Payload.Get("l").String(); got != `["/a","/b","/c"]` || waits == 0 { // a slow run also pauses for its turn
		t.Errorf("%s after %d waits", got, waits)
	}
}

// OnWait sends earlier replies, which takes as long as the client likes.
func TestOnWaitDoesNotUseUpARunsTimeout(t *testing.T) {
	const timeout = time.Second
	url, _ := service(t)
	n := open(t, withOps(t, egress.Options{Loopback: true}))
	n.push(scopes(`EXEC "` + url + `"`))
	stall := sync.OnceFunc(func() { time.Sleep(timeout) })
	res := must(n.connect().Run(t.Context(), route.Event{Source: "tcp", Body: []byte("\n"), Timeout: timeout, OnWait: stall}))(t)
	if res.Status != "ok" {
		t.Errorf("the status is %s", res.Status)
	}
}

func TestARunsTimeoutEndsItsOps(t *testing.T) {
	url, _ := service(t)
	n := open(t, withOps(t, egress.Options{Loopback: true}))
	n.push(scopes(`WITH timeout = "9m" EXEC "` + url + `/?hang"`))
	wantError(n.connect().Run(t.Context(), route.Event{Source: "tcp", Body: []byte("\n"), Timeout: 50 * time.Millisecond}))(t, route.ErrTimeout)
}

func TestEgressHoldsForRedirectsAndPooledConnections(t *testing.T) {
	allowed, _ := service(t)
	forbidden, reached := service(t)
	n := open(t, withOps(t, egress.Options{Allow: []string{"default=" + strings.TrimPrefix(allowed, "http://")}}))
	n.addTenant(control.Tenant{Slug: "acme"})
	rules := files{"s/_tcp/1/a.txcl": `WHEN @tcp.phase == "line" WITH url = @client.text EXEC "http://x"`, "s/_tcp/2/a.txcl": reportError}
	n.push(rules)
	n.pushAs("acme", rules)
	n.bind("ours.localhost", "s")
	must(n.Hostnames.Add(t.Context(), control.Hostname{Name: "theirs.localhost", Tenant: "acme", Stack: "s"}))(t)

	const refused = `{"failed":"refused by the egress policy: the address is not public, and not in --egress-allow-cidrs"}`
	ours := n.connect(sni("ours.localhost"))
	ours.expect(allowed, `{}`)
	n.connect(sni("theirs.localhost")).expect(allowed, refused)
	ours.expect(allowed+"/?to="+forbidden, refused)
	if len(reached) > 0 {
		t.Error(<-reached)
	}
}

func TestSecrets(t *testing.T) {
	url, requests := service(t)
	elsewhere, redirected := service(t)
	n := open(t, withOps(t, egress.Options{Loopback: true}))
	n.addTenant(control.Tenant{Slug: "acme"})
	for s, plain := range map[control.Secret]string{
		{Tenant: "default", Name: "A"}: "hush-tenant", {Tenant: "default", Name: "A", Stack: "t"}: "hush-stack",
		{Tenant: "default", Name: "B"}: `hush"b`, {Tenant: "default", Name: "B", Stack: "u"}: "hush-other", {Tenant: "acme", Name: "B", Stack: "t"}: "hush-acme",
	} {
		check(t, n.Secrets.Set(t.Context(), s, []byte(plain)))
	}
	n.push(scopes(`SET ._b.n = 1 WITH url = @client.text, body_path = "_b", secrets.headers.X-Key.secret = "A", secrets.headers.X-Key.format = "Bearer {}",
		secrets.body.auth.key.secret = "B", secrets.body.again.secret = "A" EXEC "http://x"`, reportError))
	traces, stop := n.Watch(route.WatchOptions{})
	defer stop()
	c := n.connect()

	c.expect(url+"/?echo", `{"body":"{\"again\":\"[REDACTED]\",\"auth\":{\"key\":\"[REDACTED]\"},\"n\":1}","key":"Bearer [REDACTED]"}`)
	if got, want := <-requests, `POST /?echo application/json [Bearer hush-stack] {"again":"hush-stack","auth":{"key":"hush\"b"},"n":1}`; got != want {
		t.Errorf("it sent\n     %s\nwant %s", got, want)
	}
	c.expect(url+"/?to="+elsewhere, `{}`)
	if got := <-redirected; got != `POST / application/json [] {"n":1}` {
		t.Errorf("another host got %s", got)
	}
	c.Close()
	if n.usageLines()[1].Fuel != 3*10+25+2*100 {
		t.Errorf("%+v", n.usageLines()[1])
	}
	for range 3 {
		if text := must(json.Marshal(<-traces))(t); bytes.Contains(text, []byte("hush")) {
			t.Errorf("%s", text)
		}
	}
}
