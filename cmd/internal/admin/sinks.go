package admin

import (
	"context"
	"iter"
	"net/http"
	"slices"

	"go.uber.org/zap"

	"github.com/txco/txco/route/control"
)

var (
	listSinks    = define("GET", "/v1/sinks", tenantsToo, (*server).sinks)
	getSink      = define("GET", "/v1/sinks/get", tenantsToo, (*server).sink)
	listRejected = define("GET", "/v1/sinks/rejected", tenantsToo, (*server).rejected)
	retrySink    = define("POST", "/v1/sinks/retry", tenantsToo, (*server).retrySink)
	rewindSink   = define("POST", "/v1/sinks/rewind", tenantsToo, (*server).rewindSink)
	skipSink     = define("POST", "/v1/sinks/skip", tenantsToo, (*server).skipSink)
	pauseSink    = define("POST", "/v1/sinks/pause", tenantsToo, (*server).pauseSink)
	resumeSink   = define("POST", "/v1/sinks/resume", tenantsToo, (*server).resumeSink)
)

// Sinks lists the tenant's sinks.
func (c *Client) Sinks(ctx context.Context) ([]control.Sink, error) {
	return call(ctx, c, listSinks, scope{}, none{})
}

// SinkClient makes requests about one sink. Each change returns the sink as it then is.
type SinkClient struct {
	client *Client
	scope  scope
}

// Sink returns a client for a sink. The stack may be empty, unless several have a sink of that name.
func (c *Client) Sink(name, stack string) SinkClient {
	return SinkClient{c, scope{sink: name, stack: stack}}
}

// Get returns how far the sink has come.
func (c SinkClient) Get(ctx context.Context) (control.Sink, error) {
	return call(ctx, c.client, getSink, c.scope, none{})
}

// Rejected yields the records that the sink has set aside, fetching them a page at a time.
// An error is the last thing that it yields.
func (c SinkClient) Rejected(ctx context.Context) iter.Seq2[control.Rejected, error] {
	return func(yield func(control.Rejected, error) bool) {
		for next := c.scope; ; {
			page, err := call(ctx, c.client, listRejected, next, none{})
			if err != nil {
				yield(control.Rejected{}, err)
			}
			if err != nil || len(page) == 0 {
				return
			}
			for _, record := range page {
				if !yield(record, nil) {
					return
				}
				next.read.After = record.Position
			}
		}
	}
}

// Retry has the sink send again the records that it has set aside.
func (c SinkClient) Retry(ctx context.Context) (control.Sink, error) {
	return call(ctx, c.client, retrySink, c.scope, none{})
}

// Rewind has the sink send its stream again from some record on.
func (c SinkClient) Rewind(ctx context.Context, to control.RewindTo) (control.Sink, error) {
	return call(ctx, c.client, rewindSink, c.scope, to)
}

// Skip gives up the records that the sink has yet to deliver, or has set aside.
func (c SinkClient) Skip(ctx context.Context) (control.Skipped, error) {
	return call(ctx, c.client, skipSink, c.scope, none{})
}

// Pause stops the sink from delivering.
func (c SinkClient) Pause(ctx context.Context) (control.Sink, error) {
	return call(ctx, c.client, pauseSink, c.scope, none{})
}

// Resume undoes Pause.
func (c SinkClient) Resume(ctx context.Context) (control.Sink, error) {
	return call(ctx, c.client, resumeSink, c.scope, none{})
}

func (sc scope) sinkName() control.SinkName {
	return control.SinkName{Tenant: sc.tenant, Stack: sc.stack, Name: sc.sink}
}

func (s *server) sinks(ctx context.Context, sc scope, _ none) ([]control.Sink, error) {
	return s.Control.Sinks.List(ctx, sc.filter())
}

func (s *server) failingSinks(ctx context.Context, sc scope) ([]control.Sink, error) {
	sinks, err := s.Control.Sinks.List(ctx, sc.connFilter())
	return slices.DeleteFunc(sinks, func(k control.Sink) bool { return k.State != control.SinkFailing }), err
}

func (s *server) sink(ctx context.Context, sc scope, _ none) (control.Sink, error) {
	return s.Control.Sinks.Get(ctx, sc.sinkName())
}

func (s *server) rejected(ctx context.Context, sc scope, _ none) ([]control.Rejected, error) {
	return s.Control.Sinks.Rejected(ctx, sc.sinkName(), sc.read.After)
}

func (s *server) retrySink(ctx context.Context, sc scope, _ none) (control.Sink, error) {
	sink, err := s.Control.Sinks.Retry(ctx, sc.sinkName())
	return sink, s.loggedSink(err, "sink retried", sc, sink, zap.Int64("rejected", sink.Rejected))
}

func (s *server) rewindSink(ctx context.Context, sc scope, req control.RewindTo) (control.Sink, error) {
	if req.Position < 0 || (req.Position == 0) == req.Time.IsZero() {
		return control.Sink{}, refuse(http.StatusBadRequest, "name the first record to send again: by its position, which is 1 or more, or by a time, but not both")
	}
	sink, err := s.Control.Sinks.Rewind(ctx, sc.sinkName(), req)
	return sink, s.loggedSink(err, "sink rewound", sc, sink)
}

func (s *server) skipSink(ctx context.Context, sc scope, _ none) (control.Skipped, error) {
	skipped, err := s.Control.Sinks.Skip(ctx, sc.sinkName())
	return skipped, s.loggedSink(err, "sink skipped", sc, skipped.Sink, zap.Int64("skipped", skipped.Skipped))
}

func (s *server) pauseSink(ctx context.Context, sc scope, _ none) (control.Sink, error) {
	sink, err := s.Control.Sinks.Pause(ctx, sc.sinkName(), true)
	return sink, s.loggedSink(err, "sink paused", sc, sink)
}

func (s *server) resumeSink(ctx context.Context, sc scope, _ none) (control.Sink, error) {
	sink, err := s.Control.Sinks.Pause(ctx, sc.sinkName(), false)
	return sink, s.loggedSink(err, "sink resumed", sc, sink)
}

// loggedSink is logged for a change to a sink, whose stack the caller need not have named.
func (s *server) loggedSink(err error, msg string, sc scope, sink control.Sink, fields ...zap.Field) error {
	sc.stack = sink.Stack
	return s.logged(err, msg, sc, append(fields, zap.String("sink", sink.Name), zap.Int64("position", sink.Position))...)
}
