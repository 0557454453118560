package http

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/txco/txco/route/internal/sink"
	"github.com/txco/txco/route/internal/stream"
	"github.com/txco/txco/route/internal/txcl"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// fixture is a service, and the Config of a sink whose Dial reaches only that.
type fixture struct {
	*testing.T
	sink.Config
	server   *httptest.Server
	received chan received
}

type received struct {
	*http.Request
	body string
}

func newFixture(t *testing.T, answer func(http.ResponseWriter, received)) *fixture {
	f := &fixture{T: t, received: make(chan received, 100)}
	f.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		f.received <- received{r, string(body)}
		if answer != nil {
			answer(w, received{r, string(body)})
		}
	}))
	f.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(f.server.Close)
	f.Config = sink.Config{
		Sink: txcl.Sink{Format: "array"}, ID: "acme/gps/api", UserAgent: "txco/test", TLS: &tls.Config{},
		Target: &url.URL{Scheme: "http", Host: "example.com", Path: "/hidden-path", RawQuery: "token=hidden"},
		Dial: func(ctx context.Context, address string) (net.Conn, error) {
			if !strings.HasPrefix(address, "example.com:") {
				return nil, errors.New("dialed " + address)
			}
			return new(net.Dialer).DialContext(ctx, "tcp", f.server.Listener.Addr().String())
		},
	}
	return f
}

func (f *fixture) open() sink.Destination {
	f.Helper()
	if f.server.URL == "" {
		f.server.Start()
	}
	d, err := Open(f.Config)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(d.Close)
	return d
}

func send(ctx context.Context, d sink.Destination, epoch string, first int64, values ...string) error {
	batch := &sink.Batch{Epoch: epoch}
	for i, v := range values {
		batch.Records = append(batch.Records, stream.Record{Position: first + int64(i), Value: []byte(v)})
	}
	deliver, err := d.Prepare(batch)
	if err != nil {
		return err
	}
	return deliver(ctx)
}

// deliver sends a batch that must be accepted, and returns its first request.
func (f *fixture) deliver(d sink.Destination, epoch string, first int64, values ...string) received {
	f.Helper()
	if err := send(f.Context(), d, epoch, first, values...); err != nil {
		f.Fatal(err)
	}
	return <-f.received
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "hidden") {
		t.Errorf("got %v, want %q and nothing hidden", err, text)
	}
}

func TestFormats(t *testing.T) {
	for format, want := range map[string][]string{
		"array":  {`application/json e 7-8 [{"a":1},2]`},
		"lines":  {"application/x-ndjson e 7-8 {\"a\":1}\n2\n"},
		"single": {`application/json e 7-7 {"a":1}`, `application/json e 8-8 2`},
	} {
		f := newFixture(t, nil)
		f.Format = format
		if err := send(t.Context(), f.open(), "e", 7, `{"a":1}`, `2`); err != nil {
			t.Fatal(err)
		}
		var got []string
		for len(f.received) > 0 {
			r := <-f.received
			got = append(got, strings.Join([]string{r.Header.Get("Content-Type"), r.Header.Get("Txco-Epoch"), r.Header.Get("Txco-Positions"), r.body}, " "))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", format, got, want)
		}
	}
}

func TestKeyRepeatsOnlyForARetry(t *testing.T) {
	f := newFixture(t, nil)
	d, reopened := f.open(), f.open()
	f.ID += "2"
	key := func(r received) string { return r.Header.Get("Idempotency-Key") }
	first := key(f.deliver(d, "e", 1, "1"))
	if retry := key(f.deliver(reopened, "e", 1, "1")); retry != first {
		t.Errorf("a retry has the key %q, not %q", retry, first)
	}
	for i, r := range []received{f.deliver(d, "f", 1, "1"), f.deliver(d, "e", 2, "1"), f.deliver(d, "e", 1, "2"), f.deliver(f.open(), "e", 1, "1")} {
		if key(r) == first {
			t.Errorf("request %d repeats the key", i)
		}
	}
}

func TestHeaders(t *testing.T) {
	f := newFixture(t, nil)
	f.Target.User = url.UserPassword("user", "p:@ss")
	f.Headers = []txcl.SinkHeader{{Name: "x-key", Text: "k\r\n"}, {Name: "host", Text: "other.test"}, {Name: "content-type", Text: "text/plain"}}
	f.Secrets.Sign = "whsec_a2V5\n"
	r := f.deliver(f.open(), "e", 1, "1")
	user, password, _ := r.BasicAuth()
	got := []string{r.Method, r.RequestURI, user, password, r.Header.Get("X-Key"), r.Host, r.Header.Get("Content-Type"), r.UserAgent(), r.Header.Get("Webhook-Id")}
	want := []string{"POST", "/hidden-path?token=hidden", "user", "p:@ss", "k", "other.test", "text/plain", "txco/test", r.Header.Get("Idempotency-Key")}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	f.Secrets.Sign = "hidden!"
	_, err := Open(f.Config)
	wantError(t, err, "base64")
	f.Headers[0].Text = "hidden\r\nOther: 1"
	_, err = Open(f.Config)
	wantError(t, err, "line break")
}

func TestSignature(t *testing.T) {
	// printf id.1700000000.[1] | openssl dgst -sha256 -hmac key -binary | base64
	const want = "v1,H+u2lzv133QTYBcYyalPXdGyOrHS/BtaSj3N/9Py/Gc="
	s, err := newSigner("whsec_a2V5")
	header := http.Header{}
	s.sign(header, request{key: "id", body: []byte("[1]")}, time.Unix(1700000000, 0))
	if err != nil || header.Get("Webhook-Signature") != want || header.Get("Webhook-Timestamp") != "1700000000" {
		t.Error(header, err)
	}
}

func TestAnswers(t *testing.T) {
	for _, c := range []struct {
		status     int
		retryAfter string
		want       string
		refusal    bool
		rest       time.Duration
	}{
		{status: 400, want: "400 Bad Request. It said: not at …?…", refusal: true},
		{status: 413, want: "413", refusal: true},
		{status: 422, want: "422", refusal: true},
		{status: 302, want: "no redirect"},
		{status: 307, want: "no redirect"},
		{status: 401, want: "credentials"},
		{status: 403, want: "credentials"},
		{status: 404, want: "path"},
		{status: 500, retryAfter: "soon", want: "the service's log"},
		{status: 429, retryAfter: "120", want: "rate limit", rest: 2 * time.Minute},
		{status: 503, retryAfter: time.Now().Add(time.Hour).UTC().Format(http.TimeFormat), want: "503", rest: time.Hour},
	} {
		f := newFixture(t, func(w http.ResponseWriter, r received) {
			w.Header().Set("Location", "/elsewhere")
			w.Header().Set("Retry-After", c.retryAfter)
			http.Error(w, "not at "+r.RequestURI, c.status)
		})
		err := send(t.Context(), f.open(), "e", 1, "1")
		wantError(t, err, c.want)
		var rest time.Duration
		if busy, ok := errors.AsType[*sink.Busy](err); ok {
			rest = busy.After.Round(time.Minute)
		}
		if _, refusal := errors.AsType[*sink.Refusal](err); refusal != c.refusal || rest != c.rest || len(f.received) != 1 {
			t.Errorf("%d: refusal %t, rest %v, %d requests", c.status, refusal, rest, len(f.received))
		}
	}
}

func TestEndlessAnswer(t *testing.T) {
	f := newFixture(t, func(w http.ResponseWriter, _ received) {
		w.WriteHeader(http.StatusBadRequest)
		for err := error(nil); err == nil; {
			_, err = fmt.Fprint(w, "and so on ")
		}
	})
	err := send(t.Context(), f.open(), "e", 1, "1")
	wantError(t, err, "and so on")
	if length := len(fmt.Sprint(err)); length > 2*maxQuotedBytes {
		t.Errorf("the error has %d bytes", length)
	}
}

func TestAnUpgradeIsNotWaitedFor(t *testing.T) {
	f := newFixture(t, func(w http.ResponseWriter, _ received) {
		conn, _, _ := w.(http.Hijacker).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(io.Discard, conn)
	})
	wantError(t, send(t.Context(), f.open(), "e", 1, "1"), "101 Switching Protocols")
}

func TestConnectionIsKept(t *testing.T) {
	f := newFixture(t, func(w http.ResponseWriter, _ received) { fmt.Fprint(w, "thanks") })
	d := f.open()
	if a, b := f.deliver(d, "e", 1, "1"), f.deliver(d, "e", 2, "2"); a.RemoteAddr != b.RemoteAddr {
		t.Error("the second batch had a connection of its own")
	}
	f.server.CloseClientConnections()
	f.deliver(d, "e", 3, "3")
}

func TestTLS(t *testing.T) {
	plain, f := newFixture(t, nil), newFixture(t, nil)
	plain.Target.Scheme, f.Target.Scheme = "https", "https"
	wantError(t, send(t.Context(), plain.open(), "e", 1, "1"), "does not speak TLS")
	f.server.StartTLS()
	wantError(t, send(t.Context(), f.open(), "e", 1, "1"), "secrets.ca")
	f.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	f.TLS.RootCAs.AddCert(f.server.Certificate())
	f.deliver(f.open(), "e", 1, "1")

	f.Target.Scheme = "http" // which Go's servers, like nginx, answer with 400
	err := send(t.Context(), f.open(), "e", 1, "1")
	wantError(t, err, "https://")
	if _, refused := errors.AsType[*sink.Refusal](err); refused {
		t.Error("the record is blamed for the URL's scheme")
	}
}

// nginx finishes the handshake whatever the client's certificate, and then answers 400.
func TestNoRecordIsBlamedForAClientCertificate(t *testing.T) {
	for _, title := range []string{"400 No required SSL certificate was sent", "400 The SSL certificate error"} {
		f := newFixture(t, func(w http.ResponseWriter, _ received) {
			http.Error(w, "<html>\r\n<head><title>"+title+"</title></head>", http.StatusBadRequest)
		})
		f.server.StartTLS()
		f.Target.Scheme, f.TLS.RootCAs = "https", x509.NewCertPool()
		f.TLS.RootCAs.AddCert(f.server.Certificate())
		err := send(t.Context(), f.open(), "e", 1, "1")
		wantError(t, err, "secrets.client_cert")
		if _, refused := errors.AsType[*sink.Refusal](err); refused {
			t.Errorf("the record is blamed for %q", title)
		}
	}
}

func TestSingleSendsNoRecordTwice(t *testing.T) {
	f := newFixture(t, func(w http.ResponseWriter, r received) {
		switch r.body {
		case `"bad"`:
			w.WriteHeader(http.StatusBadRequest)
		case `"slow"`:
			<-r.Context().Done()
		}
	})
	f.Format = "single"
	d := f.open()
	wantAhead := func(err error, position int64) {
		t.Helper()
		if ahead, ok := errors.AsType[*sink.Ahead](err); !ok || ahead.Position != position {
			t.Errorf("got %v, want to go on after %d", err, position)
		}
	}
	wantAhead(send(t.Context(), d, "e", 1, "1", "2", `"bad"`, "4"), 2)
	wantError(t, send(t.Context(), d, "e", 3, `"bad"`, "4"), "400")
	wantError(t, send(t.Context(), d, "e", 3, `"bad"`), "400")
	if len(f.received) != 3 {
		t.Errorf("%d requests for 3 records", len(f.received))
	}

	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		for r := range f.received {
			if r.body == `"slow"` {
				return
			}
		}
	}()
	wantAhead(send(ctx, d, "e", 4, "4", `"slow"`), 4)
}
