package metrics

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/txco/txco/route/control"
)

const (
	// maxStreams bounds the streams that have series, and likewise the sinks, since tenants name them.
	maxStreams = 1000
	// freshWait is how long a scrape waits for new figures before it reports the previous ones.
	// The store is still read after that, for up to readTimeout.
	freshWait   = 250 * time.Millisecond
	readTimeout = 10 * time.Second
)

func streamDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"tenant", "stream"}, nil)
}

func sinkDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"tenant", "stream", "stack", "sink"}, nil)
}

var (
	streamsStaleness = prometheus.NewDesc("txco_streams_staleness_seconds", "Time since the figures for streams and sinks were read from the store.", nil, nil)

	streamRecords  = streamDesc("txco_stream_records", "Records that a stream keeps.")
	streamBytes    = streamDesc("txco_stream_bytes", "What a stream counts against its tenant.")
	streamPosition = streamDesc("txco_stream_position", "The position of a stream's last record.")

	sinkPosition = sinkDesc("txco_sink_position", "The position of the last record that a sink has delivered, set aside or skipped.")
	sinkPending  = sinkDesc("txco_sink_pending_records", "Records that a sink has yet to deliver.")
	sinkOldest   = sinkDesc("txco_sink_oldest_pending_seconds", "The age of the first record that a sink has yet to deliver, or 0.")
	sinkRejected = sinkDesc("txco_sink_rejected_records", "Records that a sink has set aside.")
	sinkFailing  = sinkDesc("txco_sink_failing", "1 while a sink is trying again after a failure.")
	sinkPaused   = sinkDesc("txco_sink_paused", "1 while a sink is paused.")
)

// Streams reports on streams and sinks. Their figures are in the store, which Run reads on behalf of
// the scrapes, so that a store that hangs holds none of them up.
type Streams struct {
	read   func(context.Context) (*reading, error)
	wanted chan chan struct{} // a scrape sends a channel, which Run closes once it has read the store
	latest atomic.Pointer[reading]
}

// reading is the streams and sinks that are reported, as they were at some time.
type reading struct {
	at      time.Time
	streams []control.Stream
	sinks   []control.Sink
}

// Streams adds the metrics of streams and sinks. The caller must Run the result.
func (r *Registry) Streams(node *control.Node, maxBytes int64) *Streams {
	r.gauges("txco_stream_bytes_limit", "The bound on one tenant's streams; 0 is none.").WithLabelValues().Set(float64(maxBytes))
	return r.streamsFrom(func(ctx context.Context) (*reading, error) { return readStreams(ctx, node) })
}

func (r *Registry) streamsFrom(read func(context.Context) (*reading, error)) *Streams {
	s := &Streams{read: read, wanted: make(chan chan struct{})}
	s.latest.Store(&reading{at: time.Now()})
	r.all.MustRegister(s)
	return s
}

// readStreams returns the largest streams, and the sinks that are furthest behind.
func readStreams(ctx context.Context, node *control.Node) (*reading, error) {
	at := time.Now()
	streams, err := node.Streams.List(ctx, "")
	if err != nil {
		return nil, err
	}
	sinks, err := node.Sinks.List(ctx, "")
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(streams, func(a, b control.Stream) int { return cmp.Compare(b.Bytes, a.Bytes) })
	slices.SortStableFunc(sinks, func(a, b control.Sink) int { return cmp.Compare(b.Pending+b.Rejected, a.Pending+a.Rejected) })
	return &reading{at, streams[:min(len(streams), maxStreams)], sinks[:min(len(sinks), maxStreams)]}, nil
}

// Run reads the store for each scrape, until ctx ends.
func (s *Streams) Run(ctx context.Context) {
	for {
		select {
		case done := <-s.wanted:
			s.refresh(ctx)
			close(done)
		case <-ctx.Done():
			return
		}
	}
}

// refresh reads the store. If that fails, the previous figures stay, and txco_streams_staleness_seconds grows.
func (s *Streams) refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if fresh, err := s.read(ctx); err == nil {
		s.latest.Store(fresh)
	}
}

// await returns a new reading if one comes soon, or else the last.
func (s *Streams) await() *reading {
	done, late := make(chan struct{}), time.After(freshWait)
	select {
	case s.wanted <- done:
		select {
		case <-done:
		case <-late:
		}
	case <-late:
	}
	return s.latest.Load()
}

// Describe implements prometheus.Collector. It describes nothing, since the series come and go.
func (*Streams) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s *Streams) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	latest := s.await()
	gauge(streamsStaleness, time.Since(latest.at).Seconds())
	for _, stream := range latest.streams {
		gauge(streamRecords, float64(stream.Records), stream.Tenant, stream.Name)
		gauge(streamBytes, float64(stream.Bytes), stream.Tenant, stream.Name)
		gauge(streamPosition, float64(stream.Last), stream.Tenant, stream.Name)
	}
	for _, sink := range latest.sinks {
		labels := []string{sink.Tenant, sink.Stream, sink.Stack, sink.Name}
		var age time.Duration
		if !sink.Oldest.IsZero() {
			age = max(latest.at.Sub(sink.Oldest), 0)
		}
		gauge(sinkPosition, float64(sink.Position), labels...)
		gauge(sinkPending, float64(sink.Pending), labels...)
		gauge(sinkOldest, age.Seconds(), labels...)
		gauge(sinkRejected, float64(sink.Rejected), labels...)
		gauge(sinkFailing, bit(sink.State == control.SinkFailing), labels...)
		gauge(sinkPaused, bit(sink.State == control.SinkPaused), labels...)
	}
}
