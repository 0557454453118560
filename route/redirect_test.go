package route_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/egress"
)

// redirecting answers /STATUS/REST with a redirect to /REST, and anything else
// with a description of the request.
func redirecting(w http.ResponseWriter, r *http.Request) {
	first, rest, _ := strings.Cut(r.URL.Path[1:], "/")
	status, err := strconv.Atoi(first)
	if err == nil {
		w.Header().Set("Location", "/"+rest)
		w.WriteHeader(status)
		return
	}
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, `{"got":"%s %s %s"}`, r.Method, r.Header.Get("Content-Type"), body)
}

func TestRedirectsKeepOrDropTheBody(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(redirecting))
	defer s.Close()
	n := open(t, withOps(t, egress.Options{Loopback: true}))
	n.push(scopes(`WHEN @tcp.phase == "line" SET ._b = 7
		WITH body_path = "_b", method = @client.json.0, url = &concat("`+s.URL+`/", @client.json.1) EXEC "http://x"`, reportError))
	c := n.connect()
	for line, want := range map[string]string{
		`["POST","301"]`:          "POST application/json 7",
		`["PUT","301"]`:           "PUT application/json 7",
		`["PATCH","301/308/301"]`: "PATCH application/json 7",
		`["POST","301/307"]`:      "POST application/json 7",
		`["DELETE","301"]`:        "DELETE  ",
		`["DELETE","302"]`:        "GET  ",
		`["PUT","303"]`:           "GET  ",
		`["POST","303/301/307"]`:  "GET  ",
	} {
		c.expect(line, `{"got":"`+want+`"}`)
	}
	if got := must(c.try(`["POST","302"]`))(t); !strings.Contains(got, `"failed":"the server answered with status 302`) {
		t.Errorf("a 302 to a body gave %s", got)
	}
	n.push(scopes(`WITH status_into = "s" EXEC "` + s.URL + `/302"`))
	c.expect(``, `{"s":302}`)
}

// moved stands in for the network. It answers with a 301 to each of its
// locations in turn, and then describes the request that it gets.
type moved struct {
	locations []string
	last      string
}

func (m *moved) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(r.Body)
	m.last = fmt.Sprintf("%s [%s] [%s] [%s] %s", r.Method, r.Header.Get("X-Key"), r.Header.Get("Authorization"), r.Header.Get("Cookie"), body)
	w := httptest.NewRecorder()
	if len(m.locations) > 0 {
		w.Header().Set("Location", m.locations[0])
		w.WriteHeader(http.StatusMovedPermanently)
		m.locations = m.locations[1:]
	}
	return w.Result(), err
}

func TestCredentialsStayWithTheirOrigin(t *testing.T) {
	const kept, dropped = `POST [hush] [Basic dTpw] [c=1] {"k":"hush","n":1}`, `POST [] [] [] {"n":1}`
	network := new(moved)
	n := open(t, withOps(t, egress.Options{}), func(o *control.Options) { o.Transport = network })
	check(t, n.Secrets.Set(t.Context(), control.Secret{Tenant: "default", Name: "K"}, []byte("hush")))
	n.push(scopes(`WHEN @tcp.phase == "line" SET ._b.n = 1 WITH body_path = "_b", headers.Cookie = "c=1",
		secrets.headers.X-Key.secret = "K", secrets.body.k.secret = "K" EXEC "http://u:p@a.test/p"`, reportError))
	c := n.connect()
	for locations, want := range map[string]string{
		"/p/":                             kept,
		"http://A.test:80/p/":             kept,
		"https://a.test/p /p/":            kept,
		"https://a.test:8443/":            dropped,
		"http://a.test:81/":               dropped,
		"http://sub.a.test/":              dropped,
		"//b.test/ /p":                    dropped,
		"http://b.test/ http://a.test/p":  dropped,
		"https://a.test/ http://a.test/p": dropped,
	} {
		network.locations = strings.Fields(locations)
		c.expect("x", `{}`)
		if network.last != want {
			t.Errorf("after %s it sent\n     %s\nwant %s", locations, network.last, want)
		}
	}
}

func TestAnErrorCarriesTheStatus(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch name := r.URL.Path[1:]; name {
		case "loop":
			http.Redirect(w, r, "/loop", http.StatusMovedPermanently)
		case "ftp":
			http.Redirect(w, r, "ftp://a.test/", http.StatusFound)
		case "moved":
			http.Redirect(w, r, "/nothing", http.StatusTemporaryRedirect)
		case "nothing":
			panic(http.ErrAbortHandler)
		case "big":
			fmt.Fprintf(w, "%5000s", "{}")
		case "short":
			w.Header().Set("Content-Length", "9")
		case "slow":
			w.WriteHeader(http.StatusAccepted)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		case "upgrade":
			conn, _, _ := w.(http.Hijacker).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn)
		default:
			fmt.Fprint(w, name)
		}
	}))
	defer s.Close()
	n := open(t, withOps(t, egress.Options{Loopback: true}))
	n.push(scopes(`WHEN @tcp.phase == "line" WITH url = &concat("`+s.URL+`/", @client.text), timeout = "1s" EXEC "http://x" EMIT .n = &add(.n, 1)`,
		`WHEN @error != null EMIT .status = @error.status, @delete = "error"`))
	c := n.connect()
	for path, want := range map[string]string{
		"OK": "200", "[1]": "200", "big": "200", "short": "200", "slow": "202", "{}": "200",
		"loop": "301", "ftp": "302", "moved": "307", "nothing": "null", "upgrade": "101",
	} {
		c.expect(path, `{"status":`+want+`}`)
	}
}
