// Package console serves a page on loopback that shows what a daemon is doing. It reaches the daemon
// as any command does, so the daemon has no web surface and a tenant sees only its own.
package console

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/txco/txco/channel/hostname"
	"github.com/txco/txco/channel/syserr"
	"github.com/txco/txco/cmd/internal/admin"
)

// DefaultAddr gives way to a free port if it is taken.
const DefaultAddr = "127.0.0.1:5040"

// policy lets the page load only its own files, and turn no string into markup or code.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed page
var page embed.FS

// mediaTypes stands in for the system's table, which on Windows may call a script plain text.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

// Console is a bound port, and the key to what it serves.
type Console struct {
	listener net.Listener
	key      string
	client   *admin.Client
	history  history
}

// Listen binds a loopback address. The caller must Serve.
func Listen(addr netip.AddrPort, client *admin.Client) (*Console, error) {
	listener, err := net.Listen("tcp", addr.String())
	if syserr.IsAddrInUse(err) && addr.String() == DefaultAddr {
		listener, err = net.Listen("tcp", netip.AddrPortFrom(addr.Addr(), 0).String())
	}
	if err != nil {
		return nil, err
	}
	return &Console{listener: listener, key: rand.Text(), client: client}, nil
}

// URL opens the page. The key is in the fragment, which a browser sends to nobody.
func (c *Console) URL() string { return fmt.Sprintf("http://%s/#key=%s", c.listener.Addr(), c.key) }

// Serve answers until ctx ends.
func (c *Console) Serve(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	server := &http.Server{
		Handler:           c.handler(),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          log.New(io.Discard, "", 0), // the page shows what fails
	}
	group.Go(func() error {
		c.history.record(ctx, c.client)
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		return server.Close()
	})
	group.Go(func() error { return server.Serve(c.listener) })
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (c *Console) handler() http.Handler {
	api := http.NewServeMux()
	api.HandleFunc("GET /history", func(w http.ResponseWriter, _ *http.Request) { answer(w, http.StatusOK, c.history.list()) })
	api.HandleFunc("GET /rule", c.locateRule)
	api.HandleFunc("POST /transcript", transcribe)
	proxy := newProxy(c.client)
	for _, pattern := range forwarded {
		api.Handle(pattern, proxy)
	}
	all := http.NewServeMux()
	all.Handle("/api/", c.withKey(http.StripPrefix("/api", api)))
	all.HandleFunc("/", serveFile)
	return guard(all)
}

func serveFile(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, "/")
	if name == "" {
		name = "index.html"
	}
	w.Header().Set("Content-Type", mediaTypes[path.Ext(name)])
	http.ServeFileFS(w, r, page, "page/"+name)
}

// guard refuses other sites' pages. One whose name resolves to loopback gives itself away by its Host.
func guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		host := (&url.URL{Host: r.Host}).Hostname() // any port will do, since ssh may forward another
		switch origin := r.Header.Get("Origin"); {
		case !hostname.IsLoopback(host):
			refuse(w, http.StatusForbidden, "the console answers only under a loopback address; open the URL that txco printed")
		case origin != "" && origin != "http://"+r.Host:
			refuse(w, http.StatusForbidden, "the console answers only its own page")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (c *Console) withKey(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+c.key)) != 1 {
			refuse(w, http.StatusUnauthorized, "this page lacks the console's key, which is new at each start; open the URL that txco printed last")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// refuse answers as the daemon does when it refuses.
func refuse(w http.ResponseWriter, status int, message string) {
	answer(w, status, struct {
		Error string `json:"error"`
	}{message})
}

func answer[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the page has gone
}
