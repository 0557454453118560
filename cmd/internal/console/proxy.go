package console

import (
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httputil"

	"golang.org/x/time/rate"

	"github.com/txco/txco/cmd/internal/admin"
)

// forwarded is all of the daemon's API that the key opens. It deploys nothing, and reads no secret.
var forwarded = []string{
	"GET /v1/status", "GET /v1/activity", "GET /v1/errors", "GET /v1/traces", "GET /v1/stacks/pull",
	"GET /v1/conns", "POST /v1/conns/send", "POST /v1/conns/kill",
	"GET /v1/streams", "GET /v1/streams/read", "GET /v1/sinks", "GET /v1/sinks/rejected", "POST /v1/sinks/retry",
}

func newProxy(client *admin.Client) http.Handler {
	return &httputil.ReverseProxy{
		Transport: client,
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.Header = http.Header{"Content-Type": {"application/json"}} },
		ModifyResponse: func(answer *http.Response) error {
			answer.Header = http.Header{"Content-Type": {"application/json"}}
			answer.Trailer = nil
			if request := answer.Request; request.URL.Path == "/v1/traces" {
				answer.Body = &pacedBody{answer.Body, request.Context(), rate.NewLimiter(tracesPerSecond, tracesAtOnce)}
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { refuse(w, http.StatusBadGateway, err.Error()) },
		ErrorLog:     log.New(io.Discard, "", 0),
	}
}

const (
	tracesPerSecond = 100
	tracesAtOnce    = 500
	// traceBytes is the size of trace that counts as one more.
	traceBytes = 16 << 10
)

// pacedBody reads traces no faster than a page can show them. The daemon then leaves the
// runs that it has no room for untraced, and counts them.
type pacedBody struct {
	io.ReadCloser
	request context.Context
	pace    *rate.Limiter
}

func (b *pacedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p[:min(len(p), traceBytes)])
	traces := bytes.Count(p[:n], []byte("\n")) + n/traceBytes
	if err == nil {
		err = b.pace.WaitN(b.request, min(traces, tracesAtOnce))
	}
	return n, err
}
