// Package http is the sink that POSTs records to a URL.
package http

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/txco/txco/route/internal/sink"
	"github.com/txco/txco/route/internal/stream"
)

const (
	idleTimeout    = 90 * time.Second
	maxHeaderBytes = 64 << 10
)

type destination struct {
	config sink.Config
	header http.Header // what every request has
	signer signer      // nil if requests are not signed
	// transport is used without a Client, which would follow redirects and put the URL into errors.
	// It speaks HTTP/1.1, since only one request is ever in flight.
	transport *http.Transport

	// failure is the answer to a record that was sent alone, until the caller has acted on it.
	failure failure
}

type failure struct {
	key string // the request's
	err error
}

// Open returns the Destination for an http:// or https:// URL.
func Open(c sink.Config) (sink.Destination, error) {
	header, err := commonHeader(c)
	if err != nil {
		return nil, err
	}
	signer, err := newSigner(c.Secrets.Sign)
	if err != nil {
		return nil, err
	}
	return &destination{config: c, header: header, signer: signer, transport: &http.Transport{
		DialContext:            func(ctx context.Context, _, address string) (net.Conn, error) { return c.Dial(ctx, address) },
		TLSClientConfig:        c.TLS,
		DisableCompression:     true,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}}, nil
}

func (d *destination) Close() { d.transport.CloseIdleConnections() }

func (d *destination) Prepare(batch *sink.Batch) (sink.Send, error) {
	if d.config.Format != "single" {
		r := d.newRequest(batch.Epoch, batch.Records)
		return func(ctx context.Context) error { return d.post(ctx, r) }, nil
	}
	requests := make([]request, len(batch.Records))
	for i := range requests {
		requests[i] = d.newRequest(batch.Epoch, batch.Records[i:i+1])
	}
	return func(ctx context.Context) error { return d.postEach(ctx, batch.Records, requests) }, nil
}

// postEach posts one request for each record. If it fails part of the way, it tells how far it came,
// and gives the failure to the next batch. Otherwise a service that is slow, or limits its rate,
// would be sent the start of one batch for ever.
func (d *destination) postEach(ctx context.Context, records []stream.Record, requests []request) error {
	if known := d.failure; known.key == requests[0].key {
		if len(requests) == 1 {
			d.failure = failure{}
		}
		return known.err
	}
	d.failure = failure{}
	for i, r := range requests {
		err := d.post(ctx, r)
		if err == nil {
			continue
		}
		if len(requests) > 1 && ctx.Err() == nil {
			d.failure = failure{r.key, err}
		}
		if i == 0 {
			return err
		}
		return &sink.Ahead{Position: records[i-1].Position, Time: records[i-1].Time}
	}
	return nil
}

func (d *destination) post(ctx context.Context, r request) error {
	response, err := d.transport.RoundTrip(d.httpRequest(r).WithContext(ctx))
	if err != nil {
		return explain(err, d.config.Target.Host)
	}
	defer response.Body.Close()
	return outcome(response, d.config.Target)
}
