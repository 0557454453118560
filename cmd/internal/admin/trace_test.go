package admin

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/lang"
)

// pipes is a listener whose connections work under a fake clock.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return &net.UnixAddr{} }

func (p pipes) dial(context.Context, string, string) (net.Conn, error) {
	ours, theirs := net.Pipe()
	p <- theirs
	return ours, nil
}

// traced is a server, a client of it, and a connection whose runs can be watched.
type traced struct {
	*testing.T
	options ServerOptions
	server  *http.Server
	client  *Client
	session *route.Session
}

func newTraced(t *testing.T) *traced {
	node, err := control.Open(t.Context(), control.Options{Listeners: map[string]route.Target{"l": {Tenant: route.DefaultTenant, Stack: "s"}}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Close() })

	options := ServerOptions{Control: node, Logger: zap.NewNop()}
	f := &traced{T: t, options: options, server: NewServer(options)}
	f.connect(f.server, ClientOptions{})

	if _, err := f.client.Push(t.Context(), []lang.Source{{Name: "s", Files: []lang.File{{Path: "1/a.txcl", Text: []byte("EMIT .a = 1")}}}}); err != nil {
		t.Fatal(err)
	}
	f.session, _, err = node.Router.Connect(t.Context(), route.Conn{ID: "1", Listener: "l"}, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(f.session.Close)
	return f
}

// connect runs a server until the test ends, and replaces f.client with a client of it.
func (f *traced) connect(server *http.Server, options ClientOptions) {
	ln := make(pipes)
	go func() { _ = server.Serve(ln) }()
	f.Cleanup(func() { _ = server.Close() })
	f.client = NewClient(options)
	f.client.transport.DialContext = ln.dial
}

func (f *traced) run(times int) {
	for range times {
		if _, err := f.session.Run(f.Context(), route.Event{Source: "tcp", Body: []byte("x\n")}); err != nil {
			f.Fatal(err)
		}
	}
	synctest.Wait()
}

// watch starts a watcher that reads no faster than its traces are received.
func (f *traced) watch(ctx context.Context) (<-chan route.Trace, <-chan error) {
	traces, ended := make(chan route.Trace), make(chan error, 1)
	go func() {
		defer close(traces)
		ended <- f.client.Trace(ctx, TraceOptions{}, func() {}, func(t route.Trace) error {
			traces <- t
			return nil
		})
	}()
	synctest.Wait()
	return traces, ended
}

func TestATraceOutlastsTimeoutsAndCountsMissedRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newTraced(t)
		traces, ended := f.watch(t.Context())
		time.Sleep(2 * requestTimeout)
		f.run(1000)
		var shown, missed int64
		for range 100 {
			shown, missed = shown+1, missed+(<-traces).Missed
		}
		f.run(1)
		go func() { _ = f.server.Shutdown(t.Context()) }()
		for trace := range traces {
			shown, missed = shown+1, missed+trace.Missed
		}
		if err := <-ended; err != nil || missed == 0 || shown+missed != 1001 {
			t.Errorf("shown %d, missed %d, then %v", shown, missed, err)
		}
	})
}

func TestAStalledWatcherIsDropped(t *testing.T) {
	for name, wait := range map[string]func(*traced){
		"in time": func(*traced) { time.Sleep(streamWriteTimeout + time.Second) },
		"at shutdown": func(f *traced) {
			ctx, cancel := context.WithTimeout(f.Context(), 3*streamGrace)
			defer cancel()
			if err := f.server.Shutdown(ctx); err != nil {
				f.Errorf("shutdown: %v", err)
			}
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newTraced(t)
			traces, ended := f.watch(t.Context())
			f.run(100)
			wait(f)
			shown := 0
			for range traces {
				shown++
			}
			if err := <-ended; err == nil || shown == 100 || !strings.Contains(err.Error(), "went unread") {
				t.Errorf("%s: shown %d, then %v", name, shown, err)
			}
		})
	}
}

func TestWatchersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newTraced(t)
		first, leave := context.WithCancel(t.Context())
		f.watch(first)
		for range maxWatchers - 1 {
			f.watch(t.Context())
		}
		if _, ended := f.watch(t.Context()); !strings.Contains((<-ended).Error(), "stop one") {
			t.Error("one watcher too many was not told why")
		}
		leave()
		synctest.Wait()
		if _, ended := f.watch(t.Context()); len(ended) > 0 {
			t.Errorf("a place was not freed: %v", <-ended)
		}
	})
}

// guard sends the client to a server that takes it for the default tenant while check passes.
func (f *traced) guard(check func() error) {
	gated := newServer(f.options, func(*http.Request) (caller, error) {
		return caller{tenant: route.DefaultTenant}, check()
	})
	f.connect(gated.http, ClientOptions{})
}

func TestNothingIsShownWhileATokenIsBeingChecked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newAppending(t)
		var revoked atomic.Bool
		f.guard(func() error {
			if !revoked.Load() {
				return nil
			}
			time.Sleep(5 * recheckInterval) // a slow store
			return refuse(http.StatusUnauthorized, "revoked")
		})
		traces, traceEnded := f.watch(t.Context())
		positions, readEnded := follow(t.Context(), f.client, control.ReadOptions{})
		synctest.Wait()

		revoked.Store(true)
		time.Sleep(2 * recheckInterval)
		f.run(1)
		for trace := range traces {
			t.Errorf("the run %s was shown", trace.RunID)
		}
		for position := range positions {
			t.Errorf("record %d was shown", position)
		}
		if why := fmt.Sprint(<-traceEnded, <-readEnded); !strings.Contains(why, traceRevoked) || !strings.Contains(why, "revoked") {
			t.Errorf("the tenant was told %q", why)
		}
	})
}

func TestATraceDoesNotBlameItsTokenForAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newTraced(t)
		var down atomic.Bool
		f.guard(func() error {
			if down.Load() {
				return control.ErrUnavailable
			}
			return nil
		})

		_, ended := f.watch(t.Context())
		down.Store(true)
		if why := (<-ended).Error(); !strings.Contains(why, "cannot be checked: "+control.ErrUnavailable.Error()) {
			t.Errorf("the watcher was told %q", why)
		}
	})
}

func TestADeletedTenantsRequestsSeeNothingOfTheNextOfItsName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, ctx := newTraced(t), t.Context()
		node, must := f.options.Control, (&shared{T: t}).must
		must(node.Tenants.Create(ctx, "acme"))
		token, err := node.Tokens.Create(ctx, "acme", control.TokenTerms{})
		must(err)
		gated := NewRemoteServer(f.options, NewOperatorToken(operatorToken))
		f.connect(gated, ClientOptions{Target: &url.URL{Scheme: "http", Host: "127.0.0.1"}, Token: token.Secret})
		positions, readEnded := follow(ctx, f.client, control.ReadOptions{})
		traces, traceEnded := f.watch(ctx)

		must(node.Tenants.Delete(ctx, "acme"))
		must(node.Tenants.Create(ctx, "acme"))
		_, err = node.Stacks.Push(ctx, "acme", []lang.Source{rule("s", `WITH stream = "log", value = 1 EXEC "txco://stream/append"`)})
		must(err)
		must(node.Listeners.Set(map[string]route.Target{"l": {Tenant: "acme", Stack: "s"}}))
		synctest.Wait()
		session, _, err := node.Router.Connect(ctx, route.Conn{ID: "2", Listener: "l"}, 0)
		must(err)
		defer session.Close()
		for trace := range traces {
			t.Errorf("the earlier tenant was shown the run %s", trace.RunID)
		}
		for position := range positions {
			t.Errorf("the earlier tenant was shown record %d", position)
		}
		if why := fmt.Sprint(<-traceEnded, <-readEnded); strings.Count(why, "token is no longer accepted") != 2 {
			t.Errorf("the earlier tenant was told %q", why)
		}
	})
}
